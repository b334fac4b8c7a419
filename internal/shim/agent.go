package shim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// agentProcess is a running ACP agent and this process's ends of its pipes.
type agentProcess struct {
	*child
	processes     *processes
	client        *acp.Client
	stdin, stdout *os.File
	stderr        *pump
	lastError     lastLine
}

func startAgent(processes *processes, argv []string, settings acp.Settings) (*agentProcess, error) {
	a := &agentProcess{processes: processes}
	stdinR, stdinW, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdinR.Close()
	stdoutR, stdoutW, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdoutW.Close()
	if a.stderr, err = newPump(&a.lastError); err != nil {
		return nil, err
	}
	a.stdin, a.stdout = stdinW, stdoutR
	agent := program{argv: argv, env: acp.Environment(processes.env, settings), isAgent: true}
	a.child, err = processes.startProgram(agent, stdinR, stdoutW, a.stderr.w)
	a.stderr.start()
	a.client = acp.Connect(a.stdin, a.stdout, processes.env)
	return a, err
}

// end stops the agent and all that it started, killing what remains after grace.
func (a *agentProcess) end(grace time.Duration) {
	a.client.Close()
	_ = a.stdin.Close()
	a.processes.end(grace)
	a.stderr.finish()
	_ = a.stdout.Close()
}

// ready reports whether the agent can take another turn.
func (a *agentProcess) ready() bool {
	a.processes.reap()
	select {
	case <-a.exited:
		return false
	default:
		return a.client.Ready()
	}
}

// runAgent has an ACP agent take one turn, and leaves no process behind.
func (s *shim) runAgent(ctx context.Context, argv []string) rundir.Exit {
	run := func(turn acp.Turn) turnOutcome {
		agent, err := startAgent(s.processes, argv, turn.Settings)
		if err != nil {
			return turnOutcome{exit: notStarted(err)}
		}
		return agent.takeTurn(ctx, turn, false)
	}
	turn := s.turn()
	if s.spec.Agent.Session == nil && s.spec.Agent.Conversation == "" {
		return run(turn).exit
	}

	// The session's turns before this one may have had no sandbox, and so a kept agent.
	session := s.conversationDir()
	makeDir := func() error { return durable.MkdirAll(string(session)) }
	if err := cmp.Or(CloseSession(string(session)), retryWhileDiskFull(ctx, makeDir)); err != nil {
		return failed(fmt.Errorf("the session cannot be opened: %w", err))
	}
	turn.Save = saveConversationIn(ctx, session)
	var notes string
	exit := resumeConversation(ctx, session, turn, run, func(note string) {
		notes = joinNotes(notes, note)
		fmt.Fprintf(turn.Log, "[errand: %s]\n", note)
	}).exit
	exit.Note = joinNotes(notes, exit.Note)
	return exit
}

// conversationDir returns the directory that holds the conversation of the task's agent.
func (s *shim) conversationDir() rundir.Session {
	if s.spec.Agent != nil && s.spec.Agent.Session != nil {
		return rundir.Session(s.spec.Agent.Session.Dir)
	}
	if s.spec.Agent != nil && s.spec.Agent.Conversation != "" {
		return rundir.Session(s.spec.Agent.Conversation)
	}
	return rundir.Session(filepath.Join(string(s.dir.Task()), "conversation"))
}

// turnOutcome is how a turn came out.
type turnOutcome struct {
	exit    rundir.Exit
	failure *acp.Failure
	// kept says that the agent lives on. Otherwise it has left no process behind.
	kept bool
}

// takeTurn has the agent take a turn, and then ends it, unless it is to be kept and
// can take another.
func (a *agentProcess) takeTurn(ctx context.Context, turn acp.Turn, keep bool) turnOutcome {
	turnOver := make(chan acp.Result, 1)
	go func() { turnOver <- a.client.Run(ctx, turn) }()

	var result acp.Result
	var killAt time.Time // set by a cancel or a timeout
	select {
	case result = <-turnOver:
	case <-a.exited:
		// A process that the agent left may hold its output open, and then the
		// turn would never learn of the death.
		a.processes.end(leftoverGrace)
		result = <-turnOver
	case <-ctx.Done():
		killAt = time.Now().Add(KillAfter)
		result = <-turnOver
	}
	exit, died := a.judge(ctx, result)
	kept := keep && ctx.Err() == nil && a.ready()
	if kept {
		a.stderr.flush()
	} else {
		a.end(max(leftoverGrace, time.Until(killAt)))
	}

	if exit.Status == task.Cancelled || exit.Status == task.TimedOut {
		exit.EndedAt = now() // Only now has it stopped.
	}
	if died {
		exit.LastLine = a.lastError.String()
	}
	// The last line of a stack trace is seldom the one that explains it.
	said := a.lastError.text()
	failure, _ := errors.AsType[*acp.Failure](result.Err)
	refusedSetting := failure != nil && failure.InSettings() && !died
	switch {
	case exit.Remedy.UsageLimit:
		fmt.Fprintf(turn.Log, "[errand: the agent has met a usage limit: %s]\n", failure.Cause)
	case said != "" && exit.Status.Failure() && !refusedSetting && !exit.Remedy.OverBudget:
		fmt.Fprintf(turn.Log, "[errand: the end of the agent's standard error]\n%s\n", said)
	}
	return turnOutcome{exit, failure, kept}
}

// judge says how the turn ended, and whether the agent's death ended it.
func (a *agentProcess) judge(ctx context.Context, result acp.Result) (exit rundir.Exit, died bool) {
	failure, failed := errors.AsType[*acp.Failure](result.Err)
	switch {
	case !failed:
		return rundir.Exit{Status: task.Succeeded, EndedAt: now(), Result: result.Text}, false
	case ctx.Err() != nil:
		exit = interrupted(ctx)
		exit.Cause += ", in " + failure.Step
		return exit, false
	}
	exit = rundir.Exit{Status: task.Failed, EndedAt: now(), Cause: failure.Error(), Remedy: failure.Remedy}
	if failure.Disconnected {
		select {
		case <-a.exited:
			exit.Cause = fmt.Sprintf("%s: the agent died, %s", failure.Step, a.describeEnd(&exit))
		case <-time.After(time.Second): // It closed its output and lives on.
		}
	}
	return exit, failure.Disconnected
}

func (s *shim) turn() acp.Turn {
	return acp.Turn{
		Dir: string(s.spec.Dir), Prompt: s.spec.Agent.Prompt, Settings: s.spec.Agent.Settings,
		Log: s.logWriter(nil), Transcript: s.transcript,
		TaskID: s.spec.TaskID, News: s.spec.Agent.News, Recap: s.spec.Agent.Recap,
		Ask:     s.ask,
		Replies: s.replies.waiting,
		OnReply: func(id string) {
			s.publisher.update(func(status *rundir.Status) { status.Replies = append(status.Replies, id) })
		},
		OnState: func(state acp.State) {
			s.publisher.update(func(status *rundir.Status) { status.Agent = state })
		},
		OnTool: func(tool acp.ToolUse) {
			s.publisher.update(func(status *rundir.Status) {
				status.Progress = tool.Title
				status.ToolUseCount = tool.Count
				status.LastToolName = cmp.Or(tool.Kind, tool.Title)
			})
		},
	}
}

// ask answers a permission request by the task's policy.
func (s *shim) ask(ctx context.Context, p acp.Permission) acp.Answer {
	switch s.spec.Agent.Approve {
	case task.ApproveAll:
		return acp.Answer{Decision: acp.Allow, Reason: "--approve all"}
	case task.ApproveNone:
		return acp.Answer{Decision: acp.Deny, Reason: "--approve none"}
	}
	return s.askPerson(ctx, p.Title)
}

// askPerson publishes a request, and waits for its answer.
func (s *shim) askPerson(ctx context.Context, title string) acp.Answer {
	spec := s.spec.Agent
	limit := time.Duration(spec.ApprovalTimeoutMs) * time.Millisecond
	request := task.Approval{Title: title, AskedAt: now(), ExpiresAt: now().Add(limit)}
	id, answered, ok := s.publisher.ask(request, func(n int) string {
		return fmt.Sprintf("%d.%d", spec.Attempt, spec.Asked+n)
	})
	if !ok {
		return acp.Answer{Decision: acp.Deny, Reason: "too many requests are open"}
	}
	fallback := task.Approval{ID: id, Decision: task.Withdrawn}
	select {
	case <-answered:
	case <-ctx.Done():
	case <-time.After(limit):
		fallback.Decision, fallback.Reason = task.Denied, "no answer within "+plain.Duration(limit)
	}
	answer := s.publisher.answer(fallback)
	switch answer.Decision {
	case task.Approved:
		return acp.Answer{Decision: acp.Allow, Reason: answer.Reason}
	case task.Withdrawn:
		return acp.Answer{Decision: acp.Cancelled}
	default:
		return acp.Answer{Decision: acp.Deny, Reason: answer.Reason}
	}
}
