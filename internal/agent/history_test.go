package agent

import (
	"fmt"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/task"
)

// transcript numbers messages from 1.
func transcript(messages ...task.Message) []task.Message {
	for i := range messages {
		messages[i].Seq = int64(i + 1)
	}
	return messages
}

func user(text string) task.Message      { return task.Message{Role: task.RoleUser, Text: text} }
func assistant(text string) task.Message { return task.Message{Role: task.RoleAssistant, Text: text} }

func calling(id, tool string) task.Message {
	return task.Message{Role: task.RoleAssistant, Calls: []task.ToolCall{{ID: id, Name: tool}}}
}

func output(id, text string) task.Message {
	return task.Message{Role: task.RoleTool, CallID: id, Text: text}
}

// longChat returns earlier turns that each use a tool, and then a new question.
func longChat(turns int) []task.Message {
	var all []task.Message
	for i := range turns {
		id := fmt.Sprint("call", i)
		all = append(all, user(fmt.Sprint("question ", i)), calling(id, "read"),
			output(id, strings.Repeat("text ", 40)), assistant("answer"))
	}
	return transcript(append(all, user("the new question"))...)
}

func TestAHistoryIsCutOnlyWhereAnInputBegins(t *testing.T) {
	history := longChat(30)
	turn := turnFrom(len(history), history)
	for room := 50; room < 3000; room += 37 {
		sent := turn.fit(room)
		if countTokens(sent) > room || sent[0].Role != model.User || sent[len(sent)-1].Text != "the new question" {
			t.Fatalf("in %d tokens, sent %d, from %+v to %+v", room, countTokens(sent), sent[0], sent[len(sent)-1])
		}
	}
}

func TestTheStartOfALongHistorySeldomMoves(t *testing.T) {
	starts := map[string]bool{}
	const turns = 100
	for i := range turns {
		history := longChat(200 + i)
		starts[turnFrom(len(history), history).fit(8000)[0].Text] = true
	}
	if len(starts) > turns/5 {
		t.Errorf("%d turns began at %d places, and each new one voids the provider's cache", turns, len(starts))
	}
}

func TestOldOutputsAreShortenedBeforeNewOnesAndAPersonsWordsNever(t *testing.T) {
	long := strings.Repeat("word ", 2000)
	history := transcript(user(long), calling("1", "read"), output("1", long), calling("2", "read"), output("2", long))
	turn, each := turnFrom(1, history), countTokens(forModel(history[:1]))
	for _, c := range []struct {
		room               int
		oldWhole, newWhole bool
	}{{each * 4, true, true}, {each * 5 / 2, false, true}, {each * 3 / 2, false, false}, {0, false, false}} {
		sent := turn.fit(c.room)
		if sent[0].Text != long || (sent[2].Text == long) != c.oldWhole || (sent[4].Text == long) != c.newWhole {
			t.Errorf("in %d tokens, the texts have %d, %d and %d bytes", c.room, len(sent[0].Text),
				len(sent[2].Text), len(sent[4].Text))
		}
	}
}

func TestAModelSeesNoNoticeAndCanTellEventsFromPeople(t *testing.T) {
	var texts []string
	for _, m := range forModel([]task.Message{
		user("hello"), {Role: task.RoleNotice, Text: "for people"}, {Role: task.RoleTask, Text: "done"},
		{Role: task.RoleSystem, Text: "noon"},
	}) {
		texts = append(texts, m.Text)
	}
	same(t, "the texts", texts, []string{"hello", "System: [task event] done", "System: noon"})
}
