package acp_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/task"
)

// These are the cases that the real agents in e2e/conformance cannot be made to show at will.

func introduces(name string) string {
	return `{"jsonrpc":"2.0","id":$ID,"result":{"protocolVersion":1,"agentInfo":{"name":"` + name + `"}}}`
}

func updates(bodies ...string) string {
	var lines strings.Builder
	for _, body := range bodies {
		lines.WriteString(`{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":` + body +
			"}}\n")
	}
	return lines.String()
}

const (
	chunk     = `{"sessionUpdate":"agent_message_chunk","messageId":"m","content":{"text":"done"}}`
	usesATool = `{"sessionUpdate":"tool_call","toolCallId":"t","title":"ls","status":"completed"}`
)

func TestCodex_SucceedsOnlyInAStateThatErrandKnows(t *testing.T) {
	status := func(kind string) string {
		return `{"sessionUpdate":"session_info_update","_meta":{"codex":{"threadStatus":{"type":"` + kind + `"}}}}`
	}
	play := func(bodies ...string) acp.Result {
		return run(t.Context(),
			attach(t, canned(idles, initialized, opened, updates(bodies...)+endsTurn), acp.Turn{})).Result
	}
	wantSuccess(t, play(status("systemError"), status("active"), chunk, status("idle")), "done")
	wantPromptFailure(t, play(status("active"), chunk, status("systemError")),
		"the agent's model failed: the agent gave no cause")
	wantPromptFailure(t, play(chunk, status("asleep")), `the agent ended its turn in the unknown state "asleep"`)
	wantPromptFailure(t, play(`{"sessionUpdate":"notice","title":"Unknown model"}`, status("idle")),
		"the agent ended its turn without an answer")
}

func TestGemini_SucceedsOnlyAfterAWholeReply(t *testing.T) {
	const (
		whole = `{"sessionUpdate":"usage_update","used":1}`
		retry = `{"sessionUpdate":"agent_thought_chunk","content":{"text":"Retrying"},"_meta":{"retry":true}}`
		cause = "the agent's model failed: its last reply broke off, was blocked or was malformed"
	)
	play := func(bodies ...string) acp.Result {
		agent := canned(idles, introduces("gemini-cli"), opened, updates(bodies...)+endsTurn)
		return run(t.Context(), attach(t, agent, acp.Turn{})).Result
	}
	wantSuccess(t, play(chunk), "done")
	wantSuccess(t, play(chunk, retry, chunk, whole), "done")
	wantPromptFailure(t, play(chunk, retry, chunk), cause)
	wantPromptFailure(t, play(chunk, whole, usesATool), cause)
}

func TestAnAgentThatLeavesItsModeIsStopped(t *testing.T) {
	const (
		offersModes = `{"jsonrpc":"2.0","id":$ID,"result":{"sessionId":"s","modes":{"currentModeId":"acceptEdits",` +
			`"availableModes":[{"id":"acceptEdits"},{"id":"plan"},{"id":"auto"}]}}}`
		agrees = `{"jsonrpc":"2.0","id":$ID,"result":{}}`
	)
	movesTo := func(mode string) string {
		return updates(`{"sessionUpdate":"current_mode_update","currentModeId":"`+mode+`"}`, chunk) + endsTurn
	}
	play := func(settings acp.Settings, outputs ...string) acp.Result {
		agent := canned(idles, append([]string{initialized, offersModes}, outputs...)...)
		return run(t.Context(), attach(t, agent, acp.Turn{Settings: settings})).Result
	}
	wantSuccess(t, play(acp.Settings{}, movesTo("plan")), "done")
	wantSuccess(t, play(acp.Settings{Approve: task.ApproveAll}, movesTo("auto")), "done")
	wantPromptFailure(t, play(acp.Settings{}, movesTo("auto")),
		`the agent moved to the mode "auto", which the task does not allow, and was stopped`)
	wantPromptFailure(t, play(acp.Settings{ReadOnly: true}, agrees, movesTo("acceptEdits")),
		`the agent moved to the mode "acceptEdits", which the task does not allow, and was stopped`)
}

func TestSettingsThatAnAgentLacksOrIgnoresAreRefusedBeforeThePrompt(t *testing.T) {
	const (
		models = `"configOptions":[{"id":"m","category":"model","currentValue":"a",` +
			`"options":[{"group":"g","options":[{"value":"a"},{"value":"b"}]}]}]`
		offersModels = `{"jsonrpc":"2.0","id":$ID,"result":{"sessionId":"s",` + models + `}}`
		keepsItsOwn  = `{"jsonrpc":"2.0","id":$ID,"result":{` + models + `}}`
	)
	for settings, want := range map[acp.Settings]string{
		{Model: "c"}:     `the agent does not offer the model "c"; it offers a, b`,
		{Model: "b"}:     `the agent was asked for "b", and chose "a"`,
		{Effort: "high"}: "the agent offers no choice of effort here; leave out --effort",
		{ReadOnly: true}: "the agent has no read-only mode that errand knows; leave out --read-only, " +
			"or use another agent",
	} {
		p := run(t.Context(),
			attach(t, canned(idles, initialized, offersModels, keepsItsOwn), acp.Turn{Settings: settings}))
		equal(t, "cause", failureOf(t, p.Result).Cause, want)
	}
}

func TestEachTurnCostsWhatItAddsToTheSession(t *testing.T) {
	costs := func(total string) string {
		return updates(chunk, `{"sessionUpdate":"usage_update","cost":{"amount":`+total+`,"currency":"USD"}}`) +
			endsTurn
	}
	var last acp.State
	w := attach(t, canned(idles, initialized, opened, costs("0.5"), costs("0.75"), costs("0.125"), costs("0.125")),
		acp.Turn{OnState: func(state acp.State) { last = state }})
	client := acp.Connect(w.stdin, w.stdout, nil)
	defer client.Close()
	for _, want := range []task.Usage{{Cost: 0.5}, {Cost: 0.25}, {Cost: 0.125}, {CostUnknown: true}} {
		wantSuccess(t, client.Run(t.Context(), w.Turn), "done")
		equal(t, "usage", last.Usage, want)
	}
}

func TestOutputInPiecesIsRecordedOnceWithBothItsEnds(t *testing.T) {
	piece := func(data string) string {
		return `{"sessionUpdate":"tool_call_update","toolCallId":"t","_meta":{"terminal_output_delta":{"data":"` +
			data + `"}}}`
	}
	pieces := slices.Concat([]string{piece("first")}, slices.Repeat([]string{piece("0123456789")}, 20_000),
		[]string{piece("last")})
	// The command is still running when the turn ends.
	p := run(t.Context(),
		attach(t, canned(idles, initialized, opened, updates(pieces...)+saysDone+endsTurn), acp.Turn{}))

	var output string
	for _, entry := range p.entries(t) {
		output += entry.Output
	}
	head, tail, _ := strings.Cut(output, "\n[134473 bytes are left out]\n")
	if len(head) != 32<<10 || len(tail) != 32<<10 || !strings.HasPrefix(head, "first0") ||
		!strings.HasSuffix(tail, "9last") {
		t.Errorf("the output has %d and %d bytes", len(head), len(tail))
	}
}

func TestEnvironment_KeepsTheUsersRulesForOpencode(t *testing.T) {
	env := acp.Environment([]string{`OPENCODE_PERMISSION= {"bash": "deny"} `}, acp.Settings{})
	want := "OPENCODE_PERMISSION=" + `{"bash": "deny"` + "\n" +
		`,"bash*":"ask","webfetch*":"ask","websearch*":"ask","*_*":"ask"}`
	if !slices.Contains(env, want) {
		t.Errorf("the environment is %q", env)
	}
	equal(t, "for a task that the agent starts", acp.Environment(env, acp.Settings{}), env)
}
