package proc

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrNoProgram reports that a program does not exist.
var ErrNoProgram = errors.New("not found")

// Locate finds a program as a shell would with this working directory and
// environment, which need not be the caller's. Its errors are for people.
func Locate(name, dir string, env []string) (string, error) {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("the directory %s does not exist", dir)
	case err != nil:
		return "", fmt.Errorf("the directory %s cannot be used: %w", dir, errors.Unwrap(err))
	case !info.IsDir():
		return "", fmt.Errorf("%s is not a directory", dir)
	}
	within := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return dir + "/" + path // Not Join, which would resolve ".." without following links.
	}
	if strings.Contains(name, "/") {
		path, err := exec.LookPath(within(name))
		if errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("program %q %w in %s", name, ErrNoProgram, dir)
		}
		if err != nil {
			return "", fmt.Errorf("program %q cannot be run: %w", name, errors.Unwrap(err))
		}
		return path, nil
	}
	for _, entry := range filepath.SplitList(cmp.Or(Getenv(env, "PATH"), "/usr/local/bin:/usr/bin:/bin")) {
		if path, err := exec.LookPath(within(filepath.Join(entry, name))); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("program %q %w in PATH", name, ErrNoProgram)
}
