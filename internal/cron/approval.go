package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// This file applies an agent's exec setting to the jobs that it adds and that start processes.

// NeedsApproval reports whether to enable or run a job is to approve the processes that an agent has asked for.
func NeedsApproval(j task.Job) bool {
	isAgents := job{Job: j}.byAgent() && j.Payload.Kind.StartsProcesses()
	return j.State.ApprovalTaskID != "" || isAgents && !j.Enabled
}

// draftApproval returns the task that asks a person to approve an agent's job, or nil if none is needed.
func (c *Jobs) draftApproval(ctx context.Context, call *agent.Call, in api.PutJob) (*ledger.Admission, error) {
	question, err := call.Permit(fmt.Sprintf("add a job, due %s, in %s, with the %s",
		describe.Schedule(in.Schedule), in.Payload.Dir, describe.Payload(in.Payload)))
	if question == "" {
		return nil, err
	}
	if in.Payload.Kind == task.PayloadFlow {
		return nil, errors.New(`a flow file can change after a person has approved it, so it needs exec = "allow"; ` +
			`schedule a command instead`)
	}
	spec := admission.Spec{Kind: task.KindJobApproval, SourceID: string(in.ID)}
	spec.Common = api.Common{TaskID: call.ID(), Requester: in.SessionKey}
	d, err := c.Admission.Question(ctx, spec, question, c.Config().Tasks.ApprovalTimeout.Duration)
	if err != nil {
		return nil, err
	}
	d.Gate = &ledger.Gate{Title: d.Request.Prompt, Timeout: d.Request.Timeout()}
	d.ListUnder(ledger.SessionRef{Key: in.SessionKey, AgentID: in.AgentID}) // That is where /approve finds it.
	route := cmp.Or(call.Route(), routeTo(c.notifyOrigin()))
	if route != nil {
		d.SendTo(&route.Origin)
	}
	return &d.Admission, nil
}

// EndApproval is a hook for the end of a task. If that asked for a job's approval, it enables the job
// or records why not.
func EndApproval(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	if !t.IsJobApproval() {
		return nil
	}
	before, found, err := findJob(ctx, tx.Reader, task.JobID(t.SourceID))
	if !found || before.State.ApprovalTaskID != t.ID {
		return err
	}
	j := before
	j.State.ApprovalTaskID, j.Enabled = "", t.Status == task.Succeeded
	if !j.Enabled {
		j.State.AutoDisabled = &task.AutoDisabled{Reason: "an agent asked for it, and " + t.Error, At: tx.Now}
		// If the job has run before, the agent's edit has taken it off its schedule.
		if j.State.LastDueAt != 0 && t.Origin != nil {
			err = sendAlert(ctx, tx, *t.Origin, j.pauseAlert())
		}
	}
	return cmp.Or(err, saveJob(ctx, tx, before, j))
}

// withdrawApproval cancels the task that asks for a job's approval, if there is one.
func withdrawApproval(ctx context.Context, tx *ledger.Tx, j job) error {
	if j.State.ApprovalTaskID == "" {
		return nil
	}
	_, err := tx.Withdraw(ctx, j.State.ApprovalTaskID, "the job was changed before anyone answered")
	if errors.Is(err, ledger.ErrNotFound) {
		return nil
	}
	return err
}

// checkExecAllowed is applied at each run, since the setting may have changed since the job was added.
func (c *Jobs) checkExecAllowed(j job) error {
	owner, _ := c.Config().Agent(j.AgentID)
	if j.byAgent() && j.Payload.Kind.StartsProcesses() && owner.Exec == config.ExecDeny {
		return input.Invalid(
			`the agent that added the job may no longer start processes (exec = "deny" under [agents.%s])`, j.AgentID)
	}
	return nil
}
