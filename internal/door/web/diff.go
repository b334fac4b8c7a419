package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/worktree"
	"github.com/errand-run/errand/internal/worktree/patch"
	"github.com/errand-run/errand/task"
)

// shownWork is how some work stands, for a page that shows one revision of it.
type shownWork struct {
	worktree.Standing
	shown string
}

func (u *UI) addReview() {
	u.mux.Handle("GET "+reviewPath, u.show(u.reviewPage))
	u.mux.Handle("GET /ui/tasks/{id}/diff", u.show(u.diffPage))
	u.mux.HandleFunc("GET /ui/tasks/{id}/diff/lines", u.serveLines)
	u.addAction("/ui/tasks/{id}/diff/land", u.landShown)
	u.addAction("/ui/tasks/{id}/diff/discard", u.discardShown)
	u.addAction("/ui/tasks/{id}/diff/restore", u.restoreWork)
	u.addAction("/ui/tasks/{id}/diff/comment", u.saveComment)
	u.addAction("/ui/tasks/{id}/diff/uncomment", u.removeComment)
	u.addAction("/ui/tasks/{id}/diff/send", u.sendComments)
}

// diffPage shows a change as it is now. The lines are no part, so they never change under the reader: the page
// tells its stream which revision it shows, and the parts say how the work has gone on from there.
func (u *UI) diffPage(r *http.Request) (page, error) {
	lookup, query := r.PathValue("id"), r.URL.Query()
	isStream := r.Header.Get("Accept") == "text/event-stream"
	p, shown := page{section: "Review"}, query.Get("shown")
	if !isStream {
		reading, err := u.Service.ReadChange(r.Context(), lookup)
		if err != nil {
			return p, err
		}
		skipped, _ := strconv.Atoi(query.Get("skip"))
		shown = reading.Revision
		p.title = "Change " + task.ID(reading.Key).Short()
		p.layout = func(p parts) templ.Component { return diffLayout(layOutDiff(reading, skipped), p) }
	}
	standing := func(ctx context.Context) (parts, error) {
		now, err := u.Service.Standing(ctx, lookup)
		w := shownWork{now, shown}
		drawn := parts{"decide": decisionBar(w), "landing": landingNotes(w)}
		if !isStream || now.IsAt(shown) { // What is said of other lines must not stand above these.
			drawn["about"], drawn["summary"] = workHead(w), workSummary(w)
		}
		return drawn, err
	}
	comments := func(ctx context.Context) (parts, error) {
		c, err := u.readComments(ctx, lookup, shown)
		return parts{"comments": commentList(lookup, c), "unsent": unsentLink(len(c.all))}, err
	}
	topic := worktree.Topic
	if t, err := u.Service.Task(r.Context(), lookup); err == nil && t.Worktree == nil {
		topic = ledger.TopicTask(t.ID)
	}
	p.feeds = []feed{
		{draw: standing, topics: on(topic), gap: gitGap},
		{draw: comments, topics: on(worktree.TopicComments, topic)},
	}
	return p, nil
}

// shownComments are the unsent comments on some work, for a page that shows one revision of it.
type shownComments struct {
	all   []patch.Comment
	shown string
	// files are those of the change. They are read only if a comment was made on another revision.
	files []patch.File
	// state is empty if the work has no worktree.
	state task.WorktreeState
}

func (u *UI) readComments(ctx context.Context, lookup, shown string) (shownComments, error) {
	all, err := u.Service.Comments(ctx, lookup)
	c := shownComments{all: all, shown: shown}
	if len(all) == 0 {
		return c, err
	}
	// The comments are worth showing even if one of these reads fails.
	if slices.ContainsFunc(all, c.isEarlier) {
		reading, _ := u.Service.ReadChange(ctx, lookup)
		c.files = reading.Files
	}
	w, _ := u.Service.Worktree(ctx, lookup)
	c.state = w.State
	return c, err
}

// isEarlier reports whether a comment's file has changed since the comment was made.
func (c shownComments) isEarlier(comment patch.Comment) bool {
	return comment.Revision != c.shown && !comment.IsOn(c.files)
}

// effectOfSend says what comes of sending the comments.
func (c shownComments) effectOfSend() string {
	switch c.state {
	case task.WorktreeLanded:
		return "This has landed. Send starts the agent again, and its edits will be a new change to review."
	case task.WorktreeDiscarded:
		return "Send brings the discarded work back, for the agent to revise."
	case task.WorktreeProposed:
		return "The agent revises the change. You can then update the pull request."
	}
	return "The agent gets them as one reply, and revises the change."
}

func (w shownWork) check() *task.Check {
	if w.Work != nil {
		return w.Work.Check
	}
	return w.Task.Check
}

func (w shownWork) cost() string {
	if w.Work != nil {
		return describe.Cost(w.Work.Usage)
	}
	return describe.Cost(w.Task.TreeUsage)
}

// canLand and needsForce decide which buttons to offer. The service decides what is allowed.
func (w shownWork) canLand() bool {
	waits := w.Work.State == task.WorktreeSaved || w.Work.State == task.WorktreeProposed
	return waits && w.Work.Target != "" && !w.HasUnresolved
}

func (w shownWork) needsForce() bool { return w.Work.Status != task.Succeeded }

// actionURL is the address of an action on the commit that the page shows.
func (w shownWork) actionURL(verb string, asPullRequest bool) string {
	return diffURL(w.Key) + withQuery("/"+verb, url.Values{
		"commit": {cmp.Or(w.shown, w.Work.Commit)}, // Work that is not saved is shown from its files.
		"pr":     {when(asPullRequest, "1")},
		"force":  {when(verb == "land" && w.needsForce(), "1")},
	})
}

// hasFailedLanding reports whether the latest landing failed, and is still the last word on what the page shows.
func (w shownWork) hasFailedLanding() bool {
	isLatest := w.LandingCommit == w.shown || w.IsAsLandingLeftIt ||
		w.Landing.CreatedAt > w.Task.CreatedAt || w.Task.Status.Active()
	return w.Landing.Status.Terminal() && w.Landing.Status != task.Succeeded && w.Landing.DismissedAt == 0 && isLatest
}

// conflictAdvice says how to get past the work's conflicts.
func (w shownWork) conflictAdvice() string {
	switch {
	case w.HasUnresolved:
		return "It cannot land until that is resolved. Edit the files in " + plain.Line(w.Work.Path) +
			when(w.HasAgent, ", or send the agent a comment") + "."
	case w.HasAgent:
		return "If you land it, it goes back to the agent to resolve that."
	}
	return "Rebase the branch " + w.Work.Branch + " to resolve that."
}

// errorBesideCheck returns the task's error, unless the check's output on the page says the same.
func (w shownWork) errorBesideCheck() string {
	check, own := w.check(), w.Task.Check
	isShown := check != nil && check.Output != "" && own != nil && own.Output != ""
	return when(!isShown, w.Task.Error)
}

// sentence says where the work is, beside the buttons.
func (w shownWork) sentence() string {
	target := plain.Fit(w.Work.Target, 60)
	state := w.Work.State
	switch {
	case state == task.WorktreeActive:
		return "A task is changing these files."
	case state == task.WorktreeLanding && w.IsProposal:
		return "Pushing it, and opening a pull request."
	case state == task.WorktreeLanding:
		return "Rebasing it, and running its check."
	case state == task.WorktreeLanded && w.Landing.Status == task.Succeeded && !w.IsProposal:
		return capital(plain.Fit(w.Landing.Result(), 120))
	case state == task.WorktreeLanded:
		return "It is on " + target + "."
	case state == task.WorktreeDiscarded:
		return "Restore brings it back, for 30 days."
	case state == task.WorktreeUnchanged, state == task.WorktreeUnsaved:
		return ""
	}
	return fmt.Sprintf("Commit %.8s", w.shown) + when(target != "", ", for "+target)
}

// seenCommit refuses an action that names no commit, which would take work that the person may not have seen.
func seenCommit(form url.Values) (string, error) {
	if form.Get("commit") == "" {
		return "", invalid("the action names no commit; reload the page")
	}
	return form.Get("commit"), nil
}

func workOutcome(verb string, w api.WorktreeInfo) outcome {
	return outcome{Message: verb + " " + quoted(cmp.Or(plain.Fit(w.Title, 60), w.Name))}
}

func (u *UI) landShown(ctx context.Context, id string, form url.Values) (outcome, error) {
	commit, err := seenCommit(form)
	if err != nil {
		return outcome{}, err
	}
	w, err := u.Service.Worktree(ctx, id)
	if err != nil {
		return outcome{}, err
	}
	_, err = u.Service.Land(ctx, id, api.Land{
		Common: api.Common{TaskID: actionID(ctx)}, Commit: commit, Force: form.Has("force"),
		PullRequest: form.Has("pr"),
	})
	if form.Has("pr") {
		return workOutcome("Opening a pull request for", w), err
	}
	return workOutcome("Landing", w), err
}

func (u *UI) discardShown(ctx context.Context, id string, form url.Values) (outcome, error) {
	commit, err := seenCommit(form)
	if err != nil {
		return outcome{}, err
	}
	w, err := u.Service.DiscardWorktree(ctx, id, api.Discard{Commit: commit})
	return workOutcome("Discarded", w), err
}

func (u *UI) restoreWork(ctx context.Context, id string, _ url.Values) (outcome, error) {
	w, err := u.Service.RestoreWorktree(ctx, id, api.RestoreWorktree{})
	return workOutcome("Restored", w), err
}

func (u *UI) saveComment(ctx context.Context, id string, form url.Values) (outcome, error) {
	line, _ := strconv.Atoi(form.Get("line")) // The service refuses zero.
	c := patch.Comment{
		ID: cmp.Or(form.Get("comment"), string(actionID(ctx))), Path: form.Get("path"), FileKey: form.Get("file"),
		Revision: form.Get("revision"), Line: line, Removed: form.Get("side") == "old",
		Quote: form.Get("quote"), Text: form.Get("text"),
	}
	return outcome{Message: "Saved the comment on " + plain.Fit(c.Place(), 100)}, u.Service.SaveComment(ctx, id, c)
}

func (u *UI) removeComment(ctx context.Context, id string, form url.Values) (outcome, error) {
	return outcome{Message: "Removed the comment on " + plain.Fit(form.Get("place"), 100)},
		u.Service.RemoveComment(ctx, id, form.Get("comment"))
}

func (u *UI) sendComments(ctx context.Context, id string, form url.Values) (outcome, error) {
	t, err := u.Service.SendComments(ctx, id, task.ID(form.Get("seen")))
	return outcome{Message: "Sent the comments to " + plain.Fit(t.AgentID, 40) + ", in task " + t.ID.Short()}, err
}
