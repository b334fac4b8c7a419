package ledger

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/task"
)

// maxKept bounds the words of a run that its job keeps.
const maxKept = 500

// jobBackoff is how long a job rests after its nth failure in a row. One failure may
// be chance, and costs no run.
func jobBackoff(n int) time.Duration {
	rests := [...]time.Duration{0, 30 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour}
	return rests[min(n, len(rests))-1]
}

// endRun gives the end of a run its effect on the job, and owes what the job sends.
func (tx *tx) endRun(ctx context.Context, t task.Task) (task.Task, error) {
	id, detail := task.JobID(t.SourceID), t.RunDetail()
	jobs, err := tx.jobs(ctx, `WHERE job_id = $1`, id)
	if err != nil {
		return t, err
	}
	if len(jobs) == 0 {
		return tx.reportRun(ctx, t, Job{}, "") // The job was removed while it ran.
	}
	before, j := jobs[0], jobs[0]
	alert := j.count(t, detail)
	if t, err = tx.reportRun(ctx, t, j, alert); err != nil {
		return t, err
	}
	if j.State.LastTaskID == t.ID {
		j.State.LastDeliveryStatus, j.State.LastDeliveryError = t.RunDelivery(), ""
	}
	if t.Status.Failure() && j.Enabled && j.PauseAfter > 0 && j.State.ConsecutiveErrors >= j.PauseAfter {
		reason := describe.Join(fmt.Sprintf("it failed %s in a row", describe.Count(j.State.ConsecutiveErrors, "time", "times")), j.State.LastError)
		j.Enabled, j.State.AutoDisabled = false, &task.AutoDisabled{Reason: reason, At: tx.now}
	}
	if t.Status == task.Succeeded && detail.DueAt != 0 && j.DueAt == 0 && j.DeleteAfterRun != nil && *j.DeleteAfterRun {
		err = tx.send(ctx, `DELETE FROM cron_jobs WHERE job_id = $1`, id)
	} else {
		err = tx.saveJob(ctx, before, j)
	}
	switch {
	case err != nil:
	case before.Enabled && !j.Enabled:
		err = tx.skipWaiting(ctx, id, "the job was paused while this run waited")
	default:
		err = tx.nextRun(ctx, id)
	}
	return t, err
}

// count enters a run in a job's state, and returns the alert that it calls for, if any.
func (j *Job) count(t task.Task, detail task.RunDetail) (alert string) {
	s, status := &j.State, t.RunStatus()
	if status == task.RunSkipped {
		s.ConsecutiveSkipped += max(detail.Count, 1)
		s.LastSkipReason = plain.Cut(strings.TrimPrefix(t.Error, describe.Skipped), maxKept)
		if s.LastRunStatus != "" && s.LastRunStatus != task.RunSkipped {
			return "" // A skip must not hide how the work last went.
		}
	} else {
		s.ConsecutiveSkipped, s.LastSkipReason = 0, ""
	}
	s.LastTaskID, s.LastRunStatus, s.LastRunAt = t.ID, status, cmp.Or(t.StartedAt, t.CreatedAt)
	s.LastDurationMs = t.EndedAt.Sub(s.LastRunAt).Milliseconds()
	s.LastError, s.LastSummary = plain.Cut(t.Error, maxKept), plain.Cut(t.Result(), maxKept)
	switch {
	case t.Status == task.Succeeded:
		if s.Alerted {
			alert = describe.Recovered(j.Job, s.ConsecutiveErrors)
		}
		s.ConsecutiveErrors, s.BackoffUntil, s.Alerted = 0, 0, false
	case t.Status.Failure():
		s.ConsecutiveErrors++
		if rest := jobBackoff(s.ConsecutiveErrors); rest > 0 {
			s.BackoffUntil = t.EndedAt.Add(rest)
		}
		if !s.Alerted && !j.FailureAlert.Disabled && s.ConsecutiveErrors >= j.FailureAlert.After {
			s.Alerted, alert = true, describe.Failing(j.Job, t)
		}
	}
	return alert
}

// reportRun owes a run's result and its job's alert. A failure is sent only as an alert.
func (tx *tx) reportRun(ctx context.Context, t task.Task, j Job, alert string) (task.Task, error) {
	detail := t.RunDetail()
	if alert != "" && j.FailureAlert.Channel != "" {
		c := Content{To: j.FailureAlert.Origin, Text: alert, Plain: true}
		if alert = ""; t.Status.Failure() {
			return tx.oweRun(ctx, t, DestinationOf(c.To), &c)
		}
		if err := tx.say(ctx, c, nil); err != nil {
			return t, err
		}
	}
	hasResult := detail.Deliver && t.Status == task.Succeeded && (t.Result() != "" || len(t.Files) > 0)
	if !hasResult && alert == "" || t.Notify != task.Silent { // Under another policy it has been sent.
		return t, nil
	}
	w, err := tx.way(ctx, t)
	if err != nil {
		return t, err
	}
	if t, err = tx.tellOfRun(ctx, t, detail.SessionKey, w); err != nil || w.Destination == "" || t.Origin == nil {
		return t, err
	}
	if t.Origin.Channel == task.ChannelWebhook || t.Origin.Channel == task.ChannelCommand && alert == "" {
		return tx.oweRun(ctx, t, w.Destination, nil)
	}
	c := Content{To: *t.Origin, Text: alert, Plain: true}
	if hasResult {
		result := t.Result()
		if detail.Payload == task.PayloadFlow {
			result = describe.Join(t.Text, result)
		}
		if t.Note != "" {
			result += "\n\nNote: " + t.Note
		}
		c.Text, c.Files, c.Plain = strings.TrimSpace(alert+"\n\n"+result), t.Files, t.AgentID == ""
	}
	return tx.oweRun(ctx, t, w.Destination, &c)
}

// tellOfRun tells the session that a job was asked for in. It is woken only if nothing
// else will speak for the run.
func (tx *tx) tellOfRun(ctx context.Context, t task.Task, key string, w Way) (task.Task, error) {
	s, found, err := tx.FindSession(ctx, key)
	if !found || s.Kind != task.SessionChat || s.Key == t.ChildSessionKey {
		return t, err
	}
	item := Item{Role: task.RoleTask, Text: describe.ForAgent(t), About: t.ID, Depth: w.Depth}
	if w.Destination == "" {
		if item.Urgency, t.Delivery = AtOnce, task.DeliverySessionQueued; tx.tooManyWakes(s.AgentID, w.Depth) {
			item.Urgency = Quiet
		}
		if _, err := tx.save(ctx, t); err != nil {
			return t, err
		}
	}
	return t, tx.post(ctx, key, item)
}

func (tx *tx) oweRun(ctx context.Context, t task.Task, destination string, c *Content) (task.Task, error) {
	t.Delivery = task.DeliveryPending
	if _, err := tx.save(ctx, t); err != nil {
		return t, err
	}
	n := resultNotice(t, Way{Destination: destination})
	n.Content = c
	return t, tx.addNotice(ctx, n)
}

// followDelivery keeps a job's last outcome true to the delivery of its last run.
func (tx *tx) followDelivery(ctx context.Context, t task.Task) error {
	jobs, err := tx.jobs(ctx, `WHERE job_id = $1`, t.SourceID)
	if len(jobs) == 0 || jobs[0].State.LastTaskID != t.ID {
		return err
	}
	j := jobs[0]
	j.State.LastDeliveryStatus, j.State.LastDeliveryError = t.RunDelivery(), t.DeliveryError
	return tx.saveJob(ctx, jobs[0], j)
}
