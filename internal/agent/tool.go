package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/schema"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// maxOutput bounds a tool's result.
const maxOutput = 64 << 10

// Tool is something that an agent can do. After a crash, a call that has no stored
// result is made again, so it must be safe to repeat (see Call.ID), or store BeginCall first.
type Tool struct {
	name, description string
	schema            func() json.RawMessage
	run               func(context.Context, *Call, string) (Result, error)
	// offered, if set, says whether a turn has the tool.
	offered func(*turn) bool
	// waits is set for a tool that spends its time waiting for other tasks.
	waits bool
}

// NewTool makes a tool whose arguments are the fields of A, described by their doc
// tags. An error from run goes back to the model.
func NewTool[A any](name, description string, run func(context.Context, *Call, A) (Result, error)) Tool {
	return Tool{
		name: name, description: description,
		schema: sync.OnceValue(schema.Lenient[A]),
		run: func(ctx context.Context, c *Call, arguments string) (Result, error) {
			var args A
			if strings.TrimSpace(arguments) != "" {
				if err := decodeArguments(arguments, &args); err != nil {
					return Result{}, err
				}
			}
			return run(ctx, c, args)
		},
	}
}

// decodeArguments refuses an argument that the tool does not know. The model would otherwise believe
// that it had taken effect.
func decodeArguments[A any](arguments string, args *A) error {
	if err := json.Unmarshal([]byte(arguments), args); err != nil {
		return badArguments(err)
	}
	strict := json.NewDecoder(strings.NewReader(arguments))
	strict.DisallowUnknownFields()
	if err := strict.Decode(new(A)); err != nil {
		name := strings.TrimPrefix(err.Error(), "json: unknown field ")
		return fmt.Errorf("the tool has no argument %.80s, and did nothing; follow its schema", name)
	}
	return nil
}

func badArguments(err error) error {
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && e.Field != "" {
		return fmt.Errorf("the argument %s cannot be this %s; follow the tool's schema", e.Field, e.Value)
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("the arguments are not valid JSON (%w); send one JSON object", err)
	}
	return errors.New("the arguments must be one JSON object")
}

// when offers the tool only to the turns for which offered is true.
func (t Tool) when(offered func(*turn) bool) Tool {
	t.offered = offered
	return t
}

func (t Tool) waiting() Tool {
	t.waits = true
	return t
}

// Result is what a tool returns. Its effects are stored together with it.
type Result struct {
	Text   string
	Failed bool

	// images are the paths of those that the model is shown with the text.
	images  []string
	effects session.TurnUpdate
	// afterStore runs once the result is stored.
	afterStore func()
}

// JSON returns a result that is a value.
func JSON[T any](value T) (Result, error) {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return Result{Text: strings.TrimSpace(b.String())}, err
}

func ownTools() []Tool {
	return slices.Concat(delegationTools(), []Tool{statusTool(), messageTool(), execTool()}, fileTools(),
		[]Tool{browserTool()}, mediaTools())
}

// tool returns the zero Tool for a name that has none.
func (t *turn) tool(name string) Tool {
	for _, tool := range slices.Concat(t.tools, t.mcpTools) {
		if tool.name == name {
			return tool
		}
	}
	return Tool{}
}

// offeredTools describes to the model the tools that this turn has.
func (t *turn) offeredTools() []model.Tool {
	var tools []model.Tool
	for _, tool := range slices.Concat(t.tools, t.mcpTools) {
		if tool.offered == nil || tool.offered(t) {
			tools = append(tools, model.Tool{Name: tool.name, Description: tool.description, Schema: tool.schema()})
		}
	}
	return tools
}

// callTool makes the first of the calls, and stores its result.
func (t *turn) callTool(ctx context.Context, asked task.Message, calls []task.ToolCall) error {
	seam.At(seam.CallStored)
	call := calls[0]
	result, err := Result{}, fmt.Errorf("there is no tool named %.80q", call.Name)
	tool := t.tool(call.Name)
	c := &Call{turn: t, id: t.idFor(fmt.Sprint(asked.Seq, " ", call.ID))}
	switch {
	case c.wasCutOff():
		err = errOutcomeUnknown
	case tool.run != nil:
		result, err = tool.run(ctx, c, call.Arguments)
	}
	seam.At(seam.ToolRan)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if isDatabaseDown(err) || errors.Is(err, session.ErrTurnOver) {
		return err // The model would take it for the tool's failure, and might do the thing again.
	}
	for {
		if err != nil {
			result = Result{Text: "Error: " + err.Error(), Failed: true}
		}
		step := result.effects
		step.Messages = slices.Insert(step.Messages, 0, task.Message{
			Role: task.RoleTool, CallID: call.ID, Failed: result.Failed, Images: result.images,
			Text: plain.Cut(t.secrets().Hide(result.Text), maxOutput),
		})
		step.Tool, step.TakeSteering = t.oneLine(call.Name), len(calls) == 1
		if !step.TakeSteering {
			step.Progress = t.oneLine("using " + calls[1].Name)
		}
		// An effect that the ledger refuses is the tool's failure.
		if err = t.store(step); !errors.Is(err, ledger.ErrConflict) || result.Failed {
			break
		}
	}
	seam.At(seam.ResultStored)
	if err == nil && result.afterStore != nil {
		result.afterStore()
	}
	return err
}

// idFor returns an id that is the same whenever this turn asks for the same purpose.
func (t *turn) idFor(purpose string) task.ID {
	return input.DerivedID(t.session.Turn.ID + " " + purpose)
}

// Call is one use of a tool.
type Call struct {
	*turn
	id task.ID
}

// ID is a UUID that is the same when the call is repeated. Whatever the call makes
// should get it, so that it is made once.
func (c *Call) ID() task.ID { return c.id }

// Session returns the session whose turn it is.
func (c *Call) Session() session.Session { return c.session }

// Agent returns the settings of the agent that calls.
func (c *Call) Agent() config.Agent { return c.agent }

// Dir returns where the agent's commands run.
func (c *Call) Dir() string { return c.dir() }

// Route returns where whoever is behind the turn can be reached, or nil.
func (c *Call) Route() *task.Route {
	if c.task == nil {
		return c.session.Turn.Route
	}
	return ledger.DeliveryRoute{}.Route(*c.task)
}

// Start admits a task for the call's session, once.
func (c *Call) Start(ctx context.Context, spec TaskSpec) (task.Task, error) {
	spec.ID, spec.From, spec.Parent, spec.Route = c.id, c.session, c.task, c.Route()
	return c.Work.Delegate(ctx, spec)
}

// Permit applies the exec setting to something that starts a process. It returns what
// a person must approve, or "" if nobody need.
func (c *Call) Permit(what string) (approval string, err error) {
	// A turn may be long, and a stricter setting must not wait for its end.
	agent, _ := c.Config().Agent(c.agent.ID)
	switch agent.Exec {
	case config.ExecAllow:
		return "", nil
	case config.ExecDeny:
		return "", fmt.Errorf(`this agent may not start processes (exec = "deny" under [agents.%s])`, agent.ID)
	}
	// A person must be shown all of what they approve.
	if plain.Text(what) != strings.TrimSpace(what) {
		return "", errors.New(`that holds a control character, which a person who approves it would not see; ` +
			`write it as an escape, such as printf '\033'`)
	}
	return what, nil
}

// noDeadline makes await wait until the task has ended.
func noDeadline(task.Task) task.Time { return 0 }

// await returns a task once it has ended, or once it is past the time that deadline
// gives for it, unless that is zero. The turn's own task holds no slot meanwhile.
func (t *turn) await(ctx context.Context, id task.ID, deadline func(task.Task) task.Time) (task.Task, error) {
	changed, stop := t.Ledger.Watch(ledger.TopicTask(id))
	defer stop()
	if t.task != nil {
		defer t.Work.Park(t.taskID)()
	}
	for isFirst := true; ; isFirst = false {
		other, err := t.Ledger.Task(ctx, id)
		if err != nil || !other.Status.Active() {
			return other, err
		}
		// An agent is at work while its own command runs, and keeps its place in a queue.
		if isFirst && t.task != nil && !other.IsToolCall() {
			defer t.Ledger.Lend(ctx, t.taskID, id)()
		}
		var timeUp <-chan time.Time
		until := deadline(other)
		if until != 0 {
			timeUp = time.After(until.Sub(t.Ledger.Now()))
		}
		select {
		case <-changed:
		case <-timeUp:
			return other, nil
		case <-ctx.Done():
			return other, ctx.Err()
		}
	}
}

// choose returns which of the allowed words a model has given. If it gave none, that is the first.
func choose(what, given string, allowed ...string) (string, error) {
	return input.Choose(what, cmp.Or(strings.TrimSpace(given), allowed[0]), allowed...)
}

func required(name, value string) error {
	if strings.TrimSpace(value) == "" {
		return fmt.Errorf("the argument %s is required", name)
	}
	return nil
}

// seconds converts a model's number, which may be anything.
func seconds(n float64) time.Duration {
	return time.Duration(min(max(n, 0), config.MaxDuration.Seconds()) * float64(time.Second))
}
