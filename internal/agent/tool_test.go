package agent

import (
	"bytes"
	"errors"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

// callIn returns a call of a turn whose workspace is dir.
func callIn(dir string) *Call {
	return &Call{turn: &turn{Runtime: New(Options{Config: config.Default}), workspace: dir}}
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

func TestReadShowsAnImageUntilItIsSwappedForALinkOut(t *testing.T) {
	c, outside := callIn(t.TempDir()), filepath.Join(t.TempDir(), "private.png")
	var picture bytes.Buffer
	inside := filepath.Join(c.workspace, "a.png")
	err := errors.Join(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1))),
		os.WriteFile(inside, picture.Bytes(), 0o600), os.WriteFile(outside, picture.Bytes(), 0o600))
	result, readErr := read(t.Context(), c, readArgs{Path: "a.png"})
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	history := forModel([]task.Message{{Role: task.RoleTool, Text: result.Text, Images: result.images}})
	shown := c.withImages(history)[0]
	if len(shown.Images) != 1 || !bytes.Equal(shown.Images[0].Data, picture.Bytes()) {
		t.Errorf("the model is shown %+v", shown)
	}
	if err := errors.Join(os.Remove(inside), os.Symlink(outside, inside)); err != nil {
		t.Fatal(err)
	}
	shown = callIn(c.workspace).withImages(history)[0]
	if len(shown.Images) != 0 || !strings.Contains(shown.Text, "You cannot see the image a.png") {
		t.Errorf("in a later turn the model is shown %+v", shown)
	}
}

func TestFileToolsKeepTheMemoryFromAGroup(t *testing.T) {
	workspace := t.TempDir()
	memory := filepath.Join(workspace, "MEMORY.md")
	err := errors.Join(os.WriteFile(memory, []byte("tea"), 0o600), os.Link(memory, filepath.Join(workspace, "hard")),
		os.Symlink("MEMORY.md", filepath.Join(workspace, "soft")), os.Symlink(".", filepath.Join(workspace, "here")))
	if err != nil {
		t.Fatal(err)
	}
	c := callIn(workspace)
	c.agentWorkspace, c.session.Kind = workspace, task.SessionChat
	for _, path := range []string{"MEMORY.md", "a/../MEMORY.md", memory, "hard", "soft", "here/MEMORY.md"} {
		c.session.Turn = &session.Turn{Route: &task.Route{Group: true}}
		_, readErr := read(t.Context(), c, readArgs{Path: path})
		_, writeErr := write(t.Context(), c, writeArgs{Path: path, Content: new("coffee")})
		_, attachErr := c.attachment(t.Context(), path)
		for _, err := range []error{readErr, writeErr, attachErr} {
			same(t, "refused "+path, errors.Is(err, errMemoryIsPrivate), true)
		}
		c.session.Turn = &session.Turn{}
		result, _ := read(t.Context(), c, readArgs{Path: path})
		same(t, "in private, "+path, result.Text, "tea")
	}
}
