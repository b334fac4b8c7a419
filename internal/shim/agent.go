package shim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/errand-run/errand/internal/acp"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/rundir"
	"github.com/errand-run/errand/task"
)

// agentProcess is a running ACP agent and the shim's ends of its pipes.
type agentProcess struct {
	*child
	stdin, stdout *os.File
	stderr        *pump
	lastError     lastLine
}

func (s *shim) startAgent(argv []string) (*agentProcess, error) {
	a := &agentProcess{}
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
	a.child, err = s.family.start(argv, stdinR, stdoutW, a.stderr.w)
	a.stderr.start()
	return a, err
}

// runAgent has an ACP agent take one turn, and leaves no process behind.
func (s *shim) runAgent(ctx context.Context, argv []string) rundir.Exit {
	agent, err := s.startAgent(argv)
	if err != nil {
		return notStarted(err)
	}
	defer agent.stdout.Close()
	defer agent.stdin.Close()

	turnOver := make(chan acp.Result, 1)
	go func() { turnOver <- acp.Run(ctx, s.turn(agent)) }()

	var result acp.Result
	var killAt time.Time // set by a cancel or a timeout
	select {
	case result = <-turnOver:
	case <-agent.exited:
		// A process that the agent left may hold its output open, and then the
		// turn would never learn of the death.
		s.family.end(leftoverGrace)
		result = <-turnOver
	case <-ctx.Done():
		killAt = time.Now().Add(KillAfter)
		result = <-turnOver
	}
	exit, died := agent.judge(ctx, result)
	_ = agent.stdin.Close()
	s.family.end(max(leftoverGrace, time.Until(killAt)))
	agent.stderr.finish()

	if exit.Status == task.Cancelled || exit.Status == task.TimedOut {
		exit.EndedAt = now() // Only now has it stopped.
	}
	if died {
		exit.LastLine = agent.lastError.String()
	}
	// The last line of a stack trace is seldom the one that explains it.
	if said := agent.lastError.text(); said != "" && exit.Status.Failure() {
		fmt.Fprintf(s.logWriter(nil), "[errand: the end of the agent's standard error]\n%s\n", said)
	}
	return exit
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
	exit = rundir.Exit{Status: task.Failed, EndedAt: now(), Cause: failure.Error()}
	if failure.Disconnected {
		select {
		case <-a.exited:
			exit.Cause = fmt.Sprintf("%s: the agent died, %s", failure.Step, a.describeEnd(&exit))
		case <-time.After(time.Second): // It closed its output and lives on.
		}
	}
	return exit, failure.Disconnected
}

func (s *shim) turn(agent *agentProcess) acp.Turn {
	return acp.Turn{
		Dir: string(s.spec.Dir), Prompt: s.spec.Agent.Prompt,
		Stdin: agent.stdin, Stdout: agent.stdout,
		Log: s.logWriter(nil), Transcript: s.transcript,
		Ask: s.ask,
		OnTool: func(tool acp.ToolUse) {
			s.board.update(func(status *rundir.Status) {
				status.Progress = tool.Title
				status.ToolUseCount = tool.Count
				status.LastToolName = cmp.Or(tool.Kind, tool.Title)
			})
		},
	}
}

// ask answers a permission request by the task's policy.
func (s *shim) ask(ctx context.Context, p acp.Permission) acp.Answer {
	spec := s.spec.Agent
	switch spec.Approve {
	case task.ApproveAll:
		return acp.Answer{Decision: acp.Allow, Reason: "--approve all"}
	case task.ApproveNone:
		return acp.Answer{Decision: acp.Deny, Reason: "--approve none"}
	}

	limit := time.Duration(spec.ApprovalTimeoutMs) * time.Millisecond
	request := task.Approval{Title: p.Title, AskedAt: now(), ExpiresAt: now().Add(limit)}
	id, answered, ok := s.board.ask(request, func(n int) string { return fmt.Sprintf("%d.%d", spec.Attempt, n) })
	if !ok {
		return acp.Answer{Decision: acp.Deny, Reason: "too many requests are open"}
	}
	fallback := task.Approval{ID: id, Decision: task.Withdrawn}
	select {
	case <-answered:
	case <-ctx.Done():
	case <-time.After(limit):
		fallback.Decision, fallback.Reason = task.Denied, "no answer within "+describe.Duration(limit)
	}
	switch answer := s.board.answer(fallback); answer.Decision {
	case task.Approved:
		return acp.Answer{Decision: acp.Allow, Reason: answer.Reason}
	case task.Withdrawn:
		return acp.Answer{Decision: acp.Cancelled}
	default:
		return acp.Answer{Decision: acp.Deny, Reason: answer.Reason}
	}
}
