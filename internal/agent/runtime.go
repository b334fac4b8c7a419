// Package agent runs the turns of built-in agents: the loop between a model and its
// tools.
//
// A turn keeps nothing that matters in memory. Each step is stored before the next
// begins, and what to do next is read off the transcript, so to resume a turn is to
// run it.
//
// A task that a tool starts gets an id derived from the call, so a call that is repeated after a crash finds it.
// Each command is such a task, which gives it a shim, approval and cancel with no code of its own. A quick one is
// deleted again.
//
// A task waits out a model's outage in the queue, with its turn open. The wait then survives a restart, and when
// the model is back the waiting tasks take slots in turn.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/external/browser"
	"github.com/errand-run/errand/internal/external/mcpclient"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// Options are a runtime's parts.
type Options struct {
	Ledger  *ledger.Ledger
	Root    home.Root
	Config  func() *config.Config
	Secrets func() secret.Set
	Work    Work
	Browser *browser.Browser
	// MCP, if set, has the tools of the user's MCP servers.
	MCP *mcpclient.Pool
	// Tools are offered besides the package's own.
	Tools []Tool
	Log   *slog.Logger
}

// Work is how an agent hands work off.
type Work interface {
	// Delegate admits a task, or returns the task that has its id already.
	Delegate(ctx context.Context, spec TaskSpec) (task.Task, error)
	// SecretsOf returns the secrets in the environment that a task was given.
	SecretsOf(ctx context.Context, id task.ID) (secret.Set, error)
	// Share lets every node of a fleet read files that are to be sent.
	Share(ctx context.Context, paths []string) error
	// Discard deletes an ended task and its files.
	Discard(ctx context.Context, id task.ID) error
	// TreeAfter identifies the files in a git checkout as a check has left them. It is "" if that is not known.
	TreeAfter(check task.Task) string
	// Park frees a task's slot while it waits.
	Park(id task.ID) (unpark func())
}

// TaskSpec is a task that a tool asks for.
type TaskSpec struct {
	ID          task.ID
	Kind, Label string
	Request     task.Request
	// Queue names the queue for another agent to wait in, or is empty.
	Queue string
	// Project, if set, gives the defaults of the request.
	Project string
	// From is the session that asks, in its open turn. Parent is that turn's task, or nil.
	From   session.Session
	Parent *task.Task
	// Route is where whoever is behind the turn can be reached, or nil.
	Route *task.Route
	// Continues is the session of an earlier sub-agent to go on in, or empty.
	Continues string
	// Approval, if set, is what a person must agree to before the task starts.
	Approval string
}

// Why a turn's context ends.
var (
	errStopping  = errors.New("the gateway is stopping")
	errCancelled = errors.New("cancelled")
	errTimedOut  = errors.New("timed out")
)

// Runtime runs turns until Close.
type Runtime struct {
	Options
	tools []Tool
	ctx   context.Context
	stop  context.CancelCauseFunc
	turns sync.WaitGroup

	mu   sync.Mutex
	live map[string]*turn // by session
	// contexts are the sizes of the contexts that models' servers last showed, by "provider/model". A turn
	// starts from them, or each turn of a long chat would begin with a reply that is thrown away.
	contexts map[string]int
}

// New returns a runtime that runs nothing yet.
func New(opts Options) *Runtime {
	r := &Runtime{Options: opts, tools: append(ownTools(), opts.Tools...), live: map[string]*turn{}}
	r.contexts = map[string]int{}
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	return r
}

// Close stops every turn where it is, for the next gateway to go on with.
func (r *Runtime) Close() {
	r.mu.Lock()
	r.stop(errStopping)
	r.mu.Unlock()
	r.turns.Wait()
	r.Browser.Shutdown()
	if r.MCP != nil {
		r.MCP.Close()
	}
}

// Run runs a session's open turn in the background, unless one is running there. id is
// the turn's task, or empty. Either way the caller's topic is woken when that is over.
func (r *Runtime) Run(key string, id task.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	caller := session.TopicInboxes
	if id != "" {
		caller = ledger.TopicTask(id)
	}
	running := r.live[key]
	if running != nil {
		running.wake[caller] = true
		return
	}
	if r.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancelCause(r.ctx)
	next := &turn{Runtime: r, key: key, taskID: id, cancel: cancel, wake: map[ledger.Topic]bool{caller: true}}
	next.models = map[string]*chatModel{}
	r.live[key] = next
	r.turns.Go(func() {
		defer cancel(nil)
		next.run(ctx)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.live, key)
		for topic := range next.wake {
			r.Ledger.Wake(topic)
		}
	})
}

// Running reports whether a task's turn is running, or is next after one that is
// winding down.
func (r *Runtime) Running(t task.Task) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	running := r.live[t.ChildSessionKey]
	return running != nil && running.wake[ledger.TopicTask(t.ID)]
}

// Cancel stops the turn that runs in a session, if it is that of the task with this id.
func (r *Runtime) Cancel(key string, id task.ID) {
	running := r.turnIn(key)
	if running != nil && running.taskID == id {
		running.cancel(errCancelled)
	}
}

// CloseTabs closes the tabs of a task that has ended while it had no turn to do that.
func (r *Runtime) CloseTabs(t task.Task) {
	if !t.IsBuiltinAgent() || t.ToolUseCount == nil || t.ChildSessionKey == t.RequesterSessionKey {
		return
	}
	if err := r.Browser.CloseAll(t.ChildSessionKey); err != nil {
		r.Log.Warn("cannot close an ended task's tabs", "task", t.ID, "error", err)
	}
}

// Draft returns what the model has written so far of its next message in a session.
func (r *Runtime) Draft(key string) string {
	running := r.turnIn(key)
	if running != nil {
		return running.draft.String()
	}
	return ""
}

func (r *Runtime) turnIn(key string) *turn {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.live[key]
}

// draft is a reply that is arriving.
type draft struct {
	mu   sync.Mutex
	text []byte
}

func (d *draft) add(piece string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.text = append(d.text, piece...)
}

func (d *draft) reset() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.text = nil
}

func (d *draft) String() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return string(d.text)
}
