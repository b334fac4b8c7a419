package main

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestMain(m *testing.M) {
	if err := os.Chdir("../.."); err != nil {
		panic(err)
	}
	m.Run()
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheReferenceIsCurrent(t *testing.T) {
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
