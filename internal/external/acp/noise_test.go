package acp_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/acp"
)

// says returns the line with which an agent sends a chunk of its answer.
func says(text string) string {
	return strings.TrimSpace(strings.Replace(saysDone, "done", text, 1))
}

func TestNoise_HidesNoMessageAndGoesToTheLog(t *testing.T) {
	for name, tc := range map[string]struct{ before, after, logged string }{
		"a terminal title":           {before: "\x1b]0;agent\a", logged: `\u001b]0;agent\u0007`},
		"a title with JSON in it":    {before: "\x1b]2;{\"a\": \"\x1b\\", logged: `\u001b]2;{"a": "\u001b\`},
		"a title that is not closed": {before: "\x1b]0;agent ", logged: "]0;agent"},
		"colours around it":          {before: "\x1b[32m", after: "\x1b[0m\r", logged: `\u001b[32m\u001b[0m`},
		"text with no line end":      {before: `Loading "plugins... `, logged: `Loading "plugins...`},
		"text after it":              {after: " ok", logged: "ok"},
		"a byte order mark":          {before: "\ufeff", logged: "\ufeff"},
		"a log in JSON":              {before: `{"level":"info"}`, logged: `{"level":"info"}`},
		"a long progress bar":        {before: strings.Repeat("\r[=== 50% ]", 20_000), logged: "[=== 50% ]"},
	} {
		t.Run(name, func(t *testing.T) {
			noisy := func(line string) string { return tc.before + line + tc.after }
			long := strings.Repeat("a ", 50_000) // More than is read at once.
			turn := noisy(says(long)) + "\n" +
				noisy(`{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s",`+
					`"update":{"sessionUpdate":"tool_call","toolCallId":"1","title":"ls"}}}`) + "\n" +
				noisy(says("done"))
			agent := canned(idles, noisy(initialized), noisy(opened), turn+"\n"+noisy(endsTurn))

			p := run(t.Context(), attach(t, agent, acp.Turn{}))
			wantSuccess(t, p.Result, "done")
			for _, want := range []string{"[agent printed] " + tc.logged, long, "[tool] ls"} {
				if !strings.Contains(p.log.String(), want) {
					t.Errorf("the log lacks %.100q: %.500q", want, p.log.String())
				}
			}
		})
	}
}

func TestNoise_IsNotTakenForAMessage(t *testing.T) {
	for name, noise := range map[string]string{
		"a log line with an id":   `{"id":$ID,"result":{"stopReason":"refusal"}}`,
		"an id alone":             `{"jsonrpc":"2.0","id":$ID}`,
		"a message in a log line": `{"level":"debug","sent":` + says("not this") + `}`,
		"a message in a title":    "\x1b]0;" + says("not this") + "\a",
		"a debug log's copy":      "sent: " + says("done"),
	} {
		t.Run(name, func(t *testing.T) {
			p := run(t.Context(),
				attach(t, canned(idles, initialized, opened, saysDone+noise+"\n"+endsTurn), acp.Turn{}))
			wantSuccess(t, p.Result, "done")
		})
	}
}

func TestNoise_DoesNotCostAChunkThatIsSentTwice(t *testing.T) {
	twice := says("ha") + "\n" + says("ha") + says("ha") + "\n"
	wantSuccess(t, run(t.Context(), attach(t, canned(idles, initialized, opened, twice+endsTurn), acp.Turn{})).Result,
		"hahaha")
}
