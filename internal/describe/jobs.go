package describe

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/internal/schedule"
	"github.com/errand-run/errand/task"
)

// Job names a job, as in "job 1afafd5f (inbox-digest)".
func Job(j task.Job) string {
	return fmt.Sprintf("job %s (%s)", plain.Line(j.ID.Short()), plain.Fit(cmp.Or(j.DisplayName, j.Name), 60))
}

// Schedule returns words such as "every 1h" or "0 7 * * * (Europe/Berlin)".
func Schedule(s task.Schedule) string {
	switch s.Kind {
	case task.ScheduleAt:
		if at, err := time.Parse(time.RFC3339, s.At); err == nil {
			return "at " + JobTime(s, task.TimeOf(at))
		}
	case task.ScheduleEvery:
		return "every " + Duration(time.Duration(s.EveryMs)*time.Millisecond)
	case task.ScheduleCron:
		text := s.Expr
		if s.TZ != "" {
			text += " (" + s.TZ + ")"
		}
		if s.StaggerMs > 0 {
			text += ", staggered by up to " + Duration(time.Duration(s.StaggerMs)*time.Millisecond)
		}
		return plain.Line(text)
	}
	return ""
}

// JobTime returns a time in a schedule's own zone, and names the zone.
func JobTime(s task.Schedule, t task.Time) string {
	zone, _ := schedule.Zone(s.TZ)
	return t.Time().In(cmp.Or(zone, time.Local)).Format("2006-01-02 15:04:05 MST")
}

// Payload says what each run of a job does.
func Payload(p task.Payload) string {
	switch p.Kind {
	case task.PayloadSystemEvent:
		return "system event: " + p.Text
	case task.PayloadAgentTurn:
		return "agent turn: " + p.Message
	case task.PayloadACP:
		return "coding agent " + p.Agent + ": " + p.Message
	case task.PayloadFlow:
		return "flow: " + p.File
	case task.PayloadCommand:
		return "command: " + ShellLine(p.Argv)
	}
	return ""
}

// ShellLine is Command, but gives a line that runs through sh -c as it was written.
func ShellLine(argv []string) string {
	if len(argv) == 3 && (argv[0] == "sh" || argv[0] == "/bin/sh") && argv[1] == "-c" {
		return argv[2]
	}
	return Command(argv)
}

// Failing is the alert for a job that has begun to fail.
func Failing(j task.Job, run task.Task) string {
	text := Join("The "+Job(j)+" failed", Why(run, 300))
	if text = strings.TrimSuffix(text, ".") + "."; j.Enabled {
		text += fmt.Sprintf("\nYou will hear nothing more until it recovers. After %s in a row it is paused.", Count(j.PauseAfter, "failure", "failures"))
	}
	return plain.Disarm(text + "\nSee errand cron runs " + Quote(plain.Line(j.ID.Short())))
}

// Recovered is the alert for a job that has succeeded again.
func Recovered(j task.Job, failures int) string {
	if failures == 0 {
		return plain.Disarm("The " + Job(j) + " has recovered.")
	}
	return plain.Disarm("The " + Job(j) + " has recovered, after " + Count(failures, "failure", "failures") + ".")
}

// JobStatus is a job's status for people, who must see a pause that they did not ask for.
func JobStatus(j api.Job) string {
	switch {
	case j.Status != api.JobDisabled:
	case j.State.ApprovalTaskID != "":
		return "waiting"
	case j.State.AutoDisabled != nil:
		return "paused"
	}
	return plain.Line(string(j.Status))
}

// JobTrouble says what keeps a job from running as it should, or returns "" if nothing does.
func JobTrouble(j api.Job, now task.Time) string {
	failures := Count(j.State.ConsecutiveErrors, "failure", "failures")
	switch s := j.State; {
	case j.Problem != "":
		return plain.Line(j.Problem)
	case s.ApprovalTaskID != "":
		return "an agent asked for it; enable it with errand tasks approve " + s.ApprovalTaskID.Short()
	case s.AutoDisabled != nil:
		return plain.Line("paused, as " + s.AutoDisabled.Reason + "; errand cron enable " + j.ID.Short() + " resumes it")
	case j.Enabled && s.BackoffUntil > now:
		return plain.Line(Join("backing off for "+Duration(s.BackoffUntil.Sub(now))+" after "+failures+" in a row", s.LastError))
	case s.ConsecutiveErrors > 0:
		return plain.Line(Join(failures, s.LastError))
	case s.LastDeliveryError != "":
		return plain.Line("its last result was not delivered: " + s.LastDeliveryError)
	}
	return ""
}
