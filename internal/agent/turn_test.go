package agent

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got, cmpopts.EquateEmpty())
	if diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// turnFrom returns a turn that began with the message numbered first.
func turnFrom(first int, history []task.Message) *turn {
	return &turn{history: history, session: session.Session{Turn: &session.Turn{ID: "turn", First: int64(first)}}}
}

func TestAResumedTurnMakesOnlyTheCallsThatHaveNoResult(t *testing.T) {
	both := task.Message{Role: task.RoleAssistant, Calls: []task.ToolCall{{ID: "a"}, {ID: "b"}}}
	history := transcript(user("go"), calling("b", "read"), output("b", "from an earlier step"), both, output("a", ""))
	_, calls := turnFrom(1, history).pendingCalls()
	same(t, "the calls", calls, []task.ToolCall{{ID: "b"}})

	_, calls = turnFrom(6, transcript(append(history, user("never mind"))...)).pendingCalls()
	same(t, "the calls of a later turn", calls, nil)
}

func TestATurnYieldsOnlyIfTheCallWorkedAndNothingCameSince(t *testing.T) {
	asked, refused := calling("1", yieldTool), output("1", "nothing to wait for")
	refused.Failed = true
	for name, c := range map[string]struct {
		history []task.Message
		want    bool
	}{
		"yielded":      {transcript(asked, output("1", "")), true},
		"not yet run":  {transcript(asked), false},
		"refused":      {transcript(asked, refused), false},
		"steered":      {transcript(asked, output("1", ""), user("one more thing")), false},
		"another tool": {transcript(calling("1", "read"), output("1", "")), false},
	} {
		same(t, name, turnFrom(1, c.history).yielded(), c.want)
	}
}

func TestARepeatedCallGetsTheSameTaskID(t *testing.T) {
	first, resumed, other := turnFrom(1, nil), turnFrom(1, nil), turnFrom(1, nil)
	other.session.Turn.ID = "another turn"
	id := first.idFor("2 call")
	same(t, "after a resume", resumed.idFor("2 call"), id)
	if first.idFor("4 call") == id || other.idFor("2 call") == id {
		t.Errorf("another call has the id %s too", id)
	}
}

func TestATasksResultIsItsLastAnswerAfterItsChildrenEnded(t *testing.T) {
	outcome := func(id task.ID) task.Message { return task.Message{Role: task.RoleTask, About: id} }
	thinking := calling("1", "read")
	thinking.Text = "let me look"
	for name, c := range map[string]struct {
		messages []task.Message
		want     Reply
	}{
		"words beside a call":     {transcript(user("go"), thinking), Reply{}},
		"an interim reply":        {transcript(assistant("started"), outcome("child"), assistant("")), Reply{}},
		"the reply after a child": {transcript(assistant("a"), outcome("child"), assistant("b")), Reply{Text: "b"}},
		"silence after a command": {
			transcript(assistant("a"), outcome("command"), assistant("NO_REPLY")), Reply{Text: "a", Silent: true},
		},
		"a follow-up": {transcript(assistant("a"), user("and?"), assistant("b")), Reply{Text: "a\n\nb"}},
	} {
		same(t, name, answerIn(c.messages, []task.Task{{ID: "child"}}), c.want)
	}
}
