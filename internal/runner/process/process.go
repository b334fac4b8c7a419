// Package process runs commands and ACP agents, each attempt under its own shim.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// maxLine bounds a line of the work's output where it enters the ledger.
const maxLine = 500

// Runner is an engine.Executor.
type Runner struct {
	Store  *Store
	Config func() *config.Config
	// Secrets returns the gateway's own secrets.
	Secrets   func() secret.Set
	Sandboxes *Sandboxes
	Log       *slog.Logger
	// Checkouts, if set, gives attempts their git checkouts.
	Checkouts Checkouts

	shims shim.Pool
}

var _ engine.Executor = (*Runner)(nil)

func (r *Runner) dir(t task.Task) rundir.Dir { return r.Store.taskDir(t.ID).Attempt(t.Attempt) }

// TakesSlot is true: a process uses this machine.
func (*Runner) TakesSlot() bool { return true }

// Start launches the attempt's shim.
func (r *Runner) Start(ctx context.Context, t task.Task) error {
	private, err := r.Store.Private(ctx, t)
	if errors.Is(err, ledger.ErrDamaged) || errors.Is(err, rundir.ErrDamaged) {
		return &engine.Refusal{Reason: plain.Line(err.Error())}
	}
	if err != nil {
		return err
	}
	request, settings := private.Request, r.Config()
	argv, err := Argv(settings, request)
	if err != nil {
		return &engine.Refusal{Reason: err.Error()}
	}
	needs, err := r.Store.Ledger.Needs(ctx, t.ID)
	if err == nil && t.InBatch() {
		err = r.Store.prepareMember(ctx, t, private, needs)
	}
	if err = cmp.Or(err, r.Store.writeResults(ctx, t, needs)); err == nil && r.Store.inFleet() {
		err = r.prepareOnNode(ctx, t, private, needs)
	}
	if err != nil {
		return err
	}
	inputs, err := r.Store.Inputs(ctx, t)
	if err != nil {
		return err
	}
	if err := r.Store.inheritSecrets(t, request, needs, inputs.Secrets); err != nil {
		return err
	}
	spec := rundir.Spec{
		TaskID: t.ID, Argv: task.OSStrings(argv), Dir: request.Dir, Umask: request.Umask,
		TimeoutMs: request.TimeoutMs, Check: request.Check, LogLimit: settings.Tasks.LogLimit.Bytes,
	}
	if spec.Stdin, err = r.Store.stdinFile(ctx, t, request); err != nil {
		return err
	}
	if spec.Payload, err = r.Store.copyPayload(ctx, t, request); err != nil {
		return err
	}
	if request.Agent != "" {
		prompt, err := r.Store.Ledger.WithVariables(ctx, t, request.Prompt)
		if err != nil {
			return err
		}
		spec.Agent = &rundir.AgentSpec{
			Prompt: describe.WithResults(prompt, r.WithOutput(ctx, needs)), Attempt: t.Attempt,
			Settings: acp.Settings{
				Approve: request.Approve, ReadOnly: request.ReadOnly, Model: request.Model, Effort: request.Effort,
				Sandboxed: request.IsSandboxed(),
			},
			ApprovalTimeoutMs: settings.Tasks.ApprovalTimeout.Milliseconds(),
		}
		if err := r.followUp(ctx, t, &spec); err != nil {
			return err
		}
		if request.Session != "" {
			spec.Agent.Session = &rundir.SessionSpec{
				Dir:    r.Store.sessionDir(t.ChildSessionKey),
				IdleMs: settings.Tasks.SessionIdle.Milliseconds(),
			}
		}
	}
	if request.IsSandboxed() {
		spec.Sandbox, err = r.sandboxOf(ctx, t, request, argv, needs)
		if err != nil {
			return cmp.Or(ctx.Err(), error(&engine.Refusal{Reason: plain.Line(err.Error())}))
		}
	}
	if r.Checkouts != nil {
		if err := r.Checkouts.Prepare(ctx, t, request, &spec); err != nil {
			return err
		}
	}
	if t.IsStep() {
		r.giveVariables(t, inputs, &spec)
	}
	return r.shims.Launch(t.BatchID, r.dir(t), spec, r.Log)
}

// Probe reads the attempt's run directory.
func (r *Runner) Probe(ctx context.Context, t task.Task) engine.Report {
	report, err := r.probe(ctx, t)
	if err != nil {
		return engine.Report{State: engine.Unknown, Reason: plain.Line(err.Error())}
	}
	return report
}

func (r *Runner) probe(ctx context.Context, t task.Task) (engine.Report, error) {
	// A shim takes the lock, marks its start, writes its exit and lets go. Reading
	// in this order, a marker with neither lock nor exit can only be a dead shim.
	dir := r.dir(t)
	if dir.IsBefore(t.Continuations) {
		return engine.Report{State: engine.Unstarted}, nil
	}
	started, err := dir.Started()
	if err != nil {
		return engine.Report{}, err
	}
	held, err := dir.Held()
	if err != nil {
		return engine.Report{}, err
	}
	exit, err := dir.Exit()
	switch {
	case errors.Is(err, rundir.ErrDamaged) && !held:
		return gone("its exit record is damaged"), nil
	case err != nil:
		return engine.Report{}, err
	case exit != nil:
		report := r.ended(t, *exit)
		report.Ending.Check = exit.Check
		if exit.Work != nil && r.Checkouts != nil {
			secrets, _ := r.secretsOf(t) // It is git's words, and not the work's.
			report.Progress.AlsoRecord = r.Checkouts.Recorder(*exit, func(text string) string {
				return line(text, secrets)
			})
		}
		return report, nil
	case held:
		status, _ := dir.Status() // It only has progress, so the work is alive even if it is unreadable.
		return r.alive(t, status), nil
	case started != nil && started.BootID != proc.BootID():
		return engine.Report{State: engine.Gone, Reason: "the machine rebooted while it ran", Certain: true}, nil
	case started != nil:
		return gone("its shim was killed before it could record an outcome"), nil
	}
	// With the directory deleted, the lack of a marker would prove nothing.
	intact, err := dir.Task().HasEnv()
	if !intact && err == nil && (r.Store.inFleet() || t.InBatch()) {
		var launched bool
		launched, err = r.Store.Ledger.Launched(ctx, t)
		intact = !launched && err == nil // It came from another node or in a batch, and has no directory yet.
	}
	if !intact {
		return gone("its run directory was deleted"), err
	}
	return engine.Report{State: engine.Unstarted}, nil
}

func gone(reason string) engine.Report { return engine.Report{State: engine.Gone, Reason: reason} }

// secretsOf returns all that is to be masked in a task's output.
func (r *Runner) secretsOf(t task.Task) (secret.Set, error) {
	secrets, err := r.Store.Secrets(t)
	return append(secrets, r.Secrets()...), err
}

func (r *Runner) alive(t task.Task, status rundir.Status) engine.Report {
	secrets, err := r.secretsOf(t)
	if err != nil {
		return engine.Report{State: engine.Alive, Progress: ledger.Progress{At: status.At}}
	}
	return engine.Report{State: engine.Alive, Progress: progress(status, secrets)}
}

// endedUnmaskable reports an outcome without any of the work's own words.
func endedUnmaskable(exit rundir.Exit, cause error) engine.Report {
	end := task.Ending{
		Status: exit.Status, At: exit.EndedAt, ExitCode: exit.ExitCode, Signal: exit.Signal,
		Note: plain.Line(cause.Error()),
	}
	end.Outputs = map[string]string{}
	for name := range exit.Outputs {
		end.Outputs[name] = secret.Mask
	}
	if exit.Status != task.Succeeded {
		end.Error = "the cause is in its log"
	}
	return engine.Report{State: engine.Ended, Ending: end}
}

// line makes a piece of the work's output fit for the ledger.
func line(text string, secrets secret.Set) string {
	return plain.Cut(plain.Line(secrets.Redact(text)), maxLine)
}

func (r *Runner) ended(t task.Task, exit rundir.Exit) engine.Report {
	secrets, err := r.secretsOf(t)
	if err != nil {
		return endedUnmaskable(exit, err)
	}
	end := task.Ending{
		Status: exit.Status, At: exit.EndedAt, ExitCode: exit.ExitCode, Signal: exit.Signal,
		Summary: line(exit.Result, secrets), Note: line(exit.Note, secrets),
		Outputs: secrets.RedactVariables(exit.Outputs),
	}
	switch {
	case !t.IsCommand():
		end.Summary = plain.Text(secrets.Redact(exit.Result))
		r.addAgentsEnd(t, exit, secrets, &end)
	case summaryIsOutput(t), t.IsLanding() && exit.Check == task.CheckFailed:
		end.Summary = lastOutput(ownLog(r.dir(t).Output()), secrets)
	}
	if exit.Status != task.Succeeded {
		end.Error = describe.Join(plain.Line(secrets.Redact(exit.Cause)), line(exit.LastLine, secrets))
	}
	if exit.Remedy.NoLogin {
		end.Error += "; for work from a chat or a job, put the key in errand.env, " +
			"and its name in pass_env under [acp." +
			t.AgentID + "]"
	}
	return engine.Report{State: engine.Ended, Ending: end, Progress: progress(exit.Last, secrets)}
}

// summaryIsOutput reports whether a command's summary is the end of its output, and not only its last line.
// That is so where whoever gets the summary has no other way to read the output.
func summaryIsOutput(t task.Task) bool { return t.IsToolCall() || t.IsJobRun() || t.IsStep() }

// lastOutput returns the end of what a command printed.
func lastOutput(from log, secrets secret.Set) string { return outputSince(from, 0, 16<<10, secrets) }

// outputSince returns at most limit bytes from the end of a log, and nothing from before an offset.
func outputSince(from log, offset int64, limit int, secrets secret.Set) string {
	end, _, err := from.Tail(0)
	var output []byte
	// It reads more than it keeps, so that no secret is cut in two before it is masked.
	start := max(end-2*int64(limit), offset)
	for at := start; err == nil && at < end; {
		var piece []byte
		piece, at, err = from.Read(at)
		if len(piece) == 0 {
			break
		}
		output = append(output, piece...)
	}
	text := plain.LastFrames(secrets.Redact(string(output)))
	const leftOut = "[earlier output is left out]\n"
	switch {
	case len(text) > limit:
		text = leftOut + text[len(text)-limit:]
	case start > offset:
		// Redrawn lines have shrunk it. Its first line was read from the middle, perhaps of a secret.
		text = leftOut + text[strings.IndexByte(text, '\n')+1:]
	}
	return plain.Text(text)
}

func progress(status rundir.Status, secrets secret.Set) ledger.Progress {
	for i, a := range status.Approvals {
		status.Approvals[i].Title = plain.Text(secrets.Redact(a.Title))
	}
	for i, contact := range status.Hosts {
		status.Hosts[i].Host = secrets.Hide(contact.Host)
		status.Hosts[i].Refusal = secrets.Hide(contact.Refusal)
	}
	return ledger.Progress{
		Hosts: status.Hosts,
		At:    status.At, Summary: line(secrets.HideSoFar(status.Progress), secrets), Approvals: status.Approvals,
		TakesReplies: status.Agent.Steerable, Replies: status.Replies,
		ToolUseCount: status.ToolUseCount, LastToolName: line(status.LastToolName, secrets),
		Mode: line(status.Agent.Mode, secrets), Model: line(status.Agent.Model, secrets), Usage: status.Agent.Usage,
	}
}

// Watch follows the attempt's shim.
func (r *Runner) Watch(ctx context.Context, t task.Task) <-chan struct{} {
	held, _ := r.dir(t).Held()
	if !held && r.Probe(ctx, t).State == engine.Unknown {
		// There is no shim to follow, and probing again at once would spin.
		later := make(chan struct{})
		time.AfterFunc(5*time.Second, func() { close(later) })
		return later
	}
	if r.Store.inFleet() {
		go r.copyLive(ctx, t)
	}
	return r.dir(t).Follow(ctx, rundir.TopicStatus)
}

// Cancel tells the shim to stop the work.
func (r *Runner) Cancel(ctx context.Context, t task.Task) error {
	// A shim that was stopped with SIGSTOP would never read the order.
	started, _ := r.dir(t).Started()
	if started != nil && started.BootID == proc.BootID() {
		_ = started.Shim.Signal(syscall.SIGCONT)
	}
	return r.send(ctx, t, rundir.Order{Cancel: true})
}

// Answer gives the shim a decision.
func (r *Runner) Answer(ctx context.Context, t task.Task, a task.Approval) error {
	return r.send(ctx, t, rundir.Order{Answer: &task.Approval{ID: a.ID, Decision: a.Decision, Reason: a.Reason}})
}

func (r *Runner) send(ctx context.Context, t task.Task, order rundir.Order) error {
	err := r.dir(t).Send(ctx, order)
	exit, _ := r.dir(t).Exit()
	if err == nil || exit != nil {
		return nil
	}
	return fmt.Errorf("reach the shim: %w", err)
}

// KillOrphans ends the processes that a dead shim left behind, and saves what they changed in a git checkout.
func (r *Runner) KillOrphans(t task.Task) {
	tree := proc.Tree{Mark: rundir.EnvTaskID + "=" + string(t.ID)}
	// After a reboot the same pid and start time could be anyone's.
	started, _ := r.dir(t).Started()
	if started != nil && started.BootID == proc.BootID() {
		tree.Roots = []proc.Process{started.Child}
	}
	grace := min(shim.KillAfter, r.Config().Tasks.LostAfter.Duration)
	survivors := tree.End(grace)
	if len(survivors) > 0 {
		r.Log.Warn("some of a task's processes belong to another user and could not be ended", "task", t.ID,
			"processes", survivors)
	}
	r.salvage(t)
}
