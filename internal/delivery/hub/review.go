package hub

import (
	"fmt"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/task"
)

// Review is a press of a button under a notice of finished changes.
type Review struct {
	Action ReviewAction
	Task   task.ID
	// Commit is the start of the commit that the notice showed.
	Commit string
	// By names who pressed.
	By string
}

// ReviewAction is what such a button does. It is also its label.
type ReviewAction string

// The actions.
const (
	Diff    ReviewAction = "Diff"
	Land    ReviewAction = "Land"
	Discard ReviewAction = "Discard"
)

// awaitsReview reports whether a message is the notice of a task whose changes wait to be landed or discarded.
func awaitsReview(m channel.Message) bool {
	w := m.Task.Worktree
	return m.Form == channel.Notice && m.Task.Status.Terminal() && w != nil && w.State == task.WorktreeSaved
}

// shownCommit names the commit that a notice's buttons act on.
func shownCommit(m channel.Message) []passage {
	if !awaitsReview(m) {
		return nil
	}
	return []passage{{text: fmt.Sprintf("Its changes are commit %.8s.", m.Task.Worktree.Commit)}}
}

func reviewButtons(t task.Task) []chat.Button {
	actions := []ReviewAction{Diff, Land, Discard}
	if t.Status != task.Succeeded && !t.IsLanding() { // Its work lands only by force.
		actions = []ReviewAction{Diff, Discard}
	}
	var buttons []chat.Button
	for _, action := range actions {
		data := fmt.Sprintf("%s %s %.16s", action, t.ID, t.Worktree.Commit)
		buttons = append(buttons, chat.Button{Label: string(action), Data: data})
	}
	return buttons
}

func readReviewButton(data string) (Review, bool) {
	fields := strings.Fields(data)
	if len(fields) != 3 || !slices.Contains([]ReviewAction{Diff, Land, Discard}, ReviewAction(fields[0])) {
		return Review{}, false
	}
	return Review{Action: ReviewAction(fields[0]), Task: task.ID(fields[1]), Commit: fields[2]}, true
}
