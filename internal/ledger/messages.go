package ledger

import (
	"context"
	"slices"
	"strconv"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Content is a message whose words are not those of a task's notice.
type Content struct {
	To task.Origin `json:"to"`
	// Text is Markdown, unless Plain is set.
	Text  string   `json:"text,omitempty"`
	Plain bool     `json:"plain,omitempty"`
	Files []string `json:"files,omitempty"`
}

// DestinationOf names the receiver of a route that holds no secret. The threads of a
// chat are one destination, since they share its rate limit.
func DestinationOf(o task.Origin) string {
	if o.Channel == task.ChannelCommand {
		return o.Channel
	}
	return o.Channel + " " + o.AccountID + " " + o.To
}

// SamePlace reports whether two origins are one conversation.
func SamePlace(a, b task.Origin) bool {
	return DestinationOf(a) == DestinationOf(b) && a.Thread() == b.Thread()
}

// heldNotice returns a task's result if that is being held: enqueued for later, so that an agent
// can report it in its own words first.
func (tx *Tx) heldNotice(ctx context.Context, id task.ID) (Notice, bool, error) {
	n, found, err := sqldb.First(ctx, tx, noticeFields,
		selectNotices()+`WHERE o.task_id = $1 AND o.attempts = 0 AND o.failed = 0 AND o.next_attempt_at > $2`, id,
		tx.Now)
	return n, found && n.Task != nil && n.Task.Status.Terminal(), err
}

// EnqueueMessage adds a message in its own words to the outbox. about are the tasks that it reports
// on. It replaces their held notices, and is recorded as the delivery of each. No file of those
// tasks is sent twice, and none is left out.
func (tx *Tx) EnqueueMessage(ctx context.Context, c Content, about []task.ID) error {
	message := Notice{
		Destination: DestinationOf(c.To),
		Type:        NoticeMessage,
		At:          tx.Now,
		Task:        &task.Task{},
		Content:     &c,
	}
	var messages, rest []Notice
	for _, id := range slices.Compact(slices.Sorted(slices.Values(about))) {
		n, isHeld, err := tx.heldNotice(ctx, id)
		if err != nil {
			return err
		}
		var unsent []string
		if isHeld {
			unsent = n.Files()
		}
		if c.Files, err = tx.withoutSent(ctx, c.Files, id, unsent); err != nil {
			return err
		}
		if !isHeld || n.Task.Origin == nil || !SamePlace(*n.Task.Origin, c.To) {
			continue
		}
		if err := tx.DropNotice(ctx, n); err != nil {
			return err
		}
		missing := slices.DeleteFunc(slices.Clone(unsent), func(f string) bool { return slices.Contains(c.Files, f) })
		message.TaskID, message.Type, message.Task = n.TaskID, n.Type, n.Task
		messages = append(messages, message)
		if len(missing) > 0 { // They stay held, as the agent may yet attach them.
			n.EventID, n.Content = 0, &Content{To: c.To, Files: missing}
			rest = append(rest, n)
		}
	}
	switch {
	case c.Text == "" && len(c.Files) == 0:
		messages = nil
	case len(messages) == 0:
		message.EventID = tx.NextID()
		message.TaskID = task.ID("message-" + strconv.FormatInt(int64(tx.Now), 36) + "-" +
			strconv.FormatInt(message.EventID, 36))
		messages = []Notice{message}
	case len(messages) > 1:
		messages[0].EventID = tx.NextID()
		id := messages[0].ID()
		for i := range messages {
			messages[i].sharedID = id
		}
	}
	for _, n := range slices.Concat(messages, rest) {
		if err := tx.EnqueueNotice(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

// withoutSent returns files, less those of a task that are on their way already.
func (tx *Tx) withoutSent(ctx context.Context, files []string, id task.ID, unsent []string) ([]string, error) {
	if len(files) == 0 {
		return nil, nil
	}
	found, err := tx.SelectTasks(ctx, `WHERE t.task_id = $1`, id)
	return slices.DeleteFunc(slices.Clone(files), func(f string) bool {
		return len(found) > 0 && found[0].Origin != nil && slices.Contains(found[0].Files, f) &&
			!slices.Contains(unsent, f)
	}), err
}

// SettleHeldNotices decides, at the end of a turn, on the notices that are still held for
// it. If the turn ended properly, the agent chose not to mention them, and only their files are
// sent. Otherwise they are sent at once.
func (tx *Tx) SettleHeldNotices(ctx context.Context, about []task.ID, answered bool) error {
	for _, id := range about {
		n, isHeld, err := tx.heldNotice(ctx, id)
		if !isHeld {
			if err != nil {
				return err
			}
			continue
		}
		if err := tx.DropNotice(ctx, n); err != nil {
			return err
		}
		if answered && len(n.Files()) == 0 {
			continue
		}
		n.EventID, n.Due = 0, 0
		if answered {
			n.Content = &Content{To: *n.Task.Origin, Files: n.Files()}
		}
		if err := tx.EnqueueNotice(ctx, n); err != nil {
			return err
		}
	}
	return nil
}
