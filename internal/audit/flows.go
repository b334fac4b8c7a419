package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/external/openclaw"
	"github.com/errand-run/errand/task"
)

// checkFlow appends a flow's findings.
func checkFlow(findings []api.Finding, all *Input, in *Flow) []api.Finding {
	f, now := &in.Flow, all.Now
	lastMoved := f.UpdatedAt
	for i := range in.Tasks {
		lastMoved = max(lastMoved, all.heldUntil[in.Tasks[i].ID])
	}
	idle := ageAt(now, lastMoved)
	add := func(severity api.Severity, code api.FindingCode, ageMs *int64, detail, remedy string) {
		findings = append(findings, api.Finding{
			Kind: api.KindFlow, Severity: severity, Code: code, Detail: detail, AgeMs: ageMs,
			Status: string(f.Status), Token: string(f.ID), Remedy: remedy, Flow: f,
		})
	}

	damage := flowDamage(f)
	if damage != "" {
		// OpenClaw prints neither the status nor the record of such a flow.
		findings = append(findings, api.Finding{
			Kind: api.KindFlow, Severity: api.SeverityError, Code: api.RestoreFailed, Detail: damage,
			Status: "n/a", Token: string(f.ID), Remedy: flowCommand("show", f),
		})
	}
	code, severity := staleness(f.Status)
	if code != "" && idle.reaches(StaleRunningAfter) && !slices.ContainsFunc(in.Tasks, paused) {
		if !f.Finished() {
			add(severity, code, idle.ms(), whyFlowStale(f), in.remedy())
		}
		if f.Mode == task.Managed && len(in.Tasks) == 0 && !waitsForSomething(f) {
			add(severity, api.MissingLinkedTasks, idle.ms(), "it has no tasks and waits for nothing", in.remedy())
		}
	}
	asked := ageAt(now, f.CancelRequestedAt)
	if f.CancelRequestedAt != 0 && asked.reaches(cancelStuckAfter) && !f.Status.Terminal() &&
		!slices.ContainsFunc(in.Tasks, IsPending) {
		add(api.SeverityWarn, api.CancelStuck, asked.ms(),
			"it was cancelled and none of its tasks is active, but it has not ended", in.remedy())
	}
	blocker := task.ID(strings.TrimSpace(string(f.BlockedTaskID)))
	if blocker != "" && f.EndedAt == 0 &&
		!slices.ContainsFunc(in.Tasks, func(t task.Task) bool { return t.ID == blocker }) {
		detail := fmt.Sprintf("it is blocked on task %s, which is not one of its tasks", excerpt(string(blocker)))
		add(api.SeverityWarn, api.BlockedTaskMissing, idle.ms(), detail, in.remedy())
	}
	detail, remedy := flowTimeContradiction(f)
	if detail != "" {
		add(api.SeverityWarn, api.InconsistentTimestamps, nil, detail, remedy)
	}
	return findings
}

func flowDamage(f *task.Flow) string {
	var faults []string
	if !f.Status.Known() {
		faults = append(faults, unknown("status", f.Status))
	}
	if f.Mode != task.Managed && f.Mode != task.Mirrored {
		faults = append(faults, unknown("sync mode", f.Mode))
	}
	if !slices.Contains(task.NotifyPolicies(), f.Notify) {
		faults = append(faults, unknown("notify policy", f.Notify))
	}
	if faults == nil {
		return ""
	}
	return fmt.Sprintf("flow %s has %s", excerpt(string(f.ID)), strings.Join(faults, " and "))
}

// staleness returns no code for a status in which a flow may rest.
func staleness(status task.FlowStatus) (api.FindingCode, api.Severity) {
	switch status {
	case task.FlowRunning:
		return api.StaleRunning, api.SeverityError
	case task.FlowWaiting:
		return api.StaleWaiting, api.SeverityWarn
	case task.FlowBlocked:
		return api.StaleBlocked, api.SeverityWarn
	}
	return "", ""
}

func whyFlowStale(f *task.Flow) string {
	switch {
	case f.Status == task.FlowBlocked:
		return because("it is still blocked", cmp.Or(f.BlockedSummary, f.CurrentStep))
	case f.Status == task.FlowWaiting:
		return because("its controller has not resumed it", f.CurrentStep)
	case f.Mode == task.Mirrored:
		return "its task has not advanced"
	}
	return because("its controller has not advanced it", f.CurrentStep)
}

func waitsForSomething(f *task.Flow) bool {
	wait := strings.TrimSpace(string(f.Wait))
	return wait != "" && wait != "null" || strings.TrimSpace(string(f.BlockedTaskID)+f.BlockedSummary) != ""
}

// paused reports whether a task waits for something that has a check of its own in the audit.
func paused(t task.Task) bool { return t.PausedAt != 0 }

// IsPending reports whether a cancelled flow must wait for the task.
func IsPending(t task.Task) bool { return t.Status.Active() || openclaw.IsProvisionalKill(t) }

// remedy returns the command that ends the flow or, if a cancel would change
// nothing, the one that shows it.
func (in *Flow) remedy() string {
	f := &in.Flow
	stopping := f.CancelRequestedAt != 0 && slices.ContainsFunc(in.Tasks, func(t task.Task) bool {
		return t.Status.Active() && t.CancelRequestedAt != 0
	})
	if f.Finished() || !f.Status.Known() || stopping {
		return flowCommand("show", f)
	}
	return flowCommand("cancel", f)
}

// flowTimeContradiction returns the first contradiction among a flow's times, if any.
func flowTimeContradiction(f *task.Flow) (detail, remedy string) {
	switch {
	case f.UpdatedAt < f.CreatedAt:
		return "it was updated before it was created", flowCommand("show", f)
	case f.EndedAt == 0 || f.EndedAt >= f.UpdatedAt:
		return "", ""
	case f.EndedAt < f.CreatedAt:
		return "it ended before it was created", flowCommand("show", f)
	case f.Mode == task.Mirrored && f.Finished():
		return "it was updated after it ended", applyMaintenance
	}
	return "it was updated after it ended", flowCommand("show", f)
}
