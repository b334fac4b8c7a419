package hub

import (
	"context"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/task"
)

// Ear takes what allowed senders do. After an error the service offers it again.
type Ear interface {
	Hear(ctx context.Context, a config.Account, m chat.Incoming) error
	// Decide answers a permission request, and returns a few words for whoever pressed.
	Decide(ctx context.Context, a config.Account, d Decision) (chat.Pressed, error)
}

// Decision is a press of Approve or Deny.
type Decision struct {
	Task   task.ID
	Answer task.Approval
}

// relisten is the pause after a failure that the service calls permanent. A person
// may mend it at the service, where errand would not hear of it.
const relisten = 5 * time.Minute

// Listen follows the accounts that are this gateway's to follow, until ctx ends.
// reconfigured receives when the settings, or the answers of mine, may have changed.
func (h *Hub) Listen(ctx context.Context, ear Ear, mine func(config.Account) bool, reconfigured <-chan struct{}) {
	var wg sync.WaitGroup
	defer wg.Wait()
	listening := map[*link]context.CancelFunc{}
	for {
		wanted := map[*link]config.Account{}
		for _, a := range h.Config().Accounts() {
			if l, err := h.link(a); err != nil {
				h.Log.Warn("cannot listen to a chat account", "error", err)
			} else if mine(a) {
				wanted[l] = a
			}
		}
		for l, stop := range listening {
			if _, ok := wanted[l]; !ok {
				stop()
				delete(listening, l)
			}
		}
		for l, a := range wanted {
			if listening[l] == nil {
				ctx, stop := context.WithCancel(ctx)
				listening[l] = stop
				wg.Go(func() { h.follow(ctx, l, &door{Hub: h, ear: ear, account: a}) })
			}
		}
		select {
		case <-reconfigured:
		case <-ctx.Done():
			return
		}
	}
}

func (h *Hub) follow(ctx context.Context, l *link, d *door) {
	setDeaf := func(why string) {
		h.mu.Lock()
		defer h.mu.Unlock()
		l.deaf = why
	}
	for said := ""; ; setDeaf("") {
		err := l.Listen(ctx, d)
		if err == nil || ctx.Err() != nil {
			return
		}
		setDeaf(err.Error())
		if said != err.Error() {
			h.Log.Warn("not listening to a chat account", "account", d.account.Section(), "error", err)
			said = err.Error()
		}
		if !pace.Sleep(ctx, relisten) {
			return
		}
	}
}

// door lets in an account's allowed senders, and nobody else.
type door struct {
	*Hub
	ear     Ear
	account config.Account

	mu        sync.Mutex
	strangers map[string]bool // those who are in the log
}

// maxStrangers keeps a crowd from filling the memory or the log.
const maxStrangers = 1000

// admit returns the account as it is set now, and whether that hears the sender.
func (d *door) admit(senderID, name string, worthLogging bool) (config.Account, bool) {
	a, err := d.Config().Account(d.account.Channel, d.account.ID)
	if err == nil && a.Allows(senderID) {
		return a, true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if worthLogging && !d.strangers[senderID] && len(d.strangers) < maxStrangers {
		if d.strangers == nil {
			d.strangers = map[string]bool{}
		}
		d.strangers[senderID] = true
		d.Log.Warn("ignored a sender who is not allowed; to hear them, add their id to allow_from under ["+
			d.account.Section()+"]",
			"id", senderID, "name", name)
	}
	return a, false
}

func (d *door) Message(ctx context.Context, m chat.Incoming) error {
	a, allowed := d.admit(m.SenderID, m.SenderName, m.Addressed || !m.Group)
	if !allowed {
		return nil
	}
	return d.ear.Hear(ctx, a, m)
}

func (d *door) Press(ctx context.Context, p chat.Press) (chat.Pressed, error) {
	a, allowed := d.admit(p.SenderID, p.SenderName, true)
	if !allowed {
		return chat.Pressed{Text: "You are not allowed to answer this."}, nil
	}
	decision, ok := readButton(p.Data)
	if !ok {
		return chat.Pressed{Text: "This button has no use any more.", Settled: true}, nil
	}
	decision.Answer.Reason = "by " + p.SenderName + " on " + a.Channel
	return d.ear.Decide(ctx, a, decision)
}
