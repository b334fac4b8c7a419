package worktrees_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// withModel gives the main agent a model that makes the call whose key is in what it was last told.
func (w world) withModel(calls map[string][2]string) {
	_, agent := w.Model(model.OpenAI, func(r fakemodel.Request) fakemodel.Reply {
		for key, call := range calls {
			if len(r.Results()) == 0 && strings.Contains(r.News(), key) {
				return fakemodel.Call(call[0], call[1])
			}
		}
		return fakemodel.Say("Done.")
	})
	w.Config(agent + settings)
}

func write(path, content string) [2]string {
	return [2]string{"write", `{"path": "` + path + `", "content": "` + content + `"}`}
}

func TestAFailedLandingGoesBackToTheAgentAndNeedsANewLand(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ meanwhile, failure, told, mends, result string }{
		"conflict": {"a.txt", "it conflicts with main in a.txt", "these files:\n> a.txt", "a.txt", "mended\nb"},
		"check":    {"b.txt", "check failed", "> b is broken", "b.txt", "task\nmended"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.withModel(map[string][2]string{"Change a": write("a.txt", `task\n`)})
			id := w.Start("spawn", "--worktree", "--setup", "touch ready.log", "--check",
				"test -e ready.log && ! { grep -q theirs b.txt && echo b is broken; }", "Change a")
			rig.Same(t, "status", w.Wait(id).Status, task.Succeeded)
			w.Until(id, "it is saved", func(t task.Task) bool { return t.Worktree.State == task.WorktreeSaved })
			w.user.Commit("Meanwhile", gitrepo.Files{c.meanwhile: "theirs\n"})

			w.withModel(map[string][2]string{c.told: write(c.mends, `mended\n`)})
			landing := w.Wait(w.Start("tasks", "land", id))
			rig.Has(t, landing.Error, c.failure)
			mending := w.Find("the follow-up", func(t task.Task) bool {
				return t.Status.Terminal() && strings.Contains(landing.Note, t.ID.Short())
			})
			rig.Same(t, "the follow-up's status", mending.Status, task.Succeeded)
			rig.Same(t, "the target meanwhile", w.user.Sh("git log -1 --format=%s"), "Meanwhile")

			w.Run("tasks", "land", "--wait", id)
			rig.Same(t, "what landed", w.user.Sh("cat a.txt b.txt"), c.result)
			rig.Same(t, "the message", w.user.Sh("git log -1 --format=%B"), "Change a\n\nDone.\n\nErrand-Task: "+id[:8])
		})
	}
}

func TestABuiltInAgentSpendsNothingIfItsSetUpFails(t *testing.T) {
	w := newWorld(t)
	w.withModel(nil)
	done := w.Wait(w.Start("spawn", "--worktree", "--setup", "exit 4", "Change a"))
	rig.Same(t, "the end", []string{string(done.Status), done.Error}, []string{"failed", "set-up failed, exit 4"})
	rig.Same(t, "tokens", done.Usage.Tokens(), 0)
}

func TestAnAgentsWorktreeRunsNoSetUpUntilItIsApproved(t *testing.T) {
	t.Parallel()
	for answer, ran := range map[string]bool{"approve": true, "deny": false} {
		t.Run(answer, func(t *testing.T) {
			w := newWorld(t)
			w.user.Commit("Set up", gitrepo.Files{".errand.toml": "setup = 'touch $SCRATCH/ran'"})
			w.withModel(map[string][2]string{"Delegate": {"sessions_spawn", `{"task": "Change a", "worktree": true}`}})
			parent := w.Start("spawn", "Delegate")
			child := w.Find("it asks", func(t task.Task) bool { return t.ApprovalID != "" })
			rig.Same(t, "the set-up ran before the answer", exists(w.scratch.Dir+"/ran"), false)
			w.Run("tasks", answer, string(child.ID))
			w.Wait(parent)
			rig.Same(t, "the set-up ran", exists(w.scratch.Dir+"/ran"), ran)
			for _, left := range w.Tasks() {
				rig.Same(t, left.Text+" has ended", left.Status.Terminal(), true)
			}
		})
	}
}
