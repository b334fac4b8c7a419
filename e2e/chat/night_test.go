package chat_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestDoStartsWorkInAProjectOnce(t *testing.T) {
	w := on(t, "telegram")
	dir := t.TempDir()
	w.start(nil, "[projects.Shop]\ndir = '"+dir+"'\nagent = 'fake'\ncheck = 'echo checked >> log'\n")
	rig.Has(t, w.ask(w.ann, w.ann.dm, "/do shops fix it"), `no project "shops"; there are shop`)

	redeliver := w.write(w.ann, w.ann.dm, "/do SHOP sh echo worked >> log\nsay Fixed it")
	w.find(w.ann.dm, "Started task")
	w.find(w.ann.dm, "check passed") // The answer's own words are in the task's title too.
	redeliver()
	w.ask(w.ann, w.ann.dm, "/acp spawn fake shop")
	w.write(w.ann, w.ann.dm, "sh echo talked >> log\nsay Heard")
	w.find(w.ann.dm, "Heard")
	w.Run("spawn", "--project", "shop", "--wait", "sh echo spawned >> log\nsay ok")

	log, _ := os.ReadFile(filepath.Join(dir, "log"))
	rig.Same(t, "what ran there", strings.Join(strings.Fields(string(log)), " "),
		"worked checked talked checked spawned checked")
}

func TestADigestPutsWhatNeedsThePersonFirstAndAGroupSeesOnlyItsOwn(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "")
	w.Wait(w.Start("run", "--label", "backup", "--", "echo 3 GB"))
	w.Wait(w.Start("run", "--label", "deploy", "--", "echo no route; exit 7"))
	w.untilAsks(w.Start("spawn", "--acp", "fake", "--label", "tidy", "ask rm -r build"), "rm -r build")

	inOrder := func(text string) {
		t.Helper()
		for _, part := range []string{
			"Needs you (1)", "rm -r build", "Failed (1)", "deploy: exit 7", "Succeeded", "backup",
		} {
			_, rest, found := strings.Cut(text, part)
			if !found {
				t.Errorf("%q does not come next in:\n%s", part, text)
			}
			text = rest
		}
	}
	inOrder(w.Run("digest", "--since", "12h"))
	inOrder(w.ask(w.ann, w.ann.dm, "/digest"))
	rig.Lacks(t, w.ask(w.ann, w.fake.Group(), "/digest"), "backup", "deploy", "tidy")

	w.Run("cron", "add", "--name", "morning", "--cron", "0 7 * * *", "--digest", "--channel", "telegram",
		"--to", w.bob.dm.To)
	w.Run("cron", "run", "--wait", "morning")
	inOrder(w.find(w.bob.dm, "Needs you").Text)
}

func TestModelShowsAndSetsTheConversationsModel(t *testing.T) {
	w := on(t, "telegram")
	_, lines := w.Model(model.OpenAI, func(request) reply { return say("I am the other") })
	provider, _, _ := strings.Cut(strings.Replace(lines, "providers.test", "providers.other", 1), "[agents")
	w.start(func(request) reply { return say("I am the usual") }, provider)
	rig.Has(t, w.ask(w.ann, w.ann.dm, "/model"), "uses test/fake")
	rig.Has(t, w.ask(w.ann, w.ann.dm, "/model nowhere/x"), "nowhere")
	w.ask(w.ann, w.ann.dm, "/model other/fake")
	w.kill()
	w.listen()
	rig.Same(t, "the answer", w.ask(w.ann, w.ann.dm, "Who are you?"), "I am the other")
	rig.Has(t, w.ask(w.ann, w.ann.dm, "/status"), "other/fake")
}

func TestAGroupIsNotShownTheAgentsMemory(t *testing.T) {
	w := on(t, "telegram")
	w.start(func(r request) reply {
		if strings.Contains(r.System, "MEMORY.md") {
			return say("shown")
		}
		return say("hidden")
	}, "")
	rig.Same(t, "in private", w.ask(w.ann, w.ann.dm, "hello"), "shown")
	rig.Same(t, "in a group", w.ask(w.ann, w.fake.Group(), "hello"), "hidden")
}

func TestADigestInAChatLeavesOutOtherChatsAndEarlierDigests(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "[projects.shop]\ndir = '"+t.TempDir()+"'\nagent = 'fake'\n")
	w.Wait(w.Start("run", "--label", "backup", "--", "true"))
	w.write(w.ann, w.ann.dm, "/do shop say a surprise")
	asked := w.Find("ann's task has ended", func(found task.Task) bool { return found.Result() == "a surprise" })
	w.delivery(string(asked.ID), task.Delivered)
	w.Run("cron", "add", "--name", "reminder", "--every", "24h", "--command", "true", "--no-deliver",
		"--session-key", asked.RequesterSessionKey)
	w.Run("cron", "run", "--wait", "reminder")

	rig.Has(t, w.Run("digest"), "backup", "a surprise", "reminder")
	rig.Has(t, w.ask(w.ann, w.ann.dm, "/digest"), "backup", "a surprise", "reminder")
	others := w.ask(w.bob, w.bob.dm, "/digest")
	rig.Has(t, others, "backup")
	rig.Lacks(t, others, "a surprise", "reminder")

	group := w.fake.Group()
	for name, to := range map[string]string{"for-ann": w.ann.dm.To, "for-all": group.To} {
		w.Run("cron", "add", "--name", name, "--every", "24h", "--digest", "--channel", "telegram", "--to="+to)
		w.Run("cron", "run", "--wait", name)
	}
	rig.Lacks(t, w.find(group, "backup").Text, "a surprise", "reminder")
	rig.Has(t, w.await(w.ann.dm, 4)[3].Text, "backup", "a surprise")
	rig.Lacks(t, w.Run("digest"), "for-ann", "for-all")
}

func TestAReplyToANoticeBringsTheOutputAndStaysOutOfALabel(t *testing.T) {
	w := on(t, "telegram")
	w.startWithWorkspace("[projects.shop]\ndir = '" + t.TempDir() + "'\nagent = 'fake'\n")
	build := w.to(w.ann.dm, "run", "--env", "SHOP_TOKEN=a-secret-of-the-shop", "--",
		"echo $((40+2)) $SHOP_TOKEN; echo boom; exit 2")
	w.delivery(w.Start(build...), task.Delivered)
	notice := w.find(w.ann.dm, "boom")
	got, _ := w.shown(draft{Text: "why?", ReplyTo: &notice})
	rig.Has(t, got.News(), "> 42 [secret]\n> boom")

	w.fake.Send(w.ann.id, w.ann.dm, draft{Text: "/do shop fix that", ReplyTo: &notice})
	rig.Has(t, w.find(w.ann.dm, "Started task").Text, "(fix that)")
}
