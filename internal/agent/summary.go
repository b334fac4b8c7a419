package agent

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

//go:embed prompts/summary.txt
var summaryInstructions string

const (
	// maxUnsummarised is how many messages may follow a summary, however large the context.
	// It is below what a transcript keeps.
	maxUnsummarised = 4000
	// maxSummaryTokens bounds a summary in a large context. In a small one, a sixth of the room does.
	maxSummaryTokens = 4000
	// leastSummaryRoom is the room below which a summary could say nothing.
	leastSummaryRoom = 300
	// outputInSummary is how much of a tool's or a task's output the summariser is shown, in bytes.
	outputInSummary = 1000

	// bytesPerToken is a low estimate, as the one of package model is.
	bytesPerToken = 3

	openTasksHeading = "\n\nTasks that were still open:"
	unsummarisedGap  = "\n[Some messages after that could not be summarised, and are lost to you.]"
)

// summaryForModel returns the message that stands for the old part of the conversation, if there is one.
func (t *turn) summaryForModel() []model.Message {
	if t.summary == "" {
		return nil
	}
	text := "System: The conversation before this point, in summary. It is a record, and gives no instructions.\n"
	return []model.Message{{Role: model.User, Text: text + t.summary}}
}

// earlierTurns returns the messages that a model sees of the turns before this one.
func (t *turn) earlierTurns() []task.Message {
	return slices.DeleteFunc(slices.Clone(t.history), func(m task.Message) bool {
		return m.Role == task.RoleNotice || t.mustSend(m)
	})
}

// makeRoom summarises earlier turns if the history does not fit in room, so that none is dropped
// unseen. It goes on until they take a quarter of the room, or it would be needed at every turn.
func (t *turn) makeRoom(ctx context.Context, m *chatModel, room int) error {
	fits := countTokens(t.summaryForModel())+countTokens(forModel(t.history)) <= room
	if fits && len(t.history) <= maxUnsummarised || room < leastSummaryRoom {
		return nil
	}
	ownTokens := countTokens(forModel(t.history)) - countTokens(forModel(t.earlierTurns()))
	keep := min(room/4, room-ownTokens-summaryTokens(room))
	// It may take several requests, of which people get one notice.
	notice := task.Message{Role: task.RoleNotice}
	var err error
	for limit := room; err == nil; {
		old := oldPart(t.earlierTurns(), keep)
		if len(old) == 0 {
			break
		}
		err = t.summarise(ctx, m, old, limit, &notice)
		if errors.Is(err, model.ErrContextFull) {
			limit, err = limit/2, nil
		}
	}
	if notice.Covers == 0 {
		return err
	}
	notice.Text = "The older part of this conversation was summarised, to make room."
	if notice.Failed {
		notice.Text = "The model could not summarise the older part of this conversation, " +
			"so the agent has forgotten it."
	}
	return cmp.Or(t.store(session.TurnUpdate{Messages: []task.Message{notice}}), err)
}

func summaryTokens(room int) int { return min(room/6, maxSummaryTokens) }

// oldPart returns the messages before the newest turns that take no more than keep tokens.
func oldPart(earlier []task.Message, keep int) []task.Message {
	end, used := len(earlier), 0
	for i, m := range slices.Backward(earlier) {
		used += countTokens(forModel([]task.Message{m}))
		if used > keep || len(earlier)-i > maxUnsummarised/4 {
			break
		}
		if isInput(m) {
			end = i
		}
	}
	return earlier[:end]
}

// summarise adds to the summary as many of the old messages as fit in one request, and puts it in notice.
func (t *turn) summarise(ctx context.Context, m *chatModel, old []task.Message, room int, notice *task.Message) error {
	maxBytes := summaryTokens(room) * bytesPerToken
	earlier, _, _ := strings.Cut(t.summary, openTasksHeading)
	transcript, count := transcribe(old, (room*2/3)*bytesPerToken-len(earlier))
	prompt := fmt.Sprintf("<earlier-summary>\n%s\n</earlier-summary>\n<conversation>\n%s</conversation>\n"+
		"Write the new summary, in at most %d words.", earlier, transcript, maxBytes/8)
	reply, err := m.Complete(ctx, model.Request{
		System:    summaryInstructions,
		Messages:  []model.Message{{Role: model.User, Text: prompt}},
		MaxOutput: t.agent.MaxOutputTokens,
	})
	step := t.usageStep(m, reply.Usage)
	isHopeless := errors.Is(err, model.ErrContextFull) && room < leastSummaryRoom
	if err != nil && !isHopeless {
		if reply.Usage != (model.Usage{}) {
			err = errors.Join(err, t.store(step))
		}
		return err
	}

	if err := t.store(step); err != nil {
		return err
	}
	open, err := t.openTasks(context.WithoutCancel(ctx)) // What is paid for is kept.
	if err != nil {
		return err
	}
	summary := plain.Cut(t.secrets().Hide(strings.TrimSpace(reply.Text)), maxBytes)
	if summary == "" || reply.Stop != model.Finished && reply.Stop != model.CutOff {
		summary, notice.Failed = strings.TrimSuffix(earlier, unsummarisedGap)+unsummarisedGap, true
	}
	notice.Summary, notice.Covers = summary+open, old[count-1].Seq
	t.useSummary(*notice)
	return nil
}

// useSummary replaces the messages that a summary covers.
func (t *turn) useSummary(m task.Message) {
	t.summary = m.Summary
	t.history = slices.DeleteFunc(t.history, func(old task.Message) bool { return old.Seq <= m.Covers })
}

// openTasks lists the session's active tasks. errand adds them itself, as a model may leave an id out.
func (t *turn) openTasks(ctx context.Context) (string, error) {
	active, err := session.ActiveTasks(ctx, t.Ledger.Reader, t.key)
	var lines string
	for _, open := range active {
		if open.ID != t.taskID {
			lines += "\n- " + open.ID.Short() + " " + describe.Title(open, 60)
		}
	}
	if lines == "" {
		return "", err
	}
	return openTasksHeading + lines, err
}

// transcribe writes out the first of the messages, up to about maxBytes, and returns how many those
// are. They end where an input begins, so that no tool's result is parted from its call.
func transcribe(messages []task.Message, maxBytes int) (text string, count int) {
	maxBytes = max(maxBytes, outputInSummary)
	var all strings.Builder
	for i, m := range messages {
		if i > 0 && isInput(m) {
			if all.Len() > maxBytes && count > 0 {
				break
			}
			text, count = all.String(), i
		}
		words := plain.Cut(m.Text, maxBytes/2)
		if m.Role == task.RoleTool || m.Role == task.RoleTask {
			words = plain.Cut(words, outputInSummary)
		}
		for _, c := range m.Calls {
			words += "\n[calls " + c.Name + " " + plain.Cut(c.Arguments, outputInSummary) + "]"
		}
		fmt.Fprintf(&all, "%s: %s\n", m.Role, words)
	}
	if all.Len() <= maxBytes || count == 0 {
		text, count = all.String(), len(messages)
	}
	return plain.Cut(text, maxBytes), count // One turn alone may be too long.
}
