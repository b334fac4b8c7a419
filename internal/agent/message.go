package agent

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func messageTool() Tool {
	return NewTool("message",
		"Send a message or files to this conversation now. If that says it all, end your turn with NO_REPLY.",
		message).when(inConversation)
}

// inConversation is false for a sub-agent, whose words reach only its parent.
func inConversation(t *turn) bool { return t.task == nil || !t.task.IsSubagent() }

type messageArgs struct {
	Action      string   `json:"action,omitempty" enum:"send"`
	Message     string   `json:"message,omitempty"`
	Attachments []string `json:"attachments,omitempty" doc:"Paths of files."`
	// OpenClaw's other names, which prompts that were written for it use.
	Media   string `json:"media,omitempty" hidden:"true"`
	Caption string `json:"caption,omitempty" hidden:"true"`
	Channel string `json:"channel,omitempty" hidden:"true"`
	Target  string `json:"target,omitempty" hidden:"true"`
}

func message(ctx context.Context, c *Call, a messageArgs) (Result, error) {
	if _, err := choose("action", a.Action, "send"); err != nil {
		return Result{}, err
	}
	if !inConversation(c.turn) {
		return Result{}, errors.New("a sub-agent cannot send messages; put it in your result")
	}
	route, here := c.Route(), task.Route{}
	if route != nil {
		here = *route
	}
	_, target, _ := strings.Cut(a.Target, ":")
	if a.Channel != "" && !strings.EqualFold(a.Channel, here.Channel) ||
		a.Target != "" && a.Target != here.To && (target == "" || target != here.To) {
		return Result{}, errors.New("you can only send to this conversation; leave channel and target out")
	}
	reply := ReadReply(cmp.Or(a.Message, a.Caption))
	if a.Media != "" {
		reply.Files = append(reply.Files, a.Media)
	}
	files, err := c.attachments(ctx, append(reply.Files, a.Attachments...))
	if err != nil {
		return Result{}, err
	}
	if reply.Text == "" && len(files) == 0 {
		return Result{}, errors.New("there is nothing to send; give a message or attachments")
	}
	result := Result{Text: `{"status":"sent"}`}
	result.effects.Messages = []task.Message{{
		Role: task.RoleNotice, Notice: task.NoticeSent, Files: files,
		Text: strings.TrimSpace(reply.Text + "\n" + strings.Join(files, "\n")),
	}}
	if route != nil {
		result.effects.Outgoing = &ledger.Content{To: route.Origin, Text: reply.Text, Files: files}
	}
	return result, nil
}
