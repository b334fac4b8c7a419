package protocol

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

const (
	// keyPrefix keeps the protocol's idempotency keys apart from those of errand run --key.
	keyPrefix = "openclaw:"
	maxKey    = 200
	usualWait = 30 * time.Second
)

// runID returns the idempotency key for a run that was started here, as OpenClaw does.
func runID(t task.Task) string {
	key, ours := strings.CutPrefix(t.Key, keyPrefix)
	if ours {
		return key
	}
	return t.RunID
}

type agentParams struct {
	Message        string `json:"message"`
	IdempotencyKey string `json:"idempotencyKey"`
	AgentID        string `json:"agentId"`
	SessionKey     string `json:"sessionKey"`
	Label          string `json:"label"`
	Model          string `json:"model"`
	Thinking       string `json:"thinking"`
	// Timeout is in seconds, and zero for none.
	Timeout *int64 `json:"timeout"`

	Deliver        bool   `json:"deliver"`
	Channel        string `json:"channel"`
	To             string `json:"to"`
	ReplyChannel   string `json:"replyChannel"`
	ReplyTo        string `json:"replyTo"`
	ReplyAccountID string `json:"replyAccountId"`
}

// pendingResponse makes a response that is still to come.
type pendingResponse func() (any, error)

// accepted is the first of a run's two responses.
type accepted struct {
	RunID      string    `json:"runId"`
	SessionKey string    `json:"sessionKey"`
	AgentID    string    `json:"agentId"`
	Status     string    `json:"status"`
	AcceptedAt task.Time `json:"acceptedAt"`
	final      pendingResponse
}

type runReply struct {
	RunID      string     `json:"runId"`
	Status     string     `json:"status"`
	Summary    string     `json:"summary,omitempty"`
	StopReason string     `json:"stopReason,omitempty"`
	Result     *runResult `json:"result,omitempty"`
}

type runResult struct {
	Payloads []runPayload `json:"payloads"`
	Meta     struct {
		DurationMs int64 `json:"durationMs"`
		Aborted    bool  `json:"aborted"`
		AgentMeta  struct {
			Usage struct {
				Input  int64 `json:"input"`
				Output int64 `json:"output"`
				Total  int64 `json:"total"`
			} `json:"usage"`
		} `json:"agentMeta"`
	} `json:"meta"`
}

type runPayload struct {
	Text     string  `json:"text"`
	MediaURL *string `json:"mediaUrl"`
}

func (d *Door) startRun(ctx context.Context, p agentParams) (any, error) {
	key := strings.TrimSpace(p.IdempotencyKey)
	if key == "" || len(key) > maxKey {
		return nil, badParams("idempotencyKey must have from 1 to %d bytes", maxKey)
	}
	if earlier, found, err := d.service.TaskByKey(ctx, keyPrefix+key); err != nil {
		return nil, err
	} else if found {
		return finalReply(earlier)
	}
	ask, err := d.askOf(ctx, p)
	if err != nil {
		return nil, err
	}
	ask.Key = keyPrefix + key
	if uuid.Validate(key) == nil {
		ask.TaskID = task.ID(key) // errand's own commands then know the run by its id.
	}
	t, err := d.service.Ask(ctx, ask)
	if err != nil {
		return nil, err
	}
	if t.Key != ask.Key {
		return nil, badParams("idempotencyKey is the id of another task; choose a new one")
	}
	return accepted{key, t.ChildSessionKey, t.AgentID, "accepted", t.CreatedAt, func() (any, error) {
		ended, err := d.service.Wait(ctx, string(t.ID))
		if err != nil {
			return nil, err
		}
		return finalReply(ended)
	}}, nil
}

func (d *Door) askOf(ctx context.Context, p agentParams) (ask api.Ask, err error) {
	ask = api.Ask{Message: p.Message, AgentID: p.AgentID, Common: api.Common{SessionKey: p.SessionKey, Label: p.Label}}
	ask.Model, ask.Effort = p.Model, p.Thinking
	if strings.TrimSpace(p.Message) == "" {
		return ask, badParams("message is missing")
	}
	if p.Timeout != nil {
		longest := int64(config.MaxDuration.Seconds())
		if *p.Timeout < 0 || *p.Timeout > longest {
			return ask, badParams("timeout must be from 0 seconds, for none, to 100 years")
		}
		ask.TimeoutMs = cmp.Or(*p.Timeout, longest) * 1000
	}
	ask.Chat = api.Chat{
		Channel: cmp.Or(p.ReplyChannel, p.Channel),
		To:      cmp.Or(p.ReplyTo, p.To),
		Account: p.ReplyAccountID,
	}
	if ask.Channel == task.ChannelLast {
		ask.Channel = ""
	}
	addressed := ask.Chat != (api.Chat{})
	switch {
	case addressed && !p.Deliver:
		return ask, badParams("channel, to, replyChannel, replyTo and replyAccountId only say where to deliver; " +
			"set deliver, or choose the session with sessionKey")
	case !addressed && p.Deliver:
		ask.Chat, err = d.defaultChat(ctx, p)
	}
	return ask, err
}

// defaultChat returns the chat that a session last had a message from, or else the config's.
func (d *Door) defaultChat(ctx context.Context, p agentParams) (api.Chat, error) {
	key, _, err := sessionkey.Parse(p.SessionKey, p.AgentID)
	if err != nil {
		return api.Chat{}, badParams("%v", err)
	}
	session, err := d.service.Session(ctx, key, api.TranscriptQuery{Limit: 1})
	if err != nil && !api.HasCode(err, api.CodeNotFound) {
		return api.Chat{}, err
	}
	route := cmp.Or(session.LastRoute, d.service.DefaultRoute())
	if route == nil || !route.IsChat() {
		return api.Chat{}, badParams("deliver has no chat to send to; give channel and to, or set them under [notify]")
	}
	return api.Chat{Channel: route.Channel, To: route.To, ThreadID: route.Thread(), Account: route.AccountID}, nil
}

func finalReply(t task.Task) (any, error) {
	result := &runResult{Payloads: []runPayload{}}
	text := agent.ReadReply(t.Result()).Text
	if text != "" {
		result.Payloads = append(result.Payloads, runPayload{Text: text})
	}
	for _, file := range t.Files {
		result.Payloads = append(result.Payloads, runPayload{MediaURL: &file})
	}
	meta, usage := &result.Meta, &result.Meta.AgentMeta.Usage
	meta.DurationMs = t.EndedAt.Sub(cmp.Or(t.StartedAt, t.EndedAt)).Milliseconds()
	meta.Aborted = t.Status != task.Succeeded
	usage.Input, usage.Output, usage.Total = t.Usage.InputTokens, t.Usage.OutputTokens, t.Usage.Tokens()

	switch t.Status {
	case task.Queued, task.Running:
		return runReply{RunID: runID(t), Status: "in_flight"}, nil
	case task.Succeeded:
		return runReply{RunID: runID(t), Status: "ok", Summary: "completed", Result: result}, nil
	case task.TimedOut:
		return runReply{RunID: runID(t), Status: "timeout", Summary: "aborted", Result: result}, nil
	case task.Cancelled:
		return runReply{RunID: runID(t), Status: "timeout", Summary: "aborted", StopReason: "rpc"}, nil
	default:
		why := cmp.Or(t.Error, "the run failed")
		return nil, &failure{
			Code:    codeUnavailable,
			Message: why,
			payload: runReply{RunID: runID(t), Status: "error", Summary: why},
		}
	}
}

// findRun returns a run's task, and a *failure if there is none.
func (d *Door) findRun(ctx context.Context, id string) (task.Task, error) {
	if id == "" || len(id) > maxKey {
		return task.Task{}, badParams("runId must have from 1 to %d bytes", maxKey)
	}
	t, found, err := d.service.TaskByKey(ctx, keyPrefix+id)
	if found || err != nil {
		return t, err
	}
	t, err = d.service.Task(ctx, id)
	if err == nil && t.RunID != id || api.HasCode(err, api.CodeNotFound) || api.HasCode(err, api.CodeAmbiguous) {
		return t, refusal("run not found: %s", plain.Fit(id, 80))
	}
	return t, err
}

type waitParams struct {
	RunID     string `json:"runId"`
	TimeoutMs *int64 `json:"timeoutMs"`
}

type waitResult struct {
	RunID      string    `json:"runId"`
	Status     string    `json:"status"`
	StartedAt  task.Time `json:"startedAt,omitempty"`
	EndedAt    task.Time `json:"endedAt,omitempty"`
	Error      string    `json:"error,omitempty"`
	StopReason string    `json:"stopReason,omitempty"`
}

func (d *Door) waitForRun(ctx context.Context, p waitParams) (waitResult, error) {
	ms := *cmp.Or(p.TimeoutMs, new(usualWait.Milliseconds()))
	if ms < 0 || ms > config.MaxDuration.Milliseconds() {
		return waitResult{}, badParams("timeoutMs must be from 0 to 100 years")
	}
	t, err := d.findRun(ctx, p.RunID)
	if err == nil {
		t, err = d.waitAtMost(ctx, t.ID, time.Duration(ms)*time.Millisecond)
	}
	result := waitResult{RunID: p.RunID, Status: "error", StartedAt: t.StartedAt, EndedAt: t.EndedAt, Error: t.Error}
	switch t.Status {
	case task.Queued, task.Running:
		result = waitResult{RunID: p.RunID, Status: "timeout"}
	case task.Succeeded:
		result.Status = "ok"
	case task.TimedOut:
		result.Status = "timeout"
	case task.Cancelled:
		result.StopReason = "rpc"
	default:
	}
	return result, err
}

type abortParams struct {
	SessionKey string `json:"sessionKey"`
	AgentID    string `json:"agentId"`
	RunID      string `json:"runId"`
}

type abortResult struct {
	OK      bool     `json:"ok"`
	Aborted bool     `json:"aborted"`
	RunIDs  []string `json:"runIds"`
}

// abortRuns cancels one run of a session, or all that are active.
func (d *Door) abortRuns(ctx context.Context, p abortParams) (abortResult, error) {
	result := abortResult{OK: true, RunIDs: []string{}}
	key, _, err := sessionkey.Parse(p.SessionKey, p.AgentID)
	if p.SessionKey == "" {
		return result, badParams("sessionKey is missing")
	} else if err != nil {
		return result, badParams("%v", err)
	}
	runs, err := d.runsToAbort(ctx, key, p.RunID)
	// The session may also have asked for tasks that run elsewhere.
	runs = slices.DeleteFunc(runs, func(t task.Task) bool { return t.ChildSessionKey != key })
	if err != nil || len(runs) == 0 {
		return result, err
	}
	cancel := api.CancelMany{Reason: "aborted by an OpenClaw client"}
	for _, t := range runs {
		cancel.IDs = append(cancel.IDs, string(t.ID))
	}
	stored, err := d.service.CancelMany(ctx, cancel)
	for i, r := range stored.Results {
		if r.Error == nil {
			result.Aborted, result.RunIDs = true, append(result.RunIDs, runID(runs[i]))
		}
	}
	return result, err
}

func (d *Door) runsToAbort(ctx context.Context, key, id string) ([]task.Task, error) {
	if id == "" {
		page, err := d.service.FilterTasks(ctx,
			ledger.TaskFilter{Statuses: []task.Status{task.Queued, task.Running}, SessionKey: key}, "", api.MaxPage)
		return page.Tasks, err
	}
	t, err := d.findRun(ctx, id)
	switch {
	case isFailure(err):
		return nil, nil
	case err != nil:
		return nil, err
	case t.ChildSessionKey != key:
		return nil, badParams("runId does not match sessionKey")
	default:
		return []task.Task{t}, nil
	}
}
