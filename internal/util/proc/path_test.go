package proc_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/util/proc"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLocateUsesTheGivenDirectoryAndPath(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "bin"), 0o700))
	for name, mode := range map[string]os.FileMode{"bin/tool": 0o700, "tool": 0o600, "here": 0o700} {
		check(t, os.WriteFile(filepath.Join(dir, name), nil, mode))
	}
	for _, c := range []struct {
		name, dir, path, want string
		missing               bool
	}{
		{"tool", dir, dir + ":" + dir + "/bin", dir + "/bin/tool", false},
		{"tool", dir, "bin", dir + "/bin/tool", false},
		{"here", dir, "bin:", dir + "/here", false},
		{"bin/tool", dir, "/nowhere", dir + "/bin/tool", false},
		{"sh", dir, "", "/bin/sh", false},
		{"here", dir, "bin", `program "here" not found in PATH`, true},
		{"./none", dir, "bin", `program "./none" not found in ` + dir, true},
		{"./tool", dir, "bin", `program "./tool" cannot be run: permission denied`, false},
		{"./bin", dir, "bin", `program "./bin" cannot be run: is a directory`, false},
		{"sh", dir + "/none", "", "/none does not exist", false},
		{"sh", dir + "/tool", "", "/tool is not a directory", false},
	} {
		got, err := proc.Locate(c.name, c.dir, []string{"PATH=" + c.path})
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, c.want) || errors.Is(err, proc.ErrNoProgram) != c.missing {
			t.Errorf("%s with PATH=%s: got %q, want %q", c.name, c.path, got, c.want)
		}
	}
}

func TestTheLastEntryOfAVariableCountsAndSetenvReplacesAll(t *testing.T) {
	t.Parallel()
	env := []string{"A=1", "AB=2", "A=x=3"}
	got := fmt.Sprint(proc.Getenv(env, "A"), proc.Setenv(env, "A", "4"), proc.Setenv(env, "A", ""))
	want := "x=3[AB=2 A=4] [AB=2]"
	if got != want || !slices.Equal(env, []string{"A=1", "AB=2", "A=x=3"}) {
		t.Errorf("got %s, want %s; the list is now %q", got, want, env)
	}
}
