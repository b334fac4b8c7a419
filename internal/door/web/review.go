package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/worktree"
	"github.com/errand-run/errand/task"
)

const (
	reviewPath = "/ui/review"
	// shownWaiting is how many waiting changes Review lists, and shownOthers how many of each other kind.
	shownWaiting, shownOthers = 200, 10
	// gitGap spaces the drawings that run git.
	gitGap = 250 * time.Millisecond
)

func diffURL(work string) string { return tasksPath + "/" + url.PathEscape(work) + "/diff" }

// reviewLists are the lists of the Review page.
type reviewLists struct {
	waiting []api.ReviewItem
	// leads has the task of each waiting change that is shown, unless it has been pruned.
	leads map[string]task.Task
	// These are newest first.
	busy, proposed, decided []api.WorktreeInfo
}

func (u *UI) reviewPage(*http.Request) (page, error) {
	draw := func(ctx context.Context) (parts, error) {
		lists, err := u.readReview(ctx)
		return parts{"totals": reviewTotals(lists.waiting), "changes": reviewGroups(lists)}, err
	}
	return page{
		title: "Review", section: "Review", layout: reviewLayout,
		feeds: []feed{{draw: draw, topics: on(worktree.Topic), gap: gitGap}},
	}, nil
}

func (u *UI) readReview(ctx context.Context) (reviewLists, error) {
	review, err := u.Service.Review(ctx)
	if err != nil {
		return reviewLists{}, err
	}
	lists := reviewLists{waiting: review.Waiting, leads: map[string]task.Task{}}
	for _, item := range firstOf(lists.waiting, shownWaiting) {
		lists.leads[item.Name], _ = u.Service.Task(ctx, string(item.TaskID)) // A row can do without it.
	}
	all, err := u.Service.Worktrees(ctx)
	for _, w := range slices.Backward(all.Worktrees) {
		_, isWaiting := lists.leads[w.Name] // Its state has changed between the two reads.
		switch {
		case isWaiting:
		case w.State == task.WorktreeActive || w.State == task.WorktreeLanding:
			lists.busy = append(lists.busy, w)
		case w.State == task.WorktreeProposed:
			lists.proposed = append(lists.proposed, w)
		case w.State == task.WorktreeLanded || w.State == task.WorktreeDiscarded:
			lists.decided = append(lists.decided, w)
		}
	}
	slices.SortStableFunc(lists.decided, func(a, b api.WorktreeInfo) int {
		return cmp.Compare(b.RestorableUntil, a.RestorableUntil)
	})
	return lists, err
}

// rivalsOf names the other waiting changes that a change conflicts with.
func (l reviewLists) rivalsOf(item api.ReviewItem) string {
	var titles []string
	for _, other := range l.waiting {
		if slices.Contains(item.ConflictsWith, other.Name) {
			titles = append(titles, quoted(plain.Fit(other.Title, 50)))
		}
	}
	return plain.Fit(strings.Join(titles, ", "), 200)
}

// verdict is the state of some work in a word or two, with the name of its mark.
type verdict struct{ mark, word string }

var verdictReady = verdict{"succeeded", "Ready"}

func verdictOf(item api.ReviewItem) verdict {
	switch item.State {
	case task.WorktreeActive:
		return verdict{"running", "At work"}
	case task.WorktreeLanding:
		return verdict{"running", "Landing"}
	case task.WorktreeLanded:
		return verdict{"succeeded", "Landed"}
	case task.WorktreeProposed:
		return verdict{"waiting", "Proposed"}
	case task.WorktreeDiscarded:
		return verdict{"cancelled", "Discarded"}
	case task.WorktreeUnchanged:
		return verdict{"queued", "No changes"}
	case task.WorktreeUnsaved:
		return verdict{"failed", "Not saved"}
	}
	switch {
	case len(item.Conflicts) > 0:
		return verdict{"blocked", "Conflict"}
	case item.Check != nil && item.Check.Status == task.CheckFailed:
		return verdict{"failed", "Check failed"}
	case item.Status != task.Succeeded:
		return verdict{markOf(item.Status), heading(item.Status)}
	case item.Problem != "":
		return verdict{"lost", "Unknown"}
	case item.Check != nil && item.Check.Status != task.CheckPassed:
		return verdict{"waiting", "Unchecked"}
	}
	return verdictReady
}

// sumOfWaiting says how many changes wait, how many are ready, and what they have cost.
func sumOfWaiting(waiting []api.ReviewItem) []string {
	var ready int
	var usage task.Usage
	for _, item := range waiting {
		usage = usage.Plus(item.Usage)
		if verdictOf(item) == verdictReady {
			ready++
		}
	}
	facts := []string{plain.Count(len(waiting), "change waits", "changes wait"), comma(ready) + " ready to land"}
	if usage.Cost > 0 {
		facts = append(facts, describe.Cost(usage)+" spent")
	}
	return facts
}

// routeOf says where work is to land.
func routeOf(w api.WorktreeInfo) string {
	if w.Repository == "" {
		return ""
	}
	return plain.Fit(filepath.Base(w.Repository), 30) + when(w.Target != "", " → "+plain.Fit(w.Target, 30))
}

func conflictNote(item api.ReviewItem) string {
	return "Conflicts with " + plain.Fit(item.Target, 60) + " in " + plain.Fit(strings.Join(item.Conflicts, ", "), 200)
}

// problemNote says what else a person should know before landing, or nothing.
func problemNote(item api.ReviewItem) string {
	if strings.Contains(item.Note, item.Problem) {
		return capital(plain.Line(item.Note))
	}
	return capital(plain.Line(item.Problem + when(item.Note != "", "; "+item.Note)))
}

// gistOf is one line on how a task's work went: why its check failed, its error, or its agent's answer.
func gistOf(t task.Task, check *task.Check) string {
	switch {
	case check != nil && check.Status == task.CheckFailed && check.Output != "":
		return plain.Fit(tellingLine(plain.Text(check.Output)), 200)
	case t.Error != "":
		return plain.Fit(t.Error, 200)
	case t.HasAgent():
		opening, _, _ := strings.Cut(t.Result(), "\n\n")
		return plain.Fit(strings.NewReplacer("`", "", "**", "").Replace(strings.TrimLeft(opening, "# ")), 200)
	}
	return ""
}

// tellingLine returns the first line of a check's output that speaks of a failure, or else the last line.
func tellingLine(output string) (line string) {
	for line = range strings.Lines(output) {
		lower := strings.ToLower(line)
		if strings.Contains(lower, "fail") || strings.Contains(lower, "error") {
			break
		}
	}
	return line
}

// pullRequestLink returns the address that gh printed, if it leads to the web.
func pullRequestLink(w api.WorktreeInfo) string {
	return when(strings.HasPrefix(w.PullRequest, "https://") || strings.HasPrefix(w.PullRequest, "http://"),
		w.PullRequest)
}
