package acp_test

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand-run/errand/internal/external/acp"
)

// timed runs a turn, cancels it after an hour, and returns how long it took.
// It belongs in a synctest bubble.
func timed(t *testing.T, agent agentFunc, turn acp.Turn) (*played, time.Duration) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	start := time.Now()
	p := run(ctx, attach(t, agent, turn))
	return p, time.Since(start)
}

func TestSetup_HasADeadline(t *testing.T) {
	for _, step := range []string{"initialize", "session/new"} {
		t.Setenv("FAKEAGENT_HANG_AT", step)
		synctest.Test(t, func(t *testing.T) {
			p, took := timed(t, fake, acp.Turn{})
			equal(t, "failure", failureOf(t, p.Result), acp.Failure{
				Step:  step,
				Cause: "the agent did not answer within 2m0s",
			})
			equal(t, "time", took, 2*time.Minute)
		})
	}
}

func TestSetup_CanBeCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, took := timed(t, idles, acp.Turn{SetupTimeout: 24 * time.Hour})
		equal(t, "failure", failureOf(t, p.Result), acp.Failure{Step: "initialize", Cause: "the turn was cancelled"})
		equal(t, "time", took, time.Hour)
	})
}

func TestPrompt_FailsIfTheAgentNeverStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, took := timed(t, fake, acp.Turn{Prompt: `update {"sessionUpdate":"available_commands_update"}` + "\nhang"})
		wantPromptFailure(t, p.Result, "the agent did not start on the prompt within 30m0s")
		equal(t, "time", took, 30*time.Minute)
	})
}

func TestPrompt_MayBeSilentOnceStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, took := timed(t, fake, acp.Turn{Prompt: "think hmm\nhang"})
		wantPromptFailure(t, p.Result, "the turn was cancelled")
		equal(t, "time", took, time.Hour)
		equal(t, "stop reason", p.stopReason(t), "cancelled")
	})
}

func TestCancel_GivesUpOnAnAgentThatIgnoresIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, took := timed(t, fake, acp.Turn{Prompt: "ignore-cancel\nsay Busy\nhang"})
		wantPromptFailure(t, p.Result, "the turn was cancelled")
		equal(t, "text", p.Text, "Busy")
		equal(t, "time", took, time.Hour+2*time.Second)
	})
}

func TestCancel_IsNoSuccessEvenIfTheAgentSaysEndTurn(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p := run(ctx, attach(t, fake, acp.Turn{
		Prompt: "ignore-cancel\ntool ls\nsay Half",
		OnTool: func(acp.ToolUse) { cancel() },
	}))
	wantPromptFailure(t, p.Result, "the turn was cancelled")
	equal(t, "stop reason", p.stopReason(t), "end_turn")
}

// This one takes real time: the cancel waits on a mutex in the SDK, which
// stops the clock of a synctest bubble.
func TestCancel_DoesNotBlockOnAnAgentThatStoppedReading(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	deaf := func(in io.Reader, _ io.Writer) {
		_, _ = in.Read(make([]byte, 1)) // Only the first byte of the prompt.
		cancel()
		<-t.Context().Done()
	}
	p := run(ctx, attach(t, canned(deaf, initialized, opened), acp.Turn{Prompt: "hello"}))
	wantPromptFailure(t, p.Result, "the turn was cancelled")
}

func TestRun_IsSilentOnceItHasReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		returned := make(chan struct{})
		chatty := func(in io.Reader, out io.Writer) {
			<-returned
			_, _ = io.WriteString(out, saysDone+permissionRequest(`{"title":"late"}`, "allow_once")+"\n")
			idles(in, out)
		}
		p, _ := timed(t, canned(chatty, initialized, opened, saysDone+endsTurn), acp.Turn{})
		entries := len(p.transcript)
		close(returned)
		synctest.Wait()
		equal(t, "log", p.log.String(), "done\n")
		equal(t, "transcript entries", len(p.transcript), entries)
		equal(t, "tool calls", len(p.tools), 0)
	})
}

func TestClient_RefusesWhatIsAskedBetweenTurns(t *testing.T) {
	idle, heard := make(chan struct{}), make(chan string)
	agent := func(in io.Reader, out io.Writer) {
		<-idle
		_, _ = io.WriteString(out, saysDone+permissionRequest(`{"title":"late"}`, "allow_once")+"\n")
		line, _ := bufio.NewReader(in).ReadString('\n')
		heard <- line
		canned(idles, endsTurn)(in, out)
	}
	w := attach(t, canned(agent, initialized, opened, saysDone+endsTurn), acp.Turn{Ask: always(acp.Allow, "")})
	client := acp.Connect(w.stdin, w.stdout, nil)
	defer client.Close()
	wantSuccess(t, client.Run(t.Context(), w.Turn), "done")
	close(idle)
	answer := <-heard
	if !strings.Contains(answer, `"cancelled"`) {
		t.Errorf("the agent was told %s", answer)
	}
	wantPromptFailure(t, client.Run(t.Context(), w.Turn), "the agent ended its turn without an answer")
	equal(t, "ready", client.Ready(), true)
}

func TestClient_IsNotReadyAfterATurnThatNeverStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := attach(t, fake, acp.Turn{Prompt: "hang"})
		client := acp.Connect(w.stdin, w.stdout, nil)
		defer client.Close()
		wantPromptFailure(t, client.Run(t.Context(), w.Turn), "the agent did not start on the prompt within 30m0s")
		equal(t, "ready", client.Ready(), false)
	})
}
