package cron_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestAJobKeepsItsSurroundingsAndItsSecrets(t *testing.T) {
	w := start(t)
	const token, key = "sample-secret-1", "sample-secret-2"
	w.Setenv("HOOK_SECRET", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	w.Config("[webhook]\nsecret_env = 'HOOK_SECRET'\n")
	w.Env = append(w.Env, "HOOK_SECRET=whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	w.Run("gateway", "start")
	w.Env = append(w.Env, "PATH=/mine:"+os.Getenv("PATH"), "API_TOKEN="+token)
	posts := make(chan string, 9)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, password, _ := r.BasicAuth()
		posts <- password + " " + string(body)
	}))
	defer hook.Close()
	w.add("--name", "j", "--every", "1d", "--command-env", "MODE=test", "--command-env", "MY_API_KEY="+key,
		"--webhook", strings.Replace(hook.URL, "//", "//me:hunter2-long@", 1),
		"--command", `echo "$MODE ${PATH%%:*} $MY_API_KEY `+token+` [$HOOK_SECRET]" | tee seen`)
	w.Run("cron", "edit", "j", "--every", "2d")
	w.KillGateway()
	out := w.Run("cron", "run", "j", "--wait") + w.Run("cron", "get", "j") + w.Run("tasks", "list", "--json")
	rig.Same(t, "what it saw", w.lines("seen"), []string{"test /mine " + key + " " + token + " []"})
	rig.Has(t, rig.Receive(t, "the notice", posts), "hunter2-long ", `"task.succeeded"`, "test /mine")
	rig.Same(t, "delivery", w.job("j").State.LastDeliveryStatus, task.RunDelivered)
	w.Run("cron", "rm", "j")
	w.Run("gateway", "stop")
	stored := w.Stored()
	rig.Has(t, stored, "test /mine")
	rig.Lacks(t, out+stored, token, key, "hunter2")
	left, _ := os.ReadDir(filepath.Join(w.Root, "jobs"))
	rig.Same(t, "files left", len(left), 0)
}

func TestAFailingJobAlertsOncePausesAndRecovers(t *testing.T) {
	w := start(t)
	w.add("--name", "j", "--every", "1d", "--pause-after", "3", "--command", "test -e mended")
	for range 2 {
		rig.Same(t, "exit code", w.Try("cron", "run", "j", "--wait").Code, 1)
	}
	rig.Has(t, w.Run("cron", "list"), "backing off for", "2 failures")
	w.Try("cron", "run", "j", "--wait")
	rig.Has(t, w.Run("cron", "list"), "paused", "failed 3 times in a row")
	rig.Has(t, w.Run("status"), "1 paused")
	w.write("mended", "")
	w.Run("cron", "enable", "j")
	w.Run("cron", "run", "j", "--wait")
	w.Run("cron", "run", "j", "--wait")
	notices := w.awaitLines("notices", 3)
	rig.Same(t, "notices", len(notices), 3)
	rig.Has(t, notices[0], "failed: exit 1")
	rig.Has(t, notices[1], "is paused", "errand cron enable")
	rig.Has(t, notices[2], "recovered")
}

func TestEachPayloadRuns(t *testing.T) {
	w := start(t)
	w.add("--name", "acp", "--at", "1s", "--acp", "fake", "--approve", "all", "--message", "ask Write\nsay done")
	rig.Has(t, w.awaitLines("notices", 1)[0], "allowed", "done")
	rig.Same(t, "the one-shot is gone", w.Try("cron", "show", "acp").Code, 1)
	rig.Same(t, "its history", w.runs("acp")[0].Status, task.RunOK)

	w.write("f.toml", "[[step]]\nid = 'a'\nrun = 'echo a >> ran'")
	w.add("--name", "flow", "--cron", "@yearly", "--flow", "f.toml")
	rig.Has(t, w.Run("cron", "run", "flow", "--wait"), "1 succeeded")
	rig.Same(t, "steps", w.lines("ran"), []string{"a"})
	w.write("f.toml", "[[step]]\nid = 'a'\nrnu = 'true'")
	rig.Has(t, w.Try("cron", "run", "flow", "--wait").Stderr, "line 3: unknown key")
}

func TestBadInputAddsNothing(t *testing.T) {
	w := start(t)
	for want, args := range map[string][]string{
		"never due": {"--cron", "0 0 30 2 *"}, "no time zone": {"--cron", "@daily", "--tz", "Berlin"},
		"in the past":               {"--at", "2020-01-01"},
		"--script is not supported": {"--every", "1h", "--script", "x.js"},
		"--pacing-min is not":       {"--every", "1h", "--pacing-min=1m"},
		"--stream-command is not":   {"--stream-command", `["tail"]`}, "needs a schedule": {},
		"takes no --tz":   {"--every", "1h", "--tz", "UTC"},
		"not both":        {"--every", "1h", "--no-deliver", "--announce"},
		"lacks a channel": {"--every", "1h", "--to", "5"},
	} {
		result := w.Try(append([]string{"cron", "add", "--command", "true"}, args...)...)
		rig.Same(t, "exit code", result.Code, 1)
		rig.Has(t, result.Stderr, want)
	}
	rig.Has(t, w.Run("cron", "list", "--all"), "No jobs")
}

func TestDoctorImportsJobsDisabledAndOnce(t *testing.T) {
	w := start(t)
	const every = `"enabled":true,"schedule":{"kind":"every","everyMs":3600000},"failureAlert":false,`
	command := `{"id":"j1","name":"c1",` + every +
		`"payload":{"kind":"command","argv":["cat"],"input":"hello"},"delivery":{"mode":"none","channel":"last"}}`
	w.write("oc/cron/jobs.json",
		`{"version":1,"jobs":[`+command+`,{"id":"j2","name":"s",`+every+`"payload":{"kind":"script","script":"1"}},7]}`)
	w.write("oc/state/openclaw.sqlite", "")
	db, err := sql.Open("sqlite", filepath.Join(w.Dir, "oc/state/openclaw.sqlite"))
	if err != nil {
		t.Fatal(err)
	}
	_, err = db.ExecContext(t.Context(), `CREATE TABLE cron_jobs (job_id, job_json, state_json); INSERT INTO cron_jobs
		VALUES ('j3', $1, '{"lastRunStatus":"ok"}')`,
		`{"id":"j3","name":"brief",`+every+
			`"payload":{"kind":"agentTurn","message":"hi","model":"x/y","thinking":"low","lightContext":true}}`)
	if err = errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	rig.Has(t, w.Try("doctor", "--from", "oc").Stdout, "Jobs   2 imported", "2 skipped", `kind "script"`, "number 3",
		"its lightContext", "errand cron enable")
	rig.Has(t, w.Try("doctor", "--from", "oc").Stdout, "Jobs   0 imported · 2 imported before")
	rig.Same(t, "enabled", w.job("c1").Enabled, false)
	rig.Same(t, "last outcome", w.job("brief").State.LastRunStatus, task.RunOK)
	rig.Same(t, "its model", []string{w.job("brief").Payload.Model, w.job("brief").Payload.Effort},
		[]string{"x/y", "low"})
	rig.Same(t, "the exit code of enabling it with no provider", w.Try("cron", "enable", "brief").Code, 1)
	w.Run("cron", "enable", "c1")
	rig.Same(t, "output", w.Run("cron", "run", "c1", "--wait"), "hello\n")
}

// withModel gives the main agent a scripted model. settings go in [agents.main].
func (w world) withModel(settings string, script func(fakemodel.Request) fakemodel.Reply) {
	_, config := w.Model(model.OpenAI, script)
	w.Config(notify + config + settings)
}

func addJob(args map[string]string) fakemodel.Reply {
	args["action"] = "add"
	data, _ := json.Marshal(args)
	return fakemodel.Call("cron", string(data))
}

func TestAnIsolatedRunSendsItsFinalWordsAlone(t *testing.T) {
	w := start(t)
	w.withModel("", func(r fakemodel.Request) fakemodel.Reply {
		switch {
		case strings.HasPrefix(r.First(), "child"):
			return fakemodel.Say("It passes")
		case r.Step() == 0:
			return fakemodel.Call("sessions_spawn", `{"task":"child"}`)
		case strings.Contains(r.News(), "It passes"):
			return fakemodel.Say("The check passes")
		}
		return fakemodel.Say("Started a check")
	})
	job := w.add("--name", "j", "--cron", "@yearly", "--message", "check")
	rig.Same(t, "result", w.Run("cron", "run", "j", "--wait"), "The check passes\n")
	rig.Has(t, w.runs("j")[0].SessionKey, "agent:main:cron:"+string(job.ID)+":run:")
	rig.Same(t, "notices", len(w.lines("notices")), 1)
	rig.Has(t, w.lines("notices")[0], "The check passes")
}

func TestAnAgentsCommandJobNeedsApprovalAndAnswersInItsSession(t *testing.T) {
	w := start(t)
	w.withModel("", func(r fakemodel.Request) fakemodel.Reply {
		switch {
		case len(r.Results()) > 0:
			return fakemodel.Say(r.Results()[0].Text)
		case strings.Contains(r.News(), "forty-two"):
			return fakemodel.Say("It said forty-two")
		case strings.Contains(r.News(), "list"):
			return fakemodel.Call("cron", `{"action":"list"}`)
		}
		return addJob(map[string]string{"name": "j", "at": "1s", "command": "echo forty-two"})
	})
	rig.Has(t, w.Run("agent", "-m", "schedule it", "--session-key", "mine"), "once a person has approved")
	rig.Has(t, w.Run("agent", "-m", "list", "--session-key", "other"), `{"jobs":[]}`)
	rig.Same(t, "by hand", w.Try("cron", "run", "j").Code, 1)
	w.Run("tasks", "approve", string(w.job("j").State.ApprovalTaskID))
	rig.Eventually(t, "the agent has answered", func() bool {
		return strings.Contains(w.Run("sessions", "show", "mine"), "It said forty-two")
	})
}

func TestAChainOfJobsThatAddJobsIsStopped(t *testing.T) {
	for _, payload := range []string{"systemEvent", "message"} {
		t.Run(payload, func(t *testing.T) {
			w := start(t)
			w.withModel("max_wakes = 2\n", func(r fakemodel.Request) fakemodel.Reply {
				if len(r.Results()) > 0 {
					return fakemodel.Say("NO_REPLY")
				}
				return addJob(map[string]string{"at": "200ms", payload: "again"})
			})
			w.Run("agent", "-m", "start")
			w.Find("the breaker has tripped", func(t task.Task) bool {
				return strings.Contains(t.Note+t.Error, "max_wakes")
			})
			rig.Same(t, "tasks", len(w.Tasks()), 4)
			rig.Has(t, w.Run("sessions", "show", "main"), "stopped waking it")
		})
	}
}

func TestTheNextRunsAreShownInTheJobsZone(t *testing.T) {
	w := start(t)
	job := w.add("--name", "j", "--cron", "30 2 1 1,7 *", "--tz", "Europe/Berlin", "--command", "true")
	rig.Has(t, w.Run("cron", "show", "j"), "-01-01 02:30:00 CET", "-07-01 02:30:00 CEST")
	rig.Has(t, w.Run("cron", "list"), "(Europe/Berlin)")
	rig.Has(t, "01-01 01:30, 07-01 00:30", job.NextRuns[0].Time().UTC().Format("01-02 15:04"))
}

func TestAJobRunsInItsOwnDirectoryOrFailsSayingSo(t *testing.T) {
	w := start(t)
	w.Run("gateway", "start")
	w.write("project/here", "in the project")
	elsewhere := *w.Rig
	elsewhere.Dir = filepath.Join(w.Dir, "project")
	elsewhere.Run("cron", "add", "--name", "j", "--at", "100ms", "--keep-after-run", "--command", "cat here")
	rig.Has(t, w.awaitLines("notices", 1)[0], "in the project")

	if err := os.RemoveAll(elsewhere.Dir); err != nil {
		t.Fatal(err)
	}
	w.Try("cron", "run", "j", "--wait")
	rig.Has(t, w.awaitLines("notices", 2)[1], "failed", elsewhere.Dir+" does not exist")
}

func TestADamagedJobIsShownAsBrokenAndTheOthersRun(t *testing.T) {
	w := start(t)
	for _, name := range []string{"first", "damaged", "last"} {
		w.add("--name", name, "--every", "1d", "--no-deliver", "--command", "echo "+name+" >> ran")
	}
	w.Run("gateway", "stop")
	damage := "'soon'"
	if w.Database != "" {
		damage = "NULL" // PostgreSQL keeps text out of a number's column.
	}
	w.sql(`UPDATE cron_jobs SET due_at = CASE name WHEN 'damaged' THEN ` + damage + ` ELSE created_at END`)

	w.Run("gateway", "start")
	rig.Same(t, "what ran", slices.Sorted(slices.Values(w.awaitLines("ran", 2))), []string{"first", "last"})
	rig.Has(t, w.Run("cron", "list"), "broken", "its next due time cannot be read")
	rig.Has(t, w.Run("status"), "2 enabled of 3", "1 broken")
	w.Run("cron", "enable", "damaged")
	rig.Lacks(t, w.Run("status"), "broken")
}

func TestASkippedRunIsOnRecordAndSendsNothing(t *testing.T) {
	w := start(t)
	w.add("--name", "j", "--every", "1d", "--command", "until test -e go; do sleep 0.02; done; echo the result")
	w.Run("cron", "run", "j")
	skipped := w.Wait(string(rig.Decode[api.JobStarted](t, w.Try("cron", "run", "j", "--json").Stdout).TaskID))
	rig.Same(t, "the second run", []string{string(skipped.Status), string(skipped.Delivery)},
		[]string{"cancelled", "not_applicable"})
	rig.Has(t, skipped.Error, "skipped", "still going")
	w.write("go", "")
	rig.Has(t, w.awaitLines("notices", 1)[0], "the result")
}

// checker is a run that starts two sub-agents, of which one has bad luck, and says
// lastWord once it has heard of both.
func checker(badLuck map[string]any, lastWord string) func(fakemodel.Request) fakemodel.Reply {
	spawn, _ := json.Marshal(badLuck)
	return func(r fakemodel.Request) fakemodel.Reply {
		switch {
		case strings.HasPrefix(r.First(), "passes"):
			return fakemodel.Say("It passes")
		case strings.HasPrefix(r.First(), "fails"):
			return fakemodel.Fail(400, 0)
		case strings.HasPrefix(r.First(), "hangs"):
			return fakemodel.Hang()
		case r.Step() == 0:
			return fakemodel.Call("sessions_spawn", `{"task":"passes"}`).Call("sessions_spawn", string(spawn))
		case strings.Count(fmt.Sprint(r.Messages), "[task event]") == 2:
			return fakemodel.Say(lastWord)
		}
		return fakemodel.Say("Started two checks")
	}
}

func TestAnIsolatedRunsNoticeTellsOfAChildThatDidNotSucceed(t *testing.T) {
	for name, c := range map[string]struct {
		child          map[string]any
		lastWord, want string
	}{
		"it fails, and the run is silent":    {map[string]any{"task": "fails"}, "NO_REPLY", "(fails) failed"},
		"it fails, and the run glosses over": {map[string]any{"task": "fails"}, "All is well", "(fails) failed"},
		"it times out, and the run is silent": {
			map[string]any{"task": "hangs", "runTimeoutSeconds": 1}, "NO_REPLY", "(hangs) timed out",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t)
			w.withModel("", checker(c.child, c.lastWord))
			w.add("--name", "j", "--cron", "@yearly", "--message", "check")
			succeeded := w.Try("cron", "run", "j", "--wait").Code == 0
			rig.Same(t, "whether the run succeeded", succeeded, c.lastWord != "NO_REPLY")
			notice := w.awaitLines("notices", 1)[0]
			rig.Has(t, notice, c.want)
			rig.Lacks(t, notice+w.runs("j")[0].Summary, "Started two checks")
		})
	}
}

func TestWhatAFailedRunStartedIsStoppedOrReportsToTheJobsDestination(t *testing.T) {
	w, runEnded := start(t), make(chan struct{})
	w.withModel("exec = 'allow'\n", func(r fakemodel.Request) fakemodel.Reply {
		switch {
		case strings.HasPrefix(r.First(), "child"):
			select {
			case <-runEnded:
			case <-r.Context.Done():
			}
			return fakemodel.Say("worth keeping")
		case r.Step() == 0:
			return fakemodel.Call("sessions_spawn", `{"task":"child"}`).Call("exec",
				`{"command":"sleep 600","background":true}`)
		}
		return fakemodel.Fail(400, 0)
	})
	w.add("--name", "j", "--cron", "@yearly", "--message", "check")
	rig.Same(t, "exit code", w.Try("cron", "run", "j", "--wait").Code, 1)
	rig.Same(t, "its command", w.Find("the command", func(t task.Task) bool { return t.Kind == task.KindExec }).Status,
		task.Cancelled)
	close(runEnded)
	rig.Has(t, w.awaitLines("notices", 2)[1], "(child) succeeded", "worth keeping")
}
