package config_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/config"
)

func TestAProblemHasItsFileLineAndCauseUntilItIsMended(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	source, err := config.NewSource(writeFiles(t, dir, "", ""))
	check(t, err)
	for _, c := range []struct {
		toml, env, file string
		line            int
		cause           string
	}{
		{toml: "[agents.main]\nmdoel = 'a/b'\nother = 1", file: "errand.toml", line: 2, cause: "agents.main.mdoel"},
		{toml: "\n\n[gateway", file: "errand.toml", line: 3, cause: "expected"},
		{toml: "gateway.max_running = 0", file: "errand.toml", cause: "gateway.max_running is 0"},
		{env: "A=1\nB='", file: "errand.env", line: 2, cause: "a quote is not closed"},
	} {
		writeFiles(t, dir, c.toml, c.env)
		for range 2 { // Refresh reports an edit once, and the problem stays.
			_, _ = source.Refresh()
			p := source.Problem()
			if p == nil || p.File != filepath.Join(dir, c.file) || p.Line != c.line ||
				!strings.Contains(p.Cause, c.cause) {
				t.Errorf("%+v: got %#v", c, p)
			}
		}
	}
	writeFiles(t, dir, "", "")
	_, err = source.Refresh()
	if err != nil || source.Problem() != nil {
		t.Errorf("once mended: %v, %v", err, source.Problem())
	}
}
