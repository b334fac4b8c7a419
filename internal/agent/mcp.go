package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/errand-run/errand/internal/external/mcpclient"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

var errOutcomeUnknown = errors.New("errand was restarted during this call, so it is unknown whether the call " +
	"took effect. It was not made again; check before you repeat it")

// loadMCPTools gives the turn the tools of the user's MCP servers. Those run outside any sandbox,
// so a sandboxed task gets none.
func (t *turn) loadMCPTools(ctx context.Context) {
	if t.MCP == nil || t.IsSandboxedTask() {
		return
	}
	tools, problems := t.MCP.Tools(ctx)
	for _, tool := range tools {
		t.mcpTools = append(t.mcpTools, Tool{
			name:        tool.Name,
			description: tool.Description,
			schema:      func() json.RawMessage { return tool.Schema },
			run: func(ctx context.Context, c *Call, arguments string) (Result, error) {
				return callMCP(ctx, c, tool, arguments)
			},
		})
	}
	for _, problem := range problems {
		t.mcpProblems += "Some tools are missing, because " + t.oneLine(problem.Error()) + "\n"
	}
}

// wasCutOff reports whether a call that must not be repeated was begun before a restart.
func (c *Call) wasCutOff() bool { return c.session.Turn.BegunCall == c.id }

func callMCP(ctx context.Context, c *Call, tool mcpclient.Tool, arguments string) (Result, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(cmp.Or(strings.TrimSpace(arguments), "{}"))); err != nil {
		return Result{}, badArguments(err)
	}
	if !strings.HasPrefix(compact.String(), "{") {
		return Result{}, badArguments(nil)
	}
	if !tool.ReadOnly {
		what := fmt.Sprintf("call %s of the MCP server %s with %s", tool.OwnName, tool.Server, &compact)
		if err := c.awaitApproval(ctx, what); err != nil {
			return Result{}, err
		}
	}
	if err := c.store(session.TurnUpdate{BeginCall: c.id}); err != nil {
		return Result{}, err
	}
	result, err := c.MCP.Call(ctx, tool, compact.Bytes())
	return Result{Text: result.Text, Failed: result.Failed}, err
}

// awaitApproval applies the exec setting to something that the turn does itself, and waits for a
// person's answer if that asks for one.
func (c *Call) awaitApproval(ctx context.Context, what string) error {
	question, err := c.Permit(what)
	if question == "" {
		return err
	}
	asked, err := c.Start(ctx, TaskSpec{Kind: task.KindToolApproval, Approval: question})
	if err != nil {
		return err
	}
	answered, err := c.await(ctx, asked.ID, noDeadline)
	if err == nil && answered.Status != task.Succeeded {
		return fmt.Errorf("the call was not made: %s", answered.Error)
	}
	return err
}
