package agents_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// collector spawns jobs, waits, and answers once it has heard of them all.
func collector(answer string, jobs ...string) script {
	return func(r request) reply {
		heard := 0
		for _, m := range r.Messages {
			heard += strings.Count(m.Text, "[task event]")
		}
		switch {
		case r.Step() == 0:
			return spawn(jobs...)
		case heard < len(jobs):
			return yield
		}
		return say(answer)
	}
}

func TestATreeOfSubagentsSurvivesAKill(t *testing.T) {
	for _, api := range []model.API{model.OpenAI, model.Responses, model.Anthropic} {
		t.Run(string(api), func(t *testing.T) {
			t.Parallel()
			slow := newGate()
			w := startWith(t, api, "", byJob(map[string]script{
				"go": collector("all three are in", "a", "b", "c"),
				"a":  steps(say("result of a")),
				"b":  slow.then(say("result of b")),
				"c":  collector("result of c", "d"),
				"d":  slow.then(say("result of d")),
			}))
			done := w.background("agent", "-m", "go")
			slow.await(t, 2)
			w.KillGateway()
			slow.open()
			rig.Same(t, "errand agent", done(), rig.Result{Stdout: "all three are in\n"})

			tasks := w.Tasks()
			rig.Same(t, "tasks", len(tasks), 5)
			var own task.Usage
			for _, each := range tasks {
				rig.Same(t, "the status of "+each.Text, each.Status, task.Succeeded)
				own = own.Plus(each.Usage)
			}
			rig.Same(t, "the usage of the tree", tasks[4].TreeUsage, own)
			for child, parent := range map[string]string{
				"a": "main",
				"b": "main",
				"c": "main",
				"d": w.labelled("c").ChildSessionKey,
			} {
				rig.Same(t, "events about "+child,
					strings.Count(strings.Join(w.said(parent, task.RoleTask), "\n"), "> result of "+child), 1)
				rig.Same(t, "the delivery of "+child, w.labelled(child).Delivery, task.DeliverySessionQueued)
			}
			rig.Same(t, "what the user said", w.said("main", task.RoleUser), []string{"go"})
			rig.Has(t, w.Run("tasks", "audit"), "is clean")
		})
	}
}

func TestOneSlotServesAWholeTree(t *testing.T) {
	w := start(t, "[gateway]\nmax_running = 1", byJob(map[string]script{
		"top": collector("top is done", "middle"),
		"middle": func(r request) reply {
			if r.Step() == 1 {
				id := rig.Decode[task.Task](t, strings.Replace(r.Results()[0].Text, "accepted", "queued", 1)).ID
				return call("subagents", args{"action": "wait", "taskIds": []task.ID{id}, "timeoutSeconds": 60})
			}
			return echoResults(spawn("leaf"))(r)
		},
		"leaf": steps(say("from the leaf")),
	}))
	rig.Has(t, w.Run("spawn", "--wait", "top"), "top is done")
	middle := w.labelled("middle")
	rig.Has(t, middle.Result(), `"reason":"completed"`, "from the leaf")
	rig.Same(t, "events about what the wait had reported", w.said(middle.ChildSessionKey, task.RoleTask), nil)
}

func TestAnInterimReplyIsNotTheResult(t *testing.T) {
	slow := newGate()
	waits := func(child string, last reply) script {
		return func(r request) reply {
			if strings.Contains(r.News(), "[task event]") {
				return last
			}
			return steps(spawn(child), say("Started a check"))(r)
		}
	}
	w := start(t, "", byJob(map[string]script{
		"answers": waits("passes", say("The check passes")), "is silent": waits("passes", say("NO_REPLY")),
		"has bad luck": waits("breaks", say("NO_REPLY")), "glosses over": waits("breaks", say("All done")),
		"passes": slow.then(say("green")), "breaks": slow.then(fakemodel.Fail(400, 0)),
	}))
	ids := map[string]string{}
	for _, job := range []string{"answers", "is silent", "has bad luck", "glosses over"} {
		ids[job] = w.Start("spawn", job)
		paused := w.Until(ids[job], "it waits", func(t task.Task) bool { return t.PausedAt != 0 })
		rig.Same(t, "a parent that waits", []string{string(paused.Status), paused.Result()}, []string{"running", ""})
	}
	slow.open()
	rig.Same(t, "the result", w.Wait(ids["answers"]).Result(), "The check passes")
	rig.Same(t, "the result of a silent parent", w.Wait(ids["is silent"]).Result(), "green")
	failed := w.Wait(ids["has bad luck"])
	rig.Same(t, "with a failed child", []string{string(failed.Status), failed.Result()}, []string{"failed", ""})
	rig.Has(t, failed.Error, "(breaks) failed")
	rig.Has(t, w.Wait(ids["glosses over"]).Note, "(breaks) failed")
}

func TestResultsThatComeTogetherWakeTheParentOnce(t *testing.T) {
	slow := newGate()
	w := start(t, "max_children = 50\n[gateway]\nmax_running = 50", func(r request) reply {
		switch {
		case r.First() != "go":
			return slow.then(say("did " + r.First()))(r)
		case r.Step() > 0:
			return say(fmt.Sprintf("heard %d", strings.Count(r.News(), "[task event]")))
		}
		jobs := make([]string, 50)
		for i := range jobs {
			jobs[i] = fmt.Sprint("job ", i)
		}
		return spawn(jobs...)
	})
	rig.Same(t, "the reply of a turn that does not wait", w.Run("agent", "-m", "go"), "heard 0\n")
	slow.await(t, 50)
	slow.open()
	rig.Eventually(t, "all are heard", func() bool {
		return len(w.said("main", task.RoleTask)) == 50 && !w.Transcript("main").Busy
	})

	// However long the machine took over them, a wake gathers a quarter of a second.
	tasks := w.Tasks()[:50]
	first, last := tasks[0].EndedAt, tasks[0].EndedAt
	for _, each := range tasks {
		first, last = min(first, each.EndedAt), max(last, each.EndedAt)
	}
	wakes, most := len(w.said("main", task.RoleAssistant))-1, 1+int(last-first)/250
	if wakes > most {
		t.Errorf("%d wakes for results within %d ms", wakes, last-first)
	}
	rig.Same(t, "tasks, since a wake makes none", len(w.Tasks()), 51)
}

func TestCancelReachesBelowAParentThatHasYielded(t *testing.T) {
	never := newGate()
	w := start(t, "exec = 'allow'\n[gateway]\nmax_running = 1", byJob(map[string]script{
		"go": collector("woken", "middle"),
		"middle": steps(also(spawn("working", "queued"), "exec", args{"command": "sleep 600", "background": true}),
			yield),
		"working": never.then(say("too late")),
	}))
	done := w.background("agent", "-m", "go", "--label", "root")
	never.await(t, 1)
	w.Until(string(w.labelled("middle").ID), "it has yielded", func(t task.Task) bool { return t.PausedAt != 0 })
	asked := len(w.model.Requests())
	w.Run("tasks", "cancel", string(w.labelled("root").ID))
	rig.Has(t, done().Stderr, "cancelled")

	rig.Same(t, "tasks", len(w.Tasks()), 5)
	for _, each := range w.Tasks() {
		rig.Same(t, "the status of "+each.Text, w.Wait(string(each.ID)).Status, task.Cancelled)
	}
	rig.Same(t, "the start of the queued one", w.labelled("queued").StartedAt, 0)
	rig.Same(t, "what waits for the main session", len(w.Transcript("main").Queued), 0)
	rig.Same(t, "requests to the model", len(w.model.Requests()), asked)
}

func TestDepthAndChildrenAreBounded(t *testing.T) {
	never := newGate()
	w := start(t, "max_depth = 2\nmax_children = 2", byJob(map[string]script{
		"wide": echoResults(spawn("idle", "idle", "idle")), "idle": never.then(say("")),
		"1": collector("done", "2"), "2": echoResults(spawn("3")),
	}))
	out := w.Run("agent", "-m", "wide")
	rig.Same(t, "accepted", strings.Count(out, `"accepted"`), 2)
	rig.Has(t, out, "limit of 2 active sub-agents")
	w.Run("spawn", "--wait", "1")
	rig.Has(t, w.labelled("2").Result(), "nested 2 deep")
}

func TestAResultWhoseParentIsGoneIsNamedByTheAudit(t *testing.T) {
	slow := newGate()
	w := start(t, "",
		byJob(map[string]script{
			"parent": steps(spawn("child"), fakemodel.Fail(400, 0)),
			"child":  slow.then(say("worth keeping")),
		}))
	rig.Same(t, "the parent", w.Wait(w.Start("spawn", "parent")).Status, task.Failed)
	slow.open()
	child := w.Wait(string(w.labelled("child").ID))
	rig.Same(t, "the child", []string{string(child.Status), string(child.Delivery)},
		[]string{"succeeded", "parent_missing"})
	rig.Has(t, w.Try("tasks", "audit").Stdout, "delivery_failed", child.ID.Short())
	rig.Has(t, w.Run("tasks", "show", child.ID.Short()), "worth keeping")
	w.Run("tasks", "dismiss", child.ID.Short())
	rig.Has(t, w.Run("tasks", "audit"), "is clean")
}

func TestASubagentIsSteeredAndFollowedUp(t *testing.T) {
	slow := newGate()
	w := start(t, "", func(r request) reply {
		news := r.News()
		switch {
		case r.First() == "worker" && r.Step() == 0:
			return slow.then(call("session_status", args{}))(r)
		case r.First() == "worker":
			return say(fmt.Sprintf("at step %d I heard: %s", r.Step(), news))
		case strings.HasSuffix(news, "start"):
			return spawn("worker")
		case strings.HasSuffix(news, "steer"):
			return call("sessions_send", args{"sessionKey": "worker", "message": "turn left", "mode": "steer"})
		case strings.HasSuffix(news, "more"):
			return call("sessions_send", args{"sessionKey": "worker", "message": "once again", "mode": "followup"})
		}
		return say("ok")
	})
	w.Run("agent", "-m", "start")
	slow.await(t, 1)
	w.Run("agent", "-m", "steer")
	slow.open()
	first := w.Wait(string(w.labelled("worker").ID))
	rig.Same(t, "the steered result", first.Result(), "at step 1 I heard: turn left")

	w.Run("agent", "-m", "more")
	second := w.Wait(string(w.labelled("worker").ID))
	rig.Same(t, "the follow-up", []string{second.Result(), second.ChildSessionKey}, []string{
		"at step 2 I heard: once again", first.ChildSessionKey,
	})
}

func TestAnAgentSeesAndSteersOnlyItsOwnTasks(t *testing.T) {
	w := start(t, "", func(r request) reply {
		id := r.First()
		calls := also(call("subagents", args{"action": "list"}), "subagents", args{"action": "cancel", "taskId": id})
		calls = also(also(calls, "subagents", args{"action": "wait", "taskIds": []string{id}}), "session_status",
			args{})
		return echoResults(also(calls, "sessions_send", args{"sessionKey": id, "message": "hello"}))(r)
	})
	other := w.Start("run", "--session-key", "other", "--label", "private business", "--", "sleep", "600")
	out := w.Run("agent", "-m", other)
	rig.Same(t, "refusals", strings.Count(out, "you have no task"), 3)
	rig.Lacks(t, out, "private business")
	rig.Same(t, "the cancel", w.Show(other).CancelRequestedAt, 0)
}

func TestAnAgentLendsItsPlaceInAQueueToItsSubagents(t *testing.T) {
	inLock := func(job string) args { return args{"task": job, "label": job, "queue": "lock"} }
	w := start(t, "", byJob(map[string]script{
		"yields": steps(call("sessions_spawn", inLock("waits")), yield, say("done")),
		"waits": func(r request) reply {
			switch r.Step() {
			case 0:
				return call("sessions_spawn", inLock("leaf"))
			case 1:
				child := rig.Decode[task.Task](t, r.Results()[0].Text)
				return call("subagents", args{"action": "wait", "taskIds": []task.ID{child.ID}})
			}
			return say(r.Results()[0].Text)
		},
	}))
	w.Run("queues", "set", "lock", "--max", "1")
	rig.Same(t, "the answer", w.Wait(w.Start("spawn", "--queue", "lock", "yields")).Result(), "done")
	rig.Has(t, w.labelled("waits").Result(), `"completed"`)
	leaf := w.labelled("leaf")
	rig.Same(t, "the deepest", []string{leaf.Queue, string(leaf.Status)}, []string{"lock", "succeeded"})
}
