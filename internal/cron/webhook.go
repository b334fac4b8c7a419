package cron

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/cron/inbound"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// This file turns the deliveries to a job's webhook into runs. The table cron_deliveries has their ids.

// deliveryLimits bound one job's deliveries, across a fleet.
type deliveryLimits struct{ perMinute, active int }

// usualLimits are listed in docs/limits.md.
var usualLimits = deliveryLimits{perMinute: 300, active: 1000}

const (
	// keepDeliveryID is far longer than GitHub offers to send a delivery again, which is three days.
	keepDeliveryID = 30 * 24 * time.Hour
	// receiveTries bounds how often an edit of the job can make a delivery start over.
	receiveTries = 3
)

// Incoming is a request to a job's webhook.
type Incoming struct {
	JobID  task.JobID
	Header http.Header
	// ReadBody is called at most once, and only for a job that has a webhook.
	ReadBody func() ([]byte, error)
}

// Received is the answer to an Incoming. Header is set if the sender expects some.
type Received struct {
	api.WebhookReceipt
	Header http.Header
}

func (j job) hasWebhook() bool { return j.Schedule.Kind == task.ScheduleWebhook }

// Receive stores a run for a delivery, unless an earlier try at that has. When it returns, the run
// survives any crash. It is the one call whose caller shows the job's secret, and no token.
func (c *Jobs) Receive(ctx context.Context, in Incoming) (Received, error) {
	isChallenge := inbound.IsChallenge(in.Header)
	if !isChallenge && !inbound.HasProof(in.Header) {
		return Received{}, unauthorized(inbound.ErrNoProof)
	}
	_, key, err := c.findWebhook(ctx, in.JobID)
	if err != nil {
		return Received{}, err
	}
	if isChallenge {
		header, err := inbound.AnswerChallenge(key, in.Header)
		return Received{WebhookReceipt: api.WebhookReceipt{OK: true}, Header: header}, err
	}
	body, err := in.ReadBody()
	if err != nil {
		return Received{}, err
	}
	for range receiveTries {
		receipt, err := c.receive(ctx, in, body)
		if !errors.Is(err, errJobChanged) {
			return Received{WebhookReceipt: receipt}, err
		}
	}
	return Received{}, unavailable("the job is being changed; send the delivery again")
}

// findWebhook returns a job that has a webhook, with its secret.
func (c *Jobs) findWebhook(ctx context.Context, id task.JobID) (job, string, error) {
	id = task.JobID(plain.Text(string(id))) // PostgreSQL would refuse other bytes with an error of its own.
	for failedAt := ""; ; {
		j, _, err := findJob(ctx, c.Ledger.Reader, id)
		if !j.hasWebhook() {
			return j, "", cmp.Or(err, input.NotFound("", "no job has this webhook; errand cron show gives a job's URL"))
		}
		whole, err := c.unmask(ctx, j)
		switch {
		case !errors.Is(err, errSecretsGone):
			return j, whole.WebhookSecret, err
		case j.Revision == failedAt:
			return j, "", unavailable("the job's secret is gone; its owner must run errand cron edit --rotate-secret")
		}
		failedAt = j.Revision // An edit may just have replaced the file.
	}
}

func (c *Jobs) receive(ctx context.Context, in Incoming, body []byte) (receipt api.WebhookReceipt, err error) {
	seen, key, err := c.findWebhook(ctx, in.JobID)
	if err != nil {
		return receipt, err
	}
	delivery, err := inbound.Verify(key, in.Header, body, c.Ledger.Now().Time())
	if err != nil {
		return receipt, unauthorized(err)
	}
	if delivery.IsPing() {
		return api.WebhookReceipt{OK: true}, nil
	}
	// This spares a repeat, or a flood, the writing of files. Only the look within the transaction decides.
	if receipt, err = c.screen(ctx, c.Ledger.Reader, seen, delivery, c.Ledger.Now()); receipt.Duplicate || err != nil {
		return receipt, err
	}

	r := newRun(0)
	// Some senders repeat the secret in the body. From there it would reach an agent, or the run's output.
	withoutSecret := strings.NewReplacer(key, secret.Mask, strings.ReplaceAll(key, "/", `\/`), secret.Mask,
		url.QueryEscape(key), secret.Mask).Replace
	r.body = []byte(withoutSecret(string(body)))
	r.detail.Webhook, r.detail.Event = true, withoutSecret(delivery.Event)
	r.detail.DeliveryID = plain.Cut(c.Admission.Line(withoutSecret(delivery.ID)), input.MaxName)
	err = c.withDrafts(ctx, seen, []*run{r}, func() (err error) {
		receipt, err = ledger.WriteResult(ctx, c.Ledger,
			func(ctx context.Context, tx *ledger.Tx) (api.WebhookReceipt, error) {
				return c.storeDelivery(ctx, tx, seen, delivery, r)
			})
		return err
	})
	if err == nil && !receipt.OK {
		err = unavailable("the job cannot run as things stand; its owner finds the cause in task " + r.id.Short())
	}
	return receipt, err
}

func (c *Jobs) storeDelivery(
	ctx context.Context, tx *ledger.Tx, seen job, delivery inbound.Delivery, r *run,
) (receipt api.WebhookReceipt, err error) {
	j, _, err := findJob(ctx, tx.Reader, seen.ID)
	if err != nil || j.Revision != seen.Revision {
		return receipt, cmp.Or(err, errJobChanged)
	}
	if receipt, err = c.screen(ctx, tx.Reader, j, delivery, tx.Now); receipt.Duplicate || err != nil {
		return receipt, err
	}
	if err := c.storeRuns(ctx, tx, j, []*run{r}); err != nil {
		return receipt, err
	}
	// A run that failed before it began has not used the delivery, which can be sent again.
	isTaken := r.stored.Status.Active() || r.stored.Status == task.Succeeded
	key, keep := deliveryKey(delivery.ID), keepDeliveryID
	if delivery.ID == "" || !isTaken {
		key, keep = string(r.id), time.Minute // It only counts toward the rate.
	}
	if err := tx.Send(ctx, `DELETE FROM cron_deliveries WHERE keep_until <= $1`, tx.Now); err != nil {
		return receipt, err
	}
	record := deliveryRecord{JobID: j.ID, Key: key, TaskID: r.id, At: tx.Now, KeepUntil: tx.Now.Add(keep)}
	if keep == keepDeliveryID {
		deliveryEntries.Add(tx, record)
	}
	return api.WebhookReceipt{OK: isTaken, TaskID: r.id, RunID: r.stored.RunID}, record.store(ctx, tx)
}

// deliveryRecord is a row of cron_deliveries.
type deliveryRecord struct {
	JobID     task.JobID `json:"jobId"`
	Key       string     `json:"key"`
	TaskID    task.ID    `json:"taskId"`
	At        task.Time  `json:"at"`
	KeepUntil task.Time  `json:"keepUntil"`
}

func (d deliveryRecord) store(ctx context.Context, tx *ledger.Tx) error {
	return tx.Send(ctx, `INSERT INTO cron_deliveries (job_id, delivery_key, task_id, at, keep_until)
		VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (job_id, delivery_key) DO UPDATE SET task_id = $3, at = $4, keep_until = $5`,
		d.JobID, d.Key, d.TaskID, d.At, d.KeepUntil)
}

// deliveryKey gives every id one size, whatever bytes its sender chose.
func deliveryKey(id string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(id))) }

// screen answers a delivery that has been seen before, and refuses a new one that the job cannot take now.
func (c *Jobs) screen(
	ctx context.Context, r ledger.Reader, j job, delivery inbound.Delivery, now task.Time,
) (receipt api.WebhookReceipt, err error) {
	earlier, isRepeat, err := sqldb.First(ctx, r, sqldb.OneText[task.ID], `SELECT task_id FROM cron_deliveries
		WHERE job_id = $1 AND delivery_key = $2 AND keep_until > $3`, j.ID, deliveryKey(delivery.ID), now)
	if isRepeat || err != nil {
		return api.WebhookReceipt{OK: true, TaskID: earlier, Duplicate: isRepeat}, err
	}
	if !j.Enabled {
		return receipt, input.Conflict("errand cron enable "+j.quotedID(),
			"the job is disabled or paused; send the delivery again once it is enabled")
	}
	recent, recentErr := r.Number(ctx, `SELECT COUNT(*) FROM cron_deliveries
		WHERE job_id = $1 AND at > $2 AND at <= $3`,
		j.ID, now.Add(-time.Minute), now.Add(time.Minute)) // A clock that was set back leaves some far ahead.
	active, err := r.Number(ctx, `SELECT COUNT(*) FROM task_runs t WHERE `+isUnfinishedRun+` AND t.source_id = $1`,
		j.ID)
	limits := cmp.Or(c.lowered, usualLimits)
	switch {
	case int(recent) >= limits.perMinute:
		err = tooMany("the job has had %d deliveries within a minute", limits.perMinute)
	case int(active) >= limits.active:
		err = tooMany("the job has %d deliveries that have not finished", limits.active)
	}
	return receipt, cmp.Or(recentErr, err)
}

func unauthorized(why error) error {
	return &api.Error{Status: http.StatusUnauthorized, Code: api.CodeUnauthorized, Message: why.Error()}
}

func unavailable(message string) error {
	return &api.Error{Status: http.StatusServiceUnavailable, Code: api.CodeUnavailable, Message: message}
}

func tooMany(format string, limit int) error {
	return &api.Error{
		Status: http.StatusTooManyRequests, Code: api.CodeTooMany,
		Message: fmt.Sprintf(format, limit) + ", which is the limit; send this one again later",
	}
}

// webhookSecretFor returns the secret of a job's next revision, which keeps the one that it has.
func (c *Jobs) webhookSecretFor(ctx context.Context, stored job, in api.PutJob) (string, error) {
	hasWebhook := in.Schedule.Kind == task.ScheduleWebhook
	switch {
	case !hasWebhook && in.RotateSecret:
		return "", input.Invalid("the job has no webhook, and so no secret to replace")
	case !hasWebhook:
		return "", nil
	case in.RotateSecret || !stored.hasWebhook():
		return inbound.NewSecret(), nil
	}
	whole, err := c.unmask(ctx, stored)
	if errors.Is(err, errSecretsGone) {
		err = input.Invalid("the file with the job's secret is gone or damaged; make a new one with --rotate-secret")
	}
	return whole.WebhookSecret, err
}

// viewWithSecret is view for whoever has just set a webhook up.
func (c *Jobs) viewWithSecret(ctx context.Context, j job) (api.Job, error) {
	view, err := c.view(ctx, j)
	if err != nil || !j.hasWebhook() {
		return view, err
	}
	whole, err := c.unmask(ctx, j)
	view.WebhookSecret = whole.WebhookSecret
	return view, err
}

// normalizeWebhookJob applies the rules of a job whose runs a stranger's words can start.
func normalizeWebhookJob(spec *task.JobSpec) error {
	spec.Overlap = cmp.Or(spec.Overlap, task.OverlapQueue)
	if spec.Payload.Kind == task.PayloadSystemEvent && spec.Payload.Sandbox == nil {
		return input.Invalid("a system event would put a webhook's body before an agent that has no sandbox; " +
			"use --message, or accept that with --sandbox=false")
	}
	return nil
}
