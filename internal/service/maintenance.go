package service

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/task"
)

// Maintenance reports what a sweep would do now. With apply it does that, and
// then gives free space back to the file system.
func (s *Service) Maintenance(ctx context.Context, apply bool) (api.Maintenance, error) {
	return s.maintain(ctx, apply, func(engine.Plan) error { return nil })
}

// ApplyPreview applies maintenance if it would still make just the changes that have this PreviewID.
func (s *Service) ApplyPreview(ctx context.Context, previewID string) (api.Maintenance, error) {
	return s.maintain(ctx, true, func(plan engine.Plan) error {
		if PreviewID(changes(plan)) == previewID {
			return nil
		}
		return input.Conflict("errand tasks maintenance",
			"maintenance has changed since this preview, so nothing was done; look at the new one, and apply that")
	})
}

// PreviewID stands for a set of changes, in any order.
func PreviewID(changes []api.Change) string {
	lines := make([]string, len(changes))
	for i, c := range changes {
		lines[i] = fmt.Sprintf("%s %s %q", c.Action, c.Kind, c.ID)
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	return hex.EncodeToString(sum[:12])
}

func (s *Service) maintain(ctx context.Context, apply bool, accept func(engine.Plan) error) (api.Maintenance, error) {
	action := ReadGateway
	if apply {
		action = ChangeGateway
	}
	if err := Authorize(ctx, action); err != nil {
		return api.Maintenance{}, err
	}
	survey, before, err := s.examine(ctx)
	if err != nil {
		return api.Maintenance{}, err
	}
	var plan engine.Plan
	mode, after := "preview", before
	if apply {
		mode = "apply"
		plan, err = s.Engine.SweepIf(ctx, true, accept)
	} else {
		plan, err = s.Engine.Plan(ctx, true)
	}
	if apply && err == nil {
		err = s.Checkouts.Tend(ctx)
	}
	if apply && err == nil {
		if err = s.Ledger.Shrink(ctx); err == nil {
			survey, after, err = s.examine(ctx)
		}
	}
	if err != nil {
		return api.Maintenance{}, explain(err)
	}

	m := api.Maintenance{
		Mode: mode, Tasks: survey.Counts, Changes: changes(plan),
		AuditBefore: audit.Summarize(before), AuditAfter: audit.Summarize(after),
		Diagnostics: api.Diagnostics{StaleRunningTasks: staleTasks(plan, s.Ledger.Now(), apply)},
	}
	running, err := cron.Running(ctx, s.Ledger.Reader)
	m.Work.Sessions = api.SessionWork{
		RetentionMs: s.Config().Tasks.Retention.Milliseconds(), Stores: []string{},
		RunningCronJobs: len(running), Pruned: len(plan.Chores.IDs(api.KindSession, api.ActionPrune)),
	}
	m.Work.Flows = api.FlowWork{
		Reconciled: len(plan.Chores.IDs(api.KindFlow, api.ActionReconcile)),
		Pruned:     len(plan.Chores.IDs(api.KindFlow, api.ActionPrune)),
	}
	m.Work.Tasks = api.TaskWork{CleanupStamped: len(plan.Chores.Stamp), Pruned: len(plan.Chores.Prune)}
	for _, v := range plan.Underway {
		switch v.Action {
		case engine.Recover:
			m.Work.Tasks.Recovered++
		case engine.GiveUp:
			m.Work.Tasks.Reconciled++
		}
	}
	return answer(m, err)
}

func changes(plan engine.Plan) []api.Change {
	all := []api.Change{}
	for _, v := range plan.Underway {
		change := api.Change{Kind: api.KindTask, ID: string(v.Task.ID), Detail: v.Report.Reason}
		switch v.Action {
		case engine.Keep:
			continue
		case engine.Recover:
			change.Action = api.ActionRecover
			change.Detail = describe.Join(describe.Status(v.Report.Ending.Status), v.Report.Ending.Error)
		case engine.MarkGone:
			change.Action = api.ActionMarkGone
		case engine.GiveUp:
			change.Action = api.ActionReconcile
			t := v.Task
			if t.Attempt < t.MaxAttempts && t.CancelRequestedAt == 0 {
				change.Detail += "; it has a retry left, and runs again"
			}
		}
		all = append(all, change)
	}
	for _, r := range plan.Sessions {
		change := api.Change{Kind: api.KindSession, ID: r.Key, Action: api.ActionClose, Detail: r.Reason}
		if r.Forget {
			change.Action = api.ActionPrune
		}
		all = append(all, change)
	}
	all = appendChanges(all, api.KindSession, api.ActionPrune, plan.Chores.IDs(api.KindSession, api.ActionPrune))
	all = appendChanges(all, api.KindTask, api.ActionStamp, plan.Chores.Stamp)
	all = appendChanges(all, api.KindTask, api.ActionTidy, plan.Leftovers)
	all = appendChanges(all, api.KindTask, api.ActionPrune, plan.Chores.Prune)
	for _, chore := range plan.Chores.Others {
		if chore.Kind != api.KindSession {
			all = appendChanges(all, chore.Kind, chore.Action, []string{chore.ID})
		}
	}
	return all
}

func appendChanges[ID ~string](all []api.Change, kind api.FindingKind, action api.Action, ids []ID) []api.Change {
	detail := map[api.Action]string{
		api.ActionStamp:     "it has ended, and gets a cleanup time",
		api.ActionTidy:      "it has files here that are no longer needed",
		api.ActionPrune:     "it is past its retention",
		api.ActionReconcile: "its cancel is completed, or its times are put in order",
	}[action]
	for _, id := range ids {
		all = append(all, api.Change{Kind: kind, ID: string(id), Action: action, Detail: detail})
	}
	return all
}

// staleTasks says, in OpenClaw's words, why each long-silent task stays or goes.
// Once the plan is applied, only those that stay are still running.
func staleTasks(plan engine.Plan, now task.Time, applied bool) []api.StaleTask {
	stale := []api.StaleTask{}
	for _, v := range plan.Underway {
		t, age := v.Task, now.Sub(v.Task.LastActive())
		goes := v.Action == engine.GiveUp || v.Action == engine.Recover
		if t.Status != task.Running || age < audit.StaleRunningAfter || goes && applied {
			continue
		}
		entry := api.StaleTask{
			TaskID: t.ID, Runtime: t.Runtime, Status: t.Status, AgeMs: age.Milliseconds(), Detail: v.Report.Reason,
			ChildSessionKey: t.ChildSessionKey, RunID: t.RunID, Decision: "retained", Reason: "backing_session_present",
		}
		switch v.Report.State {
		case engine.Unknown:
			// OpenClaw takes a sub-agent's session for present.
			if !t.IsSubagent() || t.ChildSessionKey == "" {
				entry.Reason = string(t.Runtime) + "_runtime_not_authoritative"
			}
		case engine.Gone, engine.Ended:
			entry.Reason = "backing_session_missing"
		}
		if goes {
			entry.Decision = "would_reconcile"
		}
		stale = append(stale, entry)
	}
	return stale
}
