package agent

import (
	"cmp"
	_ "embed"
	"fmt"
	"strings"

	"github.com/errand-run/errand/task"
)

// The parts of the system prompt.
var (
	//go:embed prompts/basics.txt
	basics string
	//go:embed prompts/task.txt
	inTask string
	//go:embed prompts/chat.txt
	inChat string
	//go:embed prompts/group.txt
	inGroup string
	//go:embed prompts/memory.txt
	keepMemory string
)

// instructions returns the system prompt. It stays the same through a turn, even past midnight or an
// edit of AGENTS.md, because any change would void the provider's cache and the model's thinking so far.
func (t *turn) instructions() string {
	if t.system != "" {
		return t.system
	}
	began := t.Ledger.Now()
	own := t.ownMessages()
	if len(own) > 0 {
		began = own[0].At
	}
	var b strings.Builder
	b.WriteString(basics)
	if t.session.Kind == task.SessionTask {
		b.WriteString(inTask)
	} else {
		b.WriteString(inChat)
	}
	route := t.session.Turn.Route
	if route != nil && route.Group {
		b.WriteString(inGroup)
	}
	fmt.Fprintf(&b, "\nToday is %s. Your workspace is %s, and commands run in %s.\n", t.agent.Day(began.Time()),
		t.workspace, t.dir())
	notes, _ := ReadNotes(t.agentWorkspace, "AGENTS.md", t.Config().Confines(t.agent))
	if notes != "" { // Most workspaces have none.
		b.WriteString("\nThe workspace's AGENTS.md:\n\n" + t.secrets().Hide(notes))
	}
	if t.isPrivate() {
		memory, _ := ReadNotes(t.workspace, memoryFile, t.IsConfined()) // There may be none yet.
		b.WriteString("\n" + keepMemory + t.secrets().Hide(cmp.Or(memory, "It is empty so far.")) + "\n")
	}
	projects := t.Config().ProjectNames()
	if len(projects) > 0 && !t.IsSandboxedTask() {
		b.WriteString("\nsessions_spawn takes these projects: " + strings.Join(projects, ", ") + ".\n")
	}
	b.WriteString(t.mcpProblems)
	t.system = b.String()
	return t.system
}
