package web

import (
	"testing"

	"github.com/errand-run/errand/task"
)

func TestAToastNamesATaskThatHasNoTitle(t *testing.T) {
	untitled := task.Task{ID: "3f2a91bc-0000-0000-0000-000000000000"}
	got := taskOutcome("Dismissed", untitled).Message
	if got != "Dismissed “3f2a91bc”" {
		t.Errorf("the toast is %q", got)
	}
}
