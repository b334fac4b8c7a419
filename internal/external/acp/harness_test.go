package acp_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/testkit/fakeagent"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// agentFunc plays an agent, and dies by returning.
type agentFunc func(in io.Reader, out io.Writer)

func fake(in io.Reader, out io.Writer) { fakeagent.Serve(in, out) }

// wired is a turn and the pipes of the agent that is to take it.
type wired struct {
	acp.Turn
	stdin  io.Writer
	stdout io.Reader
}

func (w wired) run(ctx context.Context) acp.Result {
	client := acp.Connect(w.stdin, w.stdout, nil)
	defer client.Close()
	return client.Run(ctx, w.Turn)
}

// attach connects an agent to a turn, until the test ends.
func attach(t *testing.T, agent agentFunc, turn acp.Turn) wired {
	t.Helper()
	agentIn, stdin := io.Pipe()
	stdout, agentOut := io.Pipe()
	hangUp := func() { _, _ = agentIn.Close(), agentOut.Close() }
	t.Cleanup(hangUp)
	go func() {
		defer hangUp()
		agent(agentIn, agentOut)
	}()
	turn.Dir = t.TempDir()
	return wired{turn, stdin, stdout}
}

// played is a finished turn and what it wrote.
type played struct {
	acp.Result
	log        bytes.Buffer
	transcript writes
	tools      []acp.ToolUse
}

// writes keeps each Write apart.
type writes []string

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, string(p))
	return len(p), nil
}

type writerFunc func(p []byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func run(ctx context.Context, turn wired) *played {
	p := new(played)
	turn.Log, turn.Transcript = &p.log, &p.transcript
	onTool := turn.OnTool
	turn.OnTool = func(use acp.ToolUse) {
		p.tools = append(p.tools, use)
		if onTool != nil {
			onTool(use)
		}
	}
	p.Result = turn.run(ctx)
	return p
}

// play runs a script on the fake agent.
func play(t *testing.T, turn acp.Turn) *played {
	t.Helper()
	return run(t.Context(), attach(t, fake, turn))
}

func (p *played) entries(t *testing.T) []acp.Entry {
	t.Helper()
	entries := make([]acp.Entry, len(p.transcript))
	for i, line := range p.transcript {
		if strings.Index(line, "\n") != len(line)-1 {
			t.Fatalf("a write to the transcript is not one line: %q", line)
		}
		if err := json.Unmarshal([]byte(line), &entries[i]); err != nil {
			t.Fatal(err)
		}
	}
	return entries
}

func (p *played) stopReason(t *testing.T) string {
	t.Helper()
	entries := p.entries(t)
	return entries[len(entries)-1].StopReason
}

func always(decision acp.Decision, reason string) func(context.Context, acp.Permission) acp.Answer {
	return func(context.Context, acp.Permission) acp.Answer {
		return acp.Answer{Decision: decision, Reason: reason}
	}
}

func equal[T any](t *testing.T, what string, got, want T, opts ...cmp.Option) {
	t.Helper()
	diff := cmp.Diff(want, got, append(opts, cmpopts.IgnoreUnexported(acp.Failure{}))...)
	if diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantSuccess(t *testing.T, r acp.Result, text string) {
	t.Helper()
	if r.Err != nil {
		t.Fatalf("the turn failed: %v", r.Err)
	}
	equal(t, "text", r.Text, text)
}

func failureOf(t *testing.T, r acp.Result) acp.Failure {
	t.Helper()
	failure, ok := errors.AsType[*acp.Failure](r.Err)
	if !ok {
		t.Fatalf("error = %v with text %q, want a *Failure", r.Err, r.Text)
	}
	return *failure
}

func wantPromptFailure(t *testing.T, r acp.Result, cause string) {
	t.Helper()
	equal(t, "failure", failureOf(t, r), acp.Failure{Step: "session/prompt", Cause: cause})
}

// canned answers each message that it reads with the next of its outputs, in
// which $ID stands for the id of that message. Then it hands over to next.
func canned(next agentFunc, outputs ...string) agentFunc {
	return func(in io.Reader, out io.Writer) {
		decoder := json.NewDecoder(in)
		for _, output := range outputs {
			var m struct{ ID json.RawMessage }
			if decoder.Decode(&m) != nil {
				return
			}
			_, _ = io.WriteString(out, strings.ReplaceAll(output, "$ID", string(m.ID))+"\n")
		}
		next(in, out)
	}
}

func dies(io.Reader, io.Writer) {}

func idles(in io.Reader, _ io.Writer) { _, _ = io.Copy(io.Discard, in) }

const (
	initialized = `{"jsonrpc":"2.0","id":$ID,"result":{"protocolVersion":1}}`
	opened      = `{"jsonrpc":"2.0","id":$ID,"result":{"sessionId":"s"}}`
	saysDone    = `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s",` +
		`"update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"done"}}}}` + "\n"
	endsTurn = `{"jsonrpc":"2.0","id":$ID,"result":{"stopReason":"end_turn"}}`
)
