// Package codex sets up the real codex-acp agent to run against a scripted
// model on loopback, so that tests need no network, account or key.
//
// It is written for @zed-industries/codex-acp 0.16.0. ERRAND_TEST_CODEX_ACP
// must hold the path of that package's native binary, and the agent's sandbox
// needs bubblewrap.
package codex

import (
	_ "embed"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/need"
)

//go:embed config.toml
var config string

// Setup is what it takes to start the agent.
type Setup struct {
	// Command is the path of the agent, which takes no arguments.
	Command string
	// Env is its whole environment, as NAME=value.
	Env []string

	model  *model
	config string
}

// New starts a model that answers each request with the next step. A command
// takes one step, and the agent's report of its output takes the next.
//
// The test must stop the agent before New's cleanup runs.
func New(t testing.TB, steps ...Step) *Setup {
	t.Helper()
	command := os.Getenv("ERRAND_TEST_CODEX_ACP")
	if command == "" {
		need.Skip(t, "set ERRAND_TEST_CODEX_ACP to the path of the native codex-acp binary")
	}
	need.Program(t, "bwrap")

	m := &model{t: t, steps: steps, closing: make(chan struct{})}
	server := httptest.NewServer(m)
	t.Cleanup(func() {
		close(m.closing)
		server.Close()
	})

	home := newCodexHome(t)
	settings := strings.ReplaceAll(config, "MODEL_URL", server.URL)
	if err := os.WriteFile(filepath.Join(home, "config.toml"), []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	return &Setup{
		Command: command,
		Env: []string{
			"CODEX_HOME=" + home,
			"MOCK_API_KEY=" + apiKey,
			"HOME=" + t.TempDir(),
			"PATH=" + os.Getenv("PATH"),
		},
		model:  m,
		config: filepath.Join(home, "config.toml"),
	}
}

// Configure adds tables to the agent's config.toml.
func (s *Setup) Configure(t testing.TB, tables string) {
	t.Helper()
	before, err := os.ReadFile(s.config)
	if err == nil {
		err = os.WriteFile(s.config, append(before, "\n"+tables...), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Requests returns how many requests the model has had, refused ones included.
func (s *Setup) Requests() int { return int(s.model.requests.Load()) }

// newCodexHome avoids the temporary directory. Codex will not put its sandbox
// launcher there, and then fails every command without telling its client.
func newCodexHome(t testing.TB) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(cache, 0o700); err != nil {
		t.Fatal(err)
	}
	home, err := os.MkdirTemp(cache, "errand-test-codex-")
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
