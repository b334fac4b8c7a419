package mcp

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

type scheduleInput struct {
	Action string `json:"action,omitempty" doc:"add (the default), list or remove."`
	JobID  string `json:"jobId,omitempty" doc:"For remove: the job's id or name."`
	Offset int    `json:"offset,omitempty" doc:"For list: the nextOffset of the page before."`

	Name  string `json:"name,omitempty" doc:"A name for the new job."`
	At    string `json:"at,omitempty" doc:"Run once: at a time such as 2027-01-31T09:00 (in tz), or after a period such as 20m."`
	Every string `json:"every,omitempty" doc:"Run with this period, such as 30m or 1d."`
	Cron  string `json:"cron,omitempty" doc:"Run by a cron expression, such as 0 7 * * 1-5."`
	Zone  string `json:"tz,omitempty" doc:"The time zone of at or cron, such as Europe/Berlin. The default is the client's or, over HTTP, the gateway's."`

	Command string `json:"command,omitempty" doc:"A line for sh -c."`
	Prompt  string `json:"prompt,omitempty" doc:"A job for an agent."`
	AgentChoice
	Sandbox bool `json:"sandbox,omitempty" doc:"Confine each run to its directory."`
	WorktreeInput
	Dir     string `json:"cwd,omitempty" doc:"The working directory. The default is the client's."`
	Queue   string `json:"queue,omitempty" doc:"The name of a queue that the user has made, for each run to wait in."`
	Timeout string `json:"timeout,omitempty" doc:"Stop each run after this long. The default is 1h for an agent, and no limit for a command."`
}

type jobList struct {
	Jobs       []job `json:"jobs" doc:"The job that was added or removed, or a page of all."`
	NextOffset *int  `json:"nextOffset,omitempty"`
}

type job struct {
	JobID      task.JobID `json:"jobId"`
	Name       string     `json:"name"`
	Status     string     `json:"status"`
	Schedule   string     `json:"schedule,omitempty"`
	Does       string     `json:"does,omitempty"`
	NextRunAt  string     `json:"nextRunAt,omitempty"`
	LastTaskID task.ID    `json:"lastTaskId,omitempty" doc:"The latest run, for get_task."`
	Trouble    string     `json:"trouble,omitempty"`
}

func jobOf(j api.Job) job {
	return job{
		JobID: j.ID, Name: line(j.Name), Status: describe.JobStatus(j), Schedule: line(describe.Schedule(j.Schedule)),
		Does: line(plain.Fit(describe.Payload(j.Payload), 160)), NextRunAt: timestamp(j.State.NextRunAt),
		LastTaskID: j.State.LastTaskID, Trouble: line(cron.Trouble(j, task.TimeOf(time.Now()))),
	}
}

func (t tools) schedule(ctx context.Context, _ progress, in scheduleInput) (jobList, error) {
	action, err := input.Choose("action", cmp.Or(in.Action, "add"), "add", "list", "remove")
	switch {
	case err != nil:
		return jobList{}, err
	case (action == "remove") != (in.JobID != ""):
		return jobList{}, errors.New(
			"give jobId with the action remove, and with no other; to change a job, remove it and add another")
	case action == "remove":
		gone, err := t.gateway.RemoveJob(ctx, in.JobID)
		return jobList{Jobs: []job{{JobID: gone.ID, Name: line(gone.Name), Status: "removed"}}}, err
	case action == "list":
		page, err := t.gateway.Jobs(ctx, api.JobQuery{All: true, Limit: usualRows, Offset: in.Offset})
		list := jobList{Jobs: []job{}, NextOffset: page.NextOffset}
		for _, j := range page.Jobs {
			list.Jobs = append(list.Jobs, jobOf(j))
		}
		return list, err
	}
	spec, err := t.jobSpec(in)
	if err != nil {
		return jobList{}, err
	}
	added, err := t.gateway.AddJob(ctx, api.PutJob{JobSpec: spec, CallerEnv: t.caller.Env})
	return jobList{Jobs: []job{jobOf(added)}}, err
}

// jobSpec offers no flow file, which could be given any approval policy after the job was added.
func (t tools) jobSpec(in scheduleInput) (task.JobSpec, error) {
	spec := task.JobSpec{Name: in.Name, AgentID: in.Agent, Queue: in.Queue}
	when := cron.ScheduleOptions{
		At: in.At, Every: in.Every, Cron: in.Cron, TZ: in.Zone,
		CallerZone: func() (string, error) { return t.caller.Zone, nil },
	}
	if err := when.Apply(&spec, time.Now()); err != nil {
		return spec, err
	}
	if (in.Command == "") == (in.Prompt == "") {
		return spec, errors.New("a job does one thing; give command or prompt")
	}
	work := cron.PayloadOptions{
		Command: in.Command,
		Message: in.Prompt,
		ACP:     in.ACP,
		Model:   in.Model,
		Effort:  in.Effort,
	}
	policy, policyErr := in.policy()
	timeout, timeoutErr := duration("timeout", in.Timeout)
	if err := cmp.Or(policyErr, timeoutErr, work.Apply(&spec)); err != nil {
		return spec, err
	}
	p, env := &spec.Payload, task.Strings(t.caller.Env)
	p.Approve, p.ReadOnly = policy, in.ReadOnly
	if in.Sandbox {
		p.Sandbox = new(true)
	}
	p.WorktreeOptions = task.WorktreeOptions(in.WorktreeInput)
	if timeout > 0 {
		p.TimeoutSeconds = new(timeout.Seconds())
	}
	p.Dir, p.TZ, p.Umask = in.Dir, proc.Getenv(env, "TZ"), t.caller.Umask
	if !t.caller.Remote {
		p.Dir, p.Path = t.dir(in.Dir), proc.Getenv(env, "PATH")
	}
	return spec, nil
}
