package turn

import (
	"testing"

	"github.com/errand-run/errand/task"
)

func TestTheLogGivesTheCauseOfAFailedToolCall(t *testing.T) {
	for text, want := range map[string]string{
		"cc main.c\nmain.c:1: error\n\n[failed: exit 2]": "[tool failed] failed: exit 2\n",
		"notes.txt does not exist":                       "[tool failed] notes.txt does not exist\n",
	} {
		got := logEntry(task.Message{Role: task.RoleTool, Failed: true, Text: text}, false)
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
