package model

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode"
)

const fuzzKey = "sk-0123456789abcdef"

// Whatever a server streams, the outcome is an error fit to be shown, or a reply whose calls can be answered
// and which can be sent back.
func FuzzStream(f *testing.F) {
	for _, events := range [][]string{
		{
			`{"choices":[{"delta":{"content":"hi","reasoning_content":"hm","tool_calls":[{"index":0,"id":"a",` +
				`"function":{"name":"run","arguments":"{}"},"extra_content":{}}]},"finish_reason":"stop"}]}`,
			`{"usage":{"prompt_tokens":3,"completion_tokens":2}}`, "[DONE]",
		},
		{
			`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","signature":"s"}}`,
			`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"run"}}`,
			`{"type":"content_block_delta","index":1,"delta":{"partial_json":"{}"}}`,
			`{"type":"message_delta","delta":{"stop_reason":"tool_use"}}`, `{"type":"message_stop"}`,
		},
		{
			`{"type":"response.output_item.done","item":{"type":"reasoning","encrypted_content":"x"}}`,
			`{"type":"response.output_item.done","item":{"type":"function_call","call_id":"a","name":"run"}}`,
			`{"type":"response.completed","response":{"usage":{"input_tokens":1}}}`,
		},
		{`{"error":{"message":"bad key ` + fuzzKey + `"}}`},
	} {
		f.Add("data: " + strings.Join(events, "\n\ndata: "))
	}
	f.Fuzz(func(t *testing.T, stream string) {
		for _, api := range []API{OpenAI, Responses, Anthropic} {
			c := NewClient(Provider{API: api, BaseURL: "http://127.0.0.1", Key: fuzzKey}, "m")
			d := &draft{}
			x := c.newExchange(d)
			trip := newRoundTrip(t.Context(), c.provider)
			trip.response = &http.Response{Body: io.NopCloser(strings.NewReader(stream))}
			failure := trip.readReply(x, d)
			trip.close()
			if failure != nil {
				checkFailure(t, failure)
				continue
			}
			checkReply(t, c, d.reply(Request{}, c.source()))
		}
	})
}

func checkReply(t *testing.T, c *Client, reply Reply) {
	ids := map[string]bool{"": true}
	for _, call := range reply.Calls {
		ids[call.ID] = true
	}
	if len(ids) != len(reply.Calls)+1 || reply.Stop == "" || reply.Usage.Input <= 0 || reply.Usage.Output <= 0 {
		t.Fatalf("got %+v", reply)
	}
	said := Message{
		Role: Assistant, Text: reply.Text, Calls: reply.Calls, Reasoning: DecodeReasoning(reply.Reasoning.Encode()),
	}
	next := c.adapted(Request{Messages: normalize([]Message{said}, c.provider.API)})
	if _, _, err := c.newExchange(&draft{}).request(next); err != nil {
		t.Fatalf("%+v cannot be sent back: %v", reply, err)
	}
}

func checkFailure(t *testing.T, f *failure) {
	shown := f.Error()
	if strings.Contains(shown, fuzzKey) || strings.ContainsFunc(shown, unicode.IsControl) || len(shown) > 2*maxWords {
		t.Fatalf("this is not fit to be shown: %q", shown)
	}
}

// An error is one short line without the key. The body is given the key wherever it has a %.
func FuzzServerError(f *testing.F) {
	f.Add(uint8(1), `{"error":{"message":"Incorrect API key: %","code":"invalid_api_key"}}`)
	f.Add(uint8(29), `[{"error":{"code":429,"message":"slow\ndown","metadata":{"raw":"%"}}}]`)
	f.Add(uint8(102), "<html>\x1b[31m"+strings.Repeat("x ", 195)+"%</html>")
	f.Add(uint8(0), `{"object":"error","error":"prompt is too long"}`)
	f.Fuzz(func(t *testing.T, above400 uint8, body string) {
		said, _ := parseServerError([]byte(strings.ReplaceAll(body, "%", fuzzKey)))
		for _, status := range []int{0, 400 + int(above400)} {
			checkFailure(t, Provider{Key: fuzzKey}.classify(status, said))
		}
	})
}

// An answer never begins with thinking, text with no tag is left alone, and a preview is the same
// wherever its pieces are cut.
func FuzzMarkup(f *testing.F) {
	for _, text := range []string{
		" <think>a</think>\nb", "a</think>b", "a\n<think>b</think> c `</think>`", "[THINK]a[/THINK]◁think▷b◁/think▷c",
		"```json\n{\"name\":\"run\",\"arguments\":{}}\n```", "<tool_call>{", "\u00a0<thinking>a</thinking>b",
	} {
		f.Add(text, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, pieceSize uint8) {
		text = strings.ToValidUTF8(text, "")
		answer, closed := withoutThinking(text)
		_, opens := openThinking(answer)
		if opens || !strings.ContainsAny(text, "<[◁") && (answer != text || !closed) {
			t.Errorf("the answer is %q; closed: %v", answer, closed)
		}
		if hasCallAsText(answer, []Tool{{Name: "run"}}) && !strings.ContainsAny(answer, "<[={") {
			t.Errorf("%q was taken for a call", answer)
		}
		inPieces, whole := previewOf(text, 1+int(pieceSize)), previewOf(text, len(text)+1)
		if inPieces != whole {
			t.Errorf("in pieces it shows %q, and whole %q", inPieces, whole)
		}
	})
}

func previewOf(text string, pieceSize int) (shown string) {
	d := draft{preview: preview{show: func(piece string) { shown += piece }}}
	for piece := range slices.Chunk([]rune(text), pieceSize) {
		d.say(string(piece))
	}
	return shown
}
