package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

// result returns how a task ends, given the transcript up to its last reply.
func (t *turn) result(ctx context.Context, transcript []task.Message) (end task.Ending, err error) {
	var children []task.Task
	if t.mayHaveChildren() {
		if children, err = t.Ledger.Children(ctx, t.taskID); err != nil {
			return end, err
		}
		children = slices.DeleteFunc(children, func(c task.Task) bool { return c.IsExecCall() })
	}
	var outputs, troubles []string
	for _, child := range children {
		if child.Status.Failure() {
			troubles = append(troubles, describe.Notice(child))
		} else if child.Status == task.Succeeded && child.Result() != "" {
			outputs = append(outputs, child.Result())
		}
	}
	began := cmp.Or(t.task.AttemptStartedAt, t.task.StartedAt)
	reply := answerIn(slices.DeleteFunc(transcript, func(m task.Message) bool {
		stored := m.Seq != 0
		return stored && m.Seq < t.session.Turn.First && (m.TaskID != t.taskID || m.At < began)
	}), children)
	files, err := t.attachments(ctx, reply.Files)
	if err != nil {
		troubles = append(troubles, err.Error())
	}

	end = task.Ending{Status: task.Succeeded, Summary: reply.Text, Note: t.oneLine(strings.Join(troubles, "; "))}
	runtime := t.task.Runtime
	switch {
	case end.Summary != "" || len(files) > 0:
	case troubles != nil:
		end.Status, end.Error, end.Note = task.Failed, describe.Join("it gave no result of its own", end.Note), ""
	case outputs != nil && runtime != task.CLI:
		end.Summary = strings.Join(outputs, "\n\n")
	case runtime == task.Cron, reply.Silent && runtime == task.CLI:
	case reply.Silent:
		end.Status, end.Error = task.Failed, "it ended without a result"
	default:
		end.Status, end.Error = task.Failed, "the model's reply was empty, so there is no result"
	}
	// A media task that has a destination sends its own files there.
	end.Files = slices.DeleteFunc(files, func(f string) bool { return t.task.Origin != nil && home.MadeBy(f) != "" })
	return end, nil
}

// answerIn returns the answer in a task's messages. Only a message that calls no tool
// can be one, and not if the outcome of one of the awaited tasks came after it: it was
// then an interim reply. A follow-up's answer is added to the one before.
func answerIn(messages []task.Message, awaited []task.Task) Reply {
	var earlier, last Reply
	for _, m := range messages {
		switch {
		case m.Role == task.RoleUser:
			earlier, last = earlier.plus(last), Reply{}
		case m.Role == task.RoleTask && slices.ContainsFunc(awaited, func(t task.Task) bool { return t.ID == m.About }):
			earlier, last = Reply{}, Reply{}
		case m.Role != task.RoleAssistant || len(m.Calls) > 0:
		default:
			next := ReadReply(m.Text)
			if next.Text != "" || len(next.Files) > 0 {
				last = next
			} else {
				last.Silent = next.Silent
			}
		}
	}
	return earlier.plus(last)
}

func (r Reply) plus(next Reply) Reply {
	return Reply{strings.TrimSpace(r.Text + "\n\n" + next.Text), slices.Concat(r.Files, next.Files), next.Silent}
}
