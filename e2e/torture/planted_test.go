package torture_test

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// faultlessWorld has a gateway, and no fault injector.
func faultlessWorld(t *testing.T) (*world, context.Context) {
	t.Parallel()
	s := newWorld(rig.New(t))
	s.Endpoint()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	s.prepare(ctx)
	return s, ctx
}

// runClean runs a command, and sees that the checker has nothing against it.
func (s *world) runClean(ctx context.Context) (id string) {
	s.use(ctx, plan{Kind: command})
	s.settle(ctx)
	found := s.gather()
	wantViolations(s.T, found)
	return string(found.ledger[0].ID)
}

// wantViolations fails the test unless the checker finds just these rules broken.
func wantViolations(t testing.TB, e evidence, want ...rule) {
	t.Helper()
	var broken []rule
	violations := judge(e)
	for _, v := range violations {
		broken = append(broken, v.rule)
	}
	slices.Sort(broken)
	if !slices.Equal(slices.Compact(broken), slices.Sorted(slices.Values(want))) {
		t.Errorf("want violations of %q, got %q", want, violations)
	}
}

// tamper changes the ledger behind errand's back.
func (s *world) tamper(statement string) {
	db := s.openLedger()
	defer db.Close()
	_, err := db.ExecContext(s.T.Context(), statement)
	must(s.T, err)
}

func TestPlantedMissingTask(t *testing.T) {
	s, ctx := faultlessWorld(t)
	s.runClean(ctx)
	s.tamper(`DELETE FROM task_runs`)
	wantViolations(t, s.gather(), missing)
}

// The gateway finds no mark of the first start, so it starts the work again. Its ledger
// and its notice show one good run.
func TestPlantedSecondRun(t *testing.T) {
	s, ctx := faultlessWorld(t)
	id := s.endUnseen(ctx, 0)
	must(t, os.RemoveAll(string(s.RunDir(id, 1))))
	rig.Same(t, "status", s.Wait(id).Status, task.Succeeded)
	s.settle(ctx)
	wantViolations(t, s.gather(), twice)
}

// Work that was reported as a success is later called lost.
func TestPlantedChangeOfStatus(t *testing.T) {
	s, ctx := faultlessWorld(t)
	id := s.runClean(ctx)
	s.note(entry{What: shimKilled, Name: "w1"}) // So either status could be true.
	s.tamper(`UPDATE task_runs SET status = 'lost'`)
	rig.Same(t, "status", s.Show(id).Status, task.Lost)
	wantViolations(t, s.gather(), changed)
}

// The exit record lies, and so the ledger and the notice agree on a lie.
func TestPlantedFalseOutcome(t *testing.T) {
	s, ctx := faultlessWorld(t)
	id := s.endUnseen(ctx, 3)
	exit, err := s.RunDir(id, 1).Exit()
	must(t, err)
	exit.Status, exit.ExitCode = task.Succeeded, new(0)
	must(t, s.RunDir(id, 1).WriteExit(*exit))
	rig.Same(t, "status", s.Wait(id).Status, task.Succeeded)
	s.settle(ctx)
	wantViolations(t, s.gather(), falseOutcome)
}

// The ledger says that a result was delivered, which the receiver refused.
func TestPlantedUnsentResult(t *testing.T) {
	s, ctx := faultlessWorld(t)
	s.setOutage(fakechat.ServerError)
	s.use(ctx, plan{Kind: command})
	s.KillGateway()
	s.tamper(`DELETE FROM task_outbox; UPDATE task_runs SET delivery_status = 'delivered'`)
	s.Endpoint()
	s.settle(ctx)
	wantViolations(t, s.gather(), unsent)
}

func TestPlantedProcess(t *testing.T) {
	s, ctx := faultlessWorld(t)
	id := s.runClean(ctx)
	stray := exec.CommandContext(ctx, "sleep", "3600")
	stray.Env = append(slices.Clone(s.Env), "ERRAND_TASK_ID="+id)
	must(t, stray.Start())
	defer func() { _, _ = stray.Process.Kill(), stray.Wait() }()
	rig.Eventually(t, "it has its environment", func() bool { return len(s.Processes()) == 2 })
	wantViolations(t, s.gather(), processLeft)
}

// The ledger lets two tasks into a queue that has one place, and sees nothing wrong.
func TestPlantedQueueOverItsLimit(t *testing.T) {
	s, ctx := faultlessWorld(t)
	_, err := s.client.SetQueue(ctx, api.SetQueue{Name: "lock", Max: 2})
	must(t, err)
	name, id := s.ask(ctx, plan{Kind: command, Queue: "lock", Seconds: forever})
	rig.Eventually(t, "the first has the place", func() bool {
		return slices.ContainsFunc(s.others(), func(p string) bool { return strings.Contains(p, " sleep 3600 of") })
	})
	s.use(ctx, plan{Kind: command, Queue: "lock"})
	s.note(entry{What: cancelled, Name: name})
	s.Run("tasks", "cancel", id)
	s.settle(ctx)
	wantViolations(t, s.gather(), overLimit)
}

// Edits go from the target, from a branch and from the user's checkout, each while the ledger says otherwise.
func TestPlantedLostEdits(t *testing.T) {
	s, ctx := faultlessWorld(t)
	s.use(ctx, plan{Kind: edit, Fate: land})
	s.use(ctx, plan{Kind: edit, Fate: leave})
	s.settle(ctx)
	found := s.gather()
	wantViolations(t, found)
	for i, loss := range []string{
		"git reset -q --keep first",
		"git branch -q -D $(git branch --list 'errand/*')",
		"git checkout -q draft",
	} {
		s.sh(s.repositories.dirs[0], loss)
		found.repositories = s.inspectRepositories()
		wantViolations(t, found, lostEdit)
		rig.Same(t, "losses after "+loss, len(judge(found)), i+1)
	}
}

// errand is given a check that always passes. A later commit mends the target, so only its history shows the fault.
func TestPlantedTargetThatFailsItsCheck(t *testing.T) {
	s, ctx := faultlessWorld(t)
	s.repositories.checkLine = "true"
	for range 2 {
		s.use(ctx, plan{Kind: edit, Fate: land, Word: "same"})
	}
	s.sh(s.repositories.dirs[0], "echo true > check; git commit -q -m mended check")
	s.settle(ctx)
	wantViolations(t, s.gather(), brokenTarget)
}

// The gateway removes a landed checkout after the landing has ended, one git command at a time. Evidence that is
// gathered meanwhile shows those commands as processes that were left.
func TestEvidenceIsGatheredOnceALandedCheckoutIsGone(t *testing.T) {
	s, ctx := faultlessWorld(t)
	s.use(ctx, plan{Kind: edit, Fate: land})
	s.settle(ctx)
	found := s.gather()
	rig.Same(t, "whether the checkout is removed", found.ledger[0].Worktree.Removed, true)
	wantViolations(t, found)
}

// endUnseen has a command end while no gateway runs.
func (s *world) endUnseen(ctx context.Context, code int) (id string) {
	const gate = `until [ -e "$HOME/open" ]; do sleep 0.02; done`
	must(s.T, os.WriteFile(s.file("work"), []byte(gate+work), 0o600))
	_, id = s.ask(ctx, plan{Kind: command, Code: code})
	shim := s.Shim(id, 1)
	s.KillGateway()
	must(s.T, os.WriteFile(s.file("open"), nil, 0o600))
	rig.Eventually(s.T, "the shim has exited", func() bool { return !shim.Alive() })
	return id
}

// The checker's finer points are shown on the evidence of a real run, with one thing changed.
func TestPlantedInEvidence(t *testing.T) {
	s, ctx := faultlessWorld(t)
	stop := s.schedule(ctx, task.OverlapAllow)
	for _, k := range []kind{command, gated, subagent, flow, batch, delivery} { // w1 to w6
		s.use(ctx, plan{Kind: k})
	}
	isTimed := func(t task.Task) bool { return t.IsJobRun() && !t.RunDetail().Webhook }
	rig.Eventually(t, "the job has run", func() bool { return slices.ContainsFunc(s.Tasks(), isTimed) })
	stop(ctx)
	s.settle(ctx)
	truth := s.gather()
	wantViolations(t, truth)

	find := func(is func(task.Task) bool) task.ID { return truth.ledger[slices.IndexFunc(truth.ledger, is)].ID }
	labelled := func(name string) task.ID {
		return find(func(t task.Task) bool { return t.Label == name && !t.InBatch() })
	}
	item, hooked := find(task.Task.InBatch), find(func(t task.Task) bool { return t.RunDetail().Webhook })
	run, step := find(isTimed), find(func(t task.Task) bool { return nameIn(t.Text) == "w4.d" })
	child := find(func(t task.Task) bool { return t.ParentTaskID == labelled("w3") })

	// rewrite changes a task's record, and all that was said of it.
	rewrite := func(id task.ID, change func(*task.Task)) func(*evidence) {
		return func(e *evidence) {
			t := &e.ledger[slices.IndexFunc(e.ledger, func(t task.Task) bool { return t.ID == id })]
			change(t)
			for i := range e.journal {
				if e.journal[i].ID == id {
					e.journal[i].Status = t.Status
				}
			}
		}
	}
	call := func(id task.ID, status task.Status) func(*evidence) {
		return rewrite(id, func(t *task.Task) { t.Status = status })
	}
	drop := func(id task.ID) func(*evidence) {
		return func(e *evidence) {
			e.ledger = slices.DeleteFunc(e.ledger, func(t task.Task) bool { return t.ID == id })
		}
	}
	add := func(line entry) func(*evidence) { return func(e *evidence) { e.journal = append(e.journal, line) } }
	repeat := func(name string) func(*evidence) {
		return func(e *evidence) { e.journal = slices.Insert(e.journal, 0, entry{What: began, Name: name}) }
	}
	forget := func(w what, subject string) func(*evidence) {
		return func(e *evidence) {
			e.journal = slices.DeleteFunc(e.journal, func(l entry) bool {
				return l.What == w && (l.Name == subject || string(l.ID) == subject)
			})
		}
	}
	for name, c := range map[string]struct {
		plant func(*evidence)
		want  rule
	}{
		"a cron run has no record":     {drop(run), missing},
		"a step has no record":         {drop(step), missing},
		"a sub-agent has no record":    {drop(child), missing},
		"an item has no record":        {drop(item), missing},
		"a delivery has no record":     {drop(hooked), missing},
		"an item is repeated":          {repeat("w5.a"), twice},
		"a delivery is repeated":       {repeat("w6"), twice},
		"a delivery gets a second run": {add(entry{What: received, Name: "w6", ID: run}), twice},
		"a batch miscounts": {
			rewrite(labelled("w5"), func(t *task.Task) { t.Batch.Succeeded-- }), falseOutcome,
		},
		"a boot starts no job": {
			func(e *evidence) {
				e.journal = append(e.journal, entry{What: bootJobAdded, Name: "job"}, entry{What: rebooted, At: 1})
			},
			missing,
		},
		"lost, with a reboot only afterwards": {
			func(e *evidence) { call(labelled("w1"), task.Lost)(e); add(entry{What: rebooted})(e) }, falseOutcome,
		},
		"a sandbox is left out": {
			func(e *evidence) {
				e.journal[slices.IndexFunc(e.journal,
					func(l entry) bool { return l.What == asked })].Plan.Sandbox = true
			},
			unconfined,
		},
		"a task never ends":       {call(labelled("w1"), task.Running), missing},
		"a cron run is repeated":  {repeat(string(run)), twice},
		"a step is repeated":      {repeat("w4.a"), twice},
		"a tool call is repeated": {repeat("w3"), twice},
		"a parent is woken twice": {add(entry{What: woken, Name: "w3", Code: 2}), twice},
		"a repeat has another id": {
			add(entry{What: delivered, ID: labelled("w1"), Status: task.Succeeded, Text: "other"}), twice,
		},
		"a chat was told otherwise":    {add(entry{What: delivered, Name: "w1", Status: task.Failed}), changed},
		"lost, with no kill":           {call(labelled("w1"), task.Lost), falseOutcome},
		"an agent lost, with no crash": {call(child, task.Lost), falseOutcome},
		"cancelled, with no cancel":    {call(labelled("w2"), task.Cancelled), falseOutcome},
		"timed out, with no limit":     {call(labelled("w1"), task.TimedOut), falseOutcome},
		"a good flow is called failed": {call(labelled("w4"), task.Failed), falseOutcome},
		"another run's result": {
			rewrite(labelled("w1"), func(t *task.Task) { t.Summary = new("pid-1") }), falseOutcome,
		},
		"an answer that nobody gave":    {forget(answered, "w3"), falseOutcome},
		"a tool's success is made up":   {forget(ended, "w3"), falseOutcome},
		"work goes ahead unapproved":    {forget(approved, "w2"), falseOutcome},
		"a job's result is not sent":    {forget(delivered, string(run)), unsent},
		"a parent is never woken":       {forget(woken, "w3"), unsent},
		"work goes on after its ending": {add(entry{What: ended, Name: "w2"}), processLeft},
	} {
		t.Run(name, func(t *testing.T) {
			e := evidence{journal: slices.Clone(truth.journal), ledger: slices.Clone(truth.ledger)}
			c.plant(&e)
			wantViolations(t, e, c.want)
		})
	}
}
