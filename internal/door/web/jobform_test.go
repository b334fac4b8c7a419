package web

import (
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/task"
)

// submitted returns the fields that a browser would send for a job's form, after some changes.
func submitted(spec task.JobSpec, changes map[string]string) url.Values {
	f := jobFormOf(spec)
	fields := map[string]string{
		"name": f.name, "schedule": string(f.schedule.kind), string(f.schedule.kind): f.schedule.text,
		"zone": f.schedule.zone, "kind": f.work.kind, "command": f.work.textFor(workCommand),
		"prompt": f.work.textFor(workAgent), "event": f.work.textFor(workEvent), "agent": f.work.agent,
		"approve": f.work.approve, "cwd": f.work.dir, "check": f.work.check, "worktree": f.work.worktree,
		"sandbox": f.work.sandbox, "queue": f.work.queue, "timeout": f.work.timeout,
	}
	form := url.Values{}
	for _, set := range []map[string]string{fields, changes} {
		for name, value := range set {
			form.Set(name, strings.ReplaceAll(value, "\n", "\r\n"))
		}
	}
	return form
}

func commandJob() task.JobSpec {
	return task.JobSpec{
		Name: "backup", Description: "Nightly", Queue: "disk", Priority: 3, Overlap: task.OverlapQueue, PauseAfter: 4,
		Schedule: task.Schedule{Kind: task.ScheduleCron, Expr: "0 2 * * *", TZ: "Asia/Tokyo", StaggerMs: 5000},
		Delivery: task.JobDelivery{Mode: task.DeliverWebhook, Origin: task.Origin{To: "https://example.com/hook"}},
		Payload: task.Payload{
			Kind: task.PayloadCommand, Argv: []string{"dump", "--key", "[secret]", "two words"}, Input: "yes\n",
			Check: "test -s a\ntest -s b\n", Retries: 2, Dir: "/gone", Path: "/opt/bin", TZ: "UTC", Umask: new(0o027),
			Env: map[string]string{"A": "1"}, TimeoutSeconds: new(3723.5),
			WorktreeOptions: task.WorktreeOptions{Base: "main", Setup: "npm ci"},
			Confinement:     task.Confinement{AllowHosts: []string{"npm"}},
		},
	}
}

func codingJob() task.JobSpec {
	return task.JobSpec{
		Schedule: task.Schedule{Kind: task.ScheduleEvery, EveryMs: 3_723_000, Anchor: 17},
		Payload: task.Payload{
			Kind: task.PayloadACP, Agent: "codex", Message: "\nUse [secret]\n", Approve: task.ApproveNone,
			ReadOnly: true, Model: "small", Effort: "low", Dir: "/", TimeoutSeconds: new(0.0),
		},
	}
}

func TestAFormThatIsSavedUntouchedChangesNothing(t *testing.T) {
	once := task.Schedule{Kind: task.ScheduleAt, At: "2027-01-31T09:00:00.123Z", TZ: "Europe/Berlin"}
	for _, spec := range []task.JobSpec{
		commandJob(), codingJob(),
		{Schedule: once, DeleteAfterRun: new(false), Payload: task.Payload{Kind: task.PayloadSystemEvent, Text: "Hi"}},
		{Schedule: task.Schedule{Kind: task.ScheduleBoot}, Payload: task.Payload{Kind: task.PayloadDigest}},
		{
			Schedule: task.Schedule{Kind: task.ScheduleWebhook}, Queue: "deploys",
			Payload: task.Payload{Kind: task.PayloadFlow, File: "/f.toml", Dir: "/srv"},
		},
		{
			Schedule: task.Schedule{Kind: task.ScheduleCron, Expr: "@daily"}, SessionTarget: "session:news",
			Payload: task.Payload{Kind: task.PayloadAgentTurn, Message: "Sum up", Model: "a/b"},
		},
	} {
		saved := spec
		if err := applyJobForm(&saved, submitted(spec, nil), time.Now()); err != nil ||
			!reflect.DeepEqual(saved, spec) {
			t.Errorf("saving gives %v and\n%+v, in place of\n%+v", err, saved, spec)
		}
	}
}

func TestAFormChangesOnlyWhatWasChanged(t *testing.T) {
	for _, c := range []struct {
		job     func() task.JobSpec
		changes map[string]string
		want    func(*task.JobSpec)
	}{
		{commandJob, map[string]string{"command": " a\nb \n"}, func(s *task.JobSpec) {
			s.Payload.Argv = []string{"sh", "-c", "a\nb"}
		}},
		{commandJob, map[string]string{"cron": " 0 3 * * * "}, func(s *task.JobSpec) { s.Schedule.Expr = "0 3 * * *" }},
		{commandJob, map[string]string{"cron": "@reboot"}, func(s *task.JobSpec) {
			s.Schedule = task.Schedule{Kind: task.ScheduleBoot}
		}},
		{commandJob, map[string]string{"schedule": "every", "every": "2h"}, func(s *task.JobSpec) {
			s.Schedule = task.Schedule{Kind: task.ScheduleEvery, EveryMs: 7_200_000}
		}},
		{commandJob, map[string]string{"sandbox": "off", "check": "", "timeout": ""}, func(s *task.JobSpec) {
			s.Payload.Confinement = task.Confinement{Sandbox: new(false)}
			s.Payload.Check, s.Payload.TimeoutSeconds = "", nil
		}},
		{codingJob, map[string]string{"prompt": "Look"}, func(s *task.JobSpec) { s.Payload.Message = "Look" }},
		{codingJob, map[string]string{"agent": "builtin:main"}, func(s *task.JobSpec) {
			s.AgentID = "main"
			s.Payload = task.Payload{
				Kind: task.PayloadAgentTurn, Message: s.Payload.Message, Dir: "/", TimeoutSeconds: new(0.0),
			}
		}},
	} {
		got, want := c.job(), c.job()
		c.want(&want)
		if err := applyJobForm(&got, submitted(got, c.changes), time.Now()); err != nil ||
			!reflect.DeepEqual(got, want) {
			t.Errorf("%v gives %v and\n%+v, in place of\n%+v", c.changes, err, got, want)
		}
	}
}

func TestAJobsFormRefuses(t *testing.T) {
	for want, changes := range map[string]map[string]string{
		"type the secret":       {"command": "dump --key [secret] --all"},
		"the command is empty":  {"command": " \n"},
		"the schedule is empty": {"schedule": "at"},
		"is relative":           {"cwd": "src"},
		"has no directory":      {"cwd": "/no/such/place"},
		"lacks a unit":          {"timeout": "5"},
		"so name one":           {"kind": "agent", "agent": "acp:codex", "prompt": "Look", "cwd": ""},
	} {
		spec := commandJob()
		err := applyJobForm(&spec, submitted(spec, changes), time.Now())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gives %v, and not %q", changes, err, want)
		}
	}
}
