package checkout

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The ids that are read from a task's .git become arguments of git, which must not take one for an option or a range.
func FuzzReadClone(f *testing.F) {
	id := strings.Repeat("a1", 20)
	f.Add("ref: refs/heads/work\n", "# pack-refs\n"+id+" refs/heads/old\r\n^"+id+"\n", id+"\n", id+" "+id+" A\n")
	f.Add(id, "--all refs/heads/a\n"+id+"\n", "ref: refs/heads/work", "a b\n\n"+id+" "+id+id[:24])
	f.Add("ref: ", id+" ", id+".."+id, "")

	dir := f.TempDir()
	for _, name := range []string{"objects", "refs/heads", "logs/refs"} {
		if err := os.MkdirAll(filepath.Join(dir, ".git", name), 0o700); err != nil {
			f.Fatal(err)
		}
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		f.Fatal(err)
	}
	defer root.Close()
	objectID := regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

	f.Fuzz(func(t *testing.T, head, packed, loose, stashes string) {
		for name, text := range map[string]string{
			"HEAD": head, "packed-refs": packed, "refs/heads/work": loose, "logs/refs/stash": stashes,
		} {
			if err := root.WriteFile(".git/"+name, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		found := readClone(root, "")
		if found.head != "" && !objectID.MatchString(found.head) {
			t.Errorf("the head is %q", found.head)
		}
		for name, id := range found.refs {
			if !objectID.MatchString(id) {
				t.Errorf("%q is at %q", name, id)
			}
		}
		// As in git, a ref's own file overrules packed-refs.
		loose = strings.TrimSpace(loose)
		if objectID.MatchString(loose) && found.refs["refs/heads/work"] != loose {
			t.Errorf("the branch is at %q", found.refs["refs/heads/work"])
		}
	})
}
