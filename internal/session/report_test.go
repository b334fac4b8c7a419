package session_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

var (
	topic     = task.Origin{Channel: "telegram", To: "-100"}.InThread("7")
	topicChat = ledger.DestinationOf(topic)
	asker     = ledger.SessionRef{Key: "agent:main:chat", AgentID: "main", Kind: task.SessionChat}
)

// askedInTopic makes a task one that the session asker wants, for topic.
func askedInTopic(via ledger.Via, policy task.NotifyPolicy) Option {
	return func(a *ledger.Admission) {
		a.Requester, a.Task.RequesterSessionKey, a.Task.Origin, a.Task.Notify = &asker, asker.Key, &topic, policy
		a.Destination, a.Via = topicChat, via
	}
}

// post delivers what the chat is due, and returns the type or the content of each notice.
func (w world) post() (sent []string) {
	w.T.Helper()
	for {
		n, found, err := w.NextNotice(w.Ctx, topicChat)
		w.OK(err)
		if !found || n.Due > w.Now() {
			return sent
		}
		words := n.Type
		if n.Content != nil {
			words = n.Content.Text
		}
		for _, path := range n.Files() {
			words += " +" + filepath.Base(path)
		}
		sent = append(sent, strings.TrimSpace(words))
		w.OK(w.RecordAttempt(w.Ctx, n, ledger.Attempt{}))
	}
}

// postAfter checks that nothing is due sooner, and returns what is due then.
func (w world) postAfter(d time.Duration) []string {
	w.T.Helper()
	w.Clock.Advance(d - time.Millisecond)
	Same(w.T, "sent too early", w.post(), nil)
	w.Clock.Advance(time.Millisecond)
	return w.post()
}

// wakeAsker opens a turn, and returns what ends it with a reply, which may be empty.
func (w world) wakeAsker() (end func(ledger.Content)) {
	w.T.Helper()
	w.OK(session.BeginChatTurn(w.Ctx, w.Ledger, asker.Key))
	s := Got(session.Get(w.Ctx, w.Reader, asker.Key)).Must(w.T)
	if s.Turn == nil {
		w.T.Fatalf("the session was not woken")
	}
	return func(c ledger.Content) {
		end := session.TurnEnd{Ending: task.Ending{Status: task.Succeeded}}
		if c.Text != "" {
			end.Outgoing = &c
		}
		Got(session.EndTurn(w.Ctx, w.Ledger, s, end)).Must(w.T)
	}
}

func TestAChatGetsAPlainNoticeIfItsAgentTakesTwoMinutes(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, via := range []ledger.Via{ledger.ViaGroup, ledger.ViaSession} {
			id := task.ID(via)
			w.MustRun(id, askedInTopic(via, task.DoneOnly))
			Same(t, "the delivery at first", w.MustEnd(id, task.Succeeded).Delivery, task.DeliverySessionQueued)
			end := w.wakeAsker()
			Same(t, "sent", w.postAfter(2*time.Minute), []string{"task.succeeded"})
			Same(t, "the delivery", w.MustTask(id).Delivery, task.Delivered)
			end(ledger.Content{To: topic, Text: "late"})
			Same(t, "sent after the answer", w.post(), []string{"late"})
		}
	})
}

func TestAnAnswerInTimeStandsInForEachNotice(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, answer := range []string{"both are done", ""} {
			for _, id := range []task.ID{task.ID("a" + answer), task.ID("b" + answer)} {
				w.MustRun(id, askedInTopic(ledger.ViaGroup, task.DoneOnly))
				w.MustEnd(id, task.Succeeded)
			}
			end := w.wakeAsker()
			w.Clock.Advance(2*time.Minute - time.Millisecond)
			end(ledger.Content{To: topic, Text: answer})
			w.Clock.Advance(time.Hour)
			Same(t, "sent", strings.Join(w.post(), "|"), answer)
		}
	})
}

func TestOneAnswerIsTheDeliveryOfEachTaskThatItCovers(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		all := []task.ID{"a", "b", "c"}
		for _, id := range all {
			w.MustRun(id, askedInTopic(ledger.ViaGroup, task.DoneOnly))
			w.MustEnd(id, task.Succeeded)
		}
		w.wakeAsker()(ledger.Content{To: topic, Text: "all are done"})
		attempt := func(a ledger.Attempt) ledger.Notice {
			n, _, err := w.NextNotice(w.Ctx, topicChat)
			w.OK(err)
			w.OK(w.RecordParts(w.Ctx, n, n.PartsSent+1))
			w.OK(w.RecordAttempt(w.Ctx, n, a))
			return n
		}
		allAre := func(want task.DeliveryStatus, wantError string) {
			t.Helper()
			for _, id := range all {
				Same(t, "the delivery of "+string(id), w.MustTask(id).Delivery, want)
				Same(t, "its error", w.MustTask(id).DeliveryError, wantError)
			}
		}
		first := attempt(ledger.Attempt{Error: "500", RetryAt: w.Now()})
		allAre(task.DeliverySessionQueued, "500")
		attempt(ledger.Attempt{Error: "blocked"})
		allAre(task.DeliveryFailed, "blocked")

		Got(w.Redeliver(w.Ctx, "c")).Must(t)
		last := attempt(ledger.Attempt{})
		Same(t, "the id on the last attempt", last.ID(), first.ID())
		Same(t, "the parts that it skips", last.PartsSent, 2)
		allAre(task.Delivered, "")
		Same(t, "sent later", w.postAfter(time.Hour), nil)
	})
}

func TestACommandThatFailsLeavesNoTrace(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustAdmit("a")
		cancel := func(failure error) error {
			_, err := session.RunOnce(w.Ctx, w.Ledger, "m", &topic, func(ctx context.Context) (session.Reply, error) {
				_, err := w.Cancel(ctx, "a", "enough")
				return session.Reply{Text: "cancelled"}, errors.Join(err, failure)
			})
			return err
		}
		Same(t, "it fails", cancel(errors.New("broken")) != nil, true)
		Same(t, "the task after that", w.MustTask("a").Status, task.Queued)
		w.OK(cancel(nil))
		Same(t, "the task after a second try", w.MustTask("a").Status, task.Cancelled)
		Same(t, "sent", w.post(), []string{"cancelled"})
	})
}

func TestAMessageToAnotherThreadStandsInForNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("a", askedInTopic(ledger.ViaGroup, task.DoneOnly))
		w.MustEnd("a", task.Succeeded)
		w.wakeAsker()
		s := Got(session.Get(w.Ctx, w.Reader, asker.Key)).Must(t)
		Got(session.UpdateTurn(w.Ctx, w.Ledger, s,
			session.TurnUpdate{Outgoing: &ledger.Content{To: topic.InThread("8"), Text: "elsewhere"}})).Must(t)
		Same(t, "sent", w.post(), []string{"elsewhere"})
		Same(t, "sent later", w.postAfter(2*time.Minute), []string{"task.succeeded"})
	})
}

func TestFilesWaitTenMinutesForATurnAndAreSentOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		files := []string{"/media/1.png", "/media/2.png"}
		made := w.MustRun("a", askedInTopic(ledger.ViaSession, task.Silent), func(a *ledger.Admission) {
			a.Task.Runner, a.Task.Kind = task.RunnerMedia, task.KindImage
		})
		Got(w.EndAttempt(w.Ctx, made, task.Ending{Status: task.Succeeded, Files: files}, ledger.Progress{})).Must(t)
		end := w.wakeAsker()
		Same(t, "sent", w.postAfter(10*time.Minute), []string{"task.succeeded +1.png +2.png"})
		end(ledger.Content{To: topic, Text: "here", Files: files})
		Same(t, "sent after the answer", w.post(), []string{"here"})
	})
}

func TestProgressInAChatIsPacedAndNeverFollowsTheEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		// The end of an agent's command is for the agent alone, so no notice replaces its progress.
		w.MustRun("a", askedInTopic(ledger.ViaGroup, task.StateChanges), func(a *ledger.Admission) {
			a.Task.Kind = task.KindExec
		})
		Same(t, "sent at the start", w.post(), []string{"task.running"})
		w.OK(w.RecordStatusMessage(w.Ctx, "a", "1"))
		w.MustProgress("a", ledger.Progress{Summary: "one"})
		w.MustProgress("a", ledger.Progress{Summary: "two"})
		Same(t, "sent", w.postAfter(3*time.Second), []string{"task.progress"})
		w.OK(w.RecordStatusMessage(w.Ctx, "a", "1"))
		w.MustProgress("a", ledger.Progress{Summary: "three"})
		w.MustEnd("a", task.Succeeded)
		w.Clock.Advance(time.Hour)
		Same(t, "sent after the end", w.post(), nil)
	})
}

func TestAnAgentsAnswerThatKeepsFailingCanBeDismissed(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("a", askedInTopic(ledger.ViaGroup, task.DoneOnly))
		w.MustEnd("a", task.Succeeded)
		w.wakeAsker()(ledger.Content{To: topic, Text: "done"})
		n, _, err := w.NextNotice(w.Ctx, topicChat)
		w.OK(err)
		w.OK(w.RecordAttempt(w.Ctx, n, ledger.Attempt{Error: "500", RetryAt: w.Now().Add(time.Second)}))
		Same(t, "the delivery", Got(w.Dismiss(w.Ctx, "a")).Must(t).Delivery, task.DeliveryDismissed)
		w.Clock.Advance(time.Hour)
		Same(t, "sent", w.post(), nil)
	})
}

func TestARetryOfAPermissionRequestLeavesItsTaskSilent(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("a", askedInTopic(ledger.ViaDirect, task.Silent))
		w.MustProgress("a", ledger.Progress{Approvals: []task.Approval{{ID: "1", Title: "Delete it"}}})
		Got(w.Redeliver(w.Ctx, "a")).Must(t)
		Same(t, "sent", w.post(), []string{ledger.NoticeApproval})
		w.MustEnd("a", task.Succeeded)
		Same(t, "sent at the end", w.post(), nil)
	})
}

func TestARedeliveredMessageIsKnownForThreeDays(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		answer := func() []string {
			Got(session.RunOnce(w.Ctx, w.Ledger, "m", &topic, func(context.Context) (session.Reply, error) {
				return session.Reply{Text: "answer"}, nil
			})).Must(t)
			return w.post()
		}
		Same(t, "the first time", answer(), []string{"answer"})
		w.Clock.Advance(3 * 24 * time.Hour)
		Same(t, "the second time", answer(), nil)
		w.Clock.Advance(time.Millisecond)
		w.OK(session.MarkReceived(w.Ctx, w.Ledger, "other"))
		Same(t, "what is remembered", w.Column(`SELECT message_id FROM heard`), []string{"other"})
	})
}

func TestAKeptAgentIsOrphanedOnlyWithNoParentAndNoConversation(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		kept := ledger.SessionRef{Key: "agent:fake:acp:work", AgentID: "fake", Kind: task.SessionACP}
		want := func(when string, orphaned bool) {
			t.Helper()
			Same(t, when, Got(session.KeptAgents(w.Ctx, w.Reader)).Must(t), []session.KeptAgent{
				{Key: kept.Key, Orphaned: orphaned},
			})
		}
		w.MustRun("a", Agent, askedInTopic(ledger.ViaDirect, task.Silent), func(a *ledger.Admission) {
			a.Session, a.Task.ChildSessionKey = &kept, kept.Key
		})
		w.SQL(`UPDATE sessions SET closed_at = 1 WHERE session_key = $1`, asker.Key)
		want("while it works", false)
		w.MustEnd("a", task.Succeeded)
		want("once it is idle", true)
		w.OK(session.Bind(w.Ctx, w.Ledger,
			ledger.SessionRef{Key: "agent:main:other", AgentID: "main", Kind: task.SessionChat}, kept, ""))
		want("with a conversation", false)
	})
}

func TestAReplyThatDoesNotArriveIsReported(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		reply := func() {
			Got(session.RunOnce(w.Ctx, w.Ledger, "", &topic,
				func(context.Context) (session.Reply, error) { return session.Reply{Text: "hello"}, nil })).Must(t)
		}
		attempt := func(a ledger.Attempt) {
			n, _, err := w.NextNotice(w.Ctx, topicChat)
			w.OK(err)
			w.OK(w.RecordAttempt(w.Ctx, n, a))
		}
		unsent := func() []audit.UnsentMessages { return Got(w.Survey(w.Ctx)).Must(t).Unsent }
		began := w.Now()
		reply()
		attempt(ledger.Attempt{Error: "502", RetryAt: w.Now().Add(time.Second)})
		Same(t, "at first", unsent(), nil)
		w.Clock.Advance(time.Minute)
		Same(t, "after a minute", unsent(), []audit.UnsentMessages{
			{Destination: topicChat, Count: 1, Since: began, Error: "502"},
		})
		attempt(ledger.Attempt{Error: "blocked"})
		reply()
		attempt(ledger.Attempt{Error: "blocked"})
		Same(t, "once refused", unsent(), []audit.UnsentMessages{
			{Destination: topicChat, Count: 2, Since: began, Error: "blocked"},
		})
		reply()
		attempt(ledger.Attempt{})
		Same(t, "once the chat is reached", unsent(), nil)

		reply()
		attempt(ledger.Attempt{Error: "blocked"})
		w.Clock.Advance(24 * time.Hour)
		Same(t, "after a day", unsent(), nil)
	})
}
