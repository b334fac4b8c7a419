package e2e

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/gateway/backup"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// damage kills the gateway, and overwrites its ledger. The WAL stays, as after a real crash.
func (s world) damage() []byte {
	s.t.Helper()
	s.KillGateway()
	junk := bytes.Repeat([]byte("x"), 8192)
	must(s.t, os.WriteFile(s.ledgerPath(), junk, 0o600))
	return junk
}

func (s world) restore(file ...string) backup.Report {
	s.t.Helper()
	return rig.Decode[backup.Report](s.t, s.Run(append([]string{"restore", "--json"}, file...)...))
}

// ran returns the words that the work has added to the file "ran", sorted.
func (s world) ran() string {
	return strings.Join(slices.Sorted(slices.Values(words(s.read("ran")))), " ")
}

func TestARestoreTakesUpLaterWorkAndRunsNothingTwice(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[gateway]", "max_running = 2")
	hooks, first, last := s.receiver(), s.gate(), s.gate()
	hook := []string{"--webhook", hooks.url}
	old := s.run("echo old >> ran; "+last.String()+"; echo unharmed", hook...)
	endsLater := s.run("echo ends-later >> ran; "+first.String()+"; echo no good; exit 3", hook...)
	startsLater := s.run("echo starts-later >> ran", hook...)
	cancelled := s.run("echo cancelled >> ran")
	s.Shim(endsLater, 1)
	s.Run("backup", "copy.sqlite")

	s.Run("tasks", "cancel", cancelled)
	first.open()
	keyed := s.run("echo keyed >> ran; echo its result", "--key", "once", "--label", "keyed", "--webhook", hooks.url)
	for _, id := range []string{endsLater, startsLater, keyed} {
		s.untilDelivered(id)
	}
	before := s.Show(keyed)
	hooks.down.Store(true)
	unsent := s.run("echo unsent >> ran", hook...)
	s.Until(unsent, "its delivery has failed once", func(t task.Task) bool { return t.DeliveryError != "" })
	running := s.run("echo running >> ran; echo $$ > pid; exec " + forever)
	process := s.process("pid")
	queued := s.run("echo queued >> ran")
	follower := s.run("echo follower >> ran", "--after", old)
	junk := s.damage()
	hooks.down.Store(false)

	s.refused(words("tasks list"), "is damaged", "errand restore")
	report := s.restore("copy.sqlite")
	rig.Same(t, "later, running, queued, lost",
		[]int{report.Later, report.Running, report.Queued, report.Lost}, []int{5, 2, 2, 0})
	kept, err := os.ReadFile(filepath.Join(report.Aside, "errand.sqlite"))
	must(t, err)
	rig.Same(t, "the damaged ledger is kept", bytes.Equal(kept, junk), true)

	after := s.Show(keyed)
	after.LastEventAt = before.LastEventAt
	rig.Same(t, "a task that ended after the backup", after, before)
	rig.Same(t, "the task with the key", s.run("echo keyed >> ran; echo its result",
		"--key", "once", "--label", "keyed", "--webhook", hooks.url), keyed)
	rig.Same(t, "exit code", s.ends(endsLater, task.Failed, "no good").ExitCode, new(3))
	s.ends(cancelled, task.Cancelled)
	rig.Same(t, "status", s.Show(running).Status, task.Running)
	s.Run("tasks", "cancel", running)
	s.ends(running, task.Cancelled)
	gone(t, process)
	s.ends(queued, task.Succeeded)
	rig.Same(t, "a task whose need still runs", s.Show(follower).Status, task.Queued)
	last.open()
	rig.Same(t, "result", s.ends(old, task.Succeeded).Result(), "unharmed")
	s.ends(follower, task.Succeeded)

	hooks.await(unsent, "task.succeeded")
	hooks.only(old, task.Succeeded)
	hooks.only(endsLater, task.Failed)
	hooks.only(startsLater, task.Succeeded)
	hooks.only(keyed, task.Succeeded)
	rig.Same(t, "what ran", s.ran(), "ends-later follower keyed old queued running starts-later unsent")
	rig.Has(t, s.Run("status"), "audit clean")
	rig.Lacks(t, s.Run("doctor"), "no record of")
}

func TestARestoreKeepsAFailedCheckAndItsRerun(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.ends(s.run("true"), task.Succeeded)
	s.Run("backup", "copy.sqlite")
	failed := s.run("true", "--check", "test -e mended || { touch mended; false; }")
	s.ends(failed, task.Failed)
	rerun := s.Start("tasks", "rerun", failed)
	s.ends(rerun, task.Succeeded)
	s.Run("gateway", "stop") // A journal's line follows the commit, so a kill might come first.

	s.restore("copy.sqlite")
	restored := s.Show(failed)
	rig.Same(t, "the check", restored.Check.Status, task.CheckFailed)
	rig.Same(t, "the rerun", string(restored.RerunAs), rerun)
}

func TestARestoreRepeatsNoRunOfAJob(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.Run("gateway", "start")
	s.Run("cron", "add", "--name", "once", "--at", "1h", "--command", "echo once >> ran")
	s.Run("cron", "add", "--name", "event", "--at", "1h", "--system-event", "hello", "--wake", "next-heartbeat")
	s.Run("cron", "add", "--name", "hourly", "--every", "1h", "--command", "echo hourly >> ran")
	s.Run("gateway", "stop")
	s.database(s.ledgerPath()).run(`UPDATE cron_jobs SET due_at = due_at - 3600000,
		spec_json = CASE WHEN name = 'hourly' THEN spec_json
		ELSE json_set(spec_json, '$.schedule.at', '2020-01-01T00:00:00Z') END`)
	s.Run("backup", "copy.sqlite")
	s.Run("gateway", "start")
	rig.Eventually(t, "each job has run", func() bool { return len(s.tasks("--status", "succeeded")) == 3 })
	s.damage()
	must(t, os.RemoveAll(home.Root(s.Root).Journal())) // It would tell that both one-shots are done.

	rig.Same(t, "paused", s.restore("copy.sqlite").PausedJobs, []string{"event"})
	s.ends(s.run("true"), task.Succeeded)
	next := map[string]bool{}
	for _, j := range rig.Decode[api.JobPage](t, s.Run("cron", "list", "--all", "--json")).Jobs {
		next[j.Name] = j.State.NextRunAt > task.TimeOf(time.Now())
	}
	rig.Same(t, "the jobs, and whether each will run", next, map[string]bool{"event": false, "hourly": true})
	rig.Same(t, "runs", len(s.tasks("--runtime", "cron")), 2)
	rig.Same(t, "what ran", s.ran(), "hourly once")
	rig.Has(t, s.Run("cron", "list"), "paused")
}

func TestARestoreTakesUpFlowsAndRetries(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	first, last := s.gate(), s.gate()
	flow := func(name string) string {
		s.write(name+".toml",
			strings.NewReplacer("NAME", name, "FIRST", first.String(), "LAST", last.String()).Replace(`
			[[step]]
			id = "a"
			run = "echo NAME-a >> ran; FIRST"
			[[step]]
			id = "b"
			needs = ["a"]
			run = "echo NAME-b >> ran; LAST"
			[[step]]
			id = "c"
			needs = ["b"]
			run = "echo NAME-c >> ran"`))
		return s.Start("tasks", "flow", "run", name+".toml")
	}
	old, stopped := flow("old"), flow("stopped")
	retried := s.run("echo try >> ran; "+first.String()+"; mkdir tried && exit 1; "+last.String(), "--retry", "3")
	rig.Eventually(t, "all three have begun", func() bool { return s.ran() == "old-a stopped-a try" })
	s.Run("backup", "copy.sqlite")
	s.Run("tasks", "flow", "cancel", stopped)
	s.ends(stopped, task.Cancelled)
	first.open()
	later := flow("later")
	const sofar = "later-a later-b old-a old-b stopped-a try try"
	rig.Eventually(t, "the second steps and the retry have begun", func() bool { return s.ran() == sofar })
	s.damage()

	s.restore("copy.sqlite")
	s.ends(later, task.Lost, "restored")
	s.ends(stopped, task.Cancelled)
	last.open()
	s.ends(old, task.Succeeded)
	rig.Same(t, "attempt", s.ends(retried, task.Succeeded).Attempt, 2)
	for _, other := range s.tasks() {
		s.Wait(string(other.ID))
		s.Run("tasks", "show", string(other.ID))
	}
	rig.Same(t, "what ran", s.ran(), "later-a later-b old-a old-b old-c stopped-a try try")
}

func TestTheGatewayKeepsThreeDailyBackups(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", `sweep_every = "100ms"`)
	root := home.Root(s.Root)
	must(t, os.Mkdir(root.Backups(), 0o700))
	for _, name := range []string{"errand-2020-01-01", "errand-2020-01-02", "errand-2020-01-03", "mine"} {
		must(t, os.WriteFile(filepath.Join(root.Backups(), name+".sqlite"), []byte("junk"), 0o600))
	}
	s.Run("cron", "add", "--name", "first", "--every", "1h", "--command", "true")
	rig.Eventually(t, "the oldest backup has made room", func() bool {
		return filepath.Base(backup.List(root)[2]) == "errand-2020-01-02.sqlite" && len(backup.List(root)) == 3
	})
	_, err := os.Stat(filepath.Join(root.Backups(), "mine.sqlite"))
	must(t, err)

	// A new job is in today's backup at once. A restore passes over a newer one that is damaged.
	s.Run("cron", "add", "--name", "second-job", "--every", "1h", "--command", "true")
	today := backup.List(root)[0]
	rig.Eventually(t, "the backup has the job", func() bool {
		data, _ := os.ReadFile(today)
		return bytes.Contains(data, []byte("second-job"))
	})
	s.refused(words("restore"), "is not damaged", "errand restore "+today)
	s.damage()
	must(t, os.WriteFile(filepath.Join(root.Backups(), "errand-2999-01-01.sqlite"), []byte("junk"), 0o600))
	rig.Has(t, s.Run("restore"), "errand-2999-01-01.sqlite, which is damaged", "Restored the ledger from "+today)
	rig.Has(t, s.Run("cron", "list"), "first", "second-job")
}

func TestARestoreStopsTheGatewayAndRevivesNoToken(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	token := s.Start("token", "create", "leaked", "--scope", "read")
	s.Run("backup", "copy.sqlite")
	s.Run("token", "revoke", "leaked")
	rig.Eventually(t, "the revocation is kept apart", func() bool {
		_, err := os.Stat(filepath.Join(home.Root(s.Root).Backups(), "revoked-tokens"))
		return err == nil
	})
	s.write("junk.sqlite", "junk")
	s.refused(words("restore missing.sqlite"), "there is no file")
	s.refused(words("restore junk.sqlite"), "junk.sqlite is damaged", "nothing was restored")

	s.Run("gateway", "start")
	s.restore("copy.sqlite")
	rig.Same(t, "a gateway runs", s.Gateway().Running, false)
	s.with("ERRAND_URL="+s.Endpoint().URL, "ERRAND_TOKEN="+token).refused(words("tasks list"), "token")
}

// The run directories of older versions have no journal, and a power cut can take one.
func TestARestoreNeedsNeitherABackupNorAJournal(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	const key = "key-of-the-caller"
	ended := s.with("DEPLOY_KEY="+key).run("echo ended >> ran; echo "+key+"; exit 4", "--label", "x")
	s.ends(ended, task.Failed)
	running := s.spawn("hang")
	s.Shim(running, 1)
	queued := s.run("echo queued >> ran", "--after", running)
	s.damage()
	must(t, os.RemoveAll(home.Root(s.Root).Backups()))
	for _, id := range []string{ended, running, queued} {
		must(t, os.Remove(s.RunDir(id, 1).Task().Journal()))
	}

	rig.Has(t, s.Run("restore"), "There is no backup", "2 later tasks", "1 running",
		queued[:8]+" had not started")
	got := s.ends(ended, task.Failed, "exit 4")
	rig.Has(t, got.Text, "echo [secret]")
	s.Run("tasks", "cancel", running)
	rig.Same(t, "prompt", s.ends(running, task.Cancelled).Text, "hang")
	rig.Same(t, "what ran", s.ran(), "ended")
}

func TestDoctorTellsOfABackupThatCannotBeMade(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", `sweep_every = "100ms"`)
	inTheWay := filepath.Join(home.Root(s.Root).Backups(), "next.sqlite.tmp")
	must(t, os.MkdirAll(filepath.Join(inTheWay, "file"), 0o700))
	s.ends(s.run("true"), task.Succeeded)
	warned := func() bool { return strings.Contains(s.Run("doctor"), "the daily backup could not be made") }
	rig.Eventually(t, "doctor warns", warned)
	must(t, os.RemoveAll(inTheWay))
	s.Run("gateway", "restart")
	rig.Eventually(t, "the warning is gone", func() bool { return !warned() })
	rig.Same(t, "backups", len(backup.List(home.Root(s.Root))), 1)
}

func TestARestoreKeepsQueuesAndPausesAsTheyLastWere(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	for _, name := range words("held raised resumed removed") {
		s.Run("queues", "set", name, "--max", "2")
	}
	s.Run("queues", "pause", "resumed")
	s.Run("backup", "copy.sqlite")
	s.ends(s.run("true", "--queue", "removed"), task.Succeeded)
	for _, change := range []string{
		"pause held", "set raised --max 5", "set later --max 3", "resume resumed", "rm removed",
	} {
		s.Run(words("queues " + change)...)
	}
	held := s.run("echo held >> ran", "--queue", "held")
	before := s.Run("queues", "list", "--json")

	s.restore("copy.sqlite")
	s.ends(s.run("true"), task.Succeeded)
	rig.Same(t, "the queues", s.Run("queues", "list", "--json"), before)
	rig.Has(t, s.Show(held).WaitingFor, "pause")

	s.Run("queues", "pause")
	s.Run("queues", "resume", "held")
	s.restore("copy.sqlite")
	s.Run("gateway", "start")
	rig.Has(t, s.Show(held).WaitingFor, "pause")
	s.Run("queues", "resume")
	s.ends(held, task.Succeeded)
	rig.Same(t, "what ran", s.ran(), "held")
}

func TestARestoreKeepsJobsAndDeliveriesAsTheyLastWere(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.Run("gateway", "start")
	job := func(args ...string) api.Job {
		return rig.Decode[api.Job](t, s.Run(slices.Concat([]string{"cron"}, args, []string{"--json"})...))
	}
	hook := job("add", "--name", "hook", "--on-webhook", "--command", "echo hook >> ran")
	post := func(secret string) (status int, receipt api.WebhookReceipt) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost,
			job("show", "hook").WebhookURL, strings.NewReader("{}"))
		must(t, err)
		request.Header.Set("Authorization", "Bearer "+secret)
		request.Header.Set("Idempotency-Key", "d2")
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		must(t, json.NewDecoder(response.Body).Decode(&receipt))
		return response.StatusCode, receipt
	}
	job(words("add --name removed --every 1h --env API_TOKEN=a-token-of-the-job --command true")...)
	job(words("add --name disabled --every 1h --command true")...)
	s.Run("backup", "copy.sqlite")
	rotated := job("edit", "hook", "--rotate-secret")
	s.Run("cron", "rm", "removed")
	s.Run("cron", "disable", "disabled")
	job(words("add --name later --every 1h --command true")...)
	_, first := post(rotated.WebhookSecret)
	s.ends(string(first.TaskID), task.Succeeded)

	s.restore("copy.sqlite")
	s.Run("gateway", "start")
	enabled := map[string]bool{}
	for _, j := range rig.Decode[api.JobPage](t, s.Run("cron", "list", "--all", "--json")).Jobs {
		enabled[j.Name] = j.Enabled
	}
	rig.Same(t, "the jobs", enabled, map[string]bool{"hook": true, "disabled": false, "later": true})
	status, _ := post(hook.WebhookSecret)
	rig.Same(t, "the answer to the old secret", status, http.StatusUnauthorized)
	_, repeat := post(rotated.WebhookSecret)
	rig.Same(t, "the repeat", repeat, api.WebhookReceipt{OK: true, TaskID: first.TaskID, Duplicate: true})
	rig.Same(t, "what ran", s.ran(), "hook")

	must(t, os.RemoveAll(home.Root(s.Root).Journal()))
	rig.Has(t, s.Run("restore", "copy.sqlite"), "job hook is paused", "job removed is paused")
	rig.Has(t, s.Run("status"), "2 paused", "hook is paused", "removed is paused")
}
