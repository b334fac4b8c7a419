package main

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// root is the repository's. Each test goes there itself: the test cache would not see a
// move in TestMain, and so would miss an edit of the docs.
const root = "../.."

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheReferenceIsCurrent(t *testing.T) {
	t.Chdir(root)
	made, err := pages()
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range made {
		if diff := cmp.Diff(read(t, path), want); diff != "" {
			t.Errorf("%s is stale; run make generate\n%s", path, diff)
		}
	}
}
