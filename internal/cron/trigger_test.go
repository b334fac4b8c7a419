package cron_test

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func startedBy(kind task.ScheduleKind) func(*task.JobSpec) {
	return func(s *task.JobSpec) { s.Schedule = task.Schedule{Kind: kind} }
}

// post sends a delivery to a job's webhook, and returns the status of a refusal.
func (w *world) post(j api.Job, id string) (receipt api.WebhookReceipt, refusal int) {
	received, err := w.jobs.Receive(w.Ctx, cron.Incoming{
		JobID:    j.ID,
		Header:   http.Header{"Authorization": {"Bearer " + j.WebhookSecret}, "Idempotency-Key": {id}},
		ReadBody: func() ([]byte, error) { return []byte("body"), nil },
	})
	if refused, ok := errors.AsType[*api.Error](err); ok {
		return received.WebhookReceipt, refused.Status
	}
	if err != nil {
		w.T.Errorf("%v", err)
	}
	return received.WebhookReceipt, 0
}

func (w *world) runCount() int {
	return Got(w.jobs.Runs(w.Ctx, "job", api.RunQuery{Active: true})).Must(w.T).Total
}

func TestADeliveryStartsOneRunForThirtyDays(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		j := w.add(startedBy(task.ScheduleWebhook), func(s *task.JobSpec) { s.Delivery.Mode = task.DeliverNone })
		var senders errgroup.Group
		for range 8 {
			senders.Go(func() error { w.post(j, "one"); return nil })
		}
		w.OK(senders.Wait())
		Same(t, "runs", w.runCount(), 1)
		Same(t, "directories", len(w.files(w.jobs.Root.Runs())), 1)
		first := w.start()[0]
		w.MustEnd(first, task.Succeeded)

		w.Clock.Set(w.Now().Add(29 * day))
		w.Sweep()
		again, _ := w.post(j, "one")
		Same(t, "a repeat", again, api.WebhookReceipt{OK: true, TaskID: first, Duplicate: true})
		Same(t, "runs once pruned", w.runCount(), 0)

		w.Clock.Set(w.Now().Add(2 * day))
		w.post(j, "one")
		w.post(j, "")
		w.post(j, "")
		Same(t, "runs later", w.runCount(), 3)
		Same(t, "ids kept", len(w.Column(`SELECT task_id FROM cron_deliveries`)), 3)
	})
}

func TestDeliveriesWaitInOrderWithinTheirLimits(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		j := w.add(startedBy(task.ScheduleWebhook), func(s *task.JobSpec) { s.PauseAfter = 1 })
		w.jobs.SetDeliveryLimits(110, 115)
		var ids []task.ID
		accept := func(n int) {
			for range n {
				receipt, refusal := w.post(j, strconv.Itoa(len(ids)))
				Same(t, "refusal", refusal, 0)
				ids = append(ids, receipt.TaskID)
			}
			_, refusal := w.post(j, strconv.Itoa(len(ids)))
			Same(t, "one more", refusal, http.StatusTooManyRequests)
		}
		accept(110)
		w.Clock.Set(w.Now().Add(time.Minute))
		accept(5)

		for _, id := range ids[:3] {
			Same(t, "started", w.start(), []task.ID{id})
			w.MustEnd(id, task.Failed)
		}
		Same(t, "the last, after the job was paused", w.MustTask(ids[114]).Status, task.Queued)
		_, refusal := w.post(j, "new")
		Same(t, "a new one", refusal, http.StatusConflict)
	})
}

func TestAWebhooksSecretLastsUntilItIsRotated(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		j := w.add(startedBy(task.ScheduleWebhook))
		Same(t, "shown after an edit", w.edit(func(in *api.PutJob) { in.Description = "new" }).WebhookSecret, "")
		_, refusal := w.post(j, "1")
		Same(t, "after an edit", refusal, 0)

		rotated := w.edit(func(in *api.PutJob) { in.RotateSecret = true })
		_, refusal = w.post(j, "2")
		Same(t, "the old one", refusal, http.StatusUnauthorized)
		_, refusal = w.post(rotated, "2")
		Same(t, "the new one", refusal, 0)

		w.edit(func(in *api.PutJob) { in.Schedule = every(day) })
		_, refusal = w.post(rotated, "3")
		Same(t, "on a schedule", refusal, http.StatusNotFound)
		Same(t, "files", w.files(w.jobs.Root.Jobs()), nil)
	})
}

func TestARebootJobRunsOnceForEachBoot(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		startGateway := func(boot string) int {
			w.OK(w.jobs.RecordBoot(w.Ctx, boot, w.jobs.Ledger.Now()))
			w.Clock.Set(w.Now().Add(time.Minute))
			w.restart()
			Same(t, "next due", w.catchUp(), 0)
			for _, id := range w.start() {
				w.MustEnd(id, task.Succeeded)
			}
			return w.runCount()
		}
		w.OK(w.jobs.RecordBoot(w.Ctx, "first", w.jobs.Ledger.Now()))
		started := w.jobs.Ledger.Now()
		w.Clock.Set(w.Now().Add(time.Second))
		w.add(startedBy(task.ScheduleBoot))
		w.OK(w.jobs.RecordBoot(w.Ctx, "a", started)) // The gateway could not record its boot any sooner.
		Same(t, "in the boot in which it was added", startGateway("a"), 0)
		w.OK(w.jobs.RecordBoot(w.Ctx, "b", w.jobs.Ledger.Now())) // This gateway dies before it fires anything.
		Same(t, "after a boot", startGateway("b"), 1)
		Same(t, "after a restart", startGateway("b"), 1)
		Same(t, "after another boot", startGateway("c"), 2)
		Same(t, "status", w.job().Status, api.JobStatus(task.RunOK))

		Got(w.jobs.Disable(w.Ctx, "job")).Must(t)
		startGateway("d")
		Got(w.jobs.EnableAll(w.Ctx)).Must(t)
		Same(t, "enabled after the boot", startGateway("d"), 2)
	})
}

func TestImportTakesWhatItCanAndOnlyOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		text := strings.Join([]string{
			"0 1 * * * backup", "CRON_TZ=Asia/Tokyo", `MAILTO=""`, "0 1 * * * backup", "61 * * * * x",
			"@daily root prune", "CRON_TZ=Mars", "@daily y", "HOME=/absent", "@reboot z",
		}, "\n")
		in := api.ImportCrontab{Text: task.OSString(text), TZ: "Europe/Berlin"}
		report := Got(w.jobs.ImportCrontab(w.Ctx, in)).Must(t)
		var added []string
		for _, j := range report.Added {
			added = append(added,
				strings.Join([]string{j.Name, string(j.Status), j.Schedule.TZ, string(j.Delivery.Mode)}, " "))
		}
		Same(t, "added", added,
			[]string{"backup disabled Europe/Berlin announce", "backup disabled Asia/Tokyo none", "z disabled  none"})
		var refused []int
		for _, line := range report.NotTaken {
			refused = append(refused, line.Line)
		}
		Same(t, "not taken", refused, []int{5, 6, 8})

		result := Got(w.jobs.EnableAll(w.Ctx)).Must(t)
		Same(t, "enabled, and left for its directory", []int{len(result.Enabled), len(result.Left)}, []int{2, 1})
		in.Text = "# moved down\n" + in.Text
		again := Got(w.jobs.ImportCrontab(w.Ctx, in)).Must(t)
		Same(t, "added, existing and notes", []int{len(again.Added), again.Existing, len(again.Notes)}, []int{0, 3, 0})
		in.Text = "PATH=/new\n" + in.Text
		again = Got(w.jobs.ImportCrontab(w.Ctx, in)).Must(t)
		Same(t, "with other variables", []int{len(again.Added), len(again.Notes)}, []int{0, 3})
	})
}
