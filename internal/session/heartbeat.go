package session

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

const beatPrompt = "Heartbeat. Deal with any events above and with the checklist below, if there is one. " +
	"If nothing needs the user's attention, reply with exactly NO_REPLY."

// heart gives each agent's main session its heartbeats.
type heart struct {
	*Loop
	// looked is when each agent's heartbeat was last due. Most find nothing to do, and
	// leave no record.
	looked map[string]task.Time
}

func (h *heart) beatAll(ctx context.Context) (next task.Time, err error) {
	settings := h.Config()
	for _, id := range settings.AgentIDs() {
		a, _ := settings.Agent(id)
		every := a.HeartbeatEvery.Duration
		if every == 0 || a.Model == "" {
			continue
		}
		s, _, err := h.Ledger.FindSession(ctx, sessionkey.Main(id))
		if err != nil {
			return 0, err
		}
		now := h.Ledger.Now()
		// The stored beat keeps restarts from putting the next one off for ever.
		last := min(cmp.Or(h.looked[id], s.BeatAt, now), now)
		due := last.Add(every)
		switch {
		case due > now:
		case s.Busy || h.Root.HeartbeatsOff() ||
			a.ActiveHours != nil && !a.ActiveHours.Contain(now.Time().In(a.Timezone.Location)):
			due = now.Add(min(every, time.Minute)) // A whole period later it might be the same.
		default:
			if err := h.beat(ctx, a, s); err != nil {
				return 0, err
			}
			last, due = now, now.Add(every)
		}
		h.looked[id], next = last, earlier(next, due)
	}
	return next, nil
}

// beat wakes a session, if it has something to do.
func (h *heart) beat(ctx context.Context, a config.Agent, s ledger.Session) error {
	key := sessionkey.Main(a.ID)
	inbox, err := h.Ledger.Inbox(ctx, key)
	if err != nil {
		return err
	}
	item := ledger.Item{
		Role:    task.RoleHeartbeat,
		Text:    beatPrompt,
		Urgency: ledger.AtOnce,
		Route:   cmp.Or(s.LastRoute, h.DefaultRoute()),
	}
	list := h.checklist(a)
	if list != "" {
		item.Text += "\n\n" + list
	} else if !slices.ContainsFunc(inbox, func(i ledger.Item) bool { return i.Urgency == ledger.AtHeartbeat }) {
		return nil
	}
	return h.Ledger.Tell(ctx, ledger.SessionRef{Key: key, AgentID: a.ID, Kind: task.SessionChat}, "", item)
}

// filler matches the parts of a checklist that ask for nothing: comments, headings,
// empty items and rules.
var filler = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s:<!--.*?-->)|(?m:^\s*#.*$)|\[[ xX]?\]|(?m:^\s*\d+\.)|` + "```\\w*" + `|[-*+_\s]`)
})

// checklist returns the agent's HEARTBEAT.md, or "" if that asks for nothing.
func (h *heart) checklist(a config.Agent) string {
	workspace, err := h.Root.Workspace(a.ID, a.Workspace)
	var text string
	if err == nil {
		text, err = agent.ReadNotes(workspace, "HEARTBEAT.md")
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.Log.Warn("cannot read the heartbeat's checklist", "agent", a.ID, "error", err)
	}
	if filler().ReplaceAllString(text, "") == "" {
		return ""
	}
	return h.Secrets().Hide(text)
}
