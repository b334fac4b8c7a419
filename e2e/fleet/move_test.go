package fleet_test

import (
	"crypto/sha256"
	"os"
	"path/filepath"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestMigrateCarriesEverythingAndLeavesTheSourceWhole(t *testing.T) {
	f := newFleet(t)
	a := fleet{t, "", f.dir}.add("a", "max_running = 1")
	rig.Has(t, a.Try("migrate", "--to", f.url).Stderr, "there is no SQLite ledger")
	ended := a.Start("run", "--", "echo old output")
	a.Wait(ended)
	a.Run("cron", "add", "--name", "job", "--every", "1h", "--command-env", "JOB_TOKEN=tok-0123456789", "--command",
		"echo $JOB_TOKEN > job")
	a.Env = append(a.Env, "MODE=caller")
	running := a.Start("run", "--", "echo x >> began; "+until("go")+"; echo finished")
	queued := a.Start("run", "--", "echo $MODE")
	f.awaitLines("began", 1)
	rig.Has(t, a.Try("migrate", "--to", f.url).Stderr, "errand gateway stop first")
	a.Run("gateway", "stop")

	before, history := a.Show(ended), a.history(ended)
	sum := func() [sha256.Size]byte {
		data, err := os.ReadFile(filepath.Join(a.Root, "state", "errand.sqlite"))
		must(t, err)
		return sha256.Sum256(data)
	}
	was := sum()
	rig.Has(t, a.Run("migrate", "--to", f.url, "--with-logs"), "the counts agree", "3  task_runs", "1  cron_jobs",
		"node a")
	rig.Same(t, "the source", sum(), was)
	rig.Has(t, a.Try("migrate", "--to", f.url).Stderr, "has a ledger with records already")

	b := f.start("b", "")
	rig.Same(t, "an old task", b.Show(ended), before)
	rig.Same(t, "its history and log", []string{b.history(ended), b.Run("tasks", "logs", ended)},
		[]string{history, "old output\n"})
	f.touch("go")
	a.Database = f.url
	a.configure("")
	a.Run("gateway", "start")
	rig.Same(t, "what was active", []string{b.Wait(running).Result(), b.Wait(queued).Result()},
		[]string{"finished", "caller"})
	rig.Same(t, "runs", len(f.lines("began")), 1)
	f.awaitKey(b)
	b.Run("cron", "run", "job", "--wait")
	rig.Same(t, "a job's secret", f.lines("job"), []string{"tok-0123456789"})
	rig.Has(t, b.Try("backup", "copy").Stderr, "pg_dump")
}

func TestABackupOfALiveLedgerOpensWhole(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	rig.Has(t, r.Try("run", "--on", "gpu", "--", "true").Stderr, "not in a fleet")
	rig.Has(t, r.Run("nodes"), "not in a fleet")
	c := r.Client()
	register := func() (task.Task, error) { return c.Register(t.Context(), api.Register{Text: "work"}) }
	first, err := register()
	must(t, err)
	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		for err := error(nil); ; _, err = register() {
			select {
			case <-stop:
				stopped <- err
				return
			default:
			}
		}
	}()
	copyPath := filepath.Join(r.Dir, "copy.sqlite")
	rig.Has(t, r.Run("backup", "copy.sqlite"), copyPath)
	close(stop)
	must(t, <-stopped)
	rig.Has(t, r.Try("backup", "copy.sqlite").Stderr, "exists already")
	rig.Has(t, r.Try("backup", "no/where").Stderr, "cannot write", "no such file or directory")

	restored := rig.New(t)
	must(t, os.Mkdir(filepath.Join(restored.Root, "state"), 0o700))
	must(t, os.Rename(copyPath, filepath.Join(restored.Root, "state", "errand.sqlite")))
	rig.Has(t, restored.Try("doctor").Stdout, "is sound")
	tasks := restored.Tasks()
	rig.Same(t, "the oldest task", tasks[len(tasks)-1].ID, first.ID)
	rig.Has(t, restored.Run("tasks", "events", string(tasks[0].ID)), "started")
	restored.Wait(restored.Start("run", "--", "true"))
}

func TestALogThatABackupLacksIsNotPassedOffAsEmpty(t *testing.T) {
	t.Parallel()
	r, restored := rig.New(t), rig.New(t)
	loud, quiet := r.Start("run", "--", "echo hello"), r.Start("run", "--", "true")
	r.Run("tasks", "wait", loud, quiet)
	must(t, os.Mkdir(filepath.Join(restored.Root, "state"), 0o700))
	r.Run("backup", filepath.Join(restored.Root, "state", "errand.sqlite"))
	rig.Has(t, restored.Try("tasks", "logs", loud).Stderr, "is not here")
	rig.Lacks(t, restored.Try("tasks", "logs", quiet).Stderr+r.Try("tasks", "logs", loud).Stderr+
		r.Try("tasks", "logs", "-n", "0", loud).Stderr, "is not here")
}
