package acp_test

import (
	"io"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/errand-run/errand/internal/external/acp"
)

func TestRun_ResultIsTheLastVisibleMessage(t *testing.T) {
	for name, tc := range map[string]struct{ script, want string }{
		"chunks are joined":    {"chunk Rep\nchunk ort ready", "Report ready"},
		"after the last tool":  {"say Looking\nthink hmm\ntool ls\nthink aha\nsay Report ready", "Report ready"},
		"before the last tool": {"say First\ntool a\nsay Second\ntool b\nsay \" \"\ntool c", "Second"},
		"after a failed tool":  {"tool-fail make\nsay Worked around it", "Worked around it"},
		"an old tool ends in mid-sentence": {`tool a
			chunk "All "
			update {"sessionUpdate":"tool_call_update","toolCallId":"call-1","status":"completed"}
			chunk done`, "All done"},
		"messages are set apart": {`
			update {"sessionUpdate":"agent_message_chunk","messageId":"1","content":{"text":"One."}}
			update {"sessionUpdate":"agent_message_chunk","messageId":"2","content":{"text":"Two."}}`, "One.\n\nTwo."},
		"escapes are removed": {`say "\x1b[31mred\x1b[0m\a\r\u009b\x1b]0;title\a!"`, "red!"},
		"noise is ignored": {`raw Loaded credentials.
			raw {"level":"info"
			raw [1,2]
			raw {"jsonrpc":"2.0","id":99,"result":{}}
			raw {"jsonrpc":"2.0","method":"_vendor/ping"}
			update {"sessionUpdate":"from_the_future","content":7}
			say ok`, "ok"},
		"another session is ignored": {"say mine\nraw " + saysDone, "mine"},
	} {
		t.Run(name, func(t *testing.T) {
			wantSuccess(t, play(t, acp.Turn{Prompt: tc.script}).Result, tc.want)
		})
	}
}

func TestRun_CutsALongResult(t *testing.T) {
	p := play(t, acp.Turn{Prompt: strings.Repeat("chunk "+strings.Repeat("界", 10_000)+"\n", 4)})
	if p.Err != nil || len(p.Text) > 64<<10 || len(p.Text) < 63<<10 {
		t.Errorf("got %d bytes and error %v, want just under 64 KiB", len(p.Text), p.Err)
	}
	if !utf8.ValidString(p.Text) || !strings.HasSuffix(p.Text, "界… [cut]") {
		t.Errorf("the text does not end in a whole character and a mark")
	}
	equal(t, "characters in the log", strings.Count(p.log.String(), "界"), 40_000)
}

func TestRun_FailsUnlessTheAgentAnswers(t *testing.T) {
	for script, cause := range map[string]string{
		"say No\nstop refusal":             "the agent refused the prompt",
		"say Half\nstop max_tokens":        "the agent reached its token limit",
		"say Half\nstop max_turn_requests": "the agent reached its limit of model requests for one turn",
		"say Half\nstop bored":             `the agent stopped for an unknown reason "bored"`,
		"say Half\nstop cancelled":         "the agent cancelled its own turn",
		"think hmm\ntool ls":               "the agent ended its turn without an answer",
		`error "out of\n\x1b[1mcredit"`:    "out of credit",
	} {
		t.Run(cause, func(t *testing.T) {
			wantPromptFailure(t, play(t, acp.Turn{Prompt: script}).Result, cause)
		})
	}
}

func TestRun_ExplainsErrors(t *testing.T) {
	const hint = "; log in to the agent or set its API key"
	for rpcError, cause := range map[string]string{
		`{"code":-32000,"message":"Authentication required"}`:                 "Authentication required" + hint,
		`{"code":401,"message":"Bad key"}`:                                    "Bad key" + hint,
		`{"code":-32603,"message":"Internal error","data":{"details":"why"}}`: "why",
		`{"code":-32602,"message":"Invalid params","data":"no such cwd"}`:     "Invalid params: no such cwd",
		`{"code":-32603,"message":"Oops: why","data":{"message":"why"}}`:      "Oops: why",
		`{"code":7}`: "error 7",
	} {
		agent := canned(idles, initialized, `{"jsonrpc":"2.0","id":$ID,"error":`+rpcError+`}`)
		p := run(t.Context(), attach(t, agent, acp.Turn{}))
		noLogin := strings.HasSuffix(cause, hint)
		equal(t, rpcError, failureOf(t, p.Result),
			acp.Failure{Step: "session/new", Cause: cause, Remedy: acp.Remedy{Final: noLogin, NoLogin: noLogin}})
	}
}

func TestRun_RefusesAnotherProtocolVersion(t *testing.T) {
	p := run(t.Context(),
		attach(t, canned(idles, `{"jsonrpc":"2.0","id":$ID,"result":{"protocolVersion":2}}`), acp.Turn{}))
	equal(t, "error", p.Err.Error(),
		"initialize: the agent speaks version 2 of the protocol, and errand speaks version 1")
}

func TestRun_NamesTheStepInWhichTheAgentDied(t *testing.T) {
	for _, step := range []string{"initialize", "session/new", "session/prompt"} {
		t.Run(step, func(t *testing.T) {
			if step != "session/prompt" {
				t.Setenv("FAKEAGENT_DIE_AT", step)
			}
			p := play(t, acp.Turn{Prompt: "say Starting\nexit 3"})
			equal(t, "failure", failureOf(t, p.Result),
				acp.Failure{Step: step, Cause: "the agent closed its output", Disconnected: true})
		})
	}
}

func TestRun_QuotesAProgramThatIsNoAgent(t *testing.T) {
	agent := func(_ io.Reader, out io.Writer) { _, _ = io.WriteString(out, "Please log in first") }
	p := run(t.Context(), attach(t, agent, acp.Turn{}))
	equal(t, "failure", failureOf(t, p.Result), acp.Failure{
		Step: "initialize", Cause: `the agent closed its output (it printed "Please log in first")`, Disconnected: true,
	})
}

func TestRun_KeepsTheAnswerOfAnAgentThatExitsAtOnce(t *testing.T) {
	for range 100 { // The response and the end of output race each other.
		p := run(t.Context(), attach(t, canned(dies, initialized, opened, saysDone+endsTurn), acp.Turn{}))
		wantSuccess(t, p.Result, "done")
	}
}

func TestRun_WritesTheLogAndTranscript(t *testing.T) {
	script := "think plan\nchunk Looking\ntool ls\ntool-fail make\nask rm x\nchunk Done"
	p := play(t, acp.Turn{Prompt: script, Ask: always(acp.Deny, "too risky")})
	wantSuccess(t, p.Result, "denied\nDone")

	equal(t, "log", p.log.String(), `Looking
[tool] ls
[tool] make
[tool failed] make
[tool] rm x
[permission asked] rm x
[permission denied (too risky)] rm x
denied
Done
`)
	equal(t, "transcript", p.entries(t), []acp.Entry{
		{Type: acp.EntryPrompt, Text: script},
		{Type: acp.EntryThought, Text: "plan"},
		{Type: acp.EntryMessage, Text: "Looking"},
		{Type: acp.EntryToolCall, ToolID: "call-1", Title: "ls", Kind: "execute", Status: "in_progress"},
		{
			Type:   acp.EntryToolUpdate,
			ToolID: "call-1",
			Title:  "ls",
			Kind:   "execute",
			Status: "completed",
			Output: "output of ls",
		},
		{Type: acp.EntryToolCall, ToolID: "call-2", Title: "make", Kind: "execute", Status: "in_progress"},
		{
			Type:   acp.EntryToolUpdate,
			ToolID: "call-2",
			Title:  "make",
			Kind:   "execute",
			Status: "failed",
			Output: "error from make",
		},
		{Type: acp.EntryToolCall, ToolID: "call-3", Title: "rm x", Kind: "execute", Status: "pending"},
		{Type: acp.EntryPermission, ToolID: "call-3", Title: "rm x"},
		{Type: acp.EntryAnswer, ToolID: "call-3", Decision: acp.Deny, Reason: "too risky"},
		{Type: acp.EntryMessage, Text: "denied\n"},
		{Type: acp.EntryMessage, Text: "Done"},
		{Type: acp.EntryEnd, StopReason: "end_turn"},
	}, cmpopts.IgnoreTypes(time.Time{}))
}

func TestRun_FollowsTheCurrentTool(t *testing.T) {
	p := play(t, acp.Turn{Prompt: `
		update {"sessionUpdate":"tool_call","toolCallId":"a","title":"Terminal","kind":"execute"}
		update {"sessionUpdate":"tool_call_update","toolCallId":"a","title":"go\ntest"}
		update {"sessionUpdate":"tool_call_update","toolCallId":"b","title":"Read x","kind":"read"}
		update {"sessionUpdate":"tool_call_update","toolCallId":"a","status":"in_progress"}
		update {"sessionUpdate":"tool_call_update","toolCallId":"b","status":"completed"}`})
	equal(t, "tools", p.tools, []acp.ToolUse{
		{Title: "Terminal", Kind: "execute", Count: 1},
		{Title: "go test", Kind: "execute", Count: 1},
		{Title: "Read x", Kind: "read", Count: 2},
		{Title: "go test", Kind: "execute", Count: 2},
	})
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestRun_OutlivesAFullDisk(t *testing.T) {
	turn := attach(t, fake, acp.Turn{Prompt: "tool ls\nsay ok", Log: fullDisk{}, Transcript: fullDisk{}})
	wantSuccess(t, turn.run(t.Context()), "ok")
}

func TestRun_HasTheAgentWorkInDir(t *testing.T) {
	p := play(t, acp.Turn{Prompt: "daemon echo hi > tmp; mv tmp made\nawait made\nsh cat made\nsay ok"})
	wantSuccess(t, p.Result, "ok")
	equal(t, "output", p.entries(t)[2].Output, "hi\n")
}
