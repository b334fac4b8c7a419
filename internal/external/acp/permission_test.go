package acp_test

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/task"
)

// exchangeRequest has an agent make one request in mid-turn, and returns the
// response that it got.
func exchangeRequest(t *testing.T, turn acp.Turn, request string) string {
	t.Helper()
	got := make(chan string, 1)
	listen := func(in io.Reader, _ io.Writer) {
		var response struct{ Result, Error json.RawMessage }
		_ = json.NewDecoder(in).Decode(&response) // A failure shows as an empty response.
		got <- string(response.Result) + string(response.Error)
	}
	run(t.Context(), attach(t, canned(listen, initialized, opened, request), turn))
	return <-got
}

func permissionRequest(toolCall string, kinds ...string) string {
	var options []string
	for _, kind := range kinds {
		options = append(options, `{"optionId":"`+kind+`","name":"x","kind":"`+kind+`"}`)
	}
	return `{"jsonrpc":"2.0","id":"p","method":"session/request_permission","params":{"sessionId":"s","toolCall":` +
		toolCall + `,"options":[` + strings.Join(options, ",") + `]}}`
}

func TestPermission_PicksTheNarrowestOption(t *testing.T) {
	all := []string{"allow_always", "reject_always", "reject_once", "allow_once"}
	for _, tc := range []struct {
		decision acp.Decision
		offered  []string
		want     string
	}{
		{acp.Allow, all, "allow_once"},
		{acp.Allow, all[:3], "allow_always"},
		{acp.Allow, all[1:3], "reject_once"},
		{acp.Deny, all, "reject_once"},
		{acp.Deny, all[:2], "reject_always"},
		{acp.Deny, all[:1], "cancelled"},
		{acp.Cancelled, all, "cancelled"},
		{"", all, "reject_once"},
	} {
		got := exchangeRequest(t, acp.Turn{Ask: always(tc.decision, "")},
			permissionRequest(`{"toolCallId":"a"}`, tc.offered...))
		if !strings.Contains(got, `"`+tc.want+`"`) {
			t.Errorf("%q among %v gave %s, want %s", tc.decision, tc.offered, got, tc.want)
		}
	}
}

func TestPermission_ShowsWhatWouldRun(t *testing.T) {
	const earlier = `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":` +
		`{"sessionUpdate":"tool_call","toolCallId":"known","title":"Tidy","rawInput":{"cmd":"rm -r out"}}}}` + "\n"
	for toolCall, want := range map[string]string{
		`{"toolCallId":"known"}`: "Tidy\ncommand: rm -r out",
		`{"title":"Run the tests","rawInput":{"command":"make clean"}}`: "Run the tests\ncommand: " +
			"make clean",
		`{"title":"echo hi","rawInput":{"command":["/bin/bash","-lc","echo hi"]}}`: "echo hi",
		`{"title":"echo hi","rawInput":{"command":["./bash","-lc","echo hi"]}}`: "echo hi\ncommand: ./bash -lc " +
			"'echo hi'",
		`{"title":"Edit /a","locations":[{"path":"/a"}],"content":[{"path":"/b"}]}`: "Edit /a\npath: /b",
		`{"title":"Write","rawInput":{"file_path":"/c"}}`:                           "Write\npath: /c",
		`{"title":"rm x\r\u001b[2Kls\u202e"}`:                                       `rm x\u000d\u001b[2Kls\u202e`,
		`{"title":"Go","rawInput":{"command":"` + strings.Repeat("a", 5000) +
			`"}}`: "Go\ncommand: " + strings.Repeat("a", 5000),
		`{"title":"Post","rawInput":` +
			`{"channel":"<all>","text":"hi"}}`: "Post\ninput: " + `{"channel":"<all>","text":"hi"}`,
		`{"title":"Edit a","content":[{"type":"diff","path":"a",` +
			`"oldText":"x\n y\n","newText":"x\n  y\n"}]}`: "Edit a\n--- a\n+++ a\n@@ -1,2 +1,2 @@\n x\n- y\n+  y",
		`{"title":"true ↵ rm x"}`: `true \u21b5 rm x`,
	} {
		var got string
		exchangeRequest(t, acp.Turn{Ask: func(_ context.Context, p acp.Permission) acp.Answer {
			got = p.Title
			return acp.Answer{Decision: acp.Deny}
		}}, earlier+permissionRequest(toolCall, "reject_once"))
		equal(t, "title", got, want)
	}
}

func TestPermission_IsTheOnlyRequestServed(t *testing.T) {
	got := exchangeRequest(t, acp.Turn{},
		`{"jsonrpc":"2.0","id":1,"method":"fs/read_text_file","params":{"sessionId":"s","path":"/a"}}`)
	if !strings.Contains(got, "Method not found") {
		t.Errorf("response = %s, want method not found", got)
	}
}

func TestPermission_DenialFailsATurnThatGivesUp(t *testing.T) {
	for _, script := range []string{"say I will push\nask-quietly git push", "ask git push\nstop cancelled"} {
		p := play(t, acp.Turn{Prompt: script, Ask: always(acp.Deny, "no answer within 1h")})
		wantPromptFailure(t, p.Result, "the agent stopped after permission was denied (no answer within 1h): git push")
	}
}

func TestPermission_IsDeniedWithNobodyToAsk(t *testing.T) {
	wantSuccess(t, play(t, acp.Turn{Prompt: "ask rm x"}).Result, "denied")
}

func TestPermission_TwoMayBeOpenAtOnce(t *testing.T) {
	var open sync.WaitGroup
	open.Add(2)
	p := play(t, acp.Turn{Prompt: "ask2 read write", Ask: func(_ context.Context, p acp.Permission) acp.Answer {
		open.Done()
		open.Wait()
		if p.Title == "read" {
			return acp.Answer{Decision: acp.Allow}
		}
		return acp.Answer{Decision: acp.Deny}
	}})
	wantSuccess(t, p.Result, "read allowed\nwrite denied")
}

func TestPermission_CancelAnswersEveryOpenRequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var open sync.WaitGroup
	open.Add(2)
	p := run(ctx, attach(t, fake,
		acp.Turn{Prompt: "ask2 a b", Ask: func(ctx context.Context, _ acp.Permission) acp.Answer {
			open.Done()
			open.Wait()
			cancel()
			<-ctx.Done()
			return acp.Answer{Decision: acp.Allow} // Too late to count.
		}}))
	wantPromptFailure(t, p.Result, "the turn was cancelled")
	equal(t, "text", p.Text, "a cancelled\nb cancelled")
	equal(t, "stop reason", p.stopReason(t), "cancelled")
}

func TestPermission_ClosesWhenTheAgentNoLongerWaits(t *testing.T) {
	for name, lastWords := range map[string]string{
		"it dies":      "",
		"it withdraws": `{"jsonrpc":"2.0","method":"$/cancel_request","params":{"requestId":"p"}}` + "\n",
	} {
		t.Run(name, func(t *testing.T) {
			asked, closed := make(chan struct{}), make(chan struct{})
			agent := canned(func(_ io.Reader, out io.Writer) {
				<-asked
				if lastWords != "" {
					_, _ = io.WriteString(out, lastWords)
					<-closed
				}
			}, initialized, opened, permissionRequest(`{"title":"rm x"}`, "allow_once"))

			p := run(t.Context(),
				attach(t, agent, acp.Turn{Ask: func(ctx context.Context, _ acp.Permission) acp.Answer {
					defer close(closed)
					close(asked)
					<-ctx.Done()
					return acp.Answer{Decision: acp.Cancelled}
				}}))
			equal(t, "log", p.log.String(), "[tool] rm x\n[permission asked] rm x\n[permission cancelled] rm x\n")
		})
	}
}

func TestPermission_TooLargeToShowIsNeverPutToAPerson(t *testing.T) {
	huge := strings.Repeat("x", 300<<10)
	manyEdits := strings.Repeat(`{"type":"diff","path":"a","oldText":"`+huge[:1000]+`","newText":"`+huge[:1000]+`"},`,
		1000)
	for name, toolCall := range map[string]string{
		"a command": `{"toolCallId":"a","rawInput":{"command":"` + huge + `"}}`,
		// The two texts are the same for as far as they are read.
		"a small edit at the end of a huge file": `{"toolCallId":"a","content":[` +
			`{"type":"diff","path":"a","oldText":"` + huge + `","newText":"` + huge + `evil"}]}`,
		"the last of many edits": `{"toolCallId":"a","content":[` + manyEdits +
			`{"type":"diff","path":"b","newText":"evil"}]}`,
	} {
		for policy, want := range map[task.ApprovalPolicy]string{
			task.ApproveAsk: "reject_once",
			task.ApproveAll: "allow_once",
		} {
			turn := acp.Turn{Settings: acp.Settings{Approve: policy}, Ask: always(acp.Allow, "")}
			got := exchangeRequest(t, turn, permissionRequest(toolCall, "allow_once", "reject_once"))
			if !strings.Contains(got, want) {
				t.Errorf("%s under --approve %s was answered with %s", name, policy, got)
			}
		}
	}
}
