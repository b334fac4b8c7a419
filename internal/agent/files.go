package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/plain"
)

const (
	// maxRead is how much of a file one call returns. It also bounds a file of notes.
	maxRead        = 48 << 10
	maxAttachments = 10
)

func fileTools() []Tool {
	return []Tool{
		NewTool("read", "Read a text file, see an image, or list a directory, in the workspace.", read),
		NewTool("write", "Create or replace a file in the workspace.", write),
	}
}

// ReadNotes returns the start of a file that a person keeps in a workspace for its agent.
// If the agent is confined, a link that it may have made there does not lead out.
func ReadNotes(workspace, name string, confined bool) (string, error) {
	path := filepath.Join(workspace, name)
	if confined {
		path = sandbox.Pin(workspace, name)
	}
	f, err := sandbox.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxRead))
	return plain.Text(string(text)), err
}

// inWorkspace opens the workspace, which no name or link then leads out of, and
// returns a path as a name within it.
func (t *turn) inWorkspace(path string) (root *os.Root, name string, err error) {
	name = filepath.Clean(path)
	if filepath.IsAbs(name) {
		name, err = filepath.Rel(t.workspace, name)
	}
	if err != nil || !filepath.IsLocal(name) {
		return nil, "", fmt.Errorf("%.200q is outside the workspace %s", path, t.workspace)
	}
	if err := t.checkMemoryName(name); err != nil {
		return nil, "", err
	}
	if err := durable.MkdirAll(t.workspace); err != nil {
		return nil, "", err
	}
	root, err = os.OpenRoot(t.workspace)
	return root, name, err
}

type readArgs struct {
	Path string `json:"path"`
	From int64  `json:"fromByte,omitempty"`
}

func read(_ context.Context, c *Call, a readArgs) (Result, error) {
	if err := required("path", a.Path); err != nil {
		return Result{}, err
	}
	root, name, err := c.inWorkspace(a.Path)
	if err != nil {
		return Result{}, err
	}
	defer root.Close()
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // A pipe would block for ever.
	if errors.Is(err, os.ErrNotExist) {
		return Result{}, fmt.Errorf("the workspace %s has no %.200q; exec can read files elsewhere", c.workspace, name)
	}
	if err != nil {
		return Result{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return Result{}, err
	}
	if err := c.checkMemoryFile(info); err != nil {
		return Result{}, err
	}
	if info.IsDir() {
		names, _ := f.Readdirnames(1000) // Its error for an empty one is no failure.
		slices.Sort(names)
		return Result{Text: cmp.Or(strings.Join(names, "\n"), "[the directory is empty]")}, nil
	}
	data, err := io.ReadAll(io.NewSectionReader(f, max(a.From, 0), maxRead))
	if err == nil && a.From <= 0 && model.IsImage(data) {
		return c.showing(name, "The image "+name), nil
	}
	text := cmp.Or(string(data), "[there is nothing to read]")
	next := max(a.From, 0) + int64(len(data))
	if next < info.Size() {
		text += fmt.Sprintf("\n[the file has %d bytes; go on with fromByte %d]", info.Size(), next)
	}
	return Result{Text: text}, err
}

type writeArgs struct {
	Path    string  `json:"path"`
	Content *string `json:"content"`
}

func write(_ context.Context, c *Call, a writeArgs) (Result, error) {
	if err := required("path", a.Path); err != nil || a.Content == nil {
		return Result{}, cmp.Or(err, required("content", ""))
	}
	path, err := c.save(a.Path, []byte(*a.Content))
	return Result{Text: fmt.Sprintf("Wrote %d bytes to %s", len(*a.Content), path)}, err
}

// save writes a file in the workspace, and returns its whole path. It is on disk
// before the transcript says so.
func (t *turn) save(path string, data []byte) (string, error) {
	root, name, err := t.inWorkspace(path)
	if err != nil {
		return "", err
	}
	defer root.Close()
	if err := t.checkWritable(name); err != nil {
		return "", err
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return "", err
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return "", err
	}
	info, err := f.Stat()
	if err == nil {
		err = cmp.Or(t.checkMemoryFile(info), t.checkOpenedWritable(f))
	}
	if err == nil {
		err = f.Truncate(0)
	}
	if err != nil {
		return "", errors.Join(err, f.Close())
	}
	_, err = f.Write(data)
	return filepath.Join(t.workspace, name), errors.Join(err, f.Sync(), f.Close())
}

// attachments returns those of the paths that the agent may send: files of its
// workspace, and those that its own tasks have made. The error names the others.
func (t *turn) attachments(ctx context.Context, paths []string) (allowed []string, err error) {
	if len(paths) > maxAttachments {
		paths, err = paths[:maxAttachments], fmt.Errorf("a message can have %d files at most", maxAttachments)
	}
	for _, path := range paths {
		whole, pathErr := t.attachment(ctx, path)
		err = errors.Join(err, pathErr)
		if pathErr == nil && !slices.Contains(allowed, whole) {
			allowed = append(allowed, whole)
		}
	}
	return allowed, errors.Join(err, t.retryLedger(func() error { return t.Work.Share(t.ctx, allowed) }))
}

func (t *turn) attachment(ctx context.Context, path string) (string, error) {
	id := home.MadeBy(path)
	if id != "" {
		maker, err := (&Call{turn: t}).ownTask(ctx, string(id))
		if err != nil || !slices.Contains(maker.Files, path) {
			return "", fmt.Errorf("none of your tasks has made %.200q", path)
		}
		return path, nil
	}
	root, name, err := t.inWorkspace(path)
	if err != nil {
		return "", err
	}
	defer root.Close()
	info, err := root.Stat(name)
	if err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("the workspace has no file %.200q", path)
	}
	if err := t.checkMemoryFile(info); err != nil {
		return "", err
	}
	if t.IsConfined() {
		return sandbox.Pin(t.workspace, name), nil // It is read later, and a command could swap it for a link.
	}
	return filepath.Join(t.workspace, name), nil
}
