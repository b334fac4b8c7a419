package backup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// run is what a task's directory says of it.
type run struct {
	id task.ID
	journal
	// attempt is the latest one that was started, or zero.
	attempt int
	// startedAt is when the first was.
	startedAt task.Time
	// exited is set if that attempt has an outcome.
	exited bool
	// retired means that the task had ended, even if the journal lacks that line.
	retired bool
}

// readRuns reads every task's directory, and returns them in the order of their admission. It fails
// for one that cannot be read, since that task might then run twice.
func readRuns(runs string, secrets secret.Set) ([]run, error) {
	entries, err := os.ReadDir(runs)
	if err != nil {
		return nil, err
	}
	var all []run
	for _, entry := range entries {
		if !entry.IsDir() || uuid.Validate(entry.Name()) != nil {
			continue
		}
		r, err := readRun(runs, task.ID(entry.Name()))
		if err != nil {
			return nil, fmt.Errorf("read %s: %w; mend that directory or move it away, and try again",
				filepath.Join(runs, entry.Name()), err)
		}
		if r.Admitted == nil && r.attempt > 0 {
			r.Admitted = admissionFromSpec(runs, r, secrets)
		}
		all = append(all, r)
	}
	slices.SortStableFunc(all, func(a, b run) int { return cmp.Compare(a.createdAt(), b.createdAt()) })
	return all, nil
}

func (r run) endedOtherwise(t task.Task) bool { return r.Ended != nil && r.Ended.Status != t.Status }

func (r run) createdAt() task.Time {
	if r.Admitted == nil {
		return 0
	}
	return r.Admitted.Task.CreatedAt
}

func readRun(runs string, id task.ID) (run, error) {
	dir := rundir.Of(runs, id)
	j, journalErr := readJournal(dir)
	mayRun, envErr := dir.HasEnv()
	attempt, startedAt, startErr := dir.LastStarted()
	r := run{id: id, journal: j, attempt: attempt, startedAt: startedAt, retired: !mayRun}
	exit, _ := dir.Attempt(attempt).Exit() // The engine deals with one that is damaged.
	r.exited = exit != nil
	return r, errors.Join(journalErr, envErr, startErr)
}

// admissionFromSpec describes a task that has no journal by what its shim was told to run.
func admissionFromSpec(runs string, r run, secrets secret.Set) *admission {
	t := task.Task{
		ID: r.id, RunID: string(r.id), Runtime: task.CLI, Runner: task.RunnerProcess, Scope: task.ScopeSystem,
		OwnerKey: api.DefaultOwner, Notify: task.Silent, CreatedAt: r.startedAt, Text: "(its request is unknown)",
	}
	spec, specErr := rundir.Of(runs, r.id).Attempt(r.attempt).Spec()
	// Only an ended task is allowed to have lost its environment.
	own, secretsErr := (&process.Store{Runs: runs}).Secrets(task.Task{ID: r.id, Status: task.Lost})
	if specErr != nil || secretsErr != nil || len(spec.Argv) == 0 {
		return &admission{Task: t}
	}
	secrets = slices.Concat(secrets, own)
	argv := secrets.RedactEach(task.Strings(spec.Argv))
	t.Dir, t.Text = plain.Text(string(spec.Dir)), describe.Command(argv)
	t.Sandboxed = spec.Sandbox != nil
	admitted := &admission{Notes: ledger.RequestNotes{Env: ledger.EnvKept}}
	if spec.Agent == nil {
		admitted.Request = &task.Request{
			Command: task.OSStrings(argv), Dir: spec.Dir, Umask: spec.Umask, TimeoutMs: spec.TimeoutMs,
			Check: secrets.Redact(spec.Check),
		}
		if t.Sandboxed { // A rerun must be too. The spec cannot tell which paths and hosts the request had added.
			admitted.Request.Sandbox = new(true)
		}
		if stdin, err := os.Stat(spec.Stdin); err == nil {
			admitted.Request.StdinBytes = int(stdin.Size())
		}
	} else {
		// The spec has the agent's program and not its name, so this cannot be made a request again.
		t.Runtime, t.AgentID, t.Text = task.ACP, filepath.Base(argv[0]), secrets.Redact(spec.Agent.Prompt)
	}
	t.Text = plain.Cut(plain.Text(t.Text), input.MaxText)
	admitted.Task = t
	return admitted
}
