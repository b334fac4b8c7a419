package web

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

func TestAFlowSaysWhenSomeOfItsTasksAreLeftOut(t *testing.T) {
	for tasks, want := range map[int]bool{shownChildren: false, shownChildren + 1: true} {
		var html strings.Builder
		err := flowTasks(api.Flow{Tasks: make([]task.Task, tasks)}).Render(t.Context(), &html)
		says := strings.Contains(html.String(), "the last 100 are shown")
		if err != nil || says != want {
			t.Errorf("with %d tasks it says so: %v (%v)", tasks, says, err)
		}
	}
}
