package home

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// ErrGatewayRunning reports that another gateway holds the state root.
var ErrGatewayRunning = errors.New("a gateway is already running")

// Gateway describes the gateway that holds a state root.
type Gateway struct {
	PID int `json:"pid"`
	// URL is empty until the gateway is ready.
	URL     string `json:"url"`
	Version string `json:"version"`
	// Certificate is the SHA-256 of the one that it serves, if it uses TLS.
	Certificate string `json:"certificate,omitempty"`
	// Database tells the fleet's database that it uses from any other. It is empty for SQLite.
	Database string `json:"database,omitempty"`
	// Service says that a service manager starts it again if it exits with a failure.
	Service bool `json:"service,omitempty"`
	// Ceiling is set by a gateway that a command started, to the text of its proc.Ceiling.
	Ceiling string `json:"ceiling,omitempty"`
	// Stopped is left by a gateway that was asked to stop, as opposed to one that died.
	Stopped bool `json:"stopped,omitempty"`
}

// Lock is a gateway's hold on the state root. It is a POSIX record lock, which
// others can test without taking, which names its holder, and which a child
// does not inherit. The holder must not call Root.Gateway or WasStopped: closing any
// descriptor of the file would release the lock.
type Lock struct{ file *os.File }

// infoSize is the fixed size of the lock file. Overwriting in place needs no
// new block, so a gateway can start on a full disk.
const infoSize = 512

func (r Root) lockFile() string { return r.join("gateway.lock") }

// LockGateway takes the state root for this process.
func (r Root) LockGateway() (*Lock, error) {
	f, err := os.OpenFile(r.lockFile(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		err = ErrGatewayRunning
	}
	lock := &Lock{f}
	if err == nil {
		err = lock.Announce(Gateway{})
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return lock, nil
}

// Announce tells other processes where the gateway listens.
func (l *Lock) Announce(g Gateway) error {
	data, err := json.Marshal(g)
	if err != nil {
		return err
	}
	if len(data) > infoSize && g.Ceiling != "" {
		g.Ceiling = "" // Commands can do without it, but not without the address.
		return l.Announce(g)
	}
	padding := bytes.Repeat([]byte(" "), max(0, infoSize-len(data)))
	_, err = l.file.WriteAt(append(data, padding...), 0)
	return err
}

// Intact reports whether the lock's file is still the one that others look at.
func (l *Lock) Intact() bool {
	held, err := l.file.Stat()
	named, statErr := os.Stat(l.file.Name())
	return !errors.Is(statErr, fs.ErrNotExist) && (err != nil || statErr != nil || os.SameFile(held, named))
}

// WasStopped reports whether the last gateway was asked to stop, and no other has
// taken the root since.
func (r Root) WasStopped() bool {
	var g Gateway
	data, _ := os.ReadFile(r.lockFile())
	return json.Unmarshal(data, &g) == nil && g.Stopped
}

// Release gives the state root up.
func (l *Lock) Release() error { return l.file.Close() }

// EditedSinceStart reports whether the config or errand.env may have changed since
// the gateway's announcement. The root's own time tells of a file that was
// removed, or replaced by an older one.
func (r Root) EditedSinceStart() bool {
	lock, err := os.Stat(r.lockFile())
	for _, path := range []string{r.Config(), r.EnvFile(), string(r)} {
		if file, statErr := os.Stat(path); err == nil && statErr == nil && !file.ModTime().Before(lock.ModTime()) {
			return true
		}
	}
	return false
}

// Gateway returns the gateway that holds the root, or nil when none does.
func (r Root) Gateway() (*Gateway, error) {
	f, err := os.Open(r.lockFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("use the state root: %w; point %s at a directory that you can write to", err,
			EnvStateDir)
	}
	defer f.Close()

	holder := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(f.Fd(), unix.F_GETLK, &holder); err != nil {
		return nil, fmt.Errorf("test %s: %w", f.Name(), err)
	}
	if holder.Type == unix.F_UNLCK {
		return nil, nil
	}
	data, err := io.ReadAll(io.LimitReader(f, infoSize))
	if err != nil {
		return nil, err
	}
	var g Gateway
	readable := json.Unmarshal(data, &g) == nil
	// The kernel gives no pid for a holder in another pid namespace.
	if !readable || holder.Pid > 0 && g.PID != int(holder.Pid) {
		g = Gateway{} // The file's content is stale, from an earlier gateway.
	}
	g.PID = int(holder.Pid)
	return &g, nil
}
