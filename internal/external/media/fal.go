package media

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// ErrExpired reports that a provider no longer has a job or its files.
var ErrExpired = errors.New("the result has expired")

var (
	errUnfinished = errors.New("the job is not finished")
	errElsewhere  = errors.New("the job is not at the provider's base URL; if that was changed, change it back")
)

// maxAnswer limits an answer that holds no file.
const maxAnswer = 1 << 20

// Ticket is all that is needed to come back to a job in fal's queue. It holds no secret.
type Ticket struct {
	RequestID   string `json:"request_id"`
	StatusURL   string `json:"status_url"`
	ResponseURL string `json:"response_url"`
	CancelURL   string `json:"cancel_url"`
}

// Submit puts a job in fal's queue. Each call is paid for, so store the ticket before
// collecting. If ctx ends during the request, the job may have been accepted.
func Submit(ctx context.Context, p Provider, r Request) (Ticket, error) {
	if p.API != Fal {
		return Ticket{}, fmt.Errorf("provider %s does not speak fal's API", p.Name)
	}
	if err := Check(p, r); err != nil {
		return Ticket{}, err
	}
	fields, err := falInput(r)
	if err != nil {
		return Ticket{}, err
	}
	input, err := json.Marshal(fields)
	if err != nil {
		return Ticket{}, err
	}
	c := newClient(p)
	defer c.close()
	var ticket Ticket
	err = c.paidRequest(ctx, r, func() error {
		err := c.call(ctx, http.MethodPost, p.base()+"/"+r.Model, input, maxAnswer, &ticket)
		if err == nil && ticket.RequestID == "" {
			return errors.New("the answer has no request id")
		}
		return err
	})
	if err != nil {
		return Ticket{}, err
	}
	// Behind a proxy the URLs name fal itself, where the proxy's key must not go.
	if !p.owns(ticket.StatusURL) || !p.owns(ticket.ResponseURL) || !p.owns(ticket.CancelURL) {
		app := strings.Join(strings.Split(r.Model, "/")[:2], "/")
		job := p.base() + "/" + app + "/requests/" + url.PathEscape(ticket.RequestID)
		ticket.StatusURL, ticket.ResponseURL, ticket.CancelURL = job+"/status", job, job+"/cancel"
	}
	return ticket, nil
}

// Collect waits for a job and returns the paths of its files. It retries transient errors until ctx ends, and a
// repeated call writes the same files. progress, which may be nil, is given a short line whenever there is news.
func Collect(
	ctx context.Context, p Provider, r Request, ticket Ticket, t Target, progress func(string),
) (paths []string, err error) {
	if err := t.prepare(); err != nil {
		return nil, err
	}
	j := job{client: newClient(p), ticket: ticket, progress: progress}
	defer j.close()
	sources, err := j.result(ctx, r, t)
	if err == nil {
		j.report("downloading")
		paths, err = j.save(ctx, r, t, sources, j.retryTransient)
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return paths, nil
}

// Cancel asks fal to drop a job. One that is finished or forgotten needs no cancelling,
// and one that is running may go on regardless.
func Cancel(ctx context.Context, p Provider, ticket Ticket) error {
	c := newClient(p)
	defer c.close()
	err := retry(ctx, retryAFewTimes, func() error {
		return c.call(ctx, http.MethodPut, ticket.CancelURL, nil, maxAnswer, nil)
	})
	switch {
	case err == nil || gone(err) || statusOf(err) == http.StatusBadRequest: // ALREADY_COMPLETED
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case statusOf(err) == http.StatusUnauthorized:
		return c.badKey()
	}
	return fmt.Errorf("cancel job %s at provider %s: %w", c.quote(ticket.RequestID), p.Name, err)
}

// job is a job that is being collected.
type job struct {
	client
	ticket   Ticket
	progress func(string)
	reported string
}

func (j *job) report(news string) {
	if j.progress != nil && news != j.reported {
		j.reported = news
		j.progress(news)
	}
}

func (j *job) retryTransient(err error, _ int) bool {
	if errors.Is(err, context.Canceled) || !isTransient(err) {
		return errors.Is(err, errUnfinished)
	}
	j.report("trying again after: " + err.Error())
	return true
}

// result waits for the job, and returns the URLs of its files.
func (j *job) result(ctx context.Context, r Request, t Target) ([]string, error) {
	if err := retry(ctx, j.retryTransient, func() error { return j.poll(ctx) }); err != nil {
		return nil, j.explain(err)
	}
	// There is no status for failure: the result repeats the model's own HTTP answer. So
	// a 500 that lasts is the model's, even if it names no type.
	failed := func(err error, tries int) bool {
		e, ok := errors.AsType[*refusal](err)
		return ok && (e.code != "" || e.status == http.StatusBadRequest || e.status == http.StatusUnprocessableEntity ||
			e.status == http.StatusInternalServerError && tries >= maxTries)
	}
	var output falOutput
	var modelFailed bool
	err := retry(ctx, func(err error, tries int) bool {
		modelFailed = failed(err, tries)
		return !modelFailed && j.retryTransient(err, tries)
	}, func() error {
		return j.call(ctx, http.MethodGet, j.ticket.ResponseURL, nil, t.answerLimit(r), &output)
	})
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, t.tooLarge()
	}
	switch {
	case err == nil:
		return output.sources(r)
	case modelFailed && !gone(err):
		return nil, fmt.Errorf("the model %s failed: %w", r.Model, err)
	}
	return nil, j.explain(err)
}

func (j *job) poll(ctx context.Context) error {
	var answer struct {
		Status   string
		Position int `json:"queue_position"`
	}
	if err := j.call(ctx, http.MethodGet, j.ticket.StatusURL, nil, maxAnswer, &answer); err != nil {
		return err
	}
	switch answer.Status {
	case "COMPLETED":
		return nil
	case "IN_QUEUE":
		j.report(fmt.Sprintf("in the provider's queue, with %d ahead", answer.Position))
	case "IN_PROGRESS":
		j.report("generating")
	default:
		return fmt.Errorf("its status is %q, which fal's queue does not have", j.quote(answer.Status))
	}
	return errUnfinished
}

func (j *job) explain(err error) error {
	id := j.quote(j.ticket.RequestID)
	switch {
	case statusOf(err) == http.StatusUnauthorized:
		return j.badKey()
	case gone(err):
		return fmt.Errorf("%w: provider %s no longer has job %s, as it keeps results for an hour at most; ask again",
			ErrExpired, j.Name, id)
	}
	return fmt.Errorf("collect job %s from provider %s: %w", id, j.Name, err)
}

func gone(err error) bool {
	return statusOf(err) == http.StatusNotFound || statusOf(err) == http.StatusGone
}

// call makes one request to the queue, and decodes the answer into out, unless that is nil.
func (c client) call(ctx context.Context, method, address string, body []byte, limit int64, out any) error {
	if !c.owns(address) {
		return errElsewhere
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Key != "" {
		request.Header.Set("Authorization", "Key "+c.Key)
	}
	response, err := c.do(request, idleTimeout)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
	if err != nil || out == nil {
		return err
	}
	if err := json.Unmarshal(data, out); err != nil {
		// This may be the page of a proxy or a captive portal, so it counts as transient.
		return &transportError{errors.New("the answer is not the JSON of fal's queue"), true}
	}
	return nil
}
