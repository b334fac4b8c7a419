package ledger

import (
	"context"
	"strings"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

// EndRun gives the end of a run its effect on the job, and queues what the job sends.
func EndRun(ctx context.Context, tx *Tx, t *TxTask) error {
	if t.Kind == task.KindJobApproval && t.Runner == task.RunnerLedger {
		return tx.followApproval(ctx, t.Task)
	}
	if !t.IsJobRun() {
		return nil
	}
	id := task.JobID(t.SourceID)
	jobs, err := tx.jobs(ctx, `WHERE job_id = $1`, id)
	if err != nil {
		return err
	}
	if len(jobs) == 0 {
		return tx.reportRun(ctx, t, Job{}, "") // The job was removed while it ran.
	}
	before, j := jobs[0], jobs[0]
	var alert string
	switch schedule.RecordRun(&j.Job, t.Task) {
	case schedule.Failing:
		alert = describe.Failing(j.Job, t.Task)
	case schedule.Recovered:
		alert = describe.Recovered(j.Job, before.State.ConsecutiveErrors)
	case schedule.Paused:
		// A webhook or a session gets the task and not the alert's words.
		alert, t.Note = describe.Paused(j.Job), describe.Join(describe.PausedNote(j.Job), t.Note)
		if err := tx.Save(ctx, t); err != nil {
			return err
		}
	case schedule.NoAlert:
	}
	if err := tx.reportRun(ctx, t, j, alert); err != nil {
		return err
	}
	if j.State.LastTaskID == t.ID {
		j.State.LastDeliveryStatus, j.State.LastDeliveryError = t.RunDelivery(), ""
	}
	wasLastRun := t.RunDetail().DueAt != 0 && j.DueAt == 0
	if wasLastRun && t.Status == task.Succeeded && j.DeleteAfterRun != nil && *j.DeleteAfterRun {
		err = tx.Send(ctx, `DELETE FROM cron_jobs WHERE job_id = $1`, id)
	} else {
		err = tx.saveJob(ctx, before, j)
	}
	switch {
	case err != nil:
		return err
	case before.Enabled && !j.Enabled:
		return tx.skipWaiting(ctx, id, "the job was paused while this run waited")
	}
	return tx.nextRun(ctx, id)
}

// reportRun queues a run's result and its job's alert. A failure is sent only as an alert.
func (tx *Tx) reportRun(ctx context.Context, t *TxTask, j Job, alert string) error {
	detail := t.RunDetail()
	if alert != "" && j.FailureAlert.Channel != "" {
		c := Content{To: j.FailureAlert.Origin, Text: alert, Plain: true}
		if t.Status != task.Succeeded {
			return tx.queueRunNotice(ctx, t, DestinationOf(c.To), &c)
		}
		if err := tx.EnqueueMessage(ctx, c, nil); err != nil {
			return err
		}
		alert = ""
	}
	hasResult := detail.Deliver && t.Status == task.Succeeded && (t.Result() != "" || len(t.Files) > 0)
	switch {
	case !hasResult && alert == "":
		return nil
	case t.Notify == task.Silent:
	case alert != "" && t.Origin != nil && t.Origin.Channel != task.ChannelWebhook:
		// Under another policy the outcome has been sent, but not what it means for the job.
		return tx.EnqueueMessage(ctx, Content{To: *t.Origin, Text: alert, Plain: true}, nil)
	default:
		return nil
	}
	w, err := tx.DeliveryRoute(ctx, t.ID)
	if err != nil {
		return err
	}
	if err = tx.opts.Hooks.Jobs.ReportRun(ctx, tx, t, detail.SessionKey, w); err != nil || w.Destination == "" ||
		t.Origin == nil {
		return err
	}
	if t.Origin.Channel == task.ChannelWebhook || t.Origin.Channel == task.ChannelCommand && alert == "" {
		return tx.queueRunNotice(ctx, t, w.Destination, nil)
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
	return tx.queueRunNotice(ctx, t, w.Destination, &c)
}

func (tx *Tx) queueRunNotice(ctx context.Context, t *TxTask, destination string, c *Content) error {
	t.Delivery = task.DeliveryPending
	if err := tx.Save(ctx, t); err != nil {
		return err
	}
	n := ResultNotice(t.Task, destination)
	n.Content = c
	return tx.EnqueueNotice(ctx, n)
}

// FollowDelivery keeps a job's last outcome true to the delivery of its last run.
func FollowDelivery(ctx context.Context, tx *Tx, before task.Task, t *TxTask) error {
	if !before.Status.Terminal() || !t.IsJobRun() {
		return nil
	}
	jobs, err := tx.jobs(ctx, `WHERE job_id = $1`, t.SourceID)
	if len(jobs) == 0 || jobs[0].State.LastTaskID != t.ID {
		return err
	}
	j := jobs[0]
	j.State.LastDeliveryStatus, j.State.LastDeliveryError = t.RunDelivery(), t.DeliveryError
	return tx.saveJob(ctx, jobs[0], j)
}
