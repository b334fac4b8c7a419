package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// budgetFlags limit an agent's task.
type budgetFlags struct{ tokens, steps countFlag }

func addBudgetFlags(cmd *cobra.Command, f *budgetFlags) {
	f.tokens.least, f.steps.least = 1, 1
	cmd.Flags().Var(&f.tokens, "max-tokens", "stop once the agent and its sub-agents have used N tokens")
	cmd.Flags().Var(&f.steps, "max-steps", "stop after N replies of the model (default max_steps, or 100)")
}

func addModelFlags(cmd *cobra.Command, model, effort *string) {
	cmd.Flags().Var(textFlag(model), "model", "use the model with this `NAME`; for a built-in agent, provider/model")
	cmd.Flags().Var(textFlag(effort), "effort",
		"how hard the model thinks: a `LEVEL` that it offers, such as low or high")
	addFlagAlias(cmd, "effort", "thinking")
}

// addPermissionFlags adds the flags that say what a coding agent may do.
func addPermissionFlags(cmd *cobra.Command, policy *task.ApprovalPolicy, readOnly *bool) {
	cmd.Flags().Var(choice(policy, "POLICY", task.ApprovalPolicies()...), "approve",
		"answer the coding agent's permission requests: ask (a person; the default), all or none")
	cmd.Flags().BoolVar(readOnly, "read-only", false, "let the coding agent read, and change nothing")
}

func (a *App) agentCommand() *cobra.Command {
	var in api.Ask
	var budget budgetFlags
	var timeout durationFlag
	cmd := &cobra.Command{
		Use:   "agent [flags] MESSAGE",
		Short: "Ask a built-in agent, and print its reply",
		Long: `Send a message to errand's built-in agent, which uses the model in errand.toml,
and print its reply. The conversation, or session, remembers earlier messages.
Ctrl-C cancels the reply and all that it started. A MESSAGE of - is read from
standard input.`,
		Example: `  errand agent "What is in the workspace?"
  errand agent --session-key incident-42 "Have a sub-agent read each log, and sum up"`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if in.Message, err = textOf(cmd, args, "message", in.Message); err != nil {
				return err
			}
			if in.Message, err = a.prompt([]string{in.Message}); err != nil {
				return err
			}
			in.TimeoutMs = time.Duration(timeout).Milliseconds()
			in.MaxTokens = int64(budget.tokens.or(0))
			in.MaxSteps = budget.steps.or(0)
			return a.askAgent(cmd.Context(), in)
		},
	}
	flags := a.jsonFlag(cmd).Flags()
	flags.VarP(textFlag(&in.Message), "message", "m", "the `MESSAGE`, if it is not given as an argument")
	flags.Var(textFlag(&in.AgentID), "agent", "the built-in agent's `NAME` (default main)")
	flags.Var(textFlag(&in.SessionKey), "session-key", "speak in this `SESSION` (default the agent's main one)")
	flags.Var(&timeout, "timeout", "stop after this long, such as 90s or 2h (default 24h)")
	addModelFlags(cmd, &in.Model, &in.Effort)
	addBudgetFlags(cmd, &budget)
	addNoticeFlags(cmd, &in.Common)
	return cmd
}

func (a *App) askAgent(ctx context.Context, in api.Ask) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	following := a.untilInterrupt(ctx)
	t, err := c.Ask(ctx, in)
	if err != nil {
		return err
	}
	id := t.ID
	stop := a.watchForDelays(following, c, t)
	t, err = c.Wait(following, string(id))
	stop()
	switch {
	case err != nil && following.Err() != nil:
		return a.interrupt(ctx, c, id)
	case err != nil:
		return fmt.Errorf("task %s goes on, but cannot be followed: %w", id.Short(), err)
	case t.Status != task.Succeeded:
		return errors.New(describe.Join(describe.Headline(t), t.Error))
	case a.json:
		return printJSON(a.Stdout, replyOf(t))
	}
	for _, line := range append([]string{plain.Text(t.Result())}, t.Files...) {
		if line != "" {
			a.printf("%s\n", line)
		}
	}
	if t.Note != "" {
		a.note("%s", plain.Line(t.Note))
	}
	return nil
}

func (a *App) interrupt(ctx context.Context, c *client.Client, id task.ID) error {
	if _, err := c.Cancel(ctx, string(id), api.Cancel{}); err != nil && !api.HasCode(err, api.CodeConflict) {
		return err
	}
	a.note("cancelled task %s", id.Short())
	return exitCode(exitInterrupted)
}

// agentReply has the shape of OpenClaw's, and adds the task.
type agentReply struct {
	RunID   string `json:"runId"`
	Status  string `json:"status"`
	Summary string `json:"summary"`
	Result  struct {
		Payloads []payload `json:"payloads"`
		Meta     struct {
			DurationMs int64 `json:"durationMs"`
			Aborted    bool  `json:"aborted"`
			AgentMeta  struct {
				SessionID string     `json:"sessionId"`
				Usage     tokenUsage `json:"usage"`
			} `json:"agentMeta"`
		} `json:"meta"`
	} `json:"result"`
	TaskID task.ID   `json:"taskId"`
	Task   task.Task `json:"task"`
}

type payload struct {
	Text     string  `json:"text"`
	MediaURL *string `json:"mediaUrl"`
}

type tokenUsage struct {
	Input  int64 `json:"input"`
	Output int64 `json:"output"`
	Total  int64 `json:"total"`
}

func replyOf(t task.Task) agentReply {
	r := agentReply{RunID: t.RunID, Status: "ok", Summary: "completed", TaskID: t.ID, Task: t}
	r.Result.Payloads = []payload{}
	if t.Result() != "" {
		r.Result.Payloads = append(r.Result.Payloads, payload{Text: t.Result()})
	}
	for _, path := range t.Files {
		r.Result.Payloads = append(r.Result.Payloads, payload{MediaURL: &path})
	}
	meta := &r.Result.Meta
	meta.DurationMs, meta.AgentMeta.SessionID = t.EndedAt.Sub(t.StartedAt).Milliseconds(), t.ChildSessionKey
	meta.AgentMeta.Usage = tokenUsage{t.Usage.InputTokens, t.Usage.OutputTokens, t.Usage.Tokens()}
	return r
}
