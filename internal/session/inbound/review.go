package inbound

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/delivery/hub"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// maxPatch is how much of a patch is sent to a chat, in bytes.
const maxPatch = 1 << 20

// HandleReview carries out a press of Diff, Land or Discard by an allowed sender. It acts only on the commit
// that the notice showed. Of the presses of Land and Discard under one notice, the first counts.
func (h *Handler) HandleReview(ctx context.Context, a config.Account, r hub.Review) (chat.Pressed, error) {
	t, found, err := h.Ledger.FindTask(ctx, r.Task)
	switch {
	case err != nil:
		return chat.Pressed{}, err
	case !found:
		return tooLate("the task has been deleted; errand review lists the work that waits"), nil
	case t.Worktree == nil || t.Origin == nil || t.Origin.Channel != a.Channel || t.Origin.AccountID != a.ID:
		return chat.Pressed{Text: "That work was not shown here."}, nil
	}
	var pressed chat.Pressed
	if r.Action == hub.Diff {
		pressed, err = h.showDiff(ctx, t, r)
	} else {
		pressed, err = h.decideReview(ctx, t, r)
	}
	failure, failed := errors.AsType[*api.Error](h.Explain(err))
	if !failed || ctx.Err() != nil {
		return pressed, err
	}
	// An error is the answer, or the press would come again and again, ahead of everyone's messages.
	why := plain.Fit(h.Secrets().Hide(failure.Message), 180)
	over := []task.WorktreeState{task.WorktreeLanded, task.WorktreeDiscarded}
	if !strings.HasPrefix(t.Worktree.Commit, r.Commit) || slices.Contains(over, t.Worktree.State) {
		return tooLate(why), nil
	}
	return chat.Pressed{Text: "Not done: " + why + "."}, nil
}

func tooLate(why string) chat.Pressed {
	return chat.Pressed{Text: "Too late: " + why + ".", Settled: true}
}

// decideReview lands or discards a task's work, and tells the chat and the task's history who chose that.
// A crash can come between the two, so each is safe to repeat.
func (h *Handler) decideReview(ctx context.Context, t task.Task, r hub.Review) (chat.Pressed, error) {
	decisionID := "review " + string(t.ID) + " " + r.Commit
	if decided, err := session.WasReceived(ctx, h.Ledger.Reader, decisionID); decided || err != nil {
		return tooLate("that has been decided"), err
	}
	by := plain.Fit(h.Secrets().Hide(r.By), 60)
	text := fmt.Sprintf("%s discarded commit %.8s. errand worktrees restore %s brings it back.", by, r.Commit,
		t.Worktree.Name)
	answer := "Discarded."
	var err error
	if r.Action == hub.Land {
		var landing task.Task
		landing, err = h.Worktrees.Land(ctx, "", string(t.ID), api.Land{
			Common: api.Common{TaskID: input.DerivedID(decisionID), Requester: t.OwnerKey, Chat: chatOf(*t.Origin)},
			Commit: r.Commit,
		})
		text = fmt.Sprintf("%s chose to land commit %.8s, which task %s does.", by, r.Commit, landing.ID.Short())
		answer = "Landing."
	} else {
		_, err = h.Worktrees.Discard(ctx, string(t.ID), api.Discard{Commit: r.Commit})
	}
	if err != nil {
		return chat.Pressed{}, err
	}
	event := fmt.Sprintf("%s pressed by %s on %s, for commit %.8s", r.Action, by, t.Origin.Channel, r.Commit)
	_, err = session.RunOnce(ctx, h.Ledger, decisionID, t.Origin, func(ctx context.Context) (session.Reply, error) {
		return session.Reply{Text: text}, h.Ledger.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
			now, err := tx.Task(ctx, t.ID)
			if err == nil {
				_, err = tx.AddEvent(ctx, now, task.EventReviewed, event)
			}
			return err
		})
	})
	return chat.Pressed{Text: answer, Settled: true}, err
}

// showDiff posts a task's patch to the chat that has its notice.
func (h *Handler) showDiff(ctx context.Context, t task.Task, r hub.Review) (chat.Pressed, error) {
	diff, owner, err := h.Worktrees.Diff(ctx, string(t.ID), api.DiffQuery{})
	if err != nil {
		return chat.Pressed{}, err
	}
	if !strings.HasPrefix(diff.Commit, r.Commit) {
		return chat.Pressed{}, input.Conflict("", "the work of task %s has gone on since it was shown", t.ID.Short())
	}
	secrets, err := h.SecretsOf(ctx, owner)
	if err != nil {
		return chat.Pressed{}, err
	}
	patch := slices.Concat(secrets, h.Secrets()).Redact(string(diff.Patch))
	text := fmt.Sprintf("Commit %.8s of task %s: %s", r.Commit, t.ID.Short(), describe.Changes(diff.Changes))
	if len(patch) > maxPatch {
		text += fmt.Sprintf("\n\nThis is its first MiB; `errand tasks diff %s` shows all of it.", t.ID.Short())
	}
	text += "\n\n" + fenced(plain.Cut(patch, maxPatch))
	err = h.Ledger.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		return tx.EnqueueMessage(ctx, ledger.Content{To: *t.Origin, Text: text}, nil)
	})
	return chat.Pressed{Text: "The diff follows."}, err
}

// fenced returns a patch as a block of Markdown that no line of it can end.
func fenced(patch string) string {
	patch = plain.Text(patch)
	fence := "```"
	for strings.Contains(patch, fence) {
		fence += fence
	}
	return fence + "diff\n" + patch + "\n" + fence
}
