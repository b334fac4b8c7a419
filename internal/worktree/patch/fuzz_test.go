package patch_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/worktree/patch"
	"github.com/errand-run/errand/task"
)

// A reviewer must be shown each line that a task wrote, even one that looks like a part of the patch.
func FuzzNewFile(f *testing.F) {
	for _, content := range []string{
		"a\r\n\nb", "diff --git a/b b/b\n--- a/b\n++ b/b\n@@ -1 +1 @@", `\ No newline at end of file`, "\xff\x1b[2J",
	} {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		lines := strings.Split(content, "\n")
		text := fmt.Sprintf("diff --git a/a b/a\nnew file mode 100644\nindex 0000000..1111111\n--- /dev/null\n"+
			"+++ b/a\n@@ -0,0 +1,%d @@\n+%s\n", len(lines), strings.Join(lines, "\n+"))
		files := patch.Parse(text, []task.FileChange{{Path: "a"}, {Path: "b"}}, nil)
		if files[0].TooLarge && len(lines) > 40_000 {
			return
		}
		var shown []string
		for _, line := range files[0].Lines {
			if line.Kind == patch.Added && line.New == len(shown)+1 {
				shown = append(shown, line.Text)
			}
		}
		if !slices.Equal(shown, lines) || len(files[1].Lines) > 0 {
			t.Errorf("it is read as %+v", files)
		}
	})
}
