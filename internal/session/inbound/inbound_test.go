package inbound_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session/inbound"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

const mainKey = "agent:main:main"

// person sends messages to a handler, as a person in one session.
type person struct {
	World
	handler *inbound.Handler
}

func newPerson(w World) person {
	return person{w, &inbound.Handler{
		Ledger: w.Ledger, Config: config.Default, Secrets: func() secret.Set { return nil },
		Explain: func(err error) error { return err },
	}}
}

// say returns the reply to a message, or the refusal.
func (c person) say(id, text string) string {
	to := ledger.SessionRef{Key: mainKey, AgentID: "main", Kind: task.SessionChat}
	reply, err := c.handler.Receive(c.Ctx, inbound.Message{ID: id, Text: text, To: to, Sender: "Ann"})
	if err != nil {
		return "refused: " + err.Error()
	}
	return reply
}

func askedInChat(a *ledger.Admission) { a.Task.RequesterSessionKey = mainKey }

func TestHelpListsTheCommandsInAnyLetterCase(t *testing.T) {
	OnBoth(t, func(t *testing.T, w World) {
		help := newPerson(w).say("", " /HELP ")
		for _, name := range []string{"/tasks", "/status", "/stop", "/cancel", "/approve", "/deny", "/acp", "/help"} {
			Same(t, "names "+name, strings.Contains(help, name), true)
		}
		Same(t, "the reply to /start", newPerson(w).say("", "/start"), help)
	})
}

func TestAConversationCanCancelOnlyItsOwnTasks(t *testing.T) {
	OnBoth(t, func(t *testing.T, w World) {
		c := newPerson(w)
		w.MustAdmit("mine", askedInChat)
		w.MustAdmit("other")
		Same(t, "the reply", c.say("", "/cancel other"),
			`refused: This conversation has no task "other"; /tasks lists them.`)
		c.say("", "/cancel mine")
		Same(t, "the other task", w.MustTask("other").Status, task.Queued)
		Same(t, "its own task", w.MustTask("mine").Error, "cancelled by Ann")
	})
}

func TestARefusedCommandStaysRefusedWhenItIsDeliveredAgain(t *testing.T) {
	OnBoth(t, func(t *testing.T, w World) {
		c := newPerson(w)
		refusal := c.say("1", "/cancel later")
		w.MustAdmit("later", askedInChat)
		Same(t, "the second reply", c.say("1", "/cancel later"), refusal)
		Same(t, "the task", w.MustTask("later").Status, task.Queued)
		c.say("2", "/cancel later")
		Same(t, "the task after a new message", w.MustTask("later").Status, task.Cancelled)
	})
}
