package acp_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/external/acp"
)

func isPlain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return unicode.IsControl(r) && r != '\n' && r != '\t'
	})
}

// No update, whatever it holds and however long it is, keeps the answer that follows it from
// arriving. Each ~ in it is stretched, so that a small input makes a line that must be shortened.
func FuzzUpdates(f *testing.F) {
	for _, updates := range []string{
		`{"sessionUpdate":"agent_message_chunk","messageId":"1","content":{"type":"text","text":"\u001b[1m~\ud83d\n"}}`,
		`{"sessionUpdate":"agent_thought_chunk","content":{"type":"text","text":"~"}}` + "\n" +
			`{"sessionUpdate":"plan","entries":[[[["~"]]]]}`,
		`{"sessionUpdate":"tool_call","toolCallId":"1","title":"a\r~","kind":"execute","status":"pending",` +
			`"rawInput":{"command":["~"]},"locations":[{"path":"~"}]}` + "\n" +
			`{"sessionUpdate":"tool_call_update","toolCallId":"1","status":"failed","content":[{"type":"content",` +
			`"content":{"type":"text","text":"~"}}]}`,
		`{"sessionUpdate":7,"content":[]}`, `"~`, "\xff~",
	} {
		for _, filler := range []string{"x", `\"`, `\ud83d\ude00`, `界`} {
			f.Add(updates, filler, filler != "x")
		}
	}
	f.Fuzz(func(t *testing.T, updates, filler string, stretched bool) {
		filler = strings.ReplaceAll(filler, "\n", "")
		if stretched && filler != "" {
			filler = strings.Repeat(filler, 300<<10/len(filler))
		}
		var output strings.Builder
		for update := range strings.SplitSeq(strings.Replace(updates, "~", filler, 2)+"\n"+
			`{"sessionUpdate":"tool_call","toolCallId":"the last"}`, "\n") {
			// The id comes last, so that no update can make its line a request or a response.
			output.WriteString(`{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":` +
				update + `},"id":null}` + "\n")
		}
		if strings.Count(output.String(), "the last") > 1 {
			t.Skip("the call that ends the earlier message would not be a new one")
		}
		p := run(t.Context(),
			attach(t, canned(idles, initialized, opened, output.String()+saysDone+endsTurn), acp.Turn{Prompt: "go"}))
		wantSuccess(t, p.Result, "done")
		log := p.log.String()
		if !isPlain(log) || !strings.HasSuffix(log, "done\n") {
			t.Errorf("the log is %.500q", log)
		}
		for _, use := range p.tools {
			if !isPlain(use.Title) || strings.Contains(use.Title, "\n") || len(use.Title) > 1<<10 {
				t.Errorf("a tool's title is %.500q", use.Title)
			}
		}
		equal(t, "the transcript's end", p.stopReason(t), "end_turn")
	})
}

// An answer reads the same wherever the agent's stream of chunks divides it, and one on a
// line too long to keep arrives as its beginning.
func FuzzAnswer(f *testing.F) {
	for _, text := range []string{"Report ready", " a \"quoted\" \\ word\n\n```\n\tcode\n```", "😀<界>\u2028", `\`} {
		f.Add(text, uint8(3), false)
		f.Add(text, uint8(0), true)
	}
	f.Fuzz(func(t *testing.T, text string, divided uint8, stretched bool) {
		if !isPlain(text) || !strings.ContainsFunc(text, unicode.IsLetter) || len(text) > 1<<10 {
			t.Skip("it is not an answer that is kept as it is")
		}
		if stretched {
			text = strings.Repeat(text, 400<<10/len(text))
		}
		runes := []rune(text)
		at := int(divided) % len(runes)
		var output string
		for _, chunk := range []string{string(runes[:at]), string(runes[at:])} {
			quoted, _ := json.Marshal(chunk)
			output += strings.Replace(saysDone, `"done"`, strings.ReplaceAll(string(quoted), "$", `\u0024`), 1)
		}
		got := run(t.Context(),
			attach(t, canned(idles, initialized, opened, output+endsTurn), acp.Turn{Prompt: "go"})).Result
		want := strings.TrimSpace(text)
		if !stretched {
			wantSuccess(t, got, want)
		} else if got.Err != nil || len(got.Text) > 65<<10 || !isPlain(got.Text) ||
			!strings.HasPrefix(got.Text, want[:32<<10]) {
			t.Errorf("the answer has %d bytes, and begins %.200q: %v", len(got.Text), got.Text, got.Err)
		}
	})
}
