// Package mcp_test uses errand's MCP tools as clients do, through the built binary.
package mcp_test

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

type args = map[string]any

// answer has the fields of every tool's output.
type answer struct {
	TaskID, Summary, Approval, Result, Output, Text, NextCursor, StepCounts string

	Status                               task.Status
	ExitCode                             *int
	Done, Existing, ResultCut, Cut, More bool
	Tasks                                []answer
	Steps                                []struct{ ID, TaskID, State, Approval string }
	Jobs                                 []struct{ JobID, Name, Status, Schedule, NextRunAt string }
}

// session is a client that is connected.
type session struct {
	*sdk.ClientSession
	t        *testing.T
	progress chan *sdk.ProgressNotificationParams
}

func newRig(t *testing.T) *rig.Rig {
	t.Helper()
	t.Parallel()
	r := rig.New(t)
	r.Config("")
	return r
}

func connect(t *testing.T, transport sdk.Transport) session {
	t.Helper()
	s := session{t: t, progress: make(chan *sdk.ProgressNotificationParams, 100)}
	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, &sdk.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *sdk.ProgressNotificationClientRequest) {
			s.progress <- req.Params
		},
	})
	var err error
	if s.ClientSession, err = client.Connect(t.Context(), transport, nil); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func overStdio(t *testing.T, r *rig.Rig) session {
	t.Helper()
	return connect(t, &sdk.CommandTransport{Command: r.Command("mcp")})
}

func overHTTP(t *testing.T, r *rig.Rig) session {
	t.Helper()
	to := r.Endpoint()
	return connect(t, &sdk.StreamableClientTransport{
		Endpoint:   to.URL + "/mcp",
		HTTPClient: &http.Client{Transport: bearer(to.Token)},
	})
}

func withEnv(cmd *exec.Cmd, env ...string) *exec.Cmd {
	cmd.Env = append(cmd.Environ(), env...)
	return cmd
}

type bearer string

func (token bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+string(token))
	}
	return http.DefaultTransport.RoundTrip(req)
}

// overBoth runs a test over each transport.
func overBoth(t *testing.T, test func(*testing.T, *rig.Rig, session)) {
	t.Helper()
	t.Parallel()
	for name, open := range map[string]func(*testing.T, *rig.Rig) session{"stdio": overStdio, "http": overHTTP} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			test(t, r, open(t, r))
		})
	}
}

// try returns a tool's answer, or else why it was refused. It asks for progress.
func (s session) try(tool string, in args) (out answer, refusal string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), rig.Patience)
	defer cancel()
	params := &sdk.CallToolParams{Name: tool, Arguments: in}
	params.SetProgressToken(tool)
	result, err := s.CallTool(ctx, params)
	switch {
	case err != nil:
		return out, err.Error()
	case result.IsError:
		return out, result.Content[0].(*sdk.TextContent).Text
	}
	data, err := json.Marshal(result.StructuredContent)
	if err = cmp.Or(err, json.Unmarshal(data, &out)); err != nil {
		return out, err.Error()
	}
	return out, ""
}

func (s session) call(tool string, in args) answer {
	s.t.Helper()
	out, refusal := s.try(tool, in)
	if refusal != "" {
		s.t.Fatalf("%s: %s", tool, refusal)
	}
	return out
}

func (s session) refuses(tool string, in args, why string) {
	s.t.Helper()
	out, refusal := s.try(tool, in)
	if !strings.Contains(refusal, why) {
		s.t.Errorf("%s %v: got %+v and %q, want a refusal with %q", tool, in, out, refusal, why)
	}
}

// waiting starts wait_tasks, and returns once that reports progress. The function that it
// returns gives the outcome.
func (s session) waiting(ids ...string) (progress string, finish func() (answer, string)) {
	s.t.Helper()
	var out answer
	var refusal string
	done := make(chan struct{})
	go func() {
		defer close(done)
		out, refusal = s.try("wait_tasks", args{"taskIds": ids, "waitSeconds": 600})
	}()
	for {
		select {
		case p := <-s.progress:
			if p.ProgressToken == "wait_tasks" {
				return p.Message, func() (answer, string) { <-done; return out, refusal }
			}
		case <-done:
			s.t.Fatalf("the wait ended with no progress: %+v %s", out, refusal)
		}
	}
}

// held is a command that runs until release is called. The rig's directory is also its home.
const held = "while [ ! -e go ]; do sleep 0.02; done; echo released"

func release(t *testing.T, r *rig.Rig) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(r.Dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
}

func running(t task.Task) bool { return t.Status == task.Running }
