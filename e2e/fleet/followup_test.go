package fleet_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakeagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestAnAgentsConversationGoesOnOnItsNode(t *testing.T) {
	f := newFleet(t)
	a, b := f.start("a", ""), f.add("b", "")
	must(t, os.WriteFile(filepath.Join(f.dir, fakeagent.NewsFile), []byte("limit 1\nsteered\nrecall"), 0o600))
	id := a.Start("spawn", "--acp", "fake", "--cwd", f.dir, "--retry", "1", "--env", "FAKEAGENT_OFFERS=resume",
		"--env", "FAKEAGENT_STEERS=1", "remember tea\nsh touch began\nawait go\nerror broken")
	a.Until(id, "it runs", func(t task.Task) bool { return t.ToolUseCount != nil })
	b.Run("gateway", "start")
	f.awaitKey(b)
	f.touch("go")
	rig.Eventually(t, "its last shim has the prompt", func() bool {
		return strings.Count(a.Run("tasks", "logs", "--transcript", id), `"type":"prompt"`) == 3
	})
	b.Run("tasks", "reply", id, "hello")
	done := b.Wait(id)
	rig.Same(t, "the outcome", []string{done.Result(), done.Node}, []string{"steered: hello\nI remember tea", "a"})
	rig.Has(t, b.Run("tasks", "logs", id), "usage limit", "I remember tea")

	for range 3 {
		done = b.Wait(b.Start("tasks", "reply", string(done.ID), "recall"))
		rig.Same(t, "the reply", []string{done.Result(), done.Node, done.Note}, []string{"I remember tea", "a", ""})
	}
}
