// Package realagent sets up the real coding agents to run against a scripted model on
// loopback, so that tests need no network, account or key.
//
// ERRAND_TEST_AGENTS must name a directory in which npm has installed the agents, at the
// versions that .ci/run gives, and ERRAND_TEST_NODE a Node of version 22 or later.
package realagent

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/need"
)

// Key is the API key that the model accepts.
const Key = "sk-test-0123456789"

// Agent is one of the agents that errand knows by name.
type Agent struct {
	Name string

	// command is the name that errand starts, and program its path below node_modules.
	command, program string
	// env is added to its environment, and files are written below its home directory.
	// In both, MODEL_URL stands for the model's address.
	env   []string
	files map[string]string
	api   api
}

// All returns the four agents.
func All() []Agent { return []Agent{Claude, Codex, Gemini, Opencode} }

// Setup is what it takes to start an agent.
type Setup struct {
	// Command is the path of the agent's program.
	Command string
	// Env is its whole environment, as NAME=value. Its PATH has the agent under its usual name.
	Env []string
	// Home is its home directory.
	Home string

	t     testing.TB
	url   string
	model *model
}

// New starts a model that answers each request with the next step. A tool call takes one
// step, and the agent's report of its result takes the next.
//
// The test must stop the agent before New's cleanup runs.
func (a Agent) New(t testing.TB, steps ...Step) *Setup {
	t.Helper()
	installed, node := os.Getenv("ERRAND_TEST_AGENTS"), os.Getenv("ERRAND_TEST_NODE")
	if installed == "" || node == "" {
		need.Skip(t, "set ERRAND_TEST_AGENTS to where the coding agents are installed, and ERRAND_TEST_NODE to Node 24")
	}
	need.Program(t, "bwrap") // For Codex's sandbox.

	m := &model{t: t, api: a.api, steps: steps, closing: make(chan struct{})}
	server := httptest.NewServer(m)
	t.Cleanup(func() {
		close(m.closing)
		server.Close()
	})

	s := &Setup{t: t, url: server.URL, model: m, Home: newHome(t)}
	bin := filepath.Join(s.Home, "bin")
	s.Command = filepath.Join(bin, a.command)
	s.must(os.Mkdir(bin, 0o700))
	s.must(os.Symlink(filepath.Join(installed, "node_modules", a.program), s.Command))
	s.Env = []string{"HOME=" + s.Home, "PATH=" + bin + ":" + filepath.Dir(node) + ":" + os.Getenv("PATH")}
	for _, entry := range a.env {
		s.Env = append(s.Env, strings.ReplaceAll(entry, "MODEL_URL", s.url))
	}
	for name, text := range a.files {
		s.WriteFile(name, text)
	}
	return s
}

// WriteFile writes a file below the agent's home. MODEL_URL in it stands for the model's address.
func (s *Setup) WriteFile(name, text string) {
	s.t.Helper()
	path := filepath.Join(s.Home, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.must(os.WriteFile(path, []byte(strings.ReplaceAll(text, "MODEL_URL", s.url)), 0o600))
}

// Script adds steps to the model's script.
func (s *Setup) Script(steps ...Step) {
	s.model.mu.Lock()
	defer s.model.mu.Unlock()
	s.model.steps = append(s.model.steps, steps...)
}

// Requests returns the requests that have been answered from the script.
func (s *Setup) Requests() []Request {
	s.model.mu.Lock()
	defer s.model.mu.Unlock()
	return append([]Request(nil), s.model.requests...)
}

func (s *Setup) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// newHome avoids the temporary directory. Codex will not put its sandbox launcher there,
// and its sandbox lets commands write there.
func newHome(t testing.TB) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(cache, 0o700); err != nil {
		t.Fatal(err)
	}
	home, err := os.MkdirTemp(cache, "errand-test-agent-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(home); err != nil {
			t.Error(err)
		}
	})
	return home
}
