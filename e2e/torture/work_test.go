package torture_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/task"
)

type kind string

const (
	command  kind = "command"
	overtime kind = "overtime" // a command that outlasts its time limit
	acp      kind = "acp"
	kept     kind = "kept"     // an ACP run in a session
	gated    kind = "gated"    // an ACP run that first asks for permission
	subagent kind = "subagent" // an agent whose sub-agent runs a command
	flow     kind = "flow"
	batch    kind = "batch"
	delivery kind = "delivery" // a request to a job's webhook, which is sent several times
	edit     kind = "edit"     // a command in a worktree
)

// plan is a piece of work that a user asks for.
type plan struct {
	Kind kind
	// Seconds and Code are how long the work takes, and how it exits.
	Seconds float64
	Code    int
	Retries int
	// Daemon has it leave a process behind, in a session of its own.
	Daemon bool
	// CancelAfter, if set, is when the user cancels it.
	CancelAfter time.Duration
	// Receiver picks where its result goes.
	Receiver int
	Queue    string `json:",omitempty"`
	Sandbox  bool   `json:",omitempty"`

	// Word, if set, is what an edit writes in place of its own name. Two with the same word fail the check.
	Word string `json:",omitempty"`
	// Commits has an edit commit its file.
	Commits bool `json:",omitempty"`
	Fate    fate `json:",omitempty"`
	// Repository is chosen when the edit is asked for.
	Repository string `json:",omitempty"`
}

func (p plan) word(name string) string { return cmp.Or(p.Word, name) }

// items follow the name of a batch, in the names of its tasks.
var items = []string{".a", ".b", ".c", ".d"}

// openingPlans has each user's first. With them, even a short round has all that a random plan rarely has.
var openingPlans = [users]plan{
	{Kind: edit, Fate: land, Word: "same"},
	{Kind: edit, Fate: land, Word: "same", Sandbox: true, Commits: true},
	{Kind: edit, Fate: restore},
	{Kind: batch, Queue: "pair", Seconds: 0.2},
	{Kind: batch, Queue: "lock", Seconds: 0.05},
	{Kind: command, Queue: "lock", Seconds: 0.2, Sandbox: true},
	{Kind: delivery, Queue: deliveryQueue, Receiver: 63},
	{Kind: delivery, Queue: deliveryQueue, Receiver: 8},
}

const forever = 3600

// needs is the shape of every flow. Step b exits with the plan's code.
var needs = map[string][]string{"a": nil, "b": {"a"}, "c": {"a"}, "d": {"b", "c"}}

func randomPlan(rng *rand.Rand) plan {
	p := plan{
		Kind: pick(rng, command, command, command, command, command, overtime, acp, acp, kept, gated, subagent,
			subagent, flow, flow, batch, delivery, delivery, edit, edit),
		Seconds: pick(rng, 0, 0, 0.05, 0.2, 0.6), Code: pick(rng, 0, 0, 0, 1+rng.IntN(50)), Receiver: rng.IntN(64),
	}
	if p.Kind == command || p.Kind == acp || p.Kind == batch || p.Kind == edit {
		p.Retries = pick(rng, 0, 0, 0, 1)
	}
	if p.Kind == command || p.Kind == overtime || p.Kind == edit {
		p.Sandbox = rng.IntN(4) == 0
	}
	switch p.Kind {
	case subagent: // Its command is in no queue.
	case delivery:
		p.Queue = deliveryQueue
	default:
		p.Queue = pick(rng, "", "", "", "", "", "lock", "pair", "pair")
	}
	if p.Kind == edit {
		p.Word, p.Commits = pick(rng, "", "", "same"), rng.IntN(3) == 0
		p.Fate = pick(rng, land, land, land, land, leave, restore)
	}
	p.Daemon = p.Kind != kept && rng.IntN(8) == 0
	if rng.IntN(5) == 0 {
		p.CancelAfter, p.Seconds = between(rng, time.Millisecond, 500*time.Millisecond), pick(rng, p.Seconds, forever)
	}
	if p.Kind == overtime {
		p.Seconds = forever
	}
	return p
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)))
}

func (p plan) line(name string, code int) string {
	line := fmt.Sprintf("sh ~/work %s %g %d", name, p.Seconds, code)
	if p.Queue != "" {
		line += " queue=" + p.Queue
	}
	if p.Kind == edit {
		line += " edit=" + p.word(name)
	}
	if p.Commits {
		line += " commit"
	}
	if p.Daemon {
		line += " daemon"
	}
	return line
}

// nameIn finds the name of the work in a command line or a prompt.
func nameIn(text string) string {
	match := workLine.FindStringSubmatch(text)
	if match != nil {
		return match[1]
	}
	return ""
}

var workLine = regexp.MustCompile(`~/work (w[\d.a-z]+) .*`)

// use is a user who asks for one piece of work, and sees it through.
func (s *world) use(ctx context.Context, p plan) {
	name, id := s.ask(ctx, p)
	s.underway.Store(name, time.Now())
	defer s.underway.Delete(name)
	if p.CancelAfter != 0 {
		pause(ctx, p.CancelAfter)
		s.note(entry{What: cancelled, Name: name})
		retry(ctx, func() error {
			_, err := s.client.Cancel(ctx, id, api.Cancel{})
			if api.HasCode(err, api.CodeConflict) {
				return nil // It has ended.
			}
			return err
		})
	} else if p.Kind == gated {
		retry(ctx, func() error { return s.approve(ctx, name, id) })
	}
	s.wait(ctx, id)
	if p.Kind == delivery { // Its sender repeats it once more, perhaps to another gateway.
		s.deliver(ctx, name, p)
	}
	s.underway.Store(name, time.Now()) // The review is a wait of its own.
	s.review(ctx, name, id, p)
}

func (s *world) wait(ctx context.Context, id string) (t task.Task) {
	if retry(ctx, func() (err error) { t, err = s.client.Wait(ctx, id); return err }) {
		s.note(entry{What: seen, ID: t.ID, Status: t.Status})
	}
	return t
}

func (s *world) ask(ctx context.Context, p plan) (name, id string) {
	name, id = fmt.Sprint("w", s.serial.Add(1)), uuid.NewString()
	if p.Kind == edit {
		p.Repository = s.repository()
	}
	s.note(entry{What: asked, Name: name, ID: task.ID(id), Plan: p})
	if p.Kind == delivery {
		return name, string(s.deliver(ctx, name, p))
	}
	if retry(ctx, func() error { return s.submit(ctx, name, task.ID(id), p) }) {
		s.note(entry{What: accepted, ID: task.ID(id)})
	}
	return name, id
}

func (s *world) submit(ctx context.Context, name string, id task.ID, p plan) error {
	common := api.Common{TaskID: id, Label: name, Queue: p.Queue}
	switch p.Receiver % 8 {
	case 6:
		common.UseDefaultDestination = true
	case 7:
		common.Chat = s.chats[p.Receiver/8]
	default:
		common.Webhook = fmt.Sprint(s.hook, "/", p.Receiver%3)
	}
	line := p.line(name, p.Code)
	r := task.Request{Dir: task.OSString(s.Dir), Retries: p.Retries}
	if p.Sandbox {
		r.Dir, r.Sandbox = task.OSString(s.file("box")), new(true)
		r.SandboxRead, r.SandboxWrite = []string{s.file("work"), s.file("places")}, []string{s.file("journal")}
	}
	switch p.Kind {
	case edit:
		r.Command, r.Dir = []task.OSString{task.OSString(line)}, task.OSString(p.Repository)
		r.Base, r.Check = "first", s.repositories.checkLine
	case batch:
		r.Command = []task.OSString{task.OSString(p.line(name+"{}", p.Code))}
		_, err := s.client.SubmitBatch(ctx, api.SubmitBatch{
			Submit: api.Submit{Common: common, Request: r},
			Items:  task.OSStrings(items),
		})
		return err
	case overtime:
		r.Command, r.TimeoutMs = []task.OSString{task.OSString(line)}, 200
	case command, delivery:
		r.Command = []task.OSString{task.OSString(line)}
	case acp, kept, gated:
		r.Agent, r.Prompt = "fake", "sh "+line+"\nsay done"
		if p.Code != 0 {
			r.Prompt += "\nerror its command failed"
		}
		if p.Kind == gated {
			r.Prompt = "ask may I\n" + r.Prompt
		}
		if p.Kind == kept {
			r.Session = name
		}
	case subagent:
		r.Prompt = "Delegate: " + line
	case flow:
		_, err := s.client.RunFlow(ctx, api.RunFlow{
			Common: common,
			Dir:    r.Dir,
			File:   name + ".toml",
			Source: p.flowFile(name),
		})
		return err
	}
	_, err := s.client.Submit(ctx, api.Submit{Common: common, Request: r})
	return err
}

func (p plan) flowFile(name string) string {
	var b strings.Builder
	for _, step := range []string{"a", "b", "c", "d"} {
		line := p.line(name+"."+step, map[string]int{"b": p.Code}[step])
		fmt.Fprintf(&b, "[[step]]\nid = %q\nrun = %q\nneeds = %s\n", step, line,
			strings.ReplaceAll(fmt.Sprintf("%q", needs[step]), " ", ","))
	}
	return b.String()
}

// approve fails until the task has asked and is answered, or has ended.
func (s *world) approve(ctx context.Context, name, id string) error {
	t, err := s.client.Task(ctx, id)
	if err != nil || t.Status.Terminal() {
		return err
	}
	if t.ApprovalID == "" {
		return fmt.Errorf("%s has not asked yet", name)
	}
	s.note(entry{What: approved, Name: name})
	_, err = s.client.Answer(ctx, id, api.Answer{ApprovalID: t.ApprovalID, Decision: task.Approved})
	return err
}

// schedule adds a job that runs each second. Calling stop disables it.
func (s *world) schedule(ctx context.Context, overlap task.OverlapPolicy) (stop func(context.Context)) {
	job, err := s.client.AddJob(ctx, api.PutJob{JobSpec: task.JobSpec{
		Name: string(overlap), Overlap: overlap, Missed: task.MissedAll,
		Schedule: task.Schedule{Kind: task.ScheduleEvery, EveryMs: 1000},
		Payload: task.Payload{
			Kind: task.PayloadCommand,
			Dir:  s.Dir,
			Argv: []string{"sh", "-c", "sh ~/work $ERRAND_TASK_ID 0.05 0"},
		},
		Delivery: task.JobDelivery{Mode: task.DeliverWebhook, Origin: task.Origin{To: s.hook + "/cron"}},
	}})
	must(s.T, err)
	s.note(entry{What: scheduled, Name: string(job.ID), At: job.Schedule.Anchor})
	return func(ctx context.Context) {
		until := task.TimeOf(time.Now())
		s.note(entry{What: dueUntil, Name: string(job.ID), At: until})
		retry(ctx, func() error {
			if now, err := s.client.Job(ctx, string(job.ID)); err != nil || now.State.NextRunAt <= until {
				return fmt.Errorf("the job has not caught up: %w", err)
			}
			_, err := s.client.DisableJob(ctx, string(job.ID))
			return err
		})
	}
}

var toolOutcome = regexp.MustCompile(`\[(exit code 0|failed: exit (\d+)|cancelled|lost|timed out|failed)[^\n]*$`)

// think is the model. It goes by the transcript alone, so a repeated request gets the same
// reply. Like a real one, it tries again when a tool says that it could do nothing.
func (s *world) think(r fakemodel.Request) fakemodel.Reply {
	name, line, last := nameIn(r.First()), "sh "+workLine.FindString(r.First()), r.Last()
	begin := r.Step() == 0 || last.Role == model.ToolResult && last.Failed && !toolOutcome.MatchString(last.Text)
	answer := entry{What: answered, Name: name, Text: "answer to " + name}

	if !strings.Contains(r.First(), "Delegate: ") {
		if begin {
			return fakemodel.Call("exec", fmt.Sprintf(`{"command": %q, "yieldMs": 120000}`, line))
		}
		told := entry{What: toolResult, Name: name, Status: task.Succeeded, Text: last.Text}
		match := toolOutcome.FindStringSubmatch(last.Text)
		switch {
		case match == nil:
			told.Status = ""
		case match[2] != "":
			told.Status = task.Failed
			told.Code, _ = strconv.Atoi(match[2]) // It is all digits.
		case match[1] != "exit code 0":
			told.Status = task.Status(strings.ReplaceAll(match[1], " ", "_"))
		}
		if !strings.Contains(last.Text, "goes on in the background") {
			s.note(told)
		}
		answer.Name += ".child"
	} else {
		if begin {
			return fakemodel.Call("sessions_spawn", fmt.Sprintf(`{"task": %q}`, line))
		}
		heard := 0
		for _, m := range r.Messages {
			if m.Role == model.User {
				heard += strings.Count(m.Text, "taskId: ")
			}
		}
		if heard == 0 {
			return fakemodel.Say("It is under way.")
		}
		s.note(entry{What: woken, Name: name, Code: heard})
	}
	s.note(answer)
	return fakemodel.Say(answer.Text)
}
