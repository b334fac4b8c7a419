package fleet_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand-run/errand/internal/external/media"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/fakechat/faketelegram"
	"github.com/errand-run/errand/internal/testkit/fakemedia"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// think gives nodes one model, and returns the lines for it, which end within [agents.main].
func think(script func(fakemodel.Request) fakemodel.Reply, nodes ...node) string {
	_, lines := nodes[0].Model(model.OpenAI, script)
	for _, n := range nodes[1:] {
		n.Setenv("TEST_MODEL_KEY", fakemodel.Key)
	}
	return lines
}

func TestATurnGoesOnFromItsTranscriptOnAnotherNode(t *testing.T) {
	f := newFleet(t)
	a, b := f.add("a", ""), f.add("b", "")
	var asked atomic.Int32
	late := make(chan struct{})
	agent := think(func(r fakemodel.Request) fakemodel.Reply {
		switch {
		case r.Step() == 0, r.Step() == 1 && asked.Add(1) > 1:
			return fakemodel.Call("exec", fmt.Sprintf(`{"command": "echo $WHERE $MODE >> %s/ran"}`, f.dir))
		case r.Step() == 1:
			<-late
			return fakemodel.Say("an answer from the past")
		}
		return fakemodel.Say("all done")
	}, a, b) + "exec = 'allow'\n"
	a.configure(patient + agent)
	b.configure(hasty + agent)
	id := b.Start("spawn", "--env", "MODE=kept", "work")
	rig.Eventually(t, "the model is asked again", func() bool { return asked.Load() == 1 })
	a.Run("gateway", "start")
	f.awaitKey(a)
	thaw := b.freeze()
	close(late)

	done := a.Wait(id)
	rig.Same(t, "the outcome", []string{done.Result(), done.Node}, []string{"all done", "a"})
	rig.Same(t, "its commands", f.lines("ran"), []string{"b kept", "a kept"})
	thaw()
	a.Wait(a.Start("run", "--on", "b", "--", "true"))
	rig.Lacks(t, a.Run("tasks", "logs", id), "from the past")
	rig.Has(t, a.history(id), "it goes on elsewhere")
}

// awaitKey returns once a node can open what others have sealed.
func (f fleet) awaitKey(n node) {
	n.Wait(n.Start("run", "--on", n.name, "--", "true"))
	db := ledgertest.Dial(f.t, f.url)
	rig.Eventually(f.t, "the node has every key", func() (has bool) {
		must(f.t, db.QueryRowContext(f.t.Context(), `SELECT NOT EXISTS (SELECT key_id FROM node_keys
			EXCEPT SELECT key_id FROM node_keys JOIN nodes ON reader = public_key WHERE name = $1)`, n.name).Scan(&has))
		return has
	})
}

func TestOneNodeHoldsAChatAndSendsAnothersMedia(t *testing.T) {
	f := newFleet(t)
	a, b := f.add("a", ""), f.add("b", "")
	bot, painter := faketelegram.New(), fakemedia.New(t)
	t.Cleanup(bot.Close)
	ann, dm := bot.User()
	var turns atomic.Int32
	settings := think(func(r fakemodel.Request) fakemodel.Reply {
		switch {
		case strings.Contains(r.News(), "hello"):
			turns.Add(1)
			return fakemodel.Say("re " + r.News())
		case r.Step() == 0:
			return fakemodel.Call("image_generate", `{"prompt": "a chart"}`)
		}
		return fakemodel.Say("painted")
	}, a, b) + fmt.Sprintf(
		"image_model = 'fal/fal-ai/flux/schnell'\n[providers.fal]\napi_key_env = 'FAL_KEY'\nbase_url = %q\n",
		painter.Fal().BaseURL) +
		fmt.Sprintf("[channels.telegram]\nbase_url = %q\nallow_from = [%q]\n", bot.Account().BaseURL, ann)
	for _, n := range []node{a, b} {
		n.Setenv("TELEGRAM_BOT_TOKEN", bot.Account().Token)
		n.Setenv("FAL_KEY", fakemedia.Key)
	}
	a.configure(hasty + settings)
	b.configure(patient + settings)
	a.Run("gateway", "start")
	a.awaitDuty("telegram")
	b.Run("gateway", "start")
	posted := func(what string, ok func(fakechat.Message) bool) {
		t.Helper()
		rig.Eventually(t, what+" is posted", func() bool { return slices.ContainsFunc(bot.Messages(), ok) })
	}

	id := a.Start("spawn", "--on", "b", "--channel", "telegram", "--to", dm.To, "paint")
	posted("the file", func(m fakechat.Message) bool { return bytes.Equal(m.File, fakemedia.File(media.Image, 0)) })
	rig.Same(t, "who painted",
		a.Find("the media job", func(t task.Task) bool { return t.ParentTaskID == task.ID(id) }).Node, "b")

	bot.Say(ann, dm, "hello 1", false)
	posted("an answer", func(m fakechat.Message) bool { return strings.Contains(m.Text, "hello 1") })
	a.KillGateway()
	bot.Say(ann, dm, "hello 2", false)
	posted("the next answer", func(m fakechat.Message) bool { return strings.Contains(m.Text, "hello 2") })
	rig.Same(t, "turns", turns.Load(), 2)
}

func TestAChatStopsWhatAnotherNodeRuns(t *testing.T) {
	f := newFleet(t)
	a, b := f.add("a", ""), f.add("b", "")
	bot := faketelegram.New()
	t.Cleanup(bot.Close)
	ann, dm := bot.User()
	asked, never := make(chan struct{}), make(chan struct{})
	settings := "[tasks]\nsweep_every = '1s'\n" + think(func(r fakemodel.Request) fakemodel.Reply {
		if !strings.Contains(r.News(), "hello") {
			close(asked)
			<-never
		}
		return fakemodel.Say("I am free")
	}, a, b) + "exec = 'allow'\nworkspace = '" + f.dir + "'\n"
	t.Cleanup(func() { close(never) })
	a.configure(settings)
	a.Run("gateway", "start")
	a.awaitDuty("sessions")
	b.Setenv("TELEGRAM_BOT_TOKEN", bot.Account().Token)
	b.configure(settings + fmt.Sprintf("[channels.telegram]\nbase_url = %q\nallow_from = [%q]\n", bot.Account().BaseURL,
		ann))
	b.Run("gateway", "start")
	b.Run("nodes", "drain", "b")
	say := func(text, answer string) {
		t.Helper()
		bot.Say(ann, dm, text, false)
		rig.Eventually(t, "the chat is told "+answer, func() bool {
			return slices.ContainsFunc(bot.Messages(), func(m fakechat.Message) bool {
				return strings.Contains(m.Text, answer)
			})
		})
	}

	bot.Say(ann, dm, "think for ever", false)
	rig.Receive(t, "the request to the model", asked)
	say("/stop", "Stopped the agent")
	say("hello", "I am free")

	say("/acp spawn fake", "now goes to fake")
	bot.Say(ann, dm, "pid", false)
	done := a.Wait(string(a.Find("the agent's task", func(t task.Task) bool { return t.Runtime == task.ACP }).ID))
	pid, err := strconv.Atoi(done.Result())
	must(t, err)
	agent, alive := proc.Find(pid)
	rig.Same(t, "the agent is kept on the other node", alive && done.Node == "a", true)
	say("/acp close", "Closed the session")
	rig.Eventually(t, "the agent is gone", func() bool { return !agent.Alive() })

	// As when the other node has pruned the session and its task.
	a.Run("gateway", "stop")
	dirs := func() int { found, _ := filepath.Glob(filepath.Join(a.Root, "sessions", "*")); return len(found) }
	rig.Same(t, "directories of kept agents", dirs(), 1)
	f.sql(`DELETE FROM task_runs WHERE runtime = 'acp'`)
	f.sql(`DELETE FROM sessions WHERE kind = 'acp'`)
	a.Run("gateway", "start")
	rig.Eventually(t, "its directory is gone", func() bool { return dirs() == 0 })
}
