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

// InboundHandler receives what allowed senders write and press. If it returns an error, the
// chat service delivers the same thing again.
type InboundHandler interface {
	// HandleMessage stores a message before it returns.
	HandleMessage(ctx context.Context, a config.Account, m chat.Incoming) error
	// HandleDecision answers a permission request, and returns a few words for whoever pressed.
	HandleDecision(ctx context.Context, a config.Account, d Decision) (chat.Pressed, error)
	// HandleReview shows, lands or discards a task's changes, and returns a few words for whoever pressed.
	HandleReview(ctx context.Context, a config.Account, r Review) (chat.Pressed, error)
	// Past returns the conversations that an account has had and its last message, so that the
	// chat service can look for messages that were sent while nothing listened.
	Past(ctx context.Context, a config.Account) (chat.Past, error)
}

// Decision is a press of Approve or Deny.
type Decision struct {
	Task   task.ID
	Answer task.Approval
}

// reconnectDelay is the pause after a failure that the service calls permanent. errand tries
// again all the same, because a person may fix the cause at the service without telling it.
const reconnectDelay = 5 * time.Minute

// Listen receives from each account for which isOurs is true, until ctx ends. It looks at the
// accounts again whenever reconfigured receives.
func (h *Hub) Listen(
	ctx context.Context, handler InboundHandler, isOurs func(config.Account) bool, reconfigured <-chan struct{},
) {
	var wg sync.WaitGroup
	defer wg.Wait()
	listening := map[*connection]context.CancelFunc{}
	for {
		wanted := map[*connection]config.Account{}
		for _, a := range h.Config().Accounts() {
			if conn, err := h.connect(a); err != nil {
				h.Log.Warn("cannot listen to a chat account", "error", err)
			} else if isOurs(a) {
				wanted[conn] = a
			}
		}
		for conn, stop := range listening {
			if _, ok := wanted[conn]; !ok {
				stop()
				delete(listening, conn)
			}
		}
		for conn, a := range wanted {
			if listening[conn] == nil {
				ctx, stop := context.WithCancel(ctx)
				listening[conn] = stop
				wg.Go(func() { h.keepListening(ctx, conn, &senderFilter{Hub: h, handler: handler, account: a}) })
			}
		}
		select {
		case <-reconfigured:
		case <-ctx.Done():
			return
		}
	}
}

// keepListening listens to one account until ctx ends, and logs each new reason why it cannot.
func (h *Hub) keepListening(ctx context.Context, conn *connection, f *senderFilter) {
	setError := func(why string) {
		h.mu.Lock()
		defer h.mu.Unlock()
		conn.listenError = why
	}
	for logged := ""; ; setError("") {
		err := conn.Listen(ctx, f)
		if err == nil || ctx.Err() != nil {
			return
		}
		setError(err.Error())
		if logged != err.Error() {
			h.Log.Warn("not listening to a chat account", "account", f.account.Section(), "error", err)
			logged = err.Error()
		}
		if !pace.Sleep(ctx, reconnectDelay) {
			return
		}
	}
}

// senderFilter passes on what an account's allowed senders do, and drops the rest.
type senderFilter struct {
	*Hub
	handler InboundHandler
	account config.Account

	mu        sync.Mutex
	strangers map[string]bool // the ignored senders who have been logged
}

// maxStrangers keeps a crowd from filling the memory or the log.
const maxStrangers = 1000

// check returns the account's current settings, and whether they allow the sender.
func (f *senderFilter) check(senderID, name string, worthLogging bool) (config.Account, bool) {
	if f.Refresh != nil {
		f.Refresh()
	}
	a, err := f.Config().Account(f.account.Channel, f.account.ID)
	if err == nil && a.Allows(senderID) {
		return a, true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if worthLogging && !f.strangers[senderID] && len(f.strangers) < maxStrangers {
		if f.strangers == nil {
			f.strangers = map[string]bool{}
		}
		f.strangers[senderID] = true
		f.Log.Warn("ignored a sender who is not allowed; to hear them, add their id to allow_from under ["+
			f.account.Section()+"]",
			"id", senderID, "name", name)
	}
	return a, false
}

func (f *senderFilter) Message(ctx context.Context, m chat.Incoming) error {
	a, allowed := f.check(m.SenderID, m.SenderName, m.Addressed || !m.Group)
	if !allowed {
		return nil
	}
	if m.Reply != nil {
		f.posts.await(ctx, a.Section()) // It may be a reply to one of them.
	}
	return f.handler.HandleMessage(ctx, a, m)
}

func (f *senderFilter) Press(ctx context.Context, p chat.Press) (chat.Pressed, error) {
	a, allowed := f.check(p.SenderID, p.SenderName, true)
	if !allowed {
		return chat.Pressed{Text: "You are not allowed to answer this."}, nil
	}
	review, ok := readReviewButton(p.Data)
	if ok {
		review.By = p.SenderName
		return f.handler.HandleReview(ctx, a, review)
	}
	decision, ok := readButton(p.Data)
	if !ok {
		return chat.Pressed{Text: "This button has no use any more.", Settled: true}, nil
	}
	decision.Answer.Reason = "by " + p.SenderName + " on " + a.Channel
	return f.handler.HandleDecision(ctx, a, decision)
}

var _ chat.Memory = (*senderFilter)(nil)

// maxPeople bounds the private chats that are looked up with nothing known of them.
const maxPeople = 20

// Past implements chat.Memory. To the known conversations it adds the private chats of the allowed
// senders, who may be writing for the first time.
func (f *senderFilter) Past(ctx context.Context) (chat.Past, error) {
	past, err := f.handler.Past(ctx, f.account)
	if past.LastID == "" && len(past.Conversations) == 0 {
		return past, err // The account is new here, and another program may have answered for it.
	}
	a, _ := f.Config().Account(f.account.Channel, f.account.ID) // One that is gone allows nobody.
	for _, id := range a.AllowFrom[:min(len(a.AllowFrom), maxPeople)] {
		past.Conversations = append(past.Conversations, chat.Conversation{
			Address: chat.Address{To: Person(a, id.Text).To},
		})
	}
	return past, err
}
