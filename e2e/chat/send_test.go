package chat_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// report enters work that ran elsewhere, with its result.
func (w *world) report(p person, result string) string {
	w.T.Helper()
	c, ctx := w.Client(), w.T.Context()
	t, err := c.Register(ctx, api.Register{
		Text:   "a.job",
		Common: api.Common{Chat: api.Chat{Channel: w.fake.Channel(), To: p.dm.To}},
	})
	if err == nil {
		_, err = c.End(ctx, string(t.ID), api.End{Status: task.Succeeded, Summary: result})
	}
	if err != nil {
		w.T.Fatal(err)
	}
	return string(t.ID)
}

// failAt gives the nth try from now, counting from 1, its fault.
func (w *world) failAt(faults map[int64]fakechat.Fault) (tries *atomic.Int64) {
	tries = new(atomic.Int64)
	w.fake.Trouble(func(fakechat.Try) fakechat.Fault { return faults[tries.Add(1)] })
	return tries
}

func TestAMessageSaysHowTheWorkEndedAndNothingThatItShouldNot(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.Env = append(w.Env, "MY_API_KEY=sample-secret-1")
		w.start(nil, "")
		failed := w.Start(w.to(w.ann.dm, "run", "--label", "*my_build*", "--", "sh", "-c",
			`printf '\033[31m<b> @everyone <!channel> <@1> _%s [a](\033[0m\n' "$MY_API_KEY"; exit 2`)...)
		notice := w.await(w.ann.dm, 1)[0].Text
		if !regexp.MustCompile(`^Task ` + failed[:8] + ` \(\*my_build\*\) failed after [0-9.]+m?s: exit 2: <b> @`).
			MatchString(notice) {
			t.Errorf("the notice is %q", notice)
		}
		rig.Lacks(t, notice, "\x1b", "[31m", "sample-secret-1")

		w.acp(w.ann.dm, "think pondering\nsay interim\ntool grep\n"+
			`say "**Report** ready \x1b[1m@everyone <i> <!here>"`)
		answer := w.await(w.ann.dm, 2)[1]
		rig.Has(t, answer.Text, "(job) succeeded after ", "\n\nReport ready ")
		rig.Has(t, answer.Raw,
			map[string]string{
				"telegram": "<b>Report</b>",
				"slack":    "*Report*",
				"discord":  "**Report**",
			}[w.fake.Channel()])
		rig.Lacks(t, answer.Text, "pondering", "interim", "grep", "agent:", "[1m")

		w.acp(w.ann.dm, "say NO_REPLY")
		rig.Lacks(t, w.await(w.ann.dm, 3)[2].Text, "REPLY")
		for _, m := range w.fake.Messages() {
			rig.Same(t, "whether "+m.Raw+" pings", m.Pings, false)
		}
	})
}

func numberedLines(n int) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprintf("line %04d 🙂 of a result that is long", i))
	}
	return lines
}

func TestLongTextResumesAtThePartThatFailed(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.start(nil, "")
		lines := numberedLines(320)
		w.failAt(map[int64]fakechat.Fault{2: {Kind: fakechat.ServerError}, 4: {Kind: fakechat.Refuse}})
		id := w.report(w.ann, "```go\n"+strings.Join(lines, "\n")+"\n```")
		w.delivery(id, task.DeliveryFailed)
		rig.Same(t, "parts before the refusal", len(w.in(w.ann.dm)), 2)
		w.kill()
		w.Run("tasks", "retry", id)
		w.delivery(id, task.Delivered)
		rig.Same(t, "the lines", regexp.MustCompile(`line .*long`).FindAllString(joined(w.in(w.ann.dm)), -1), lines)
	})
}

func TestAKillRepeatsOnlyThePartThatWasOnItsWay(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.start(nil, "")
		var tries atomic.Int64
		killed := make(chan struct{})
		w.fake.Trouble(func(fakechat.Try) (none fakechat.Fault) {
			if tries.Add(1) == 2 {
				select {
				case <-killed:
				case <-t.Context().Done():
				}
			}
			return none
		})
		lines := numberedLines(240)
		id := w.report(w.ann, strings.Join(lines, "\n"))
		rig.Eventually(t, "the second part is on its way", func() bool { return tries.Load() == 2 })
		w.KillGateway()
		close(killed)
		w.await(w.ann.dm, 2)
		w.Run("gateway", "start")
		w.delivery(id, task.Delivered)
		parts := texts(w.in(w.ann.dm))
		once := slices.Compact(slices.Clone(parts))
		rig.Same(t, "repeats", len(parts)-len(once),
			map[string]int{"telegram": 1, "slack": 1, "discord": 0}[w.fake.Channel()])
		rig.Same(t, "the lines", regexp.MustCompile(`line .*long`).FindAllString(strings.Join(once, "\n"), -1), lines)
	})
}

func TestAVeryLongResultGoesAsAFile(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.start(nil, "")
		result := "```\n" + strings.Join(numberedLines(1000), "\n") + "\n```"
		id := w.report(w.ann, result)
		w.delivery(id, task.Delivered)
		all := w.in(w.ann.dm)
		rig.Same(t, "messages", len(all), 2)
		rig.Has(t, all[0].Text, id[:8], "line 0000", "is attached")
		rig.Same(t, "the file", all[1].FileName, "result.md")
		head, rest, _ := strings.Cut(string(all[1].File), "\n\n")
		rig.Has(t, head, "Task "+id[:8]+" (a.job) succeeded")
		rig.Same(t, "whether the file has the whole result", rest == result, true)
	})
}

func TestProgressEditsOneMessageAndTheEndIsAnother(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.start(nil, "")
		var mu sync.Mutex
		var tries []fakechat.Try
		w.fake.Trouble(func(try fakechat.Try) (none fakechat.Fault) {
			mu.Lock()
			defer mu.Unlock()
			tries = append(tries, try)
			return none
		})
		thread, began := w.thread(), time.Now()
		id := w.Start(w.to(thread, "run", "--label", "job", "--notify", "state_changes", "--",
			"sh", "-c", "i=0; until [ -e go ]; do i=$((i+1)); echo step $i; sleep 0.05; done; echo built")...)
		rig.Eventually(t, "two edits", func() bool { return w.await(thread, 1)[0].Edits >= 2 })
		w.touch("go")
		w.delivery(id, task.Delivered)
		most := int(time.Since(began) / (3 * time.Second))
		all := w.all(thread)
		rig.Same(t, "messages", len(all), 2)
		rig.Has(t, all[0].Text, "is running: ")
		rig.Has(t, all[1].Text, "succeeded", "built")
		if all[0].Edits > most {
			t.Errorf("%d edits, where there was time for %d", all[0].Edits, most)
		}
		mu.Lock()
		defer mu.Unlock()
		rig.Has(t, tries[len(tries)-2].Raw, "succeeded")
	})
}

func TestRefusedProgressIsTriedAtTheSameBoundedRate(t *testing.T) {
	w := on(t, "discord")
	w.start(nil, "")
	var tries atomic.Int64
	w.fake.Trouble(func(fakechat.Try) fakechat.Fault { tries.Add(1); return fakechat.Fault{Kind: fakechat.Refuse} })
	began := time.Now()
	w.Start(w.to(w.ann.dm, "run", "--notify", "state_changes", "--", "sh", "-c",
		"i=0; while :; do i=$((i+1)); echo $i; sleep 0.05; done")...)
	rig.Eventually(t, "three tries", func() bool { return tries.Load() >= 3 })
	took := time.Since(began)
	if took < 6*time.Second {
		t.Errorf("three tries within %s", took)
	}
}

func TestRetryAfterHoldsOneChatInOrder(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.start(nil, "")
		const pause = 4 * time.Second
		tries, began := w.failAt(map[int64]fakechat.Fault{1: {Kind: fakechat.RateLimit, RetryAfter: pause}}), time.Now()
		first := w.report(w.ann, "first")
		w.Until(first, "it is refused", func(t task.Task) bool { return t.DeliveryError != "" })
		w.report(w.ann, "second")
		w.report(w.bob, "other")
		all := w.await(w.ann.dm, 2)
		rig.Has(t, all[0].Text, "first")
		rig.Has(t, w.fake.Messages()[0].Text, "other")
		waited := all[0].At.Sub(began)
		if waited < pause {
			t.Errorf("it was sent again after %s", waited)
		}
		rig.Same(t, "tries", tries.Load(), 4)
	})
}

func TestALostAnswerIsRecordedAndRepeatsOnlyWhereThereIsNoNonce(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.start(nil, "")
		w.failAt(map[int64]fakechat.Fault{1: {Kind: fakechat.DropAfter}})
		id := w.report(w.ann, "once")
		w.delivery(id, task.Delivered)
		rig.Has(t, w.Run("tasks", "events", id), "delivery_uncertain")
		for range 3 {
			w.kill()
			w.listen()
		}
		rig.Same(t, "copies", len(w.all(w.ann.dm)),
			map[string]int{"telegram": 2, "slack": 2, "discord": 1}[w.fake.Channel()])
	})
}

func TestAFailedDeliveryIsShownRetriedAndDismissed(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.start(nil, "")
		group := w.fake.Group()
		thread := w.fake.Thread(group)
		w.fake.Remove(thread)
		var ids []string
		for i := range 3 {
			ids = append(ids,
				w.Start(w.to(thread, "run", "--label", "job", "--", "sh", "-c", "echo x >> runs; wc -l < runs")...))
			rig.Same(t, "task "+strconv.Itoa(i), w.delivery(ids[i], task.DeliveryFailed).Status, task.Succeeded)
		}
		words := map[string]string{
			"telegram": "message thread not found",
			"slack":    "message_not_found",
			"discord":  "Unknown Channel",
		}[w.fake.Channel()]
		shown := w.Run("tasks", "show", ids[0])
		rig.Has(t, shown, "deliveryAttempts", "failed, task.succeeded: ", words)
		blocked, audit := w.Run("tasks", "list", "--status", "blocked"), w.Try("tasks", "audit").Stdout
		rig.Has(t, blocked, ids[0][:8], ids[2][:8])
		rig.Has(t, audit, "delivery_failed", ids[1][:8])

		w.kill()
		w.delivery(w.Start(w.to(group, "run", "--", "true")...), task.Delivered)
		rig.Same(t, "messages while the thread is gone", len(w.fake.Messages()), 1)
		w.fake.Restore(thread)
		w.Run("tasks", "dismiss", ids[2])
		w.Run("tasks", "retry", ids[0], ids[1])
		w.delivery(ids[1], task.Delivered)
		w.delivery(ids[2], task.DeliveryDismissed)
		rig.Same(t, "the thread", shapes(w.in(thread)), []string{
			"Task  (job) succeeded: exit 0: 1", "Task  (job) succeeded: exit 0: 2",
		})
		rig.Has(t, w.Run("tasks", "audit"), "is clean")
		rig.Has(t, w.Try("tasks", "retry", ids[0]).Stderr, "no undelivered result")
	})
}

func TestOnlyTheFirstPressOfAnAllowedSenderCounts(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.start(nil, "")
		thread, stranger := w.thread(), newPerson(w.fake)
		id := w.acp(thread, "ask2 first second", "--notify", "silent")
		press := func(p person, m message, label string) string {
			n := len(w.fake.PressAnswers())
			w.fake.Press(p.id, m, label)
			rig.Eventually(t, "the press is answered", func() bool { return len(w.fake.PressAnswers()) > n })
			return w.fake.PressAnswers()[n]
		}
		rig.Eventually(t, "both requests are open", func() bool {
			history := w.Run("tasks", "events", id)
			return strings.Contains(history, "first") && strings.Contains(history, "second")
		})
		asking := w.await(thread, 1)[0]
		rig.Same(t, "buttons", asking.Buttons, []string{"Approve", "Deny"})
		rig.Has(t, asking.Text, id[:8], "approval: ")
		w.all(thread)
		w.kill()
		w.listen()
		rig.Has(t, press(stranger, asking, "Approve"), "not allowed")
		rig.Has(t, press(w.ann, asking, "Deny"), "Denied")
		next := w.all(thread)[1]
		rig.Has(t, press(w.bob, asking, "Approve"), "Too late", "denied")
		rig.Has(t, press(w.bob, next, "Approve"), "Approved")
		denied, allowed := "first", "second"
		if strings.Contains(next.Text, "first") {
			denied, allowed = allowed, denied
		}
		rig.Has(t, w.Wait(id).Result(), denied+" denied", allowed+" allowed")
		rig.Has(t, w.Run("tasks", "events", id), w.bob.id[1:]+" on "+w.fake.Channel())
		rig.Eventually(t, "the buttons are gone", func() bool {
			return !slices.ContainsFunc(w.in(thread), func(m message) bool { return len(m.Buttons) > 0 })
		})
		rig.Same(t, "messages", len(w.all(thread)), 2)
	})
}

func TestAnAgentsCommandIsApprovedInItsChat(t *testing.T) {
	w := on(t, "telegram")
	w.start(func(r request) reply {
		results := r.Results()
		if len(results) > 0 {
			return say("it said " + strconv.FormatBool(strings.Contains(results[0].Text, "42")))
		}
		return call("exec", args{"command": "echo $((6*7))"})
	}, "")
	rig.Has(t, w.ask(w.ann, w.ann.dm, "go"), "echo $((6*7))")
	id := w.Tasks()[0].ID.Short()
	rig.Has(t, w.ask(w.bob, w.bob.dm, "/approve "+id), "has no task")
	w.write(w.ann, w.ann.dm, "/approve "+id)
	w.find(w.ann.dm, "The request is approved")
	rig.Same(t, "the answer", w.find(w.ann.dm, "it said").Text, "it said true")
}
