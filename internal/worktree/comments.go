package worktree

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/internal/worktree/patch"
	"github.com/errand-run/errand/task"
)

// With these limits, all the comments on a change fit in one reply.
const (
	maxComments = 100
	maxComment  = 4 << 10
	maxQuote    = 300
	maxPath     = 4 << 10
)

// TopicComments is woken when the comments on any change do.
const TopicComments ledger.Topic = "review-comments"

// Comments returns the comments on some work that have not been sent, in the order of their files and lines.
func (w *Worktrees) Comments(ctx context.Context, s Subject) ([]patch.Comment, error) {
	return commentsOn(ctx, w.Ledger.Reader, s.Key)
}

func commentsOn(ctx context.Context, r ledger.Reader, key string) ([]patch.Comment, error) {
	comments, err := sqldb.All(ctx, r, func(c *patch.Comment) []any { return []any{sqldb.JSONAlways(c)} },
		`SELECT comment_json FROM review_comments WHERE work = $1 ORDER BY created_at, comment_id`, key)
	patch.Sort(comments)
	return comments, err
}

// SaveComment stores a comment, or replaces the one with its id. secrets are kept out of the ledger.
func (w *Worktrees) SaveComment(ctx context.Context, s Subject, c patch.Comment, secrets secret.Set) error {
	if err := checkComment(s, c); err != nil {
		return err
	}
	c.Text = plain.Text(secrets.Redact(c.Text))
	c.Quote = plain.Cut(strings.ReplaceAll(plain.Text(secrets.Redact(c.Quote)), "\n", " "), maxQuote)
	return w.Ledger.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		others, err := tx.Number(ctx,
			`SELECT COUNT(*) FROM review_comments WHERE work = $1 AND comment_id <> $2`, s.Key, c.ID)
		if err != nil {
			return err
		}
		if others >= maxComments {
			return input.Conflict("", "this change has %d comments, which is the limit; send those first", others)
		}
		tx.WakeOnCommit(TopicComments)
		return tx.Send(ctx, `INSERT INTO review_comments (comment_id, work, created_at, comment_json)
			VALUES ($1, $2, $3, $4)
			ON CONFLICT (comment_id) DO UPDATE SET work = excluded.work, comment_json = excluded.comment_json`,
			c.ID, s.Key, tx.Now, sqldb.JSONAlways(&c))
	})
}

func checkComment(s Subject, c patch.Comment) error {
	_, idErr := input.IDOrNew("the comment's id", c.ID)
	switch {
	case !s.HasAgent:
		return input.Conflict("", "task %s has no agent to send a comment to", s.Lead.Short())
	case plain.Text(c.Text) == "":
		return input.Invalid("the comment is empty; say what the agent should do")
	case c.ID == "" || c.Path == "" || c.Line < 1:
		return input.Invalid("the comment lacks its id, its file or its line")
	}
	return cmp.Or(idErr, input.CheckSize("the comment", len(c.Text), maxComment),
		input.CheckSize("the path", len(c.Path), maxPath),
		input.CheckSize("the version of the file", len(c.FileKey)+len(c.Revision), input.MaxName))
}

// RemoveComment deletes a comment, if it is still there.
func (w *Worktrees) RemoveComment(ctx context.Context, s Subject, id string) error {
	return w.Ledger.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		return deleteComment(ctx, tx, s.Key, id)
	})
}

func deleteComment(ctx context.Context, tx *ledger.Tx, key, id string) error {
	tx.WakeOnCommit(TopicComments)
	return tx.Send(ctx, `DELETE FROM review_comments WHERE work = $1 AND comment_id = $2`, key, sqldb.Text(&id))
}

// ReplyID is the id of the reply that carries exactly these comments.
func ReplyID(comments []patch.Comment) task.ID {
	var all []string
	for _, c := range comments {
		all = append(all, c.ID, c.Text)
	}
	return input.DerivedID("comments " + strings.Join(all, "\x00"))
}

// SendComments gives the agent all the comments as one reply, and returns the task that will answer. seen is the
// ReplyID of the comments that the person saw. The reply has that id, so it is not made twice after a crash.
func (w *Worktrees) SendComments(ctx context.Context, parent task.ID, lookup string, seen task.ID) (task.Task, error) {
	now, err := w.Standing(ctx, lookup)
	if err != nil {
		return task.Task{}, err
	}
	comments, err := w.Comments(ctx, now.Subject)
	switch {
	case err != nil:
		return task.Task{}, err
	case len(comments) == 0:
		return task.Task{}, input.Conflict("", "there are no comments to send; they may have been sent already")
	case ReplyID(comments) != seen:
		return task.Task{}, input.Conflict("", "the comments have changed since they were shown; read them again")
	case now.Task.ID == "":
		return task.Task{}, input.Conflict("", "task %s has been deleted, so its agent cannot be told; "+
			"start another in the worktree", now.Lead.Short())
	}
	reading, _ := w.Read(ctx, lookup, "") // Without the files, the agent is told to go by the quoted text.
	answering, err := w.Admission.Reply(ctx, parent, now.Task, api.Reply{
		Common: api.Common{TaskID: seen, Label: plain.Fit("revise "+task.ID(now.Key).Short()+": "+now.Title(), 120)},
		Text:   patch.Message(comments, reading.Files),
	})
	if err != nil {
		return answering, err
	}
	return answering, w.Ledger.Write(context.WithoutCancel(ctx), func(ctx context.Context, tx *ledger.Tx) error {
		stored, err := commentsOn(ctx, tx.Reader, now.Key)
		for _, c := range stored {
			if slices.Contains(comments, c) { // One that was written or edited meanwhile has yet to be sent.
				err = cmp.Or(err, deleteComment(ctx, tx, now.Key, c.ID))
			}
		}
		return err
	})
}

// DeleteComments deletes the comments on the work that a pruned task did without a worktree.
func DeleteComments(ctx context.Context, tx *ledger.Tx, t ledger.PrunedTask) error {
	if t.ChildSessionKey == "" { // It had no agent.
		return nil
	}
	// A worktree may be named by a whole id, and it outlives that task.
	return tx.Send(ctx, `DELETE FROM review_comments WHERE work = $1
		AND NOT EXISTS (SELECT 1 FROM worktree_tasks WHERE task_id = $2)`, t.ID, t.ID)
}
