package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/util/durable"
)

// Private is the directory in which errand keeps a task's private home and temporary directories.
type Private string

func (p Private) home() string        { return filepath.Join(string(p), "home") }
func (p Private) temp() string        { return filepath.Join(string(p), "tmp") }
func (p Private) watchedFile() string { return filepath.Join(string(p), "watched.json") }

// watchedPath is a path that must stay missing, or stay the same link.
type watchedPath struct {
	Path string `json:"path"`
	Link string `json:"link,omitempty"`
}

// prepare makes the private directories of a view, and in them the places for its other mounts.
// bubblewrap would make those too, but it would follow links that earlier work has left there.
func (p Private) prepare(v *view, policy Policy) error {
	for _, m := range v.sorted() {
		if m.kind == private {
			if err := os.MkdirAll(m.source, 0o700); err != nil {
				return err
			}
		}
		holder := v.holder(filepath.Dir(m.path))
		if holder.kind != private {
			continue
		}
		name := strings.TrimPrefix(m.path, holder.path+"/")
		if err := inRoot(holder.source, func(root *os.Root) error { return makePlace(root, name, m) }); err != nil {
			return err
		}
	}
	if err := v.forgetLogins(policy.Agent.Logins); err != nil {
		return err
	}
	if err := p.writeGitConfig(v, policy.GitConfig); err != nil || len(v.watched) == 0 {
		return err
	}
	watched, err := json.Marshal(v.watched)
	if err != nil {
		return err
	}
	return durable.WriteFile(p.watchedFile(), watched)
}

func inRoot(dir string, do func(*os.Root) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return do(root)
}

// makePlace makes the directory, file or link that a mount needs, in place of whatever is there.
func makePlace(root *os.Root, name string, m mount) error {
	if err := makeDirs(root, filepath.Dir(name)); err != nil {
		return err
	}
	source, err := os.Stat(m.source)
	if m.kind != link && (err != nil || source.IsDir()) {
		return makeDirs(root, name)
	}
	if err := root.RemoveAll(name); err != nil {
		return err
	}
	if m.kind == link {
		return root.Symlink(m.source, name)
	}
	return root.WriteFile(name, nil, 0o600)
}

// makeDirs is MkdirAll, but a link on the way is replaced and not followed.
func makeDirs(root *os.Root, name string) error {
	if name == "." {
		return nil
	}
	if err := makeDirs(root, filepath.Dir(name)); err != nil {
		return err
	}
	info, err := root.Lstat(name)
	if err == nil && info.IsDir() {
		return nil
	}
	if err := root.RemoveAll(name); err != nil {
		return err
	}
	return root.Mkdir(name, 0o700)
}

// forgetLogins deletes a login that the agent stored for itself, which would win over a later
// task's key, and the empty place of a login that the user no longer has.
func (v *view) forgetLogins(logins []string) error {
	for _, path := range logins {
		path = filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
		holder := v.holder(path)
		if _, isLink := v.mounts[path]; isLink || holder.kind != private {
			continue
		}
		name := strings.TrimPrefix(path, holder.path+"/")
		if err := inRoot(holder.source, func(root *os.Root) error { return root.RemoveAll(name) }); err != nil {
			return err
		}
	}
	return nil
}

func (p Private) writeGitConfig(v *view, text string) error {
	const name = ".gitconfig"
	if _, given := v.mounts[filepath.Join(v.home, name)]; given || text == "" {
		return nil
	}
	return inRoot(p.home(), func(root *os.Root) error {
		// The work may have added to it. One that is empty has lost its text to a power cut.
		if info, err := root.Lstat(name); err == nil && (info.Size() > 0 || !info.Mode().IsRegular()) {
			return nil
		}
		return root.WriteFile(name, []byte(text), 0o600)
	})
}

// Restore undoes what the work did to the settings that no mount could protect. It deletes nothing:
// what the work put there gets another name, and those names are returned.
// The sandbox must have ended. It can be repeated.
func (p Private) Restore() (setAside []string, err error) {
	content, err := os.ReadFile(p.watchedFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var watched []watchedPath
	if err := errors.Join(err, json.Unmarshal(content, &watched)); err != nil {
		return nil, err
	}
	for _, w := range watched {
		newName, err := w.restore()
		if newName != "" {
			setAside = append(setAside, newName)
		}
		if err != nil {
			return setAside, err
		}
	}
	return setAside, os.Remove(p.watchedFile())
}

func (w watchedPath) restore() (newName string, err error) {
	target, _ := os.Readlink(w.Path)
	if target != "" && target == w.Link {
		return "", nil
	}
	_ = syscall.Rmdir(w.Path) // An empty directory is not worth keeping.
	if _, err := os.Lstat(w.Path); err == nil {
		newName = w.Path + ".from-sandbox-" + time.Now().Format("20060102-150405.000")
		// The sync comes before the record of what is watched is deleted.
		if err := cmp.Or(os.Rename(w.Path, newName), durable.Sync(filepath.Dir(w.Path))); err != nil {
			return "", err
		}
	}
	if w.Link != "" {
		return newName, os.Symlink(w.Link, w.Path)
	}
	return newName, nil
}

// Remove restores the watched settings, and then deletes the private directories.
func (p Private) Remove() error {
	if _, err := p.Restore(); err != nil {
		return err
	}
	return durable.RemoveAll(string(p))
}
