package hub

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/task"
)

func TestANoticeGivesTheChangeTheCheckAndTheCostOnce(t *testing.T) {
	for _, runtime := range []task.Runtime{task.ACP, task.CLI} {
		ended := task.Task{
			Runtime: runtime, Status: task.Succeeded, Summary: new("Fixed."), TreeUsage: task.Usage{Cost: 0.42},
			Changes: &task.Changes{Files: 3, Additions: 41, Deletions: 7, TestFiles: 1},
			Check:   &task.Check{Command: "make test", Status: task.CheckPassed},
		}
		var text string
		for _, p := range passagesOf(channel.Message{Form: channel.Notice, Task: ended}) {
			text += p.text + "\n"
		}
		if strings.Count(text, "[3 files, +41 -7, edits tests; check passed; $0.42]") != 1 {
			t.Errorf("the notice of a task with the runtime %s is:\n%s", runtime, text)
		}
	}
}
