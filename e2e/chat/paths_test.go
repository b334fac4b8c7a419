package chat_test

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/external/media"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/fakemedia"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// shapes returns the texts of messages, with any one task's id and time taken out.
func shapes(messages []message) []string {
	all := texts(messages)
	for i := range all {
		all[i] = regexp.MustCompile(`\b[0-9a-f]{8}\b| after [0-9.]+m?s`).ReplaceAllString(all[i], "")
	}
	return all
}

func TestEachPathUnderEachPolicy(t *testing.T) {
	t.Parallel()
	const (
		running, ended = "Task  (job) is running", "Task  (job) succeeded: exit 0: built"
		answer         = "here is the built"
	)
	for _, c := range []struct {
		path, policy string
		posted       []string
		events       int // that the session hears
		delivery     task.DeliveryStatus
	}{
		{"direct", "done_only", []string{ended}, 0, task.Delivered},
		{"direct", "state_changes", []string{running, ended}, 0, task.Delivered},
		{"direct", "silent", nil, 0, task.DeliveryNotApplicable},
		{"group", "done_only", []string{answer}, 1, task.Delivered},
		{"group", "state_changes", []string{running, answer}, 1, task.Delivered},
		{"group", "silent", nil, 0, task.DeliveryNotApplicable},
		{"queue", "done_only", nil, 1, task.DeliverySessionQueued},
		{"queue", "state_changes", nil, 2, task.DeliverySessionQueued},
		{"queue", "silent", nil, 0, task.DeliveryNotApplicable},
	} {
		t.Run(c.path+"/"+c.policy, func(t *testing.T) {
			w := on(t, "slack")
			w.start(delegator(nil, retell), "")
			place, key := w.ann.dm, "agent:main:slack:direct:"+w.ann.dm.To
			flags := []string{"--channel", "slack"} // The rest is the session's last route.
			switch c.path {
			case "group":
				place = w.thread()
				key, flags = "agent:main:slack:channel:"+place.To+":thread:"+place.Thread, nil
			case "queue":
				key, flags = "main", nil
			}
			w.ask(w.ann, place, "hello")
			id := w.Start(append(append([]string{"run", "--label", "job", "--session-key", key, "--notify", c.policy},
				flags...),
				"--", "sh", "-c", "until [ -e go ]; do sleep 0.02; done; echo built")...)
			if c.policy == "state_changes" && c.path == "queue" {
				rig.Eventually(t, "the session hears of the start", func() bool { return len(w.model.Requests()) == 2 })
			}
			w.touch("go")
			w.Wait(id)
			w.delivery(id, c.delivery)
			if c.events > 0 {
				w.idle(key)
			}
			got := shapes(w.all(place)[1:])
			if len(got) > 1 {
				got[0] = strings.TrimSuffix(got[0], ": built") // An edit may have got in before the end.
			}
			rig.Same(t, "what was posted", got, c.posted)
			rig.Same(t, "wakes", len(w.model.Requests())-1, c.events)
		})
	}
}

func TestAGroupGetsTheAgentOrElseAPlainNotice(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		onEvent  reply
		posted   []string
		delivery task.DeliveryStatus
	}{
		"silence is an answer": {say("NO_REPLY"), []string{"on it"}, task.DeliverySessionQueued},
		"a failed turn": {
			fakemodel.Fail(400, 0), []string{"on it", "Task  (it) succeeded\n\nresult of it"}, task.Delivered,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, slow := on(t, "discord"), newGate()
			w.start(delegator(slow, always(c.onEvent)), "")
			thread := w.thread()
			w.ask(w.ann, thread, "do it")
			slow.open()
			child := w.Wait(w.labelled("it"))
			w.idle(child.RequesterSessionKey)
			rig.Same(t, "what was posted", shapes(w.all(thread)), c.posted)
			w.delivery(string(child.ID), c.delivery)
		})
	}
}

func TestAResultForASessionReachesItsChatThoughTheModelFails(t *testing.T) {
	w := on(t, "telegram")
	w.start(delegator(nil, always(fakemodel.Fail(400, 0))), "")
	w.ask(w.ann, w.ann.dm, "hello")
	key := "telegram:direct:" + w.ann.id
	w.Wait(w.Start("run", "--label", "job", "--session-key", key, "--", "echo", "built"))
	w.idle(key)
	rig.Same(t, "what was posted", shapes(w.all(w.ann.dm)[1:]), []string{"Task  (job) succeeded: exit 0: built"})
}

func TestThePolicyChangesWhileATaskRuns(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "")
	woken := w.acp(w.ann.dm, "await go\nsay woken", "--notify", "silent")
	hushed := w.acp(w.ann.dm, "await go\nsay hushed")
	w.Run("tasks", "notify", woken, "done_only")
	w.Run("tasks", "notify", hushed, "silent")
	w.touch("go")
	w.Wait(woken)
	w.Wait(hushed)
	rig.Same(t, "what was posted", shapes(w.all(w.ann.dm)), []string{"Task  (job) succeeded\n\nwoken"})
}

func TestARefusedResultGoesToTheSessionAndToNoOtherChat(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		slow := newGate()
		w.start(delegator(slow, retell), "[notify]\nchannel = '"+w.fake.Channel()+"'\nto = '"+w.fake.Group().To+"'")
		w.ask(w.ann, w.ann.dm, "do it")
		w.fake.Remove(w.ann.dm)
		slow.open()
		child := w.delivery(w.labelled("it"), task.DeliveryFailed)
		w.idle(child.RequesterSessionKey)
		requests := w.model.Requests()
		rig.Has(t, requests[len(requests)-1].News(), "could not be sent", "> result of it")
		w.fake.Restore(w.ann.dm)
		rig.Same(t, "what was posted", texts(w.all(w.ann.dm)), []string{"on it"})
		rig.Same(t, "messages elsewhere", len(w.fake.Messages()), len(w.in(w.ann.dm)))
	})
}

// painter returns the settings that give the agent a provider of images.
func (w *world) painter(provider *fakemedia.Server) string {
	w.Setenv("FAL_KEY", fakemedia.Key)
	return "image_model = 'fal/fal-ai/flux/schnell'\n[providers.fal]\napi = 'fal'\napi_key_env = 'FAL_KEY'\n" +
		"base_url = '" + provider.Fal().BaseURL + "'"
}

// paint has the agent asked for two pictures. onEvent answers their news, given their paths.
func paint(t *testing.T, w *world, in chat.Address, onEvent func(
	r request, files []string,
) reply) (finish func() task.Task) {
	provider := fakemedia.New(t)
	provider.Hold()
	w.start(func(r request) reply {
		var files []string
		for _, m := range r.Messages {
			if strings.Contains(m.Text, "[task event]") {
				files = regexp.MustCompile(`MEDIA:\S+`).FindAllString(m.Text, -1)
			}
		}
		switch {
		case r.Step() == 0:
			return call("image_generate", args{"prompt": "a chart", "count": 2, "filename": "chart"})
		case files == nil:
			return say("painting")
		}
		return onEvent(r, files)
	}, w.painter(provider))
	w.ask(w.ann, in, "paint")
	return func() task.Task {
		rig.Eventually(t, "the job is paid for", func() bool { return provider.Submits() == 1 })
		provider.Jobs()[0].Finish()
		made := w.Wait(string(w.Tasks()[0].ID))
		w.idle(made.RequesterSessionKey)
		return made
	}
}

func attachAll(_ request, files []string) reply { return say("Here\n" + strings.Join(files, "\n")) }

func TestMediaGoesAsAttachments(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		thread := w.thread()
		w.delivery(string(paint(t, w, thread, attachAll)().ID), task.Delivered)
		all := w.all(thread)
		rig.Same(t, "what was posted", texts(all), []string{"painting", "Here", "chart-1.png", "chart-2.png"})
		for i, m := range all[2:] {
			rig.Same(t, "the content of "+m.FileName, bytes.Equal(m.File, fakemedia.File(media.Image, i)), true)
		}
	})
}

func TestFilesThatTheAgentLeavesOutAreSentOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		onEvent func(request, []string) reply
		posted  []string
	}{
		"one is left out": {
			func(_ request, files []string) reply { return say("Here\n" + files[1]) },
			[]string{"Here", "chart-2.png", "chart-1.png"},
		},
		"no reply": {
			func(request, []string) reply { return say("NO_REPLY") }, []string{"chart-1.png", "chart-2.png"},
		},
		"a failed turn": {
			func(request, []string) reply { return fakemodel.Fail(400, 0) },
			[]string{"Task  (a chart) succeeded: made 2 files", "chart-1.png", "chart-2.png"},
		},
		"sent by the tool, and named again": {func(r request, files []string) reply {
			if len(r.Results()) > 0 {
				return attachAll(r, files)
			}
			return call("message", args{
				"action":      "send",
				"attachments": []string{strings.TrimPrefix(files[0], "MEDIA:")},
			})
		}, []string{"chart-1.png", "Here", "chart-2.png"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := on(t, "telegram")
			w.delivery(string(paint(t, w, w.ann.dm, c.onEvent)().ID), task.Delivered)
			w.all(w.ann.dm)
			w.Run("gateway", "restart")
			rig.Same(t, "what was posted", shapes(w.all(w.ann.dm)[1:]), c.posted)
		})
	}
}

func TestARefusedUploadFailsTheDeliveryAndNotTheWork(t *testing.T) {
	w := on(t, "discord")
	w.fake.Trouble(func(try fakechat.Try) (f fakechat.Fault) {
		if try.Upload {
			f.Kind = fakechat.Refuse
		}
		return f
	})
	id := string(paint(t, w, w.ann.dm, attachAll)().ID)
	rig.Same(t, "the work", w.delivery(id, task.DeliveryFailed).Status, task.Succeeded)
	told := joined(w.all(w.ann.dm))
	rig.Has(t, told, "chart-1.png and 1 more could not be attached")
	rig.Lacks(t, told, "failed", w.Root)
	rig.Has(t, w.Run("tasks", "list", "--status", "blocked"), id[:8])

	w.fake.Trouble(nil)
	w.Run("tasks", "retry", id)
	w.delivery(id, task.Delivered)
	rig.Same(t, "what the retry posted", texts(w.all(w.ann.dm)[3:]), []string{"chart-1.png", "chart-2.png"})
}

func TestFilesWhoseSessionIsGoneGoStraightToTheChat(t *testing.T) {
	w, provider := on(t, "telegram"), fakemedia.New(t)
	provider.Hold()
	w.start(func(r request) reply {
		if r.Step() == 0 {
			return call("image_generate", args{"prompt": "a chart", "filename": "chart"})
		}
		return fakemodel.Fail(400, 0)
	}, w.painter(provider))
	rig.Same(t, "the sub-agent that asked", w.Wait(w.Start(w.to(w.ann.dm, "spawn", "paint")...)).Status, task.Failed)
	rig.Eventually(t, "the job is paid for", func() bool { return provider.Submits() == 1 })
	provider.Jobs()[0].Finish()
	w.delivery(string(w.Tasks()[0].ID), task.Delivered)
	rig.Same(t, "what followed the failure", shapes(w.all(w.ann.dm)[1:]), []string{
		"Task  (a chart) succeeded: made 1 file", "chart.png",
	})
}

func TestEachUpdatePartAndFileKeepsToItsOwnThreadThroughAKill(t *testing.T) {
	w, telegram := on(t, "slack"), newFake(t, "telegram")
	w.section += account(w.Rig, telegram, "")
	w.start(echo, "")
	group := w.fake.Group()
	places := []destination{
		{w.fake, w.fake.Thread(group)}, {w.fake, w.fake.Thread(group)}, {telegram, telegram.Thread(telegram.Group())},
	}
	ids := make([]string, len(places))
	var starting sync.WaitGroup
	for i, p := range places {
		// The first result is split, and the others are so long that they go as files.
		lines := fmt.Sprintf("await go\nsay %q",
			strings.Repeat(fmt.Sprintf("result %d goes on\n", i), 300+3000*min(i, 1)))
		starting.Go(func() {
			ids[i] = strings.TrimSpace(w.Try("spawn", "--acp", "fake", "--label", fmt.Sprint("result ", i), "--notify",
				"state_changes",
				"--channel", p.fake.Channel(), "--to", p.at.To, "--thread-id", p.at.Thread, lines).Stdout)
		})
	}
	starting.Wait()
	for i := range places {
		rig.Eventually(t, "its start is told", func() bool { return len(postedIn(places[i].fake, places[i].at)) > 0 })
	}
	w.ask(w.ann, w.ann.dm, "elsewhere")
	w.kill()
	w.touch("go")
	w.listen()

	inPlace := 0
	for i, p := range places {
		w.Wait(ids[i])
		w.delivery(ids[i], task.Delivered)
		posted := postedIn(p.fake, p.at)
		for _, m := range posted {
			named := regexp.MustCompile(`result \d`).FindAllString(m.Text+string(m.File), -1)
			rig.Same(t, "whose message it is", slices.Compact(named), []string{fmt.Sprint("result ", i)})
		}
		inPlace += len(posted)
		rig.Same(t, "whether it has an update and two more, and ends with a file",
			[]bool{len(posted) >= 3, posted[len(posted)-1].File != nil}, []bool{true, i > 0})
	}
	rig.Same(t, "messages elsewhere", len(w.fake.Messages())+len(telegram.Messages())-inPlace-len(w.in(w.ann.dm)), 0)
	rig.Lacks(t, joined(w.in(w.ann.dm)), "result")
}
