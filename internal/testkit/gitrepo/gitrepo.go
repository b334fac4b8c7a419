// Package gitrepo makes real git repositories for tests, apart from the machine's own git config.
package gitrepo

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/need"
)

// Files are contents by path.
type Files map[string]string

// Repo is a directory in which a test runs git and sh.
type Repo struct {
	Dir string
	Env []string
	t   testing.TB
}

// The identity that New puts in a repository's config.
const (
	Name  = "Robin Tester"
	Email = "robin@example.com"
)

// New makes a repository on the branch main, with a first commit of the files if there are any.
func New(t testing.TB, files Files) *Repo {
	t.Helper()
	need.Program(t, "git")
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	r := &Repo{t: t, Dir: home, Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "GIT_CONFIG_NOSYSTEM=1"}}
	r.Sh("git init -q -b main --template= project && cd project && git config user.name '" + Name +
		"' && git config user.email " + Email)
	r.Dir = filepath.Join(home, "project")
	if len(files) > 0 {
		r.Commit("Begin", files)
	}
	return r
}

// At returns the same user in another directory.
func (r *Repo) At(dir string) *Repo { return &Repo{Dir: dir, Env: r.Env, t: r.t} }

// Try runs a shell line, and returns all that it printed, trimmed.
func (r *Repo) Try(line string) (string, error) {
	cmd := exec.CommandContext(r.t.Context(), "sh", "-ec", line)
	cmd.Dir, cmd.Env = r.Dir, r.Env
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

// Sh is Try for a line that must succeed.
func (r *Repo) Sh(line string) string {
	r.t.Helper()
	out, err := r.Try(line)
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", line, err, out)
	}
	return out
}

// Write writes files, and the directories that they need.
func (r *Repo) Write(files Files) {
	r.t.Helper()
	for name, content := range files {
		path := filepath.Join(r.Dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			r.t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			r.t.Fatal(err)
		}
	}
}

// Commit writes files and commits everything. The message must have no single quote.
func (r *Repo) Commit(message string, files Files) {
	r.t.Helper()
	r.Write(files)
	r.Sh("git add -A && git commit -q -m '" + message + "'")
}

// Read returns a file's content, or "" if there is none.
func (r *Repo) Read(name string) string {
	data, _ := os.ReadFile(filepath.Join(r.Dir, name))
	return string(data)
}

// Files describes every file and link outside .git: its content or target, and whether it can be run.
func (r *Repo) Files() Files {
	r.t.Helper()
	files := Files{}
	err := fs.WalkDir(os.DirFS(r.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		switch {
		case err != nil:
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink:
			var target string
			target, err = os.Readlink(filepath.Join(r.Dir, name))
			files[name] = "link to " + target
		case info.Mode().IsRegular() && info.Mode()&0o100 != 0:
			files[name] = "program " + r.Read(name)
		case info.Mode().IsRegular():
			files[name] = r.Read(name)
		}
		return err
	})
	if err != nil {
		r.t.Fatal(err)
	}
	return files
}
