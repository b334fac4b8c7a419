package wake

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
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

const heartbeatPrompt = "Heartbeat. Deal with any events above and with the checklist below, if there is one. " +
	"If nothing needs the user's attention, reply with exactly NO_REPLY."

// heartbeats gives each agent's main session its heartbeats.
type heartbeats struct {
	*Loop
	// lastDue is when each agent's heartbeat was last due. Most find nothing to do, and
	// leave no record.
	lastDue map[string]task.Time
}

func (h *heartbeats) sendDue(ctx context.Context) (next task.Time, err error) {
	settings := h.Config()
	for _, id := range settings.AgentIDs() {
		a, _ := settings.Agent(id)
		every := a.HeartbeatEvery.Duration
		if every == 0 || a.Model == "" {
			continue
		}
		s, _, err := session.Find(ctx, h.Ledger.Reader, sessionkey.Main(id))
		if err != nil {
			return 0, err
		}
		now := h.Ledger.Now()
		// The stored time keeps restarts from putting the next one off for ever.
		last := min(cmp.Or(h.lastDue[id], s.BeatAt, now), now)
		due := last.Add(every)
		switch {
		case due > now:
		case s.Busy || h.Root.HeartbeatsOff() ||
			a.ActiveHours != nil && !a.ActiveHours.Contain(now.Time().In(a.Timezone.Location)):
			due = now.Add(min(every, time.Minute)) // A whole period later it might be the same.
		default:
			if err := h.send(ctx, a, s); err != nil {
				return 0, err
			}
			last, due = now, now.Add(every)
		}
		h.lastDue[id], next = last, earlier(next, due)
	}
	return next, nil
}

// send wakes a session, if it has something to do.
func (h *heartbeats) send(ctx context.Context, a config.Agent, s session.Session) error {
	key := sessionkey.Main(a.ID)
	inbox, err := session.Inbox(ctx, h.Ledger.Reader, key)
	if err != nil {
		return err
	}
	item := session.Item{
		Role:    task.RoleHeartbeat,
		Text:    heartbeatPrompt,
		Urgency: session.AtOnce,
		Route:   cmp.Or(s.LastRoute, h.DefaultRoute()),
	}
	list := h.checklist(a)
	if list != "" {
		item.Text += "\n\n" + list
	} else if !slices.ContainsFunc(inbox, func(i session.Item) bool { return i.Urgency == session.AtHeartbeat }) {
		return nil
	}
	return session.Send(ctx, h.Ledger, session.WakeLimitFrom(h.Config),
		ledger.SessionRef{Key: key, AgentID: a.ID, Kind: task.SessionChat}, "", item)
}

// filler matches the parts of a checklist that ask for nothing: comments, headings,
// empty items and rules.
var filler = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s:<!--.*?-->)|(?m:^\s*#.*$)|\[[ xX]?\]|(?m:^\s*\d+\.)|` + "```\\w*" + `|[-*+_\s]`)
})

// checklist returns the agent's HEARTBEAT.md, or "" if that asks for nothing.
func (h *heartbeats) checklist(a config.Agent) string {
	workspace, err := h.Root.Workspace(a.ID, a.Workspace)
	var text string
	if err == nil {
		text, err = agent.ReadNotes(workspace, "HEARTBEAT.md", h.Config().Confines(a))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.Log.Warn("cannot read the heartbeat's checklist", "agent", a.ID, "error", err)
	}
	if filler().ReplaceAllString(text, "") == "" {
		return ""
	}
	return h.Secrets().Hide(text)
}
