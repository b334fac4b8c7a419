// Package need states what a test needs from the machine it runs on.
//
// On a contributor's machine a missing need skips the test. In CI it fails
// the test, so that a broken set-up cannot pass as a green run.
package need

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Skip skips the test for the given reason, or fails it when CI is "true".
func Skip(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI may not skip this test: %s", why)
	}
	t.Skip(why)
}

// Postgres returns the URL of a PostgreSQL server that tests may write to.
func Postgres(t testing.TB) string {
	t.Helper()
	url := os.Getenv("ERRAND_TEST_POSTGRES")
	if url == "" {
		Skip(t, "set ERRAND_TEST_POSTGRES to the URL of a PostgreSQL server")
	}
	return url
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Skip(t, name+" is not installed")
	}
	return path
}

// Shared returns the absolute path of the folder named shared that sits beside
// the repository's root.
func Shared(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(filepath.Dir(repositoryRoot(t)), "shared")
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		Skip(t, "there is no folder "+dir)
	}
	return dir
}

// startDir is the directory of the package under test. It is read at start-up
// because a test may change directory.
var startDir, errStartDir = os.Getwd()

func repositoryRoot(t testing.TB) string {
	t.Helper()
	if errStartDir != nil {
		t.Fatalf("find the repository: %v", errStartDir)
	}
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("find the repository: no go.mod above %s", startDir)
	return ""
}
