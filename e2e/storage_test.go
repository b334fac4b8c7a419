package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// submit is run without the cost of a command, for tests that need many tasks.
func (s world) submit(common api.Common, lines ...string) []string {
	s.t.Helper()
	c := s.Client()
	var ids []string
	for _, line := range lines {
		request := task.Request{Command: task.OSStrings([]string{"sh", "-c", line}), Dir: task.OSString(s.Dir)}
		created, err := c.Submit(s.t.Context(), api.Submit{Common: common, Request: request})
		must(s.t, err)
		ids = append(ids, string(created.ID))
	}
	return ids
}

func TestManyEndsAndManyCallersMeetNoLock(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[gateway]", "max_running = 60")
	hooks, held := s.receiver(), s.gate()
	var lines []string
	for range 50 {
		lines = append(lines, held.String())
	}
	ids := s.submit(api.Common{Webhook: hooks.url}, lines...)
	s.Shim(ids[49], 1)

	var wg sync.WaitGroup
	for i := range 20 {
		command := []string{
			"tasks", "run -- true", "tasks show " + ids[i], "tasks notify " + ids[i] + " done_only", "status",
		}[i%5]
		wg.Go(func() {
			result := s.Try(words(command)...)
			if result.Code != 0 || strings.Contains(result.Stderr, "lock") {
				t.Errorf("errand %s: %+v", command, result)
			}
		})
	}
	held.open()
	wg.Wait()
	c := s.Client()
	for _, id := range ids {
		hooks.await(id, "task.succeeded")
		history, err := c.History(t.Context(), id)
		must(t, err)
		var changes []task.Status
		for _, e := range history.Events {
			if e.Kind == task.EventCreated || e.Kind == task.EventStarted || e.Kind == task.EventEnded {
				changes = append(changes, e.Status)
			}
		}
		rig.Same(t, "changes", changes, []task.Status{task.Queued, task.Running, task.Succeeded})
	}
}

func TestDamagedLedgerIsKeptAndSparesRunningWork(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func([]byte) []byte{
		"emptied":     func([]byte) []byte { return []byte{} },
		"cut short":   func(good []byte) []byte { return good[:len(good)/2+1] },
		"overwritten": func(good []byte) []byte { return bytes.Repeat([]byte("x"), len(good)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorld(t)
			held := s.gate()
			id := s.run(held.String() + "; echo unharmed")
			shim := s.Shim(id, 1)
			s.KillGateway()
			good, err := os.ReadFile(s.ledgerPath())
			must(t, err)
			wal, err := os.ReadFile(s.ledgerPath() + "-wal")
			must(t, err)
			must(t, os.WriteFile(s.ledgerPath(), damage(good), 0o600))

			for _, command := range []string{"gateway start", "run -- true", "tasks list"} {
				s.refused(words(command), "is damaged")
			}
			for path, want := range map[string][]byte{s.ledgerPath(): damage(good), s.ledgerPath() + "-wal": wal} {
				got, err := os.ReadFile(path)
				must(t, err)
				rig.Same(t, filepath.Base(path)+" is as it was", bytes.Equal(got, want), true)
			}
			rig.Same(t, "the shim is alive", shim.Alive(), true)

			must(t, os.WriteFile(s.ledgerPath(), good, 0o600))
			held.open()
			rig.Same(t, "result", s.ends(id, task.Succeeded).Result(), "unharmed")
		})
	}
}

// smallDisk gives the state root a disk of its own, and returns what fills it.
func (s world) smallDisk() (fill func() (free func())) {
	s.t.Helper()
	if err := syscall.Mount("tmpfs", s.Root, "tmpfs", 0, "size=8m,mode=0700"); err != nil {
		need.Skip(s.t, "cannot mount a tmpfs: "+err.Error())
	}
	s.t.Cleanup(func() { must(s.t, syscall.Unmount(s.Root, syscall.MNT_DETACH)) })
	return func() func() {
		filler := filepath.Join(s.Root, "filler")
		if err := os.WriteFile(filler, make([]byte, 8<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			s.t.Fatalf("filling the disk: %v", err)
		}
		return func() { must(s.t, os.Remove(filler)) }
	}
}

func TestFullDiskRefusesNewWorkAndLosesNoResult(t *testing.T) {
	t.Parallel()
	for name, crash := range map[string]bool{"gateway lives": false, "gateway is killed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorld(t)
			fill := s.smallDisk()
			hooks, held := s.receiver(), s.gate()
			id := s.run("echo $$ > pid; "+held.String()+"; seq 50000; echo the end; exit 5", "--webhook", hooks.url)
			command := s.process("pid")
			free := fill()
			if crash {
				s.KillGateway()
			}

			s.refused(words("run -- touch refused"), "is full")
			held.open()
			rig.Eventually(t, "the command has ended", func() bool { return !command.Alive() })
			rig.Same(t, "tasks that can be read meanwhile", len(s.tasks()), 1)

			free()
			rig.Same(t, "exit code", s.ends(id, task.Failed, "the end").ExitCode, new(5))
			hooks.only(id, task.Failed)
			s.ends(s.run("true"), task.Succeeded)
			rig.Same(t, "tasks", len(s.tasks()), 2)
		})
	}
}

func TestIDThatCannotBePrintedGoesToStandardError(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	must(t, err)
	defer full.Close()
	var stderr strings.Builder
	cmd := s.Command("run", "--", "true")
	cmd.Stdout, cmd.Stderr = full, &stderr
	rig.Same(t, "it succeeded", cmd.Run() == nil, false)
	rig.Has(t, stderr.String(), s.onlyTask()+" was accepted")
}

func TestEndlessOutputIsBoundedByTheShimAlone(t *testing.T) {
	t.Parallel()
	const printed, limit = 300 << 20, 1 << 20
	s := newWorld(t, "[tasks]", `log_limit = "1MiB"`)
	begin, end := s.gate(), s.gate()
	id := s.run(fmt.Sprintf("echo oldest; %s; yes 1234567 | head -c %d; echo newest; %s", begin, printed, end))
	shim := s.Shim(id, 1)
	s.KillGateway()
	begin.open()
	rig.Eventually(t, "all is printed", func() bool { return s.logs(id, "--tail", "1") == "newest\n" })

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", shim.PID))
	must(t, err)
	peak := numberIn(t, string(status), `VmHWM:\s+(\d+) kB`) << 10
	if peak > printed/3 {
		t.Errorf("the shim has held %d bytes", peak)
	}
	stored := 0
	s.eachFile(string(s.RunDir(id, 1)), func(_, content string) { stored += len(content) })
	if stored > limit+16<<10 {
		t.Errorf("the run directory holds %d bytes", stored)
	}

	end.open()
	s.ends(id, task.Succeeded)
	log := s.logs(id)
	kept := regexp.MustCompile(`\n\[errand: .*\]\n`).ReplaceAllString(log, "")
	rig.Same(t, "kept and dropped", len(kept)+numberIn(t, log, `(\d+) bytes dropped`), printed+len("oldest\nnewest\n"))
	rig.Same(t, "the start and the end", log[:7]+log[len(log)-7:], "oldest\nnewest\n")
}

func numberIn(t *testing.T, text, pattern string) int {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no %s in %.300q", pattern, text)
	}
	n, err := strconv.Atoi(match[1])
	must(t, err)
	return n
}

// eachFile visits the regular files below dir, less any that goes meanwhile.
func (s world) eachFile(dir string, visit func(path, content string)) {
	s.t.Helper()
	must(s.t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			if data, err = os.ReadFile(path); err == nil {
				visit(path, string(data))
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
}

func TestLedgerThatAnotherProgramLocksCostsNoResult(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	hooks, held := s.receiver(), s.gate()
	id := s.run(held.String()+"; exit 6", "--webhook", hooks.url)
	s.Shim(id, 1)
	gateway, db := s.Gateway(), s.database(s.ledgerPath())

	db.run(`BEGIN IMMEDIATE`)
	held.open()
	s.untilShimEnds(id)
	rig.Eventually(t, "the gateway has given up on the lock once", func() bool {
		log, _ := os.ReadFile(filepath.Join(s.Root, "gateway.log"))
		return strings.Contains(string(log), "locked")
	})
	rig.Same(t, "tasks that can be read meanwhile", len(s.tasks()), 1)
	db.run(`ROLLBACK`)

	rig.Same(t, "exit code", hooks.only(id, task.Failed).Data.ExitCode, new(6))
	rig.Same(t, "the gateway", s.Gateway(), gateway)
}

func TestSweepOverANewLedgerSparesTheWorkOfTheDeletedOne(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	held := s.gate()
	id := s.run(held.String() + "; echo unharmed")
	s.Shim(id, 1)
	s.KillGateway()
	must(t, os.RemoveAll(filepath.Dir(s.ledgerPath())))
	must(t, os.Chtimes(string(s.RunDir(id, 1).Task()), time.Time{}, time.Now().AddDate(0, -1, 0)))

	s.Run("gateway", "start")
	rig.Has(t, s.Try("status").Stderr, "the ledger is empty though work has run here", "errand doctor")
	s.Run("tasks", "maintenance", "--apply")
	rig.Has(t, s.Run("doctor"), "no record of 1 task")
	held.open()
	s.untilShimEnds(id)
	exit, err := s.RunDir(id, 1).Exit()
	must(t, err)
	rig.Same(t, "the result that its shim left", exit.Result, "unharmed")
}
