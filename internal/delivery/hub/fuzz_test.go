package hub

import (
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/task"
)

// A press must mean only what a button with the same data says.
func FuzzButtonData(f *testing.F) {
	for _, data := range []string{
		"y 12ab 1.2", "n 12ab 1", "Land 12ab 34cd", "Discard 12ab", "land a b", " Diff\ta b",
	} {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data string) {
		review, isReview := readReviewButton(data)
		decision, isDecision := readButton(data)
		words := strings.Fields(data)
		if isReview {
			// An empty commit would stand for any.
			want := []string{string(review.Action), string(review.Task), review.Commit}
			if isDecision || review.Commit == "" || !slices.Equal(words, want) {
				t.Errorf("it is read as %+v", review)
			}
		}
		if !isDecision {
			return
		}
		for _, button := range buttons(task.Task{ID: decision.Task, ApprovalID: decision.Answer.ID}) {
			isPressed := slices.Equal(strings.Fields(button.Data), words)
			approves := decision.Answer.Decision == task.Approved
			if isPressed != (approves == (button.Label == "Approve")) {
				t.Errorf("it is read as %+v, and %s has the data %q", decision, button.Label, button.Data)
			}
		}
	})
}
