package durable_test

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/errand-run/errand/internal/util/durable"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFileIsReplacedWholeAndIsPrivate(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "exit")
	check(t, os.WriteFile(path, []byte("the old content"), 0o644))
	check(t, os.WriteFile(path+".tmp", []byte("left by a crash"), 0o600))
	reader, err := os.Open(path)
	check(t, err)
	defer reader.Close()

	check(t, durable.WriteFile(path, []byte("new")))
	old, err := io.ReadAll(reader)
	check(t, err)
	now, err := os.ReadFile(path)
	check(t, err)
	info, err := os.Stat(path)
	check(t, err)
	if string(old) != "the old content" || string(now) != "new" || info.Mode() != 0o600 {
		t.Errorf("an earlier reader saw %q; the file has %q and the mode %v", old, now, info.Mode())
	}
}

func TestAFailedWriteLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "taken"), 0o700))
	if durable.WriteFile(filepath.Join(dir, "taken"), []byte("new")) == nil {
		t.Error("a file replaced a directory")
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
		t.Errorf("the directory has %v, %v", entries, err)
	}
}
