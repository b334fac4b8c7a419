package ledger_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

var (
	topic     = task.Origin{Channel: "telegram", To: "-100"}.InThread("7")
	topicChat = ledger.DestinationOf(topic)
	asker     = ledger.SessionRef{Key: "agent:main:chat", AgentID: "main", Kind: task.SessionChat}
)

// askedInTopic makes a task one that the session asker wants, for topic.
func askedInTopic(via ledger.Via, policy task.NotifyPolicy) option {
	return func(a *ledger.Admission) {
		a.Requester, a.Task.RequesterSessionKey, a.Task.Origin, a.Task.Notify = &asker, asker.Key, &topic, policy
		a.Destination, a.Via = topicChat, via
	}
}

// post delivers what the chat is due, and returns the type or the content of each notice.
func (w world) post() (sent []string) {
	w.t.Helper()
	for {
		n, found, err := w.NextNotice(w.ctx, topicChat)
		w.ok(err)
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
		w.ok(w.RecordAttempt(w.ctx, n, ledger.Attempt{}))
	}
}

// postAfter checks that nothing is due sooner, and returns what is due then.
func (w world) postAfter(d time.Duration) []string {
	w.t.Helper()
	w.Clock.Advance(d - time.Millisecond)
	same(w.t, "sent too early", w.post(), nil)
	w.Clock.Advance(time.Millisecond)
	return w.post()
}

// wakeAsker opens a turn, and returns what ends it with a reply, which may be empty.
func (w world) wakeAsker() (end func(ledger.Content)) {
	w.t.Helper()
	w.ok(w.BeginTurn(w.ctx, asker.Key))
	s := got(w.Session(w.ctx, asker.Key)).must(w.t)
	if s.Turn == nil {
		w.t.Fatalf("the session was not woken")
	}
	return func(c ledger.Content) {
		end := ledger.TurnEnd{Ending: task.Ending{Status: task.Succeeded}}
		if c.Text != "" {
			end.Say = &c
		}
		got(w.EndTurn(w.ctx, s, end)).must(w.t)
	}
}

func TestAChatGetsAPlainNoticeIfItsAgentTakesTwoMinutes(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, via := range []ledger.Via{ledger.ViaGroup, ledger.ViaSession} {
			id := task.ID(via)
			w.run(id, askedInTopic(via, task.DoneOnly))
			same(t, "the delivery at first", w.end(id, task.Succeeded).Delivery, task.DeliverySessionQueued)
			end := w.wakeAsker()
			same(t, "sent", w.postAfter(2*time.Minute), []string{"task.succeeded"})
			same(t, "the delivery", w.task(id).Delivery, task.Delivered)
			end(ledger.Content{To: topic, Text: "late"})
			same(t, "sent after the answer", w.post(), []string{"late"})
		}
	})
}

func TestAnAnswerInTimeStandsInForEachNotice(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, answer := range []string{"both are done", ""} {
			for _, id := range []task.ID{task.ID("a" + answer), task.ID("b" + answer)} {
				w.run(id, askedInTopic(ledger.ViaGroup, task.DoneOnly))
				w.end(id, task.Succeeded)
			}
			end := w.wakeAsker()
			w.Clock.Advance(2*time.Minute - time.Millisecond)
			end(ledger.Content{To: topic, Text: answer})
			w.Clock.Advance(time.Hour)
			same(t, "sent", strings.Join(w.post(), "|"), answer)
		}
	})
}

func TestOneAnswerIsTheDeliveryOfEachTaskThatItCovers(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		all := []task.ID{"a", "b", "c"}
		for _, id := range all {
			w.run(id, askedInTopic(ledger.ViaGroup, task.DoneOnly))
			w.end(id, task.Succeeded)
		}
		w.wakeAsker()(ledger.Content{To: topic, Text: "all are done"})
		attempt := func(a ledger.Attempt) ledger.Notice {
			n, _, err := w.NextNotice(w.ctx, topicChat)
			w.ok(err)
			w.ok(w.RecordParts(w.ctx, n, n.PartsSent+1))
			w.ok(w.RecordAttempt(w.ctx, n, a))
			return n
		}
		allAre := func(want task.DeliveryStatus, wantError string) {
			t.Helper()
			for _, id := range all {
				same(t, "the delivery of "+string(id), w.task(id).Delivery, want)
				same(t, "its error", w.task(id).DeliveryError, wantError)
			}
		}
		first := attempt(ledger.Attempt{Error: "500", RetryAt: w.Now()})
		allAre(task.DeliverySessionQueued, "500")
		attempt(ledger.Attempt{Error: "blocked"})
		allAre(task.DeliveryFailed, "blocked")

		got(w.Redeliver(w.ctx, "c")).must(t)
		last := attempt(ledger.Attempt{})
		same(t, "the id on the last attempt", last.ID(), first.ID())
		same(t, "the parts that it skips", last.PartsSent, 2)
		allAre(task.Delivered, "")
		same(t, "sent later", w.postAfter(time.Hour), nil)
	})
}

func TestACommandThatFailsLeavesNoTrace(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.admit("a")
		cancel := func(failure error) error {
			_, err := w.Once(w.ctx, "m", &topic, func(ctx context.Context) (ledger.Reply, error) {
				_, err := w.Cancel(ctx, "a", "enough")
				return ledger.Reply{Text: "cancelled"}, errors.Join(err, failure)
			})
			return err
		}
		same(t, "it fails", cancel(errors.New("broken")) != nil, true)
		same(t, "the task after that", w.task("a").Status, task.Queued)
		w.ok(cancel(nil))
		same(t, "the task after a second try", w.task("a").Status, task.Cancelled)
		same(t, "sent", w.post(), []string{"cancelled"})
	})
}

func TestAMessageToAnotherThreadStandsInForNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("a", askedInTopic(ledger.ViaGroup, task.DoneOnly))
		w.end("a", task.Succeeded)
		w.wakeAsker()
		s := got(w.Session(w.ctx, asker.Key)).must(t)
		got(w.Move(w.ctx, s, ledger.Move{Say: &ledger.Content{To: topic.InThread("8"), Text: "elsewhere"}})).must(t)
		same(t, "sent", w.post(), []string{"elsewhere"})
		same(t, "sent later", w.postAfter(2*time.Minute), []string{"task.succeeded"})
	})
}

func TestFilesWaitTenMinutesForATurnAndAreSentOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		files := []string{"/media/1.png", "/media/2.png"}
		made := w.run("a", askedInTopic(ledger.ViaSession, task.Silent), func(a *ledger.Admission) {
			a.Task.Runner, a.Task.Kind = task.RunnerMedia, task.KindImage
		})
		got(w.EndAttempt(w.ctx, made, task.Ending{Status: task.Succeeded, Files: files}, ledger.Progress{})).must(t)
		end := w.wakeAsker()
		same(t, "sent", w.postAfter(10*time.Minute), []string{"task.succeeded +1.png +2.png"})
		end(ledger.Content{To: topic, Text: "here", Files: files})
		same(t, "sent after the answer", w.post(), []string{"here"})
	})
}

func TestProgressInAChatIsPacedAndNeverFollowsTheEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		// The end of an agent's command is for the agent alone, so no notice replaces its progress.
		w.run("a", askedInTopic(ledger.ViaGroup, task.StateChanges), func(a *ledger.Admission) {
			a.Task.Kind = task.KindExec
		})
		same(t, "sent at the start", w.post(), []string{"task.running"})
		w.ok(w.RecordStatusMessage(w.ctx, "a", "1"))
		w.progress("a", ledger.Progress{Summary: "one"})
		w.progress("a", ledger.Progress{Summary: "two"})
		same(t, "sent", w.postAfter(3*time.Second), []string{"task.progress"})
		w.ok(w.RecordStatusMessage(w.ctx, "a", "1"))
		w.progress("a", ledger.Progress{Summary: "three"})
		w.end("a", task.Succeeded)
		w.Clock.Advance(time.Hour)
		same(t, "sent after the end", w.post(), nil)
	})
}

func TestAnAgentsAnswerThatKeepsFailingCanBeDismissed(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("a", askedInTopic(ledger.ViaGroup, task.DoneOnly))
		w.end("a", task.Succeeded)
		w.wakeAsker()(ledger.Content{To: topic, Text: "done"})
		n, _, err := w.NextNotice(w.ctx, topicChat)
		w.ok(err)
		w.ok(w.RecordAttempt(w.ctx, n, ledger.Attempt{Error: "500", RetryAt: w.Now().Add(time.Second)}))
		same(t, "the delivery", got(w.Dismiss(w.ctx, "a")).must(t).Delivery, task.DeliveryDismissed)
		w.Clock.Advance(time.Hour)
		same(t, "sent", w.post(), nil)
	})
}

func TestARetryOfAPermissionRequestLeavesItsTaskSilent(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("a", askedInTopic(ledger.ViaDirect, task.Silent))
		w.progress("a", ledger.Progress{Approvals: []task.Approval{{ID: "1", Title: "Delete it"}}})
		got(w.Redeliver(w.ctx, "a")).must(t)
		same(t, "sent", w.post(), []string{ledger.NoticeApproval})
		w.end("a", task.Succeeded)
		same(t, "sent at the end", w.post(), nil)
	})
}

func TestARedeliveredMessageIsKnownForThreeDays(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		answer := func() []string {
			got(w.Once(w.ctx, "m", &topic, func(context.Context) (ledger.Reply, error) {
				return ledger.Reply{Text: "answer"}, nil
			})).must(t)
			return w.post()
		}
		same(t, "the first time", answer(), []string{"answer"})
		w.Clock.Advance(3 * 24 * time.Hour)
		same(t, "the second time", answer(), nil)
		w.Clock.Advance(time.Millisecond)
		w.ok(w.MarkHeard(w.ctx, "other"))
		same(t, "what is remembered", w.column(`SELECT message_id FROM heard`), []string{"other"})
	})
}

func TestAKeptAgentIsOrphanedOnlyWithNoParentAndNoConversation(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		kept := ledger.SessionRef{Key: "agent:fake:acp:work", AgentID: "fake", Kind: task.SessionACP}
		want := func(when string, orphaned bool) {
			t.Helper()
			same(t, when, got(w.KeptAgents(w.ctx)).must(t), []ledger.KeptAgent{{Key: kept.Key, Orphaned: orphaned}})
		}
		w.run("a", agent, askedInTopic(ledger.ViaDirect, task.Silent), func(a *ledger.Admission) {
			a.Session, a.Task.ChildSessionKey = &kept, kept.Key
		})
		w.sql(`UPDATE sessions SET closed_at = 1 WHERE session_key = $1`, asker.Key)
		want("while it works", false)
		w.end("a", task.Succeeded)
		want("once it is idle", true)
		w.ok(w.Bind(w.ctx, ledger.SessionRef{Key: "agent:main:other", AgentID: "main", Kind: task.SessionChat}, kept))
		want("with a conversation", false)
	})
}

func TestAReplyThatDoesNotArriveIsReported(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		reply := func() {
			got(w.Once(w.ctx, "", &topic,
				func(context.Context) (ledger.Reply, error) { return ledger.Reply{Text: "hello"}, nil })).must(t)
		}
		attempt := func(a ledger.Attempt) {
			n, _, err := w.NextNotice(w.ctx, topicChat)
			w.ok(err)
			w.ok(w.RecordAttempt(w.ctx, n, a))
		}
		unsent := func() []ledger.UnsentMessages { return got(w.Survey(w.ctx)).must(t).Unsent }
		began := w.Now()
		reply()
		attempt(ledger.Attempt{Error: "502", RetryAt: w.Now().Add(time.Second)})
		same(t, "at first", unsent(), nil)
		w.Clock.Advance(time.Minute)
		same(t, "after a minute", unsent(), []ledger.UnsentMessages{
			{Destination: topicChat, Count: 1, Since: began, Error: "502"},
		})
		attempt(ledger.Attempt{Error: "blocked"})
		reply()
		attempt(ledger.Attempt{Error: "blocked"})
		same(t, "once refused", unsent(), []ledger.UnsentMessages{
			{Destination: topicChat, Count: 2, Since: began, Error: "blocked"},
		})
		reply()
		attempt(ledger.Attempt{})
		same(t, "once the chat is reached", unsent(), nil)

		reply()
		attempt(ledger.Attempt{Error: "blocked"})
		w.Clock.Advance(24 * time.Hour)
		same(t, "after a day", unsent(), nil)
	})
}
