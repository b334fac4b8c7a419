package seams_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "modernc.org/sqlite"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

type points = []seam.Point

var (
	inShim = points{seam.ShimBegun, seam.ShimMarked, seam.WorkForked, seam.WorkEnded, seam.ExitWritten}
	// A crash at these costs a task nothing.
	ofAdmission = points{seam.FilesStored, seam.Admitted}
	ofProcess   = points{
		seam.Claimed, seam.SpecWritten, seam.Launched, seam.ShimBegun, seam.ExitWritten, seam.OutcomeRead,
		seam.Finished,
	}
	ofDelivery = points{seam.NoticeTaken, seam.NoticeSent, seam.Acknowledged}
	ofTurn     = points{seam.ModelReplied, seam.CallStored, seam.ToolRan, seam.ResultStored, seam.TurnEnded}
)

var scenarios = []struct {
	name   string
	points points
	run    func(*world)
}{
	{"command", slices.Concat(ofAdmission, ofProcess, ofDelivery), commandRunsOnce},
	{"coding agent", ofProcess, codingAgentRunsOnce},
	{"loss", points{seam.ShimMarked, seam.WorkEnded}, workIsLostAndNotRepeated},
	{"loss of running work", points{seam.WorkForked}, unrecordedWorkIsEnded},
	{"killed shim", points{seam.StraysEnded, seam.OutcomeRead, seam.Finished}, lossUsesOneAttempt},
	{"cancel", points{seam.CancelNoted, seam.OutcomeRead}, cancelGetsThrough},
	{"approval", points{seam.AnswerNoted}, answerGetsThrough},
	{"cron", points{seam.JobDue, seam.JobAdvanced, seam.Claimed, seam.Finished}, eachDueTimeRunsOnce},
	{"flow", slices.Concat(ofAdmission, points{seam.FlowAdvanced, seam.Finished, seam.NoticeTaken}), eachStepRunsOnce},
	{"exec tool", slices.Concat(ofTurn, points{seam.Launched, seam.Finished}), commandOfAgentRunsOnce},
	{"sub-agent", ofTurn, subAgentStartsOnce},
	{"worktree", points{seam.CheckoutFilled, seam.CheckoutCommitted, seam.WorkEnded, seam.OutcomeRead}, workIsSaved},
	{"landing", points{
		seam.Admitted, seam.CheckoutMoved, seam.LandingChecked, seam.TargetMoved, seam.WorkEnded, seam.CheckoutRenamed,
	}, workLandsOnce},
	{"discard", points{seam.CheckoutRenamed}, discardIsFinishedAndCanBeUndone},
	{"prune", points{seam.FilesPruned, seam.RowsPruned}, pruningIsFinished},
	{"first start", points{seam.MigrationRun, seam.Migrated}, ledgerIsCreated},
	{"upgrade", points{seam.MigrationRun, seam.Migrated}, ledgerIsMigrated},
	{"restore", points{seam.RestoreBuilt, seam.LedgerSetAside}, restoreCanBeRepeated},
}

func commandRunsOnce(w *world) {
	w.arm()
	id := w.Start("run", "--webhook", w.hook, "--", "echo ran >> effects; echo bye; exit 3")
	w.restart()
	sent := w.ends(id, task.Failed, "bye")
	w.did("ran")
	rig.Same(w.T, "exit code", w.Show(id).ExitCode, new(3))
	rig.Same(w.T, "tasks", len(w.Tasks()), 1)
	// Elsewhere the outbox races with the crash.
	if want, known := map[seam.Point]int{
		seam.NoticeTaken:  1,
		seam.NoticeSent:   2,
		seam.Acknowledged: 1,
	}[w.point]; known {
		rig.Same(w.T, "times sent", sent, want)
	}
}

func codingAgentRunsOnce(w *world) {
	w.arm()
	id := w.Start("spawn", "--acp", "fake", "--webhook", w.hook, "sh echo ran >> effects\nsay done")
	w.restart()
	w.ends(id, task.Succeeded, "done")
	w.did("ran")
}

func workIsLostAndNotRepeated(w *world) {
	w.arm()
	id := w.Start("run", "--webhook", w.hook, "--", "echo ran >> effects")
	w.restart()
	w.ends(id, task.Lost, "")
	if w.point == seam.ShimMarked {
		w.did()
	} else {
		w.did("ran")
	}
}

func unrecordedWorkIsEnded(w *world) {
	w.arm()
	id := w.Start("run", "--webhook", w.hook, "--", "setsid sleep 600 & sleep 600")
	w.restart()
	w.ends(id, task.Lost, "")
}

func lossUsesOneAttempt(w *world) {
	id := w.Start("run", "--retry", "1", "--webhook", w.hook, "--",
		"if [ ! -e effects ]; then echo first >> effects; sleep 600; fi; echo second >> effects")
	w.awaitEffects(1)
	w.arm()
	rig.Kill(w.T, w.Shim(id, 1))
	w.restart()
	w.ends(id, task.Succeeded, "")
	w.did("first", "second")
}

func cancelGetsThrough(w *world) {
	id := w.Start("run", "--webhook", w.hook, "--", "echo ran >> effects; sleep 600")
	w.awaitEffects(1)
	w.arm()
	w.Try("tasks", "cancel", id) // The crash may cost it its answer.
	w.restart()
	w.ends(id, task.Cancelled, "")
	w.did("ran")
}

func answerGetsThrough(w *world) {
	id := w.Start("spawn", "--acp", "fake", "--webhook", w.hook, "ask deploy")
	w.Until(id, "it asks", func(t task.Task) bool { return t.ApprovalID != "" })
	w.arm()
	w.Try("tasks", "approve", id) // The crash may cost it its answer.
	w.restart()
	w.ends(id, task.Succeeded, "allowed")
}

func eachDueTimeRunsOnce(w *world) {
	w.arm()
	job := rig.Decode[api.Job](w.T,
		w.Run("cron", "add", "--json", "--name", "tick", "--every", "1s", "--missed", "all", "--overlap", "allow",
			"--no-deliver", "--command", "echo $ERRAND_TASK_ID >> effects"))
	w.restart()
	w.awaitEffects(2)
	w.Run("cron", "disable", "tick")

	runs := w.Tasks()
	slices.SortFunc(runs, func(a, b task.Task) int { return int(a.RunDetail().DueAt - b.RunDetail().DueAt) })
	var ids []string
	for i, run := range runs {
		rig.Same(w.T, "due time", run.RunDetail().DueAt, job.Schedule.Anchor+task.Time(1000*(i+1)))
		rig.Same(w.T, "status", w.Wait(string(run.ID)).Status, task.Succeeded)
		ids = append(ids, string(run.ID))
	}
	rig.Same(w.T, "runs", slices.Sorted(slices.Values(w.effects())), slices.Sorted(slices.Values(ids)))
}

const flow = `
[[step]]
id = "a"
run = "echo a >> effects; echo b"
[[step]]
id = "b"
needs = ["a"]
run = 'cat "$ERRAND_RESULT_A" >> effects'
[[step]]
id = "mend"
needs = ["b"]
when = "failure"
run = "echo mend >> effects"
[[step]]
id = "c"
needs = ["mend"]
when = "always"
run = "echo c >> effects"
`

func (w *world) runFlow() string {
	must(w.T, os.WriteFile(filepath.Join(w.Dir, "flow.toml"), []byte(flow), 0o600))
	return w.Start("tasks", "flow", "run", "--webhook", w.hook, "flow.toml")
}

const flowResult = "4 steps: 3 succeeded, 1 skipped"

func eachStepRunsOnce(w *world) {
	w.arm()
	id := w.runFlow()
	w.restart()
	w.ends(id, task.Succeeded, flowResult)
	w.did("a", "b", "c")
	rig.Same(w.T, "tasks", len(w.Tasks()), 5)
}

// script is the model. Each answer quotes what the agent was told.
func script(r fakemodel.Request) fakemodel.Reply {
	delegates := strings.Contains(r.First(), "delegate")
	switch {
	case !delegates && r.Step() == 0:
		return fakemodel.Call("exec", `{"command": "echo ran >> effects; echo output", "yieldMs": 120000}`)
	case !delegates:
		return fakemodel.Say("saw " + strings.Fields(r.Last().Text)[0])
	case r.Step() == 0:
		return fakemodel.Call("sessions_spawn", `{"task": "work"}`)
	}
	heard := 0
	for _, m := range r.Messages {
		heard += strings.Count(m.Text, "saw output")
	}
	return fakemodel.Say(fmt.Sprint("results: ", heard))
}

func commandOfAgentRunsOnce(w *world) {
	w.arm()
	id := w.Start("spawn", "--webhook", w.hook, "work")
	w.restart()
	w.ends(id, task.Succeeded, "saw output")
	w.did("ran")
}

func subAgentStartsOnce(w *world) {
	w.arm()
	id := w.Start("spawn", "--webhook", w.hook, "delegate")
	w.restart()
	w.ends(id, task.Succeeded, "results: 1")
	w.did("ran")
}

func pruningIsFinished(w *world) {
	kept := w.Start("run", "--", "echo kept")
	w.Wait(kept)
	w.Config(settings + "retention = \"1ms\"\nsweep_every = \"100ms\"\n")
	w.arm()
	w.runFlow()
	w.restart()
	rig.Eventually(w.T, "the flow and its tasks are pruned", func() bool {
		return len(w.Tasks()) == 1 &&
			len(rig.Decode[api.FlowPage](w.T, w.Run("tasks", "flow", "list", "--json")).Flows) == 0
	})
	w.did("a", "b", "c")
	left, err := filepath.Glob(filepath.Join(home.Root(w.Root).Runs(), "*"))
	must(w.T, err)
	rig.Same(w.T, "run directories", left, []string{string(w.RunDir(kept, 1).Task())})
	rig.Same(w.T, "the log that is kept", w.Run("tasks", "logs", kept), "kept\n")
}

func ledgerIsCreated(w *world) {
	w.armCold()
	id := w.Start("run", "--webhook", w.hook, "--", "echo ran >> effects")
	w.restart()
	w.ends(id, task.Succeeded, "")
	w.did("ran")
	w.Run("doctor")
}

// ledgerIsMigrated starts from the first schema, with a task in it.
func ledgerIsMigrated(w *world) {
	schema, err := os.ReadFile("../../internal/sqldb/migrations/001_tasks.sql")
	must(w.T, err)
	root := home.Root(w.Root)
	must(w.T, root.Create())
	must(w.T, os.WriteFile(root.Ledger(), nil, 0o600))
	db, err := sql.Open("sqlite", root.Ledger())
	must(w.T, err)
	_, err = db.ExecContext(w.T.Context(), `PRAGMA journal_mode = WAL; BEGIN;`+string(schema)+`;
		CREATE TABLE errand_migrations (id INTEGER PRIMARY KEY, version_id INTEGER, is_applied INTEGER,
		tstamp TIMESTAMP DEFAULT (datetime('now')));
		INSERT INTO errand_migrations (version_id, is_applied) VALUES (0, 1), (1, 1);
		INSERT INTO task_runs (task_id, runtime, owner_key, scope_kind, task, status, delivery_status, notify_policy,
		created_at, cleanup_after)
		VALUES ('old', 'cli', '', 'system', 'false', 'failed', 'not_applicable', 'silent', 1, 9000000000000); COMMIT`)
	must(w.T, err)
	must(w.T, db.Close())

	ledgerIsCreated(w)
	rig.Same(w.T, "the old task", w.Show("old").Status, task.Failed)
	rig.Same(w.T, "there is a backup", exists(root.Ledger()+".v1.bak"), true)
}

func restoreCanBeRepeated(w *world) {
	w.Endpoint()
	w.Run("backup", "copy.sqlite")
	id := w.Start("run", "--webhook", w.hook, "--", "echo ran >> effects")
	w.ends(id, task.Succeeded, "")
	w.KillGateway()
	root := home.Root(w.Root)
	must(w.T, os.WriteFile(root.Ledger(), []byte("damaged"), 0o600))

	w.armCold()
	w.reached = w.Try("restore", "copy.sqlite").Code != 0 && !exists(w.trigger())
	rig.Has(w.T, w.Try("run", "--", "true").Stderr, "is damaged", "errand restore")
	w.Run("restore", "copy.sqlite")
	rig.Same(w.T, "notices", w.ends(id, task.Succeeded, ""), 1)
	w.did("ran")
	kept, err := filepath.Glob(filepath.Join(filepath.Dir(root.Ledger()), "damaged-*", "errand.sqlite"))
	must(w.T, err)
	rig.Same(w.T, "the damaged ledger is kept", slices.ContainsFunc(kept, func(path string) bool {
		data, _ := os.ReadFile(path)
		return string(data) == "damaged"
	}), true)
}
