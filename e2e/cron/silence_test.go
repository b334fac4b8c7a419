package cron_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// wantCheck fails the test unless status --check gives these reasons, or passes if there are none.
func (w world) wantCheck(reasons ...string) {
	w.T.Helper()
	result := w.Try("status", "--check")
	rig.Same(w.T, "the exit code beside "+result.Stdout, result.Code, min(len(reasons), 1))
	rig.Has(w.T, result.Stdout, reasons...)
}

func TestAFailingCommandKeepsItsScheduleAndHasNoTimeLimit(t *testing.T) {
	w := start(t)
	w.wantCheck()
	job := w.add("--name", "j", "--every", "1d", "--command", "test -e mended")
	rig.Same(t, "its time limit", job.Payload.Timeout(), 0)
	for range 11 {
		w.Try("cron", "run", "j", "--wait")
	}
	after := w.job("j")
	rig.Same(t, "enabled", after.Enabled, true)
	rig.Same(t, "its back-off", after.State.BackoffUntil, 0)
	rig.Has(t, w.awaitLines("notices", 1)[0], "stays on its schedule")
	w.wantCheck("jobs (1 failing)")
	rig.Same(t, "the exit code without --check", w.Try("status").Code, 0)

	w.write("mended", "")
	w.Run("cron", "run", "j", "--wait")
	w.wantCheck()
	w.Run("gateway", "stop")
	w.wantCheck("no gateway is running")
}

func TestTheDefaultPauseFollowsThePayload(t *testing.T) {
	w := start(t)
	rig.Same(t, "an agent's", w.add("--name", "j", "--every", "1d", "--acp", "fake", "-m", "hi").PauseAfter, 10)
	w.Run("cron", "edit", "j", "--command", "true")
	rig.Same(t, "a command's", w.job("j").PauseAfter, 0)

	w.write("f.toml", "[[step]]\nid = 'a'\nacp = 'fake'\nprompt = 'say hi'\ncheck = 'false'")
	w.Run("cron", "edit", "j", "--flow", "f.toml")
	for range 2 {
		w.Try("cron", "run", "j", "--wait")
	}
	rig.Has(t, w.Run("cron", "list"), "backing off")
}

func TestARunThatHangsAlertsOnceAndShows(t *testing.T) {
	w := start(t)
	w.add("--name", "j", "--every", "1s", "--command", "until test -e go; do sleep 0.05; done")
	rig.Eventually(t, "it has missed two runs", func() bool {
		missed := w.job("j").State.Missed
		return missed != nil && missed.Count >= 2
	})
	rig.Has(t, w.Run("cron", "list"), "missed", "was still going")
	w.wantCheck("jobs (1 missing runs)")
	notices := w.awaitLines("notices", 1)
	rig.Same(t, "notices", len(notices), 1)
	rig.Has(t, notices[0], "(j) missed its run of", "was still going")

	w.write("go", "")
	rig.Eventually(t, "it has run on time", func() bool { return w.job("j").State.Missed == nil })
}

func TestRunsMissedDuringDowntimeAlertOnceEvenAtASecretWebhook(t *testing.T) {
	w := start(t)
	posts := make(chan string, 9)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, password, _ := r.BasicAuth()
		posts <- password + " " + string(body)
	}))
	defer hook.Close()
	w.add("--name", "tick", "--every", "1d", "--command", "true")
	w.add("--name", "once", "--at", "2099-01-01T00:00Z", "--missed", "skip", "--command", "true",
		"--webhook", strings.Replace(hook.URL, "//", "//me:hunter2-long@", 1))
	w.Run("gateway", "stop")
	w.moveDueTimes(-72 * time.Hour)
	w.sql(`UPDATE cron_jobs SET spec_json = replace(spec_json, '2099-', '2020-'), due_at = 1577836800000
		WHERE name = 'once'`)
	rig.Has(t, w.Run("cron", "list"), "overdue since")

	w.Run("gateway", "start")
	rig.Has(t, rig.Receive(t, "the alert", posts), "hunter2-long ", "task.cancelled", "the gateway was down")
	rig.Has(t, w.awaitLines("notices", 1)[0], "(tick) missed", "the gateway was down")
	rig.Eventually(t, "the latest run is made up", func() bool {
		return w.job("tick").State.LastRunStatus == task.RunOK
	})
	rig.Same(t, "jobs that show a miss", strings.Count(w.Run("cron", "list"), "the gateway was down"), 2)
	rig.Same(t, "notices", len(w.lines("notices")), 1)
	w.wantCheck("2 missing runs")

	w.Run("cron", "run", "tick", "--wait")
	w.Run("cron", "edit", "once", "--at", "1h")
	rig.Same(t, "a one-shot with a new time is enabled", w.job("once").Enabled, true)
	w.wantCheck()
}

func TestAJobWhoseScheduleCannotBeReadAlertsAsItIsPaused(t *testing.T) {
	w := start(t)
	w.add("--name", "j", "--cron", "@daily", "--tz", "Europe/Berlin", "--no-failure-alert", "--command", "true")
	w.Run("gateway", "stop")
	w.sql(`UPDATE cron_jobs SET spec_json = replace(spec_json, 'Europe/Berlin', 'Europe/Gone'), due_at = created_at`)
	w.Run("gateway", "start")
	rig.Has(t, w.awaitLines("notices", 1)[0], "is paused", "Europe/Gone")
	w.wantCheck("1 broken")
}

func TestATimeIsInTheZoneOfWhoeverTypedItAndTheJobKeepsThatAndTheUmask(t *testing.T) {
	w := start(t)
	w.Run("gateway", "start")
	w.Env = append(w.Env, "TZ=Asia/Tokyo")
	out := w.Run("cron", "add", "--name", "at", "--at", "2099-01-31T18:00", "--command", "true")
	rig.Has(t, out, "at 2099-01-31 18:00:00 JST (Asia/Tokyo)")
	rig.Same(t, "the time", w.job("at").Schedule.At, "2099-01-31T09:00:00.000Z")

	add := w.Command("cron", "add", "--name", "j", "--cron", "0 18 31 1 *", "--command", "date +%Z; umask")
	add.Path, add.Args = "/bin/sh",
		append([]string{"sh", "-c", `umask 027; exec "$@"`, "sh", add.Path}, add.Args[1:]...)
	if out, err := add.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	w.Env = append(w.Env, "TZ=America/Lima")
	w.Run("cron", "edit", "j", "--cron", "0 18 30 1 *")
	rig.Same(t, "its next run", w.job("j").NextRuns[0].Time().UTC().Format("01-02 15:04"), "01-30 09:00")
	rig.Same(t, "what a run sees", w.Run("cron", "run", "j", "--wait"), "JST\n0027\n")

	w.Env = append(w.Env, "TZ=Mars/Olympus")
	rig.Has(t, w.Try("cron", "add", "--cron", "@daily", "--command", "true").Stderr, "TZ", "Mars/Olympus", "--tz")
}

func TestASecondJobWithANameIsRefused(t *testing.T) {
	w := start(t)
	add := []string{"cron", "add", "--every", "1d", "--command", "true"}
	w.Run(append(add, "--name", "backup", "--declaration-key", "k")...)
	w.Run(append(add, "--name", "backup", "--declaration-key", "k")...)
	second := w.Try(append(add, "--name", " backup ")...)
	rig.Same(t, "the exit code", second.Code, 1)
	rig.Has(t, second.Stderr, "errand cron edit backup")

	w.Run(add...)
	unnamed := w.add(add[2:]...) // errand names both after their command.
	rig.Has(t, w.Try("cron", "edit", string(unnamed.ID), "--name", "backup").Stderr, "already")
	w.Run("cron", "edit", string(unnamed.ID), "--every", "2d")
	rig.Has(t, w.Run("cron", "status"), "3 enabled of 3")
}

func TestAResultThatCannotBeDeliveredNeedsAPerson(t *testing.T) {
	w := start(t)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusGone)
	}))
	defer hook.Close()
	w.add("--name", "j", "--every", "1d", "--command", "echo news", "--webhook", hook.URL)
	w.Try("cron", "run", "j", "--wait")
	run := w.Find("its delivery has failed", func(t task.Task) bool { return t.Delivery == task.DeliveryFailed })
	w.wantCheck("delivery_failed", "1 finding of the audit")
	w.Run("tasks", "dismiss", string(run.ID))
	w.wantCheck()
}

func TestAnEventDoesNotWaitForAHeartbeatThatIsOff(t *testing.T) {
	w := start(t)
	w.withModel("heartbeat_every = 'off'\n", func(fakemodel.Request) fakemodel.Reply {
		return fakemodel.Say("Call Ana")
	})
	w.add("--at", "100ms", "--system-event", "remind me", "--wake", "next-heartbeat")
	rig.Has(t, w.awaitLines("notices", 1)[0], "Call Ana")
}
