package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

// checkTask appends a task's findings.
func checkTask(findings []api.Finding, in *Input, t *task.Task) []api.Finding {
	if !t.Status.Known() && t.DismissedAt != 0 {
		return findings
	}
	idle := ageAt(in.Now, max(t.LastActive(), in.heldUntil[t.ID]))
	add := func(severity api.Severity, code api.FindingCode, ageMs *int64, detail, remedy string) {
		if !t.Status.Known() {
			remedy = taskCommand("dismiss", t) // The ledger makes no other change to such a row.
		}
		findings = append(findings, api.Finding{
			Kind: api.KindTask, Severity: severity, Code: code, Detail: detail, AgeMs: ageMs,
			Status: string(t.Status), Token: string(t.ID), Remedy: remedy, Task: t,
		})
	}

	damage := taskDamage(t, in.BrokenJSON[t.ID])
	if damage != "" {
		add(api.SeverityError, api.RestoreFailed, nil, damage, taskCommand("show", t))
	}
	if t.Status == task.Queued && t.PausedAt == 0 && idle.reaches(StaleQueuedAfter) {
		detail, remedy := whyStale(t)
		add(api.SeverityWarn, api.StaleQueued, idle.ms(), detail, remedy)
	}
	if t.Status == task.Running && t.PausedAt == 0 && idle.reaches(StaleRunningAfter) {
		detail, remedy := whyStale(t)
		add(api.SeverityError, api.StaleRunning, idle.ms(), detail, remedy)
	}
	if t.Status == task.Lost && !t.IsSettled() {
		severity := api.SeverityError
		if RetainedLost(*t, in.Retention, in.Now) {
			severity = api.SeverityWarn
		}
		add(severity, api.Lost, idle.ms(), because("nobody knows how it ended", t.Error), taskCommand("dismiss", t))
	}
	// A job's run is silent because the job sends its results and alerts itself.
	isAwaited := t.Notify != task.Silent || t.IsJobRun() && !t.RunDetail().BestEffort
	if t.Delivery == task.DeliveryFailed && isAwaited {
		detail, verb := because("its result was not delivered", t.DeliveryError), "resend"
		if t.IsImported() {
			detail = "OpenClaw could not deliver its result, and errand sends nothing for imported tasks"
			verb = "dismiss"
		}
		add(api.SeverityWarn, api.DeliveryFailed, idle.ms(), detail, taskCommand(verb, t))
	}
	if t.DeliveryOverdue(in.Now) && isAwaited {
		detail := because("its result has not been delivered, and errand keeps trying", t.DeliveryError)
		add(api.SeverityWarn, api.DeliveryFailed, idle.ms(), detail, taskCommand("resend", t))
	}
	if t.Delivery == task.DeliveryParentMissing && !t.IsImported() {
		add(api.SeverityWarn, api.DeliveryFailed, idle.ms(),
			"nobody was left to take its result; errand tasks show prints it", taskCommand("dismiss", t))
	}
	if t.Status.Terminal() && t.Status != task.Lost && t.CleanupAfter == 0 {
		add(api.SeverityWarn, api.MissingCleanup, idle.ms(), "it has ended, but has no cleanup time yet",
			applyMaintenance)
	}
	detail, verb := taskTimeContradiction(t)
	if detail != "" {
		add(api.SeverityWarn, api.InconsistentTimestamps, nil, detail, taskCommand(verb, t))
	}
	return findings
}

func taskDamage(t *task.Task, brokenJSON bool) string {
	var faults []string
	if !t.Status.Known() {
		faults = append(faults, unknown("status", t.Status))
	}
	if !slices.Contains(task.Runtimes(), t.Runtime) {
		faults = append(faults, unknown("runtime", t.Runtime))
	}
	if brokenJSON {
		faults = append(faults, "stored JSON that cannot be read")
	}
	if faults == nil {
		return ""
	}
	return fmt.Sprintf("task %s has %s", excerpt(string(t.ID)), strings.Join(faults, " and "))
}

// whyStale says what holds an active task up, and what gets it moving or ends it.
func whyStale(t *task.Task) (detail, remedy string) {
	cancel := taskCommand("cancel", t)
	switch {
	case t.IsImported():
		return fmt.Sprintf("it was %s in OpenClaw when it was imported, and nothing runs it here", t.Status), cancel
	case t.GoneSince != 0:
		// Its progress says that the runner is gone, and how that is known.
		detail = cmp.Or(excerpt(t.Progress), "its runner is gone")
		if t.CancelRequestedAt != 0 {
			return detail, applyMaintenance
		}
		return detail, cancel
	case t.WaitCause == task.WaitLostNode:
		return "it keeps its place in the queue, since its lost node may still run it", describe.RemoveNode(t.Node)
	case t.CancelRequestedAt != 0:
		return "it was cancelled, but the work has not stopped", taskCommand("show", t)
	case t.ApprovalID != "":
		return "it is waiting for " + cmp.Or(excerpt(t.WaitingFor), "approval"), taskCommand("approve", t)
	case t.WaitingFor != "":
		return "it is waiting for " + excerpt(t.WaitingFor), cancel
	case t.Status == task.Queued:
		return "it has not started", cancel
	case t.Progress != "":
		return because("it has reported nothing since", t.Progress), cancel
	}
	return "it has reported nothing, and may be stuck", cancel
}

// taskTimeContradiction returns the first contradiction among a task's times, if any.
func taskTimeContradiction(t *task.Task) (detail, verb string) {
	switch {
	case t.StartedAt != 0 && t.StartedAt < t.CreatedAt:
		return "it started before it was created", "show"
	case t.EndedAt != 0 && t.StartedAt != 0 && t.EndedAt < t.StartedAt:
		return "it ended before it started", "show"
	case t.Status.Active() && t.EndedAt != 0:
		return fmt.Sprintf("it has an end time, but is still %s", t.Status), "cancel"
	}
	return "", ""
}

// RetainedLost reports whether a task is lost and within its retention.
func RetainedLost(t task.Task, keep task.Retention, now task.Time) bool {
	return t.Status == task.Lost && t.CleanupAfter != 0 && keep.CleanupTime(t) > now
}
