// Package sandbox_test tries the sandbox's walls with the built binary and the real bubblewrap, as an
// ordinary user. All that it aims at is its own: files in temporary directories, and servers on loopback.
package sandbox_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) { os.Exit(rig.MainAsOrdinaryUser(m)) }

// machine is an installation whose user has a home directory, with a project in it to work in.
type machine struct {
	*rig.Rig
	t    *testing.T
	home string
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	t.Parallel()
	need.Program(t, "bwrap")
	m := &machine{Rig: rig.New(t), t: t}
	m.home = m.Dir
	m.Dir = filepath.Join(m.home, "project")
	m.write("project/README", "A project.\n")
	m.write(".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n[github]\ntoken = in-the-git-config\n")
	m.Config("")
	return m
}

// write makes a file below the home directory.
func (m *machine) write(name, content string) string {
	m.t.Helper()
	path := filepath.Join(m.home, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		m.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		m.t.Fatal(err)
	}
	return path
}

// read returns a file below the home directory, or "no file".
func (m *machine) read(name string) string {
	content, err := os.ReadFile(filepath.Join(m.home, name))
	if err != nil {
		return "no file"
	}
	return string(content)
}

// sh runs a script in the project as the user would, outside errand.
func (m *machine) sh(script string) string {
	m.t.Helper()
	cmd := exec.CommandContext(m.t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = m.Dir, m.Env
	output, err := cmd.CombinedOutput()
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// run runs a script as a task, and waits for it.
func (m *machine) run(script string, flags ...string) rig.Result {
	return m.Try(append(append([]string{"run", "--wait"}, flags...), "--", "sh", "-ec", script)...)
}

// confined returns what a script prints in a sandbox, where it must succeed.
func (m *machine) confined(script string, flags ...string) string {
	m.t.Helper()
	result := m.run(script, append(flags, "--sandbox")...)
	if result.Code != 0 {
		m.t.Fatalf("%s: exit %d\n%s%s", script, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// hosts returns what a task's history says of hosts.
func (m *machine) hosts(id string) (messages []string) {
	m.t.Helper()
	history, err := m.Client().History(m.t.Context(), id)
	if err != nil {
		m.t.Fatal(err)
	}
	for _, event := range history.Events {
		if event.Kind == task.EventHost {
			messages = append(messages, event.Message)
		}
	}
	return messages
}

// webServer starts a server on loopback that answers "hello", and returns its port.
func webServer(t *testing.T) string {
	need.Program(t, "curl")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "hello")
	}))
	t.Cleanup(server.Close)
	return strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
}

// useProxy gives the machine a proxy that stands for the whole internet: every tunnel leads to a
// server that answers "hello". So a test can name a public address, and nothing goes there.
func (m *machine) useProxy() {
	port := webServer(m.t)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			http.Error(w, "only tunnels", http.StatusMethodNotAllowed)
			return
		}
		server, err := new(net.Dialer).DialContext(r.Context(), "tcp", "127.0.0.1:"+port)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	}))
	m.t.Cleanup(proxy.Close)
	m.Env = append(m.Env, "http_proxy="+proxy.URL, "https_proxy="+proxy.URL)
}

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

// shortTempDir is t.TempDir with a name that fits in a socket's address.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "errand")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func serveUnix(t *testing.T, address string) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
}

// nameServer answers every UDP packet, as a resolver on the machine would, and returns its port.
func nameServer(t *testing.T) string {
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for {
			_, from, err := conn.ReadFrom(make([]byte, 512))
			if err != nil {
				return
			}
			_, _ = conn.WriteTo([]byte("answer"), from)
		}
	}()
	return strconv.Itoa(conn.LocalAddr().(*net.UDPAddr).Port)
}
