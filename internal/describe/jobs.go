package describe

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/util/plain"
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
			return "at " + JobTime(s, task.TimeOf(at)) + inZone(s.TZ)
		}
	case task.ScheduleEvery:
		return "every " + Duration(time.Duration(s.EveryMs)*time.Millisecond)
	case task.ScheduleCron:
		text := s.Expr + inZone(s.TZ)
		if s.StaggerMs > 0 {
			text += ", staggered by up to " + Duration(time.Duration(s.StaggerMs)*time.Millisecond)
		}
		return plain.Line(text)
	}
	return ""
}

func inZone(name string) string {
	if name == "" {
		return ""
	}
	return " (" + plain.Line(name) + ")"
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
	text := sentence(Join("The "+Job(j)+" failed", Why(run, 300)))
	limit := schedule.PauseAfter(j, run.RunDetail())
	switch {
	case !j.Enabled:
	case limit > 0:
		text += fmt.Sprintf("\nYou will hear when it recovers, or when it is paused after %d failures in a row.", limit)
	default:
		text += "\nIt stays on its schedule, and you will hear when it recovers."
	}
	return plain.Disarm(text + seeRuns(j))
}

// Paused is the alert for a job that errand has taken off its schedule.
func Paused(j task.Job) string {
	text := sentence("The " + Job(j) + " is paused, as " + plain.Fit(j.State.AutoDisabled.Reason, 400))
	return plain.Disarm(text + "\nIt does not run again until you resume it: errand cron enable " + jobID(j))
}

// PausedNote is the note on the run that got its job paused.
func PausedNote(j task.Job) string { return "its job is paused; " + howToResume(j) }

// Missed is the alert for a job whose due runs have begun not to happen.
func Missed(j task.Job) string {
	text := sentence("The " + Job(j) + " " + plain.Line(missedRuns(j)))
	if j.Enabled {
		text += "\nYou will hear of no more missed runs until it has run on time again."
	}
	return plain.Disarm(text + seeRuns(j))
}

func missedRuns(j task.Job) string {
	missed := j.State.Missed
	due := JobTime(j.Schedule, missed.DueAt)
	switch missed.Count {
	case 0:
		return "is behind its schedule: " + missed.Reason
	case 1:
		return "missed its run of " + due + ": " + missed.Reason
	}
	return fmt.Sprintf("missed %d runs, the latest of %s: %s", missed.Count, due, missed.Reason)
}

func jobID(j task.Job) string       { return Quote(plain.Line(j.ID.Short())) }
func howToResume(j task.Job) string { return "errand cron enable " + jobID(j) + " resumes it" }
func seeRuns(j task.Job) string     { return "\nSee errand cron runs " + jobID(j) }
func sentence(text string) string   { return strings.TrimSuffix(text, ".") + "." }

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
	s := j.State
	switch {
	case j.Problem != "":
		return plain.Line(j.Problem)
	case s.ApprovalTaskID != "":
		return "an agent asked for it; enable it with errand tasks approve " + s.ApprovalTaskID.Short()
	case s.AutoDisabled != nil:
		return plain.Line("paused, as " + s.AutoDisabled.Reason + "; " + howToResume(j.Job))
	case j.Overdue:
		return "overdue since " + JobTime(j.Schedule, s.NextRunAt) + "; jobs run only while a gateway does"
	case j.Enabled && s.BackoffUntil > now:
		return plain.Line(Join("backing off for "+Duration(s.BackoffUntil.Sub(now))+" after "+failures+" in a row",
			s.LastError))
	case s.Missed != nil && (s.ConsecutiveErrors == 0 || s.RunningAt != 0):
		return plain.Line(missedRuns(j.Job))
	case s.ConsecutiveErrors > 0:
		return plain.Line(Join(failures, s.LastError))
	case s.LastDeliveryError != "":
		return plain.Line("its last result was not delivered: " + s.LastDeliveryError)
	}
	return ""
}

// JobsInTrouble counts the jobs that need a person, as in "2 failing".
func JobsInTrouble(s api.CronStatus) (counts []string) {
	for _, kind := range []struct {
		n    int
		word string
	}{{s.Failing, "failing"}, {s.Missed, "missing runs"}, {s.Paused, "paused"}, {s.Broken, "broken"}} {
		if kind.n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", kind.n, kind.word))
		}
	}
	return counts
}
