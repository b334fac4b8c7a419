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

func TestAResumedFlowLinksToItsFollowUpAndOffersNoResume(t *testing.T) {
	for _, c := range []struct {
		rerunAs       task.ID
		followUp      task.FlowID
		offers, links bool
	}{
		{offers: true},
		{rerunAs: "next", followUp: "next", links: true},
		{rerunAs: "deleted"},
	} {
		f := api.Flow{Steps: []task.Step{{ID: "a"}}, Own: &task.Task{RerunAs: c.rerunAs}, FollowUpID: c.followUp}
		f.Status = task.FlowFailed
		var html strings.Builder
		err := flowHead(f).Render(t.Context(), &html)
		offers := strings.Contains(html.String(), "/resume")
		links := strings.Contains(html.String(), `href="/ui/flows/next"`)
		if err != nil || offers != c.offers || links != c.links {
			t.Errorf("%+v: got %s (%v)", c, html.String(), err)
		}
	}
}
