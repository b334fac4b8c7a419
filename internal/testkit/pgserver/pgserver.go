// Package pgserver runs a private PostgreSQL server on loopback or in a network namespace, for what
// must stop it or must know its settings.
package pgserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// Password is that of the server's one user.
const Password = "s3cret-pg-word"

// ErrMissing reports a machine without PostgreSQL's programs.
var ErrMissing = errors.New("PostgreSQL's initdb is neither on the PATH nor in /usr/lib/postgresql")

// Server has PostgreSQL's default settings, so each commit is synced.
type Server struct {
	// URL has the password.
	URL string

	bin, dir           string
	namespace, address string
	port               int
	user               *syscall.Credential // set under root, as which PostgreSQL does not run
}

// New makes a server and starts it. The caller must Remove it.
func New() (*Server, error) { return NewInNamespace("", "127.0.0.1") }

// NewInNamespace is New for a server at an address in the network namespace at a path. That needs root.
func NewInNamespace(namespace, address string) (s *Server, err error) {
	s = &Server{namespace: namespace, address: address}
	if s.bin, err = findPrograms(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("/tmp", "errand-pg"); err != nil { // Another user must be able to reach it.
		return nil, err
	}
	if err := s.create(); err != nil {
		s.Remove()
		return nil, err
	}
	return s, nil
}

func findPrograms() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(path), nil
	}
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		return "", ErrMissing
	}
	return filepath.Dir(found[len(found)-1]), nil
}

func (s *Server) create() error {
	if os.Getuid() == 0 {
		account, err := user.Lookup("nobody")
		if err != nil {
			return err
		}
		uid, _ := strconv.Atoi(account.Uid)
		gid, _ := strconv.Atoi(account.Gid)
		s.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		if err := os.Chown(s.dir, uid, gid); err != nil {
			return err
		}
	}
	// The port is below those that the system hands out, or a client could take it during a restart.
	for s.port = 20_000 + os.Getpid()%10_000; !isFree(s.port); {
		s.port++
	}
	s.URL = fmt.Sprintf("postgres://errand:%s@%s:%d/postgres", Password, s.address, s.port)
	if err := os.WriteFile(filepath.Join(s.dir, "password"), []byte(Password), 0o644); err != nil {
		return err
	}
	if err := s.run("initdb", "--username=errand", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8",
		"--locale=C", "--no-sync"); err != nil {
		return err
	}
	const access = "host all all samenet scram-sha-256\n"
	if err := os.WriteFile(filepath.Join(s.dir, "data", "pg_hba.conf"), []byte(access), 0o600); err != nil {
		return err
	}
	return s.Start()
}

// taken keeps two servers of one process apart, even while one of them is stopped.
var taken sync.Map

func isFree(port int) bool {
	_, mine := taken.LoadOrStore(port, true)
	if mine {
		return false
	}
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:"+strconv.Itoa(port))
	return err == nil && l.Close() == nil
}

func (s *Server) run(program string, args ...string) error {
	cmd := exec.CommandContext(context.Background(), filepath.Join(s.bin, program),
		append([]string{"-D", "data"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.user}
	if s.namespace != "" { // Only root may enter it, so nsenter changes the user afterwards.
		enter := []string{
			"--net=" + s.namespace, fmt.Sprint("--setuid=", s.user.Uid), fmt.Sprint("--setgid=", s.user.Gid),
		}
		cmd = exec.CommandContext(context.Background(), "nsenter", append(enter, cmd.Args...)...)
	}
	cmd.Dir = s.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	if out, err := cmd.CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		return fmt.Errorf("%s %v: %w\n%s%s", program, args, err, out, log)
	}
	return nil
}

// Start returns once the server takes connections.
func (s *Server) Start() error {
	return s.run("pg_ctl", "--wait", "--log", "log", "-o",
		fmt.Sprintf("-c listen_addresses=%s -p %d -k %s", s.address, s.port, s.dir), "start")
}

// Crash stops the server with no warning to its clients and no checkpoint.
func (s *Server) Crash() error { return s.run("pg_ctl", "--wait", "-m", "immediate", "stop") }

// Remove stops the server and deletes its data.
func (s *Server) Remove() {
	_ = s.Crash() // It may be stopped already.
	_ = os.RemoveAll(s.dir)
}
