package cron

import (
	"context"
	"strings"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

// This file puts results and alerts in the outbox. A run's task has the policy silent, so that the
// ledger sends nothing for it and its job decides.

// reportRun sends an ended run's result and its job's alert, if it has either. A failure is sent
// only as an alert.
func reportRun(
	ctx context.Context, tx *ledger.Tx, limit session.WakeLimit, t *ledger.TxTask, j job, alert string,
) error {
	if alert != "" && j.FailureAlert.Channel != "" { // Alerts have a destination of their own.
		to := j.FailureAlert.Origin
		if t.Status != task.Succeeded {
			return deliver(ctx, tx, t, ledger.DestinationOf(to), &ledger.Content{To: to, Text: alert, Plain: true})
		}
		if err := sendAlert(ctx, tx, to, alert); err != nil {
			return err
		}
		alert = ""
	}
	if t.Notify != task.Silent {
		// Someone changed the policy, so the outcome has been sent, but not what it means for the job.
		if alert == "" || t.Origin == nil || t.Origin.Channel == task.ChannelWebhook {
			return nil
		}
		return sendAlert(ctx, tx, *t.Origin, alert)
	}
	hasResult := t.RunDetail().Deliver && t.Status == task.Succeeded && (t.Result() != "" || len(t.Files) > 0)
	if !hasResult && alert == "" {
		return nil
	}

	route, err := tx.DeliveryRoute(ctx, t.ID)
	if err != nil {
		return err
	}
	err = session.ReportRun(ctx, tx, limit, t, t.RunDetail().SessionKey, route)
	if err != nil || route.Destination == "" || t.Origin == nil {
		return err
	}
	if t.Origin.Channel == task.ChannelWebhook || t.Origin.Channel == task.ChannelCommand && alert == "" {
		return deliver(ctx, tx, t, route.Destination, nil)
	}
	message := ledger.Content{To: *t.Origin, Text: alert, Plain: true}
	if hasResult {
		message.Text = strings.TrimSpace(alert + "\n\n" + resultText(t.Task))
		message.Files, message.Plain = t.Files, !t.HasAgent() // Only an agent writes Markdown.
	}
	return deliver(ctx, tx, t, route.Destination, &message)
}

func resultText(run task.Task) string {
	text := run.Result()
	if run.RunDetail().Payload == task.PayloadFlow {
		text = describe.Join(run.Text, text)
	}
	if run.Note != "" {
		text += "\n\nNote: " + run.Note
	}
	return text
}

// deliver sends a message as the run's own notice, whose fate becomes the run's delivery status.
// Without a message, that is the usual notice of a task's end.
func deliver(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, destination string, message *ledger.Content) error {
	t.Delivery = task.DeliveryPending
	if err := tx.Save(ctx, t); err != nil {
		return err
	}
	notice := ledger.ResultNotice(t.Task, destination)
	notice.Content = message
	return tx.EnqueueNotice(ctx, notice)
}

// sendAlert sends a message that belongs to no task.
func sendAlert(ctx context.Context, tx *ledger.Tx, to task.Origin, alert string) error {
	return tx.EnqueueMessage(ctx, ledger.Content{To: to, Text: alert, Plain: true}, nil)
}

// reportWaitingRun sends the alert for a run that has yet to start. No task has ended, so a webhook
// gets a progress notice.
func reportWaitingRun(ctx context.Context, tx *ledger.Tx, run task.Task, j job, alert string) error {
	to := run.Origin
	if j.FailureAlert.Channel != "" {
		to = &j.FailureAlert.Origin
	}
	if to == nil {
		return nil
	}
	if to.Channel != task.ChannelWebhook {
		return sendAlert(ctx, tx, *to, alert)
	}
	route, err := tx.DeliveryRoute(ctx, run.ID)
	if err != nil {
		return err
	}
	run.Progress = j.State.Missed.Reason
	return tx.EnqueueNotice(ctx, ledger.Notice{
		TaskID: run.ID, Destination: route.Destination, Type: ledger.NoticeProgress, At: tx.Now, Task: &run,
	})
}

// reportWakeLimit tells a job's owner that its agent has reached max_wakes.
func reportWakeLimit(ctx context.Context, tx *ledger.Tx, limit session.WakeLimit, j job) error {
	var route *task.Route // The default is the session's last.
	if j.Delivery.Mode == task.DeliverAnnounce && j.Delivery.Channel != task.ChannelLast {
		route = routeTo(&j.Delivery.Origin)
	}
	return limit.Announce(ctx, tx, j.SessionKey, route)
}
