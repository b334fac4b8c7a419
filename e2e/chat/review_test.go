package chat_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/testkit/fakeagent"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// startWithProject starts a gateway with no model, whose project "app" is a new repository.
func (w *world) startWithProject(settings string) *gitrepo.Repo {
	repo := gitrepo.New(w.T, gitrepo.Files{"greeting.txt": "hello\n", ".gitignore": fakeagent.MemoryFile})
	w.Env = append(w.Env, "GIT_CONFIG_NOSYSTEM=1", "FAKEAGENT_OFFERS=load")
	settings += "\n[acp.coder]\ncommand = [\"fakeagent\"]\npass_env = [\"FAKEAGENT_OFFERS\"]"
	w.start(nil, fmt.Sprintf("[projects.app]\ndir = %q\nagent = \"coder\"\nworktree = true\n%s\n", repo.Dir, settings))
	return repo
}

// result returns the notice with a text, once the gateway has recorded that it arrived.
func (w *world) result(in chat.Address, text string) (notice message, t task.Task) {
	w.T.Helper()
	t = w.Find("a task says "+text, func(t task.Task) bool {
		return strings.Contains(t.Result(), text) && t.Delivery == task.Delivered
	})
	return w.find(in, "\n\n"+text), t
}

// press has a person press a button, and returns what they are told.
func (w *world) press(p person, on message, label string) string {
	w.T.Helper()
	n := len(w.fake.PressAnswers())
	w.fake.Press(p.id, on, label)
	rig.Eventually(w.T, "the press is answered", func() bool { return len(w.fake.PressAnswers()) > n })
	return w.fake.PressAnswers()[n]
}

func TestFromAMessageThroughACorrectionToLandedWork(t *testing.T) {
	need.Program(t, "bwrap")
	onEach(t, func(t *testing.T, w *world) {
		repo := w.startWithProject("sandbox = true\ncheck = \"grep -q world greeting.txt\"")
		dm, escaped := w.ann.dm, filepath.Join(repo.Dir, "escaped")
		w.write(w.ann, dm, "/do app remember the plan\nsh echo helo world > greeting.txt; touch "+escaped+"; true\n"+
			"say first try")
		first, firstTask := w.result(dm, "first try")
		rig.Same(t, "the buttons", first.Buttons, []string{"Diff", "Land", "Discard"})

		redeliver := w.fake.Send(w.ann.id, dm, draft{
			Text:    "sh echo hello world > greeting.txt\nawait go\nsh rm go\nsay corrected\nrecall",
			ReplyTo: &first,
		})
		rig.Eventually(t, "the agent is at the correction", func() bool {
			text, _ := os.ReadFile(filepath.Join(firstTask.Worktree.Path, "greeting.txt"))
			return string(text) == "hello world\n"
		})
		w.kill()
		repo.At(firstTask.Worktree.Path).Write(gitrepo.Files{"go": ""})
		w.listen()
		redeliver()
		second, secondTask := w.result(dm, "corrected")
		rig.Has(t, second.Text, "the plan", secondTask.Worktree.Commit[:8])

		rig.Has(t, w.press(w.ann, first, "Land"), "Too late", "has changed since it was shown")
		rig.Has(t, w.press(newPerson(w.fake), second, "Land"), "not allowed")
		w.press(w.ann, second, "Diff")
		w.find(dm, "-hello\n+hello world")
		rig.Same(t, "the file before the press", repo.Read("greeting.txt"), "hello\n")

		rig.Same(t, "the answer", w.press(w.ann, second, "Land"), "Landing.")
		w.kill()
		w.listen()
		rig.Has(t, w.press(w.bob, second, "Discard"), "Too late")
		landing := w.delivery(string(w.Find("the landing", task.Task.IsLanding).ID), task.Delivered)
		rig.Same(t, "its status", landing.Status, task.Succeeded)
		rig.Same(t, "the repository", repo.Files(), gitrepo.Files{
			"greeting.txt": "hello world\n",
			".gitignore":   fakeagent.MemoryFile,
		})
		tasks := w.Tasks()
		rig.Same(t, "the number of tasks", len(tasks), 3)
		rig.Same(t, "one ran unconfined", slices.ContainsFunc(tasks, func(t task.Task) bool { return !t.Sandboxed }),
			false)
		rig.Has(t, w.Run("tasks", "events", string(secondTask.ID)), "Land pressed by ", secondTask.Worktree.Commit[:8])
	})
}

func TestInASlackThreadAMessageAnswersTheNoticeBeforeIt(t *testing.T) {
	w := on(t, "slack")
	repo := w.startWithProject("")
	thread := w.thread()
	w.write(w.ann, thread, "/do app sh echo a > new.txt\nsay first try\nstop end_turn") // A quote follows.
	w.result(thread, "first try")
	w.write(w.ann, thread, "sh echo b > new.txt\nsay corrected")
	notice, done := w.result(thread, "corrected")

	rig.Same(t, "the answer", w.press(w.bob, notice, "Discard"), "Discarded.")
	rig.Has(t, w.press(w.ann, notice, "Land"), "Too late")
	w.find(thread, "discarded commit "+done.Worktree.Commit[:8])
	rig.Same(t, "the branches", repo.Sh("git branch --list "+done.Worktree.Branch), "")
}

func TestAReplyToAFailureGivesTheAgentItsRecord(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.startWithWorkspace("")
		// The address is the person's, which on Slack and Discord is not that of their chat.
		to := chat.Address{To: w.ann.id}
		if w.fake.Channel() == "discord" {
			to.To = "user:" + to.To
		}
		id := w.Start(w.to(to, "run", "--", "sh", "-c", "echo disk $((6*7)) is full; exit 3")...)
		failed := w.delivery(id, task.Delivered)
		got, _ := w.shown(draft{Text: "what should I do about this?", ReplyTo: &w.in(w.ann.dm)[0]})
		rig.Has(t, got.News(), "what should I do about this?", "taskId: "+string(failed.ID), "disk 42 is full")
	})
}
