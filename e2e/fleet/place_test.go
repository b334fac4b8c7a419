package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestNodesThatStartTogetherKeepTheirNames(t *testing.T) {
	f := newFleet(t)
	var nodes []*rig.Rig
	var wg sync.WaitGroup
	for range 3 {
		r := rig.New(t)
		r.Database = f.url
		r.Config("")
		nodes = append(nodes, r)
		wg.Go(func() { rig.Same(t, "the start", r.Try("gateway", "start").Stderr, "") })
	}
	wg.Wait()
	before := rig.Decode[api.NodeList](t, nodes[0].Run("nodes", "--json"))
	nodes[0].Run("gateway", "restart")
	after := rig.Decode[api.NodeList](t, nodes[0].Run("nodes", "--json"))
	rig.Same(t, "the count, and the name", []string{fmt.Sprint(len(after.Nodes)), after.Self},
		[]string{"3", before.Self})

	twin := f.add(before.Self, "").Try("gateway", "start")
	rig.Has(t, twin.Stderr, "the node "+before.Self+" is up on another state root")
}

func TestWorkFillsEveryNodeAndNoMore(t *testing.T) {
	f := newFleet(t)
	a, _, _ := f.start("a", "max_running = 1"), f.start("b", "max_running = 2"), f.start("c", "max_running = 3")
	var ids []string
	for range 7 {
		ids = append(ids, a.Start("run", "--", "echo $WHERE >> began; "+until("go")))
	}
	f.awaitLines("began", 6)
	rig.Same(t, "running", []int{a.sees("a").Running, a.sees("b").Running, a.sees("c").Running}, []int{1, 2, 3})
	rig.Same(t, "the last waits for", a.Show(ids[6]).WaitingFor, "a free slot")
	f.touch("go")
	a.Run(append([]string{"tasks", "wait"}, ids...)...)
	rig.Same(t, "starts", len(f.lines("began")), 7)
}

func TestAPlacedTaskWaitsForItsNodeAndSaysSo(t *testing.T) {
	f := newFleet(t)
	a := f.start("a", "")
	placed := a.Try("run", "--on", " GPU", "--", "echo $WHERE")
	id := strings.TrimSpace(placed.Stdout)
	rig.Has(t, placed.Stderr, "no node that takes work has the name or label gpu")
	rig.Has(t, a.Run("tasks", "show", id), "queued", "label gpu")

	b := f.start("b", "labels = ['Gpu']")
	done := a.Wait(id)
	rig.Same(t, "where it ran", []string{done.Node, done.On, done.Result()}, []string{"b", "gpu", "b"})
	rig.Has(t, a.Run("tasks", "show", id), "node:              b")
	rig.Has(t, a.Run("tasks", "list"), "Node", "succeeded  b ")
	rig.Has(t, a.Run("nodes"), "a (this)", "gpu")
	rig.Same(t, "a rerun", a.Wait(a.Start("tasks", "rerun", id)).Node, "b")

	b.configure("labels = ['arm']")
	b.Run("status")
	rig.Same(t, "after an edit of the labels", a.Wait(a.Start("run", "--on", "arm", "--", "true")).Node, "b")
	b.configure("labels = ['arm'")
	rig.Has(t, b.Run("tasks", "list"), id[:8])
	missing := a.Wait(a.Start("run", "--on", "b", "--cwd", "/no/such/place", "--", "true"))
	rig.Has(t, string(missing.Status)+" "+missing.Error, "failed", "/no/such/place does not exist on the node b")
}

func TestADrainedNodeFinishesItsWorkAndTakesNoMore(t *testing.T) {
	f := newFleet(t)
	a := f.start("a", "")
	a.awaitDuty("cron")
	running := a.Start("run", "--", "echo x >> began; "+until("go"))
	f.awaitLines("began", 1)
	rig.Has(t, a.Run("nodes", "drain", "A"), "has 1 task to finish")
	waiting := a.Start("run", "--", "true")
	rig.Has(t, a.Show(waiting).WaitingFor, "all are draining or away")

	b := f.start("b", "")
	b.awaitDuty("cron")
	rig.Same(t, "the next task's node", a.Wait(waiting).Node, "b")
	f.touch("go")
	rig.Has(t, b.Run("nodes", "drain", "a", "--wait"), "Node a is empty")
	rig.Same(t, "the task that was running", b.Show(running).Status, task.Succeeded)

	a.Run("gateway", "restart")
	pinned := a.Start("run", "--on", "a", "--", "true")
	rig.Has(t, a.Show(pinned).WaitingFor, "label a")
	b.Run("nodes", "resume", "a")
	rig.Same(t, "after the drain", a.Wait(pinned).Node, "a")

	rig.Has(t, b.Try("nodes", "rm", "a").Stderr, "the node a is up")
	rig.Has(t, b.Try("nodes", "drain", "z").Stderr, `no node is named "z"`)
	a.Run("gateway", "stop")
	b.Run("nodes", "rm", "a")
	rig.Same(t, "a removed node", b.sees("a").Name, "")
}

func TestOnlyNamedVariablesTravelAndTheDatabaseCannotReadThem(t *testing.T) {
	const token, hookPath = "tok-0123456789abcdef", "/hook/0123456789abcdefghijklmn"
	f := newFleet(t)
	hooks := f.receiver()
	b := f.start("b", "")
	b.awaitDuty("webhook")
	a := f.start("a", "")
	a.Env = append(a.Env, "API_TOKEN="+token, "MODE=from-the-caller", "KEPT=at-home")

	// The secret is printed in two halves, as a slow writer would.
	const show = `echo "$WHERE $MODE $GIVEN [$KEPT]" > seen; echo "$API_TOKEN $0" >> seen; ` +
		`printf %.9s $0; sleep 0.3; echo 56789abcdef`
	id := a.Start("run", "--on", "b", "--env", "MODE,API_TOKEN", "--env", "GIVEN=a,b", "--webhook", hooks.url+hookPath,
		"--", "sh", "-c", show, token)
	n := hooks.await(t, id)
	rig.Same(t, "what it saw", f.lines("seen"), []string{"b from-the-caller a,b []", token + " " + token})
	rig.Same(t, "where its notice went", n.uri, hookPath)
	rig.Same(t, "its log on another node", a.Run("tasks", "logs", id), strings.Repeat("*", len(token))+"\n")

	a.Run("cron", "add", "--name", "job", "--every", "1h", "--on", "b", "--command-env", "JOB_TOKEN="+token,
		"--command", "echo $WHERE $JOB_TOKEN > job")
	b.Run("cron", "run", "job", "--wait")
	rig.Same(t, "what a job saw", f.lines("job"), []string{"b " + token})
	dump := a.Stored()
	rig.Has(t, dump, id)
	rig.Lacks(t, dump, token, "tok-01234", hookPath, "from-the-caller", "at-home")

	rig.Eventually(t, "every node's webhook.secret checks the notice", func() bool {
		secret, _ := os.ReadFile(filepath.Join(a.Root, "webhook.secret"))
		verifier, err := standard.NewWebhook(strings.TrimSpace(string(secret)))
		return err == nil && verifier.Verify(n.body, n.header) == nil
	})
	rig.Has(t, a.Wait(a.Start("run", "--on", "a", "--after", id, "--", "true")).Error, "holds a secret")
	rig.Has(t, a.Try("run", "--env", "UNSET", "--", "true").Stderr, "UNSET is not set here")
}

func TestAnyNodeFollowsAnswersAndCancels(t *testing.T) {
	f := newFleet(t)
	a, b := f.start("a", ""), f.start("b", "[tasks]\nlog_copy_limit = '64KiB'")
	rig.Same(t, "run --wait", a.Try("run", "--wait", "--on", "b", "--", "echo one; echo two; exit 3").Stdout,
		"one\ntwo\n")

	id := a.Start("run", "--on", "b", "--", "echo first; "+until("never"))
	rig.Eventually(t, "the log is live", func() bool { return a.Run("tasks", "logs", id) == "first\n" })
	a.Run("tasks", "cancel", id)
	rig.Same(t, "after a cancel", a.Wait(id).Status, task.Cancelled)

	id = a.Start("spawn", "--on", "b", "--acp", "fake", "ask push")
	a.Until(id, "the agent asks", func(t task.Task) bool { return t.ApprovalID != "" })
	a.Run("tasks", "approve", id)
	rig.Has(t, a.Wait(id).Result(), "allowed")
	transcript := b.Run("tasks", "logs", id, "--transcript")

	long := a.Start("run", "--on", "b", "--", "seq 200000")
	next := a.Wait(a.Start("run", "--on", "a", "--after", long, "--", "true"))
	rig.Has(t, next.Error, "too large for the fleet's copy")
	short := a.Start("run", "--on", "b", "--", "echo handed over")
	rig.Same(t, "a result from another node",
		b.Wait(b.Start("run", "--on", "a", "--after", short, "--", `cat "$ERRAND_RESULT_1"`)).Result(), "handed over")

	b.Run("gateway", "stop")
	must(t, os.RemoveAll(filepath.Join(b.Root, "runs")))
	rig.Same(t, "the transcript", a.Run("tasks", "logs", id, "--transcript"), transcript)
	log := a.Run("tasks", "logs", long)
	rig.Has(t, log, "1\n2\n3\n", "bytes dropped here", "199999\n200000\n")
	rig.Same(t, "the copy is bounded", len(log) < 2*64<<10, true)
	rig.Same(t, "its tail", a.Run("tasks", "logs", long, "--tail", "2"), "199999\n200000\n")
}

func TestAKeptAgentStaysOnItsNode(t *testing.T) {
	f := newFleet(t)
	a, _ := f.start("a", "labels = ['gpu']"), f.start("b", "labels = ['gpu']")
	var ids []string
	for _, prompt := range strings.Split("remember plums"+strings.Repeat(",recall", 6), ",") {
		ids = append(ids, a.Start("spawn", "--on", "gpu", "--acp", "fake", "--session", "s", prompt))
	}
	for _, id := range ids[1:] {
		rig.Has(t, a.Wait(id).Result(), "plums")
	}
}

func TestSandboxedWorkGoesOnlyToANodeThatCanConfineIt(t *testing.T) {
	f := newFleet(t)
	need.Program(t, "bwrap")
	cannot := f.add("cannot", "labels = ['gpu']")
	cannot.Env = append(cannot.Env, "PATH="+t.TempDir())
	cannot.Run("gateway", "start")
	flags := []string{"run", "--sandbox", "--cwd", t.TempDir()}
	anywhere := cannot.Start(append(flags, "--", "true")...)
	onGPU := cannot.Start(append(flags, "--on", "gpu", "--", "true")...)
	rig.Has(t, cannot.Show(anywhere).WaitingFor, "label sandbox")

	f.start("can", "")
	rig.Same(t, "the node", cannot.Wait(anywhere).Node, "can")
	rig.Has(t, cannot.Show(onGPU).WaitingFor, "label gpu+sandbox")
	f.start("both", "labels = ['gpu']")
	ended := cannot.Wait(onGPU)
	rig.Same(t, "the end", ended.Node+" "+string(ended.Status)+ended.Error, "both succeeded")
}
