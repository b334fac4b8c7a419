// Package acp runs the turns of a coding agent over the Agent Client Protocol.
//
// It only speaks the protocol over a pair of pipes. The caller starts and
// kills the agent's process, reads its standard error and sets the overall
// time limit.
//
// However much an agent writes, memory stays bounded and the turn goes on:
// updates are handled one at a time, so a flood slows the agent down, and an
// oversized message is shortened as it is read.
//
// The protocol leaves much open, so what one agent needs is in the file with its name.
package acp

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/errand-run/errand/task"
)

const (
	defaultSetupTimeout       = 2 * time.Minute
	defaultFirstUpdateTimeout = 30 * time.Minute

	// cancelGrace is how long a cancelled agent has to end its turn.
	cancelGrace = 2 * time.Second
)

// Turn is one prompt for an agent. The writers and callbacks are optional.
type Turn struct {
	// Dir is the directory that the agent works in.
	Dir      string
	Prompt   string
	Settings Settings

	// TaskID names the task that Prompt is for. A conversation that has had that task's prompt gets only
	// News, which says what has happened since. Any other gets both, and a new one Recap too.
	TaskID      task.ID
	News, Recap string
	// Replies are given to the agent while it works, if it can be steered. OnReply gets the id
	// of each one that it has taken.
	Replies <-chan Reply
	OnReply func(id string)

	// Earlier is a conversation to go on with, if it has an ID and the agent can load it.
	// Only a Client's first turn opens a session.
	Earlier Conversation
	// OnSession is told whether the session that was opened is the earlier one.
	OnSession func(loaded bool)
	// Save is called with what a later process needs to go on with the conversation:
	// before the prompt is sent, when an error fails the turn, and again after the turn.
	Save func(Conversation) error

	// Log gets the turn for people to read: the agent's visible text as it
	// streams, and a line for each tool call, failed tool call, permission
	// request, answer and piece of output that is no protocol message. It holds no
	// thoughts and no control characters but newlines and tabs, and it ends with a newline.
	Log io.Writer
	// Transcript gets the turn for programs to read: one Entry per line and
	// per Write.
	Transcript io.Writer

	// OnTool is called when a tool call is first seen or becomes the current
	// one. The agent's output is not read meanwhile, so it must be cheap.
	OnTool func(ToolUse)
	// OnState is called just before the prompt is sent, and again after the turn.
	OnState func(State)
	// Ask blocks until a permission request is answered, and may be called
	// concurrently. It must return when ctx ends, which it does when the turn
	// is cancelled or over. Without Ask, every request is denied.
	Ask func(ctx context.Context, p Permission) Answer

	// SetupTimeout bounds each call that comes before the prompt. Zero means
	// 2 minutes.
	SetupTimeout time.Duration
	// FirstUpdateTimeout bounds the wait for the first sign that the agent is
	// working on the prompt. Zero means 30 minutes; too low a value fails
	// models that think in silence.
	FirstUpdateTimeout time.Duration
}

// Settings are what a task asks of its agent. They hold for one turn.
type Settings struct {
	// Approve decides the agent's permission mode. Turn.Ask still answers each request.
	Approve task.ApprovalPolicy `json:"approve"`
	// ReadOnly must be the same for all of a Client's turns.
	ReadOnly bool `json:"readOnly,omitempty"`
	// Sandboxed says that errand confines the agent, which then needs no sandbox of its own.
	Sandboxed bool `json:"sandboxed,omitempty"`
	// Model and Effort are the agent's own names. Empty leaves the choice to the agent.
	Model  string `json:"model,omitempty"`
	Effort string `json:"effort,omitempty"`
	// MaxTokens and MaxCost, unless zero, are what the turn may use. The cost is in US dollars. A Client
	// whose turn has a MaxCost must take no other turn.
	MaxTokens int64   `json:"maxTokens,omitempty"`
	MaxCost   float64 `json:"maxCost,omitempty"`
}

// State is the mode and the model that a turn runs with, and what it has used.
type State struct {
	Mode  string     `json:"mode,omitempty"`
	Model string     `json:"model,omitempty"`
	Usage task.Usage `json:"usage,omitzero"`
	// Steerable says that the agent takes replies now.
	Steerable bool `json:"steerable,omitempty"`
}

// ToolUse describes the tool call that the agent is busy with.
type ToolUse struct {
	// Title is one short line of plain text.
	Title string
	// Kind is the protocol's class of tool, such as "read" or "execute".
	Kind string
	// Count is the number of distinct tool calls so far.
	Count int
}

// Permission is something that the agent asks leave to do.
type Permission struct {
	// Title is what a person must judge: the agent's title, then the command, paths,
	// input and diff that it does not already show. Invisible characters are spelled out.
	// It is whole: a request that is too large to show is never put to a person.
	Title string

	// summary names the request in one short line.
	summary string
	// incomplete says that Title lacks a part of the request.
	incomplete bool
}

// Decision settles a permission request.
type Decision string

// The decisions. Any other value denies.
const (
	Allow     Decision = "allow"
	Deny      Decision = "deny"
	Cancelled Decision = "cancelled"
)

// Answer is the reply to a Permission.
type Answer struct {
	Decision Decision `json:"decision"`
	// Reason is optional, such as "no answer within 1h".
	Reason string `json:"reason,omitempty"`
}

// Result is how a turn ended.
type Result struct {
	// Text is the agent's last visible message, as plain text: what it said
	// after its last tool call or else the last thing it said before. It is at
	// most 64 KiB, and says so when it was cut. A failed turn may have one too.
	Text string
	// Err is nil for a real success and a *Failure otherwise.
	Err error
}

// Failure says why a turn did not succeed.
type Failure struct {
	// Step is the protocol's method, such as "initialize" or "session/prompt".
	Step string
	// Cause is one line of plain text.
	Cause string
	// Disconnected reports that the agent closed its output, so its exit code
	// and standard error are likely to say more.
	Disconnected bool
	Remedy       Remedy
	// loginRefused reports that the agent has no login or key that works.
	loginRefused bool
}

// Remedy says what can be done about a failure. The zero value is to try again.
type Remedy struct {
	// Final says that another try cannot help, as with an account that is empty.
	Final bool `json:"final,omitempty"`
	// NoLogin says that the agent has no login or key that works.
	NoLogin bool `json:"noLogin,omitempty"`
	// OverBudget says that the turn was stopped at its MaxTokens or its MaxCost.
	OverBudget bool `json:"overBudget,omitempty"`
	// UsageLimit says that the account has used up its allowance, until ResetsAt if that is set.
	UsageLimit bool      `json:"usageLimit,omitempty"`
	ResetsAt   task.Time `json:"resetsAt,omitempty"`
}

func (f *Failure) Error() string { return f.Step + ": " + f.Cause }

// InSettings reports that the agent could not be given the task's model, effort or mode.
func (f *Failure) InSettings() bool {
	return f.Step == sdk.AgentMethodSessionSetConfigOption || f.Step == sdk.AgentMethodSessionSetMode
}

// InLoad reports that it was the earlier session that could not be had.
func (f *Failure) InLoad() bool {
	return f.Step == sdk.AgentMethodSessionLoad || f.Step == sdk.AgentMethodSessionResume
}

// Client speaks to one agent process, a turn at a time. Between turns it drops
// the agent's updates and cancels its permission requests.
type Client struct {
	conn *conn
	// startReading is put off until there is a turn, whose log gets what the agent prints first.
	startReading func()
	env          []string
	session      *session
	// loginRefused says that only a new process, with the next task's key, can do better.
	loginRefused bool
}

// Connect prepares to speak to an agent that has just been started. env is the task's
// environment, in which its login is looked for. stdout must end when the agent dies.
func Connect(stdin io.Writer, stdout io.Reader, env []string) *Client {
	c := connect(stdin)
	return &Client{conn: c, env: env, startReading: sync.OnceFunc(func() { go c.read(stdout) })}
}

// Environment returns env with the variables that an agent must be started with to obey
// settings. Every agent gets them, since a command does not tell which agent it starts.
func Environment(env []string, settings Settings) []string {
	return withOpencodePermissions(env, settings.ReadOnly)
}

// Close ends pending calls. A read of stdout or a write to stdin may still be
// pending until the caller closes the pipes.
func (c *Client) Close() { c.conn.close() }

// Ready reports whether the agent can take another turn: it has a session, it ended its last
// turn by itself, its login was not refused, and its output is still open.
func (c *Client) Ready() bool {
	select {
	case <-c.conn.gone:
		return false
	default:
		return c.session != nil && !c.session.interrupted && !c.loginRefused
	}
}

// Run performs one turn.
//
// When ctx ends, Run sends session/cancel, answers open permission requests as
// cancelled and waits up to 2 seconds for the agent to stop. Such a turn is
// never a success, since its answer may be incomplete.
//
// Once Run has returned it writes nothing to Log or Transcript and calls no
// callback.
func (c *Client) Run(ctx context.Context, t Turn) Result {
	rec := newRecorder(t.Log, t.Transcript)
	c.conn.recorder.Store(rec)
	c.startReading()

	end := c.take(ctx, t, rec)
	c.conn.recorder.Store(nil)
	rec.end(end)

	if end.failure != nil {
		c.loginRefused = end.failure.loginRefused
		if c.loginRefused && !end.failure.Remedy.UsageLimit { // A retry would have the same login and key.
			end.failure.Remedy.Final, end.failure.Remedy.NoLogin = true, true
		}
		return Result{Text: end.text, Err: end.failure}
	}
	return Result{Text: end.text}
}

// prepare opens the session if there is none, and applies the turn's settings.
func (c *Client) prepare(ctx context.Context, t Turn) *Failure {
	calls := setup{ctx: ctx, conn: c.conn, timeout: cmp.Or(t.SetupTimeout, defaultSetupTimeout)}
	if c.session == nil {
		opened, failure := calls.open(t, c.env)
		if failure != nil {
			return failure
		}
		c.session = opened
	}
	if err := CheckBudget(c.session.agentName, t.Settings.MaxTokens, t.Settings.MaxCost); err != nil {
		failure := promptFailure(err.Error())
		failure.Remedy.Final = true
		return failure
	}
	return c.session.configure(calls, t.Settings)
}

// take prepares the session, and sends the turn's prompt.
func (c *Client) take(ctx context.Context, t Turn, rec *recorder) ending {
	failure := c.prepare(ctx, t)
	if failure != nil {
		rec.prompt(t.Prompt)
		return ending{failure: failure}
	}
	t.Prompt = c.session.conversation.promptFor(t)
	rec.prompt(t.Prompt)
	earlierTask := c.session.conversation.TaskID
	c.session.conversation.TaskID = t.TaskID
	if err := c.session.save(t); err != nil {
		return ending{failure: promptFailure(err.Error())}
	}
	end := c.session.prompt(ctx, t, rec)
	if !end.started { // The agent may not have stored the prompt.
		c.session.conversation.TaskID = earlierTask
	}
	_ = c.session.save(t) // The work is done, and the conversation's id is stored already.
	return end
}
