package model_test

import (
	"errors"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
)

const finish = `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\n"

func toolCalls(pieces ...string) (stream string) {
	for _, piece := range pieces {
		stream += `data: {"choices":[{"delta":{"content":null,"tool_calls":[` + piece + "]}}]}\n\n"
	}
	return stream + finish
}

func TestTheWaysThatServersSendCalls(t *testing.T) {
	for name, stream := range map[string]string{
		"interleaved": toolCalls(
			`{"index":0,"id":"a","function":{"name":"read","arguments":"{\"n\""}}`,
			`{"index":1,"id":"b","function":{"name":"read","arguments":"{\"n\":2}"}}`,
			`{"index":0,"function":{"arguments":":1}"}}`),
		"one index for all": toolCalls(
			`{"index":0,"id":"a","function":{"name":"read","arguments":"{\"n\":1}"}}`,
			`{"index":0,"id":"b","function":{"name":"read","arguments":"{\"n\":2}"}}`),
		"one id for all": toolCalls(
			`{"index":0,"id":"a","function":{"name":"read","arguments":"{\"n\":1}"}}`,
			`{"index":1,"id":"a","function":{"name":"read","arguments":"{\"n\":2}"}}`),
		"no index or id": toolCalls(
			`{"function":{"name":"read","arguments":"{\"n\""}}`, `{"function":{"arguments":":1}"}}`,
			`{"function":{"name":"read","arguments":"{\"n\":2}"}}`),
		"the name in every piece": toolCalls(
			`{"index":0,"id":"a","function":{"name":"read","arguments":"{\"n\""}}`,
			`{"index":0,"id":"a","function":{"name":"read","arguments":":1}"}}`,
			`{"index":1,"id":"b","function":{"name":"read","arguments":"{\"n\":2}"}}`),
		"arguments as objects": toolCalls(
			`{"id":"a","function":{"name":"read","arguments":{"n":1}}},{"id":"b","function":{"name":"read",` +
				`"arguments":{"n":2}}}`),
	} {
		t.Run(name, func(t *testing.T) {
			calls := complete(t, canned(t, model.OpenAI, 200, stream), hello()).Calls
			if len(calls) != 2 || calls[0].ID == "" || calls[1].ID == "" || calls[0].ID == calls[1].ID {
				t.Fatalf("got %+v, want two calls with ids of their own", calls)
			}
			equal(t, calls, []model.Call{call(calls[0].ID, "read", `{"n":1}`), call(calls[1].ID, "read", `{"n":2}`)})
		})
	}
}

func TestALooseStreamWithoutUsage(t *testing.T) {
	stream := ": keep-alive\r\n\r\n" +
		`data:{"choices":[{"delta":{"reasoning_content":"hm"}}]}` + "\r\n\r\n" +
		`data:{"choices":[{"delta":{"content":"hi"},"finish_reason":"eos"}]}` + "\r\n\r\n"
	reply := complete(t, canned(t, model.OpenAI, 200, stream), hello())
	if reply.Text != "hi" || reply.Stop != model.Finished || reply.Usage.Input <= 0 || reply.Usage.Output <= 0 {
		t.Errorf("got %+v", reply)
	}
}

func TestTheWaysThatServersSayTheContextIsFull(t *testing.T) {
	const llama = `{"code":400,"message":"the request exceeds the available context size",` +
		`"type":"exceed_context_size_error"}`
	for _, c := range []struct {
		status int
		body   string
	}{
		{400, `{"error":` + llama + `}`},
		{200, "error: " + llama + "\n\n"},
		{200, ": wait\n\ndata: {\"error\":" + llama + "}\n\n"},
		{400, `{"object":"error","message":"This model's maximum context length is 4096 tokens.","code":400}`},
		{500, `{"error":"the input length exceeds the context length"}`},
		{413, "<html>Too large</html>"},
		{
			429, `{"error":{"message":"Request too large for m on tokens per min (TPM): ` +
				`Limit 30000","code":"rate_limit_exceeded"}}`,
		},
		{
			400, `[{"error":{"code":400,"message":"The input token count (9) exceeds the maximum number of tokens ` +
				`allowed (8)."}}]`,
		},
		{
			400, `{"error":{"message":"This model's maximum prompt length is 131072 but the request contains 200000 ` +
				`tokens."}}`,
		},
		{400, `{"error":{"message":"Please reduce the length of the messages or completion."}}`},
		{400, `{"error":{"message":"Invalid request: Your request exceeded model token limit: 8192"}}`},
		{400, `{"error":{"message":"Invalid 'input[2].output': string too long.","code":"string_above_max_length"}}`},
		{200, `data: {"choices":[{"delta":{"content":"So"},"finish_reason":"model_length"}]}` + "\n\n"},
	} {
		if err := failsAtOnce(t, canned(t, model.OpenAI, c.status, c.body), hello()); !errors.Is(err,
			model.ErrContextFull) {
			t.Errorf("%s gave %v", c.body, err)
		}
	}
}

func TestAnAbortedReplyIsTriedAgain(t *testing.T) {
	stream := `data: {"choices":[{"delta":{"content":"So"},"finish_reason":"abort"}]}` + "\n\ndata: [DONE]\n\n"
	_ = unavailable(t, canned(t, model.OpenAI, 200, stream), "the reply broke off")
}

func TestAPageInPlaceOfAStream(t *testing.T) {
	everyAPI(t, func(t *testing.T, api model.API) {
		_ = failsAtOnce(t, canned(t, api, 200, "<html>Sign in</html>"), hello(), "not a stream", "Sign in", "base URL")
	})
}
