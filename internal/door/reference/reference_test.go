package main

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// root is the repository's. Each test goes there itself: the test cache would not see a
// move in TestMain, and so would miss an edit of the docs.
const root = "../../.."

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
		for line := range strings.Lines(want) {
			if strings.HasSuffix(line, "|  |\n") {
				t.Errorf("%s would leave this unexplained; give its field a comment, or its flag a usage:\n%s", path,
					line)
			}
		}
		diff := cmp.Diff(read(t, path), want)
		if diff != "" {
			t.Errorf("%s is stale; run make generate\n%s", path, diff)
		}
	}
}
