package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
)

// connection is a session with a server, and the process that was started for it, if one was.
type connection struct {
	session *mcp.ClientSession
	stderr  *tail
	// life ends when the connection is closed or lost, which kills the process.
	life context.Context
	end  context.CancelFunc
}

func connect(ctx context.Context, settings Settings) (*connection, error) {
	c := &connection{stderr: &tail{}}
	c.life, c.end = context.WithCancel(context.Background())
	transport, err := c.transport(settings)
	if err != nil {
		c.end()
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, settings.startTimeout())
	defer cancel()
	defer context.AfterFunc(ctx, c.end)()

	c.session, err = mcp.NewClient(&mcp.Implementation{Name: "errand", Version: "1"}, nil).Connect(c.life, transport,
		nil)
	if ctx.Err() != nil {
		err = fmt.Errorf("it gave no answer within %s", plain.Duration(settings.startTimeout()))
	}
	if err != nil {
		c.end()
		return nil, c.explain(err)
	}
	go func() {
		_ = c.session.Wait() // The call that is under way reports the cause.
		c.end()
	}()
	return c, nil
}

func (c *connection) transport(settings Settings) (mcp.Transport, error) {
	if settings.URL != "" {
		return &mcp.StreamableClientTransport{
			Endpoint: settings.URL,
			HTTPClient: &http.Client{
				Transport: bearer(settings.Token),
				// A redirect would take the token elsewhere.
				CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			},
			DisableStandaloneSSE: true,
		}, nil
	}
	path, err := proc.Locate(settings.Command[0], settings.Dir, settings.Env)
	if err != nil {
		return nil, err
	}
	group, err := startProcessGroup(c.life)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(c.life, path, settings.Command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = settings.Dir, settings.Env, c.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	cmd.WaitDelay = time.Second
	return &mcp.CommandTransport{Command: cmd}, nil
}

// startProcessGroup returns a new process group, which is killed when ctx ends or this process dies.
// Its leader is a shell that waits for a pipe from this process to close. A parent-death signal would
// miss the real server, which is the child of a launcher such as npx.
func startProcessGroup(ctx context.Context) (id int, err error) {
	leader := exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", "-c", "read -r line; kill -s KILL 0")
	leader.Env, leader.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	if _, err := leader.StdinPipe(); err != nil { // It stays open until Wait.
		return 0, err
	}
	if err := leader.Start(); err != nil {
		return 0, err
	}
	context.AfterFunc(ctx, func() {
		_ = syscall.Kill(-leader.Process.Pid, syscall.SIGKILL) // The group may be dead already.
		_ = leader.Wait()                                      // It reports that signal.
	})
	return leader.Process.Pid, nil
}

func (c *connection) isAlive() bool { return c.life.Err() == nil }

func (c *connection) close() {
	c.end()
	go func() { _ = c.session.Close() }() // It waits for a server that may never answer.
}

// explain adds what the server last printed to an error, and leaves out a URL, which may hold a key.
func (c *connection) explain(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	said := c.stderr.lastLine()
	if said == "" {
		return err
	}
	return fmt.Errorf("%w; it last printed: %s", err, said)
}

// bearer is an http.RoundTripper that sends a token, if there is one.
type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	if token != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+string(token))
	}
	return http.DefaultTransport.RoundTrip(r)
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const kept = 4 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-kept, 0):]
	return len(p), nil
}

func (t *tail) lastLine() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.TrimSpace(string(t.text))
	return plain.Line(text[strings.LastIndexByte(text, '\n')+1:])
}
