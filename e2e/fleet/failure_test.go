package fleet_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/pgserver"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestARestartedNodeAdoptsItsOwnWork(t *testing.T) {
	f := newFleet(t)
	a, b := f.start("a", patient), f.start("b", patient)
	id := a.Start("run", "--on", "b", "--retry", "1", "--", "echo $WHERE >> ran; "+until("go")+"; echo done")
	f.awaitLines("ran", 1)
	b.Run("gateway", "stop")
	twin := f.add("b", patient)
	rig.Has(t, twin.Try("tasks", "list").Stderr, "the node b has work under way on another state root")
	rig.Has(t, twin.Try("gateway", "start").Stderr, "errand nodes rm b")
	a.Until(id, "the task says that its node is away", func(t task.Task) bool {
		return strings.Contains(t.WaitingFor, "node b, which is away")
	})
	b.Run("gateway", "start")
	a.Until(id, "it no longer does", func(t task.Task) bool { return t.WaitingFor == "" })
	b.KillGateway()
	f.touch("go")
	b.Run("gateway", "start")
	done := a.Wait(id)
	rig.Same(t, "the outcome, and the runs", append([]string{string(done.Status), done.Result()}, f.lines("ran")...),
		[]string{"succeeded", "done", "b"})
}

func TestANodeThatStaysAwayLosesItsWorkAndCannotTakeItBack(t *testing.T) {
	f := newFleet(t)
	hooks := f.receiver()
	b := f.start("b", hasty)
	b.awaitDuty("webhook")
	finishes := b.Start("run", "--webhook", hooks.url, "--", "echo x >> began; "+until("go")+"; echo late news")
	hangs := b.Start("run", "--env", "API_TOKEN=tok-0123456789", "--",
		"echo x >> began; "+until("go")+"; echo $API_TOKEN; "+until("never"))
	retried := b.Start("run", "--retry", "1", "--", `echo $WHERE >> ran; [ $WHERE = a ] || `+"{ "+until("never")+"; }")
	f.awaitLines("began", 2)
	f.awaitLines("ran", 1)
	strays := []func() bool{b.Shim(hangs, 1).Alive, b.Shim(retried, 1).Alive}
	a := f.start("a", patient)
	b.freeze()

	rig.Has(t, a.Wait(finishes).Error, "its node b stayed away for 4s")
	rig.Same(t, "the notice, from another node", hooks.await(t, finishes).Data.Status, task.Lost)
	second := a.Wait(retried)
	rig.Same(t, "the retry", append([]string{string(second.Status), second.Node}, f.lines("ran")...),
		[]string{"succeeded", "a", "b", "a"})
	rig.Same(t, "the node", a.sees("b").State, task.NodeLost)

	f.touch("go")
	rig.Eventually(t, "the first ends unseen", func() bool {
		exit, _ := b.RunDir(finishes, 1).Exit()
		return exit != nil
	})
	b.KillGateway()
	b.Run("tasks", "maintenance", "--apply")
	b.Run("gateway", "start")
	rig.Eventually(t, "the others are stopped", func() bool { return !strays[0]() && !strays[1]() })
	for id, want := range map[string]string{finishes: "late news", hangs: "was stopped", retried: "was stopped"} {
		rig.Eventually(t, "the history has "+want, func() bool {
			return strings.Contains(a.history(id), "on its return")
		})
		rig.Has(t, a.history(id), want)
	}
	rig.Lacks(t, a.Stored(), "tok-0123456789")
	rig.Same(t, "what was decided",
		[]task.Status{b.Show(finishes).Status, b.Show(hangs).Status, b.Show(retried).Status}, []task.Status{
			task.Lost, task.Lost, task.Succeeded,
		})
	rig.Same(t, "new work", a.Wait(a.Start("run", "--on", "b", "--", "true")).Status, task.Succeeded)
}

func TestWorkThatRunsOutsideReportsToAnyNode(t *testing.T) {
	f := newFleet(t)
	a, b := f.start("a", patient), f.start("b", hasty)
	work, err := b.Client().Register(t.Context(), api.Register{Text: "outside", LeaseMs: 3000})
	must(t, err)
	c := a.Client()
	report := func() task.Task {
		now, err := c.Report(t.Context(), string(work.ID), api.Report{})
		must(t, err)
		rig.Same(t, "the work", now.Status, task.Running)
		return now
	}
	rig.Eventually(t, "it has outlived its first lease", func() bool {
		return report().LastEventAt.Sub(work.CreatedAt) > 4*time.Second
	})
	b.KillGateway()
	rig.Eventually(t, "another node times its lease", func() bool { return report().Node == "a" })
	rig.Has(t, a.Wait(string(work.ID)).Error, "its lease ran out")
}

func TestAnAbsentDatabaseLosesNothing(t *testing.T) {
	t.Parallel()
	f, server := onOwnServer(t)
	hooks := f.receiver()
	const grace = "[tasks]\nlost_after = '8s'\n" // A refused submission takes longer than that.
	a, b := f.add("a", ""), f.add("b", "")
	agent := think(func(r fakemodel.Request) fakemodel.Reply {
		results := r.Results()
		if len(results) > 0 {
			return fakemodel.Say(results[0].Text)
		}
		return fakemodel.Call("exec",
			fmt.Sprintf(`{"workdir": %q, "command": "echo x >> began; %s; echo tool output", "yieldMs": 120000}`, f.dir,
				until("go")))
	}, a, b) + "exec = 'allow'\n"
	a.configure(grace + agent)
	b.configure(grace + agent)
	b.Run("gateway", "start")
	thinks := a.Start("spawn", "--max-tokens", "100000", "--check", "true", "work")
	ends := a.Start("run", "--on", "b", "--webhook", hooks.url, "--", "echo x >> began; "+until("go")+"; echo result")
	stays := a.Start("run", "--on", "b", "--", "echo x >> began; "+until("later"))
	waiter := a.Command("run", "--wait", "--on", "b", "--", "echo before; "+until("go")+"; echo after")
	pipe, err := waiter.StdoutPipe()
	must(t, errors.Join(err, waiter.Start()))
	printed := bufio.NewReader(pipe)
	_, err = printed.ReadString('\n')
	must(t, err)
	f.awaitLines("began", 3)

	must(t, server.Crash())
	f.touch("go")
	refused := a.Try("run", "--", "touch refused")
	rig.Same(t, "a submission", []bool{refused.Code == 1, refused.Stdout == ""}, []bool{true, true})
	rig.Has(t, refused.Stderr, "cannot be reached", "connection refused")
	rig.Lacks(t, refused.Stderr+b.Try("tasks", "list").Stderr, pgserver.Password)

	must(t, server.Start())
	rig.Same(t, "the notice", hooks.await(t, ends).Data.Result(), "result")
	rest, err := io.ReadAll(printed)
	must(t, errors.Join(err, waiter.Wait()))
	rig.Same(t, "what a waiting command went on to print", string(rest), "after\n")
	f.touch("later")
	rig.Same(t, "the task that ran throughout", a.Wait(stays).Status, task.Succeeded)
	rig.Has(t, a.Wait(thinks).Result(), "tool output")
	rig.Same(t, "commands that began", len(f.lines("began")), 3)
	rig.Lacks(t, a.Run("tasks", "list"), "refused")

	wrong := func(part, mistake string) string {
		r := fleet{t, strings.Replace(f.url, part, mistake, 1), f.dir}.add("c", "")
		said := r.Try("run", "--", "true").Stderr + r.Try("tasks", "list").Stderr + r.Try("doctor").Stdout
		rig.Lacks(t, said, pgserver.Password, "wrong-word")
		return said
	}
	rig.Has(t, wrong(pgserver.Password, "wrong-word"), "refused the login", "correct the user and the password")
	rig.Has(t, wrong("postgres://", "mysql://"), "postgres://USER:PASSWORD@HOST")
	rig.Has(t, wrong(pgserver.Password, pgserver.Password+"/%"), "URL cannot be used")
	rig.Has(t, wrong(f.url, f.url+"x"), "does not exist; make it with createdb")
	f.sql(`INSERT INTO errand_migrations (version_id, is_applied) VALUES (999, true)`)
	rig.Has(t, wrong("", ""), "written by a newer errand", "upgrade errand")
}
