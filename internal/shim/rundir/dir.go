package rundir

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/proc"
)

// Dir is the run directory of one attempt.
type Dir string

func (d Dir) file(name string) string { return filepath.Join(string(d), name) }

// Task returns the directory of the task that the attempt belongs to.
func (d Dir) Task() Task { return Task(filepath.Dir(string(d))) }

// Output returns the path of the log of standard output and error.
func (d Dir) Output() string { return d.file("output") }

// Transcript returns the path of the log of an agent's turn, in JSON lines.
func (d Dir) Transcript() string { return d.file("transcript") }

// ErrLocked reports that a shim holds the directory.
var ErrLocked = errors.New("the run directory is locked")

// Lock creates the directory and locks it. The lock belongs to the returned
// descriptor, so a shim that inherits it holds the lock from its first instant.
func (d Dir) Lock() (*os.File, error) {
	if err := os.Mkdir(string(d), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return d.flock(unix.LOCK_EX)
}

// Unlock gives up a lock that no shim has inherited, and closes it. Closing alone may not free it,
// since a process that is being started has a copy of every descriptor until it executes.
func Unlock(lock *os.File) error {
	return errors.Join(unix.Flock(int(lock.Fd()), unix.LOCK_UN), lock.Close())
}

// Held reports whether a shim is alive in the directory.
func (d Dir) Held() (bool, error) {
	f, err := d.flock(unix.LOCK_SH)
	switch {
	case err == nil:
		return false, Unlock(f)
	case errors.Is(err, ErrLocked):
		return true, nil
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	}
	return false, err
}

func (d Dir) flock(how int) (*os.File, error) {
	f, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), how|unix.LOCK_NB); err != nil {
		_ = f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, &fs.PathError{Op: "lock", Path: string(d), Err: err}
	}
	return f, nil
}

// WriteSpec stores the spec. It needs no sync: until the started marker exists,
// a gateway writes it again. A continuation's does, since it tells one shim's records from the last one's.
func (d Dir) WriteSpec(spec Spec) error {
	spec.Format = Format
	if spec.Continuation > 0 {
		return writeDurably(d.file("spec.json"), spec)
	}
	return replace(d.file("spec.json"), spec)
}

// Spec reads the spec.
func (d Dir) Spec() (Spec, error) {
	spec, err := readJSON[Spec](d.file("spec.json"))
	if err != nil {
		return Spec{}, err
	}
	if spec == nil {
		return Spec{}, &fs.PathError{Op: "read", Path: d.file("spec.json"), Err: fs.ErrNotExist}
	}
	return *spec, checkFormat(spec.Format)
}

// IsBefore reports whether the directory is as an earlier shim of the attempt has left it, which ran
// before this continuation.
func (d Dir) IsBefore(continuation int) bool {
	if continuation == 0 {
		return false
	}
	spec, err := d.Spec()
	// Only the first shim's spec is not synced, so one that a power cut has torn is that one.
	return errors.Is(err, ErrDamaged) || err == nil && spec.Continuation < continuation
}

// Reopen deletes the records of an earlier shim, and keeps its logs. The caller holds the lock, and next
// writes the spec. Until then IsBefore holds, so a crash in between does no harm.
func (d Dir) Reopen() error {
	if err := errors.Join(remove(d.file("exit.json")), remove(d.file("status.json")),
		remove(d.file("started"))); err != nil {
		return err
	}
	return durable.Sync(string(d))
}

// Marker is the open started marker.
type Marker struct{ file *os.File }

// MarkStarted durably records that the work may have begun. It fails if that
// was recorded before.
func (d Dir) MarkStarted(shim proc.Process) (*Marker, error) {
	f, err := os.OpenFile(d.file("started"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	err = json.NewEncoder(f).Encode(Started{Format: Format, BootID: proc.BootID(), Shim: shim})
	if err == nil {
		err = errors.Join(f.Sync(), durable.Sync(string(d)), durable.Sync(string(d.Task())))
	}
	if err != nil {
		// Nothing has run, so leave the attempt free to start later.
		return nil, errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	return &Marker{f}, nil
}

// AddChild notes a process that the shim started, for whoever has to clean up
// if the shim is killed. That process has the task's id in its environment
// too, so a failure here costs little.
func (m *Marker) AddChild(child proc.Process) {
	_ = json.NewEncoder(m.file).Encode(struct {
		Child proc.Process `json:"child"`
	}{child})
}

// Close releases the file, which stays.
func (m *Marker) Close() { _ = m.file.Close() }

// Started reads the marker, or returns nil if the work never began. A marker
// that a power cut tore still counts, and has no fields set.
func (d Dir) Started() (*Started, error) {
	data, err := os.ReadFile(d.file("started"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var started Started
	for line := range bytes.Lines(data) {
		_ = json.Unmarshal(line, &started) // Each line adds to those before it.
	}
	return &started, checkFormat(started.Format)
}

// WriteStatus replaces the status.
func (d Dir) WriteStatus(status Status) error { return replace(d.file("status.json"), status) }

// Status reads the status, which is empty until the shim has news.
func (d Dir) Status() (Status, error) {
	status, err := readJSON[Status](d.file("status.json"))
	if status == nil {
		return Status{}, err
	}
	return *status, nil
}

// WriteExit durably records the end.
func (d Dir) WriteExit(exit Exit) error {
	exit.Format = Format
	return writeDurably(d.file("exit.json"), exit)
}

// Exit reads the exit record, or returns nil if there is none yet.
func (d Dir) Exit() (*Exit, error) {
	exit, err := readJSON[Exit](d.file("exit.json"))
	if exit == nil {
		return nil, err
	}
	if err := checkFormat(exit.Format); err != nil {
		return nil, err
	}
	if !exit.Status.Terminal() {
		return nil, &fs.PathError{Op: "read", Path: d.file("exit.json"), Err: ErrDamaged}
	}
	return exit, nil
}

func checkFormat(format int) error {
	if format > Format {
		return ErrNewer
	}
	return nil
}

// replace swaps a file's content at once, without a sync.
func replace[T any](path string, v T) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".tmp", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}
