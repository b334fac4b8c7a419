package model_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	fake "github.com/errand-run/errand/internal/testkit/fakemodel"
)

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func withTools() model.Request {
	r := hello()
	r.Tools = []model.Tool{{Name: "write"}}
	return r
}

func TestThinkingIsNoPartOfTheAnswer(t *testing.T) {
	const answer = "Disk is at 41%."
	for text, want := range map[string]string{
		"<think>plan</think>" + answer:                         answer,
		"\n<think>\nplan `a\n</think>\n\nNO_REPLY":             "NO_REPLY",
		"<think>a</think> <think>b</think>" + answer:           answer,
		"<thinking>plan</thinking>\n" + answer:                 answer,
		"<thought>plan</thought>" + answer:                     answer,
		"[THINK]plan[/THINK]" + answer:                         answer,
		"the template opened it</think>" + answer:              answer,
		"the template opened it.\r\n</think>\r\n\r\n" + answer: answer,
		"Checked.\n<think>more</think>\n" + answer:             "Checked.\n" + answer,
		"<think>I could write <tool_call>{}</think>" + answer:  answer,
		"<think>plan</think>":                                  "",
	} {
		everyAPI(t, func(t *testing.T, api model.API) {
			reply := complete(t, serve(t, fake.InOrder(fake.Say(text))).Provider(api), withTools())
			equal(t, []string{reply.Text, string(reply.Stop)}, []string{want, "finished"})
		})
	}
}

func TestThinkingIsNotShownAsItArrives(t *testing.T) {
	var chunks []string
	for _, letter := range " <think>plan</think> <b>Hi" {
		chunks = append(chunks, `{"choices":[{"delta":{"content":"`+string(letter)+`"}}]}`)
	}
	shown, r := "", hello()
	r.OnText = func(piece string) { shown += piece }
	complete(t, canned(t, model.OpenAI, 200, events(chunks...)+finish), r)
	equal(t, shown, "<b>Hi")
}

func TestAnAnswerMayMentionMarkup(t *testing.T) {
	for _, text := range []string{
		"Models put it in <think>...</think> tags.",
		"The tag </think> ends it, as does \"</think>\".",
		"Use `</think>` and `<tool_call>{}`.",
		"Like this:\n```\n<think>a</think>\n<tool_call>{\"name\":\"write\"}</tool_call>\n```",
		"Qwen starts a call with <tool_call> and ends it likewise.",
		`{"name":"Ada","parameters":{}}`,
		`{"name":"write"}`,
	} {
		reply := complete(t, serve(t, fake.InOrder(fake.Say(text))).Provider(model.OpenAI), withTools())
		equal(t, []string{reply.Text, string(reply.Stop)}, []string{text, "finished"})
	}
}

func TestACallAsTextIsNoAnswer(t *testing.T) {
	for _, text := range []string{
		"<tool_call><function=write><parameter=path>a</parameter></function></tool_call>",
		"<think>plan</think>\n<tool_call>\n{\"name\":\"write\",\"arguments\":{}}\n</tool_call>",
		"I will write it now. <tool_call>{\"name\":\"write\"",
		"On it.\n<function=write>\n<parameter=path>a",
		`[TOOL_CALLS]write{"path":"a"}`,
		"<function_calls>\n<invoke name=\"write\">",
		"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>write",
		`<|python_tag|>{"name":"write"}`,
		`{"name": "write", "parameters": {"path": "a"}}`,
		`[{"name": "write", "arguments": {"path": "a"}}]`,
		"```json\n{\"name\": \"write\", \"arguments\": {}}\n```",
		"```xml\n<tool_call><function=write></tool_call>\n```",
		"<think>a plan that never ends",
	} {
		reply := complete(t, serve(t, fake.InOrder(fake.Say(text))).Provider(model.OpenAI), withTools())
		if reply.Stop != model.Garbled || reply.Flaw == "" {
			t.Errorf("%q gave %+v", text, reply)
		}
	}
}

func TestHowStreamsEnd(t *testing.T) {
	const (
		hi      = `{"choices":[{"delta":{"content":"hi"}}]}`
		usage   = `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":1}}`
		block   = `{"type":"content_block_start","index":0,"content_block":{"type":"text","text":"hi"}}`
		message = `{"type":"message","content":[{"type":"output_text","text":"hi"}]`
	)
	stopReason := func(reason string) string {
		return `{"type":"message_delta","delta":{"stop_reason":"` + reason + `"}}`
	}
	completed := func(items string) string {
		return events(`{"type":"response.completed","response":{"status":"completed","output":[` + items + `]}}`)
	}
	for name, c := range map[string]struct {
		api    model.API
		stream string
		want   model.Stop
	}{
		"no finish reason":    {model.OpenAI, events(hi, usage, "[DONE]"), model.Finished},
		"no blank lines":      {model.OpenAI, "data: " + hi + "\ndata: [DONE]", model.Finished},
		"no stop reason":      {model.Anthropic, events(block, `{"type":"message_stop"}`), model.Finished},
		"only the last event": {model.Responses, completed(message + "}"), model.Finished},
		"commentary and answer": {
			model.Responses, completed(message + `,"phase":"commentary"},` + message + "}"), model.Finished,
		},
		"commentary alone": {model.Responses, completed(message + `,"phase":"commentary"}`), model.Garbled},
		"a paused turn":    {model.Anthropic, events(block, stopReason("pause_turn")), model.Garbled},
		"a new finish reason": {
			model.OpenAI, events(hi, `{"choices":[{"finish_reason":"new"}]}`, "[DONE]"), model.NotUnderstood,
		},
		"a new stop reason":  {model.Anthropic, events(block, stopReason("new")), model.NotUnderstood},
		"a new kind of item": {model.Responses, completed(message + `},{"type":"shell_call"}`), model.NotUnderstood},
		"a new kind of part": {
			model.OpenAI, events(hi, `{"choices":[{"delta":{"content":[{"type":"new"}]}}]}`) + finish,
			model.NotUnderstood,
		},
		"a list of typed parts": {model.OpenAI, events(
			`{"choices":[{"delta":{"content":[{"type":"thinking","thinking":[{"type":"text","text":"plan"}]}]}}]}`,
			`{"choices":[{"delta":{"content":[{"type":"text","text":"h"}]}}]}`,
			`{"choices":[{"delta":{"content":"i"}}]}`) + finish, model.Finished},
	} {
		t.Run(name, func(t *testing.T) {
			reply := complete(t, canned(t, c.api, 200, c.stream), hello())
			equal(t, []string{reply.Text, string(reply.Stop)}, []string{"hi", string(c.want)})
		})
	}

	const halfCall = `{"choices":[{"delta":{"tool_calls":[{"id":"a","function":{"name":"write",` +
		`"arguments":"{\"pa"}}]}}]}`
	for _, stream := range []string{events(hi, usage), events(halfCall, "[DONE]"), events("[DONE]")} {
		_ = unavailable(t, canned(t, model.OpenAI, 200, stream), "broke off")
	}
	_ = failsAtOnce(t, canned(t, model.OpenAI, 200, events(`{"choices":7}`)), hello(), "does not understand", "choices")
	const blocked = `{"type":"response.failed","response":{"error":{"code":"invalid_prompt","message":"Flagged."}}}`
	_ = failsAtOnce(t, canned(t, model.Responses, 200, events(blocked)), hello(), "was refused", "Flagged.")
}
