package inbound_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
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

func TestAnUnknownCommandGetsAHint(t *testing.T) {
	OnBoth(t, func(t *testing.T, w World) {
		for text, hint := range map[string]string{
			"/sta":               "Did you mean /status?",
			"/ST":                "Did you mean /status or /stop?",
			"/cancle 12ab34cd":   "Did you mean /cancel?",
			"/aprove 12ab34cd 1": "Did you mean /approve?",
			"/stopp it right":    "Did you mean /stop?",
			"/frobnicate all":    "/help lists the commands.",
			"/":                  "/help lists the commands.",
		} {
			Same(t, "the reply to "+text, newPerson(w).say("", text), "refused: There is no command "+
				strings.Fields(text)[0]+". "+hint+" To send it to the agent, put a word before it.")
		}
	})
}

func TestAStopLeavesATraceThroughAnyDoor(t *testing.T) {
	OnBoth(t, func(t *testing.T, w World) {
		c := newPerson(w)
		c.say("", "/model default")
		w.MustAdmit("mine", askedInChat)
		c.say("1", "/stop")
		c.say("1", "/stop")
		c.say("2", "/stop")
		kept, err := session.MessagesAfter(w.Ctx, w.Reader, mainKey, 0, 10)
		w.OK(err)
		Same(t, "the messages", len(kept), 1)
		Same(t, "the trace", kept[0].Text, "/stop by Ann: Cancelled 1 task.")
	})
}
