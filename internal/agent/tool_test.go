package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/config"
)

// callIn returns a call of a turn whose workspace is dir.
func callIn(dir string) *Call {
	return &Call{turn: &turn{Runtime: New(Options{}), workspace: dir}}
}

func TestBadArgumentsTellTheModelWhatToMend(t *testing.T) {
	c := callIn(t.TempDir())
	for arguments, want := range map[string]string{
		``:             "the argument path is required",
		`{"path": 7}`:  "the argument path cannot be this number",
		`{"path": "a"`: "not valid JSON",
		`["a"]`:        "one JSON object",
	} {
		_, err := c.tool("read").run(t.Context(), c, arguments)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %q, got the error %v, want %q", arguments, err, want)
		}
	}
}

func TestFileToolsStayInTheWorkspace(t *testing.T) {
	workspace, outside := t.TempDir(), t.TempDir()
	if err := os.Symlink(outside, filepath.Join(workspace, "link")); err != nil {
		t.Fatal(err)
	}
	c := callIn(workspace)
	for path, allowed := range map[string]bool{
		"notes/a.txt": true, filepath.Join(workspace, "b.txt"): true,
		"../c.txt": false, filepath.Join(outside, "d.txt"): false, "link/e.txt": false,
	} {
		_, err := write(t.Context(), c, writeArgs{Path: path, Content: new("text")})
		same(t, "wrote "+path, err == nil, allowed)
		result, _ := read(t.Context(), c, readArgs{Path: path})
		same(t, "read "+path, result.Text == "text", allowed)
	}
	escaped, _ := filepath.Glob(filepath.Join(outside, "*"))
	same(t, "the files outside", escaped, nil)
}

func TestAModelsNumberOfSecondsIsKeptInRange(t *testing.T) {
	same(t, "negative", seconds(-1), 0)
	same(t, "huge", seconds(1e30), config.MaxDuration)
}
