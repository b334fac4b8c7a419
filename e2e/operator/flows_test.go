package operator

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func shell(r *rig.Rig, flow task.FlowID, line string) api.Submit {
	return api.Submit{
		Common:  api.Common{FlowID: flow},
		Request: task.Request{Command: []task.OSString{task.OSString(line)}, Dir: task.OSString(r.Dir)},
	}
}

func TestFlow_AControllerDrivesAManagedOne(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c, ctx := r.Client(), t.Context()
	const state = `{"batch":12345678901234567890}`
	f := must(c.CreateFlow(ctx, api.CreateFlow{
		Goal:         "Ship it",
		ControllerID: "release",
		State:        json.RawMessage(state),
	}))
	id, build := string(f.ID), r.Wait(r.Start("run", "--", "false"))

	for _, change := range []struct {
		want task.FlowStatus
		make func(api.FlowStep) (api.Flow, error)
	}{
		{task.FlowRunning, func(s api.FlowStep) (api.Flow, error) {
			return c.LinkTask(ctx, id, api.LinkTask{FlowStep: s, TaskID: build.ID})
		}},
		{task.FlowBlocked, func(s api.FlowStep) (api.Flow, error) {
			return c.WaitFlow(ctx, id, api.WaitFlow{
				FlowStep:       s,
				BlockedTaskID:  build.ID,
				BlockedSummary: "the build fails",
			})
		}},
		{task.FlowRunning, func(s api.FlowStep) (api.Flow, error) { return c.ResumeFlow(ctx, id, s) }},
		{task.FlowWaiting, func(s api.FlowStep) (api.Flow, error) {
			return c.WaitFlow(ctx, id, api.WaitFlow{FlowStep: s, Wait: json.RawMessage(`{"for":"review"}`)})
		}},
		{
			task.FlowSucceeded, func(s api.FlowStep) (api.Flow, error) {
				return c.FinishFlow(ctx, id, api.FinishFlow{FlowStep: s})
			},
		},
	} {
		for _, stale := range []int64{f.Revision - 1, f.Revision + 1} {
			_, err := change.make(api.FlowStep{Revision: stale, CurrentStep: "stale", State: json.RawMessage(`0`)})
			wantConflict(t, err, "read it again")
		}
		next := must(change.make(api.FlowStep{Revision: f.Revision, CurrentStep: "to " + string(change.want)}))
		if next.Status != change.want || next.Revision != f.Revision+1 ||
			next.CurrentStep != "to "+string(change.want) || string(next.State) != state {
			t.Fatalf("flow = %+v, want it %s", next, change.want)
		}
		f = next
	}
	_, err := c.ResumeFlow(ctx, id, api.FlowStep{Revision: f.Revision})
	wantConflict(t, err, "already ended")
	wantText(t, r.Run("tasks", "flow", "list", "--status", "succeeded"), id[:8], "managed", "release", "0 active of 1",
		"Ship it")
	wantText(t, r.Run("tasks", "flow", "show", id[:8]), state, build.ID.Short())
	wantText(t, r.Run("tasks", "flow", "list", "--status", "waiting"), "No flows.")
	wantText(t, r.Try("tasks", "flow", "cancel", id).Stderr, "already ended (succeeded)")
}

func TestFlow_OfControllersWithOneRevisionOneWins(t *testing.T) {
	t.Parallel()
	c := newCurl(rig.New(t))
	route := "POST /v1/flows/" +
		string(call[api.Flow](c, "POST /v1/flows", `{"goal": "race", "controllerId": "many"}`).ID) + "/wait"
	wantText(t, c.refused(http.StatusBadRequest, route, `{}`), "revision")
	var won, lost atomic.Int32
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			status, _ := c.do(route, `{"revision": 0}`)
			switch status {
			case http.StatusOK:
				won.Add(1)
			case http.StatusConflict:
				lost.Add(1)
			}
		})
	}
	wg.Wait()
	if won.Load() != 1 || lost.Load() != 7 {
		t.Errorf("%d won and %d lost", won.Load(), lost.Load())
	}
}

func TestFlow_AMirroredOneFollowsItsAgent(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config("")
	for script, want := range map[string]task.FlowStatus{
		"say done":     task.FlowSucceeded,
		"stop refusal": task.FlowFailed,
	} {
		ended := r.Wait(r.Start("spawn", "--acp", "fake", "--label", "Fix it", script))
		f := ask[api.Flow](r, "tasks", "flow", "show", string(ended.ParentFlowID))
		if f.Mode != task.Mirrored || f.Status != want || f.Goal != "Fix it" || f.EndedAt != ended.EndedAt ||
			len(f.Tasks) != 1 {
			t.Errorf("flow = %+v", f)
		}
	}
	command := r.Wait(r.Start("run", "--", "true"))
	if command.ParentFlowID != "" {
		t.Errorf("a command has the flow %s", command.ParentFlowID)
	}

	id := r.Start("spawn", "--acp", "fake", "hang")
	r.Shim(id, 1)
	f := ask[api.Flow](r, "tasks", "flow", "show", api.DefaultOwner)
	_, err := r.Client().FinishFlow(t.Context(), string(f.ID), api.FinishFlow{
		FlowStep: api.FlowStep{Revision: f.Revision},
	})
	wantConflict(t, err, "only that task moves it")
	wantText(t, r.Run("tasks", "flow", "cancel", f.ID.Short()), "Cancelled flow "+f.ID.Short())
	got := r.Show(id)
	if got.Status != task.Cancelled || len(findings(r)) != 0 {
		t.Errorf("task = %+v; findings = %+v", got, findings(r))
	}
}

func TestFlow_ACancelSticksThroughACrash(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config("[gateway]\nmax_running = 1")
	c, restart := located(r)
	ctx := t.Context()
	f := must(c.CreateFlow(ctx, api.CreateFlow{Goal: "Migrate", ControllerID: "me"}))
	id := string(f.ID)
	running := must(c.Submit(ctx,
		shell(r, f.ID, `trap '`+untilOpened+`; exit 0' TERM; echo $$ > child; sleep 600 & wait`)))
	queued := must(c.Submit(ctx, shell(r, f.ID, "touch ran")))
	endpoint := r.Endpoint()
	below := must(client.New(endpoint.URL, endpoint.Token, client.WithinTask(running.ID)).Submit(ctx,
		shell(r, "", "touch ran")))
	remote := must(c.Register(ctx, api.Register{Common: api.Common{FlowID: f.ID}, Text: "elsewhere"}))
	child := processIn(r, "child")

	must(c.CancelFlow(ctx, id))
	for _, never := range []task.Task{queued, below} {
		if must(r.RunDir(string(never.ID), 1).Task().HasEnv()) {
			t.Errorf("the environment of task %s outlived it", never.ID)
		}
	}
	restart()
	_, err := c.Submit(ctx, shell(r, f.ID, "touch ran"))
	wantConflict(t, err, "being cancelled")
	_, err = c.ResumeFlow(ctx, id, api.FlowStep{Revision: must(c.Flow(ctx, id)).Revision})
	wantConflict(t, err, "being cancelled")

	openGate(r)
	wantText(t, r.Run("tasks", "flow", "cancel", id), "It ends with its 1 active task.")
	got := must(c.Report(ctx, string(remote.ID), api.Report{}))
	if got.CancelRequestedAt == 0 {
		t.Errorf("the cancel did not reach %+v", got)
	}
	must(c.End(ctx, string(remote.ID), api.End{Status: task.Cancelled}))
	f = must(c.Flow(ctx, id))
	if f.Status != task.FlowCancelled || ask[api.Status](r, "status").Tasks.ByStatus[task.Cancelled] != 4 ||
		child.Alive() || exists(filepath.Join(r.Dir, "ran")) {
		t.Errorf("flow = %+v", f)
	}
}
