package digest

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

// Audience is the people who read a digest in a chat. They see the work that was asked for there,
// and that which came from no chat.
type Audience struct {
	Chat task.Origin
	// IsOnlyUser is set if the reader is the one person whom the chat's account hears. Each of its
	// private chats is then theirs, though a service may give a person and their chat different ids.
	IsOnlyUser bool
}

func (a Audience) excludes(t task.Task) bool {
	keys := []string{t.RequesterSessionKey, t.OwnerKey}
	if t.IsJobRun() {
		keys = append(keys, t.RunDetail().JobSessionKey)
	}
	return slices.ContainsFunc(keys, func(key string) bool {
		isOwn := sessionkey.IsIn(key, a.Chat) || a.IsOnlyUser && sessionkey.IsPrivateOn(key, a.Chat)
		return sessionkey.IsChat(key) && !isOwn
	})
}

// audienceFilter decides which tasks one digest may show.
type audienceFilter struct {
	ledger   *ledger.Ledger
	audience *Audience
	// showsBelow has the answer for the children of each parent that was looked up.
	showsBelow map[task.ID]bool
	// err is the first failure of a look-up.
	err error
}

// shows reports whether the audience may see a task, and so all those above it.
func (f *audienceFilter) shows(ctx context.Context, t task.Task) bool {
	switch {
	case f.audience == nil:
		return true
	case f.audience.excludes(t):
		return false
	}
	shown, known := f.showsBelow[t.ParentTaskID]
	if !known {
		line, err := f.ledger.Lineage(ctx, t)
		shown = !slices.ContainsFunc(line, f.audience.excludes)
		f.showsBelow[t.ParentTaskID], f.err = shown, cmp.Or(f.err, err)
	}
	return shown
}
