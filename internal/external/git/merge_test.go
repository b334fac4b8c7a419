package git

import (
	"slices"
	"strings"
	"testing"
)

// A conflict keeps its file's name, whatever that is and whatever git prints after its messages.
func FuzzConflicts(f *testing.F) {
	f.Add("a.txt", "")
	f.Add("1", "1\x00b\x00CONFLICT (modify/delete)\x00b deleted in THEIRS\n\x00")
	f.Add("two\nlines", "Recursive merging with submodules currently only supports trivial cases.\n")
	f.Add("CONFLICT", "9223372036854775807\x00b\x00")
	f.Fuzz(func(t *testing.T, path, after string) {
		if path == "" || strings.Contains(path, "\x00") {
			return
		}
		out := JoinNUL([]string{
			"TREE", path, "",
			"1", path, "Auto-merging", "Auto-merging " + path + "\n",
			"1", path, "CONFLICT (contents)", "OURS against THEIRS in x~OURS\n",
		})
		merge := parseConflicts(out+after, "OURS", "THEIRS")
		want := Reason{Path: path, Text: "the target against the task's work in x~OURS", InContent: true}
		if merge.Tree != "TREE" || !slices.Equal(merge.Conflicts, []string{path}) || merge.Reasons[0] != want {
			t.Errorf("got %+v", merge)
		}
	})
}
