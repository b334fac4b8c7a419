package torture_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	_ "modernc.org/sqlite"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

const diskSize = "size=4g"

// ownDisk puts the state root on a disk that can be filled. The journal is not on it.
func ownDisk(r *rig.Rig) *rig.Rig {
	if err := syscall.Mount("tmpfs", r.Root, "tmpfs", 0, diskSize+",mode=0700"); err != nil {
		need.Skip(r.T, "cannot mount a tmpfs: "+err.Error())
	}
	r.T.Cleanup(func() { must(r.T, syscall.Unmount(r.Root, syscall.MNT_DETACH)) })
	return r
}

// faultInjector kills and breaks things, and counts them.
type faultInjector struct {
	*world
	gateway *exec.Cmd
	exited  chan struct{}
	// noKills is held while no gateway may be killed.
	noKills sync.Mutex
	// heldOff is how long the kills have waited for overdue work.
	heldOff time.Duration

	gateways, starting, shims, reboots int
	fullDisks, locks, outages          int
	refusedStarts                      atomic.Int64
}

// startGateway does not wait for it to be ready. Its log goes where no disk is full.
func (t *faultInjector) startGateway() {
	log, err := os.OpenFile(t.file("gateways.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(t.T, err)
	defer log.Close()
	from, err := log.Seek(0, io.SeekEnd)
	must(t.T, err)
	gateway, exited := exec.CommandContext(context.Background(), t.Binary, "gateway", "run"), make(chan struct{})
	gateway.Env, gateway.Dir, gateway.Stdout, gateway.Stderr = t.Env, t.Dir, log, log
	gateway.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true, // As errand gateway start has it.
		Credential: &syscall.Credential{Groups: []uint32{t.machine.group}},
	}
	must(t.T, gateway.Start())
	t.gateway, t.exited = gateway, exited
	go func() {
		defer close(exited)
		_ = gateway.Wait()
		if !gateway.ProcessState.Exited() {
			return
		}
		// A gateway may refuse to start on a full disk, if it says so. It may never give up once it runs.
		all, err := os.ReadFile(log.Name())
		t.check(err)
		said := string(all[from:])
		if strings.Contains(said, "is full") && !strings.Contains(said, "is ready") {
			t.refusedStarts.Add(1)
			return
		}
		t.T.Errorf("a gateway ended by itself, with %v:\n%s", gateway.ProcessState, all[from:])
	}()
}

const (
	killsPerReboot = 12
	killsPerReport = 50
)

func (t *faultInjector) kills() int { return t.gateways + t.shims + t.reboots }

// kill makes n kills: of gateways, of shims, and of everything at once.
func (t *faultInjector) kill(ctx context.Context, rng *rand.Rand, n int) {
	reported, reportedAt := 0, time.Now()
	var starting, catchingUp time.Duration
	each := func(d time.Duration) time.Duration { return (d / killsPerReport).Round(time.Millisecond) }
	for t.kills() < n {
		if t.kills() == reported+killsPerReport {
			t.T.Logf(
				"%d of %d kills, lately %s each (%s for gateways to start, %s for overdue work); %d pieces of work",
				t.kills(), n, each(time.Since(reportedAt)), each(starting), each(catchingUp), t.serial.Load())
			reported, reportedAt, starting, catchingUp = t.kills(), time.Now(), 0, 0
		}
		early, ofShim, which := rng.IntN(8) == 0, rng.IntN(5) < 2, rng.Int()
		wait := between(rng, 0, 500*time.Millisecond)
		down := pick(rng, 0, 0, 50, 300) * int(time.Millisecond)
		reader := rng.IntN(6) == 0
		if early {
			wait /= 10
		} else {
			starting += timed(t.awaitGateway)
			catchingUp += timed(func() { t.letCatchUp(ctx) })
		}
		pause(ctx, wait)
		switch {
		case t.reboots < t.kills()/killsPerReboot:
			t.reboot()
		case ofShim && t.killShim(which):
			continue
		default:
			t.killGateway()
		}
		if reader { // With no gateway, it records outcomes itself. It may find the disk full.
			t.Try("tasks", "list", "--limit", "1")
		}
		pause(ctx, time.Duration(down))
		t.startGateway()
	}
}

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

// awaitGateway starts another if one has ended by itself, as a service manager would.
func (t *faultInjector) awaitGateway() {
	rig.Eventually(t.T, "a gateway is ready", func() bool {
		select {
		case <-t.exited:
			t.startGateway()
		default:
		}
		g, _ := t.root.Gateway()
		return g != nil && g.URL != ""
	})
}

// letCatchUp holds off while some work is overdue. On a busy machine the gateways would
// otherwise die too young to do anything, and the kills would prove nothing. Each kill earns
// it a little time for that, so the length of a round has a bound.
func (t *faultInjector) letCatchUp(ctx context.Context) {
	const overdue, atFirst, earnedByKill = 8 * time.Second, time.Minute, 150 * time.Millisecond
	left, began := atFirst+time.Duration(t.kills())*earnedByKill-t.heldOff, time.Now()
	if left < overdue/4 { // A short pause would let nothing finish.
		return
	}
	defer func() { t.heldOff += time.Since(began) }()
	ctx, cancel := context.WithTimeout(ctx, min(left, overdue))
	defer cancel()
	for name, since := range t.underway.Range {
		for waiting := time.Since(since.(time.Time)) > overdue; waiting &&
			ctx.Err() == nil; _, waiting = t.underway.Load(name) {
			pause(ctx, 20*time.Millisecond)
		}
	}
}

func (t *faultInjector) killGateway() {
	t.noKills.Lock()
	defer t.noKills.Unlock()
	g, _ := t.root.Gateway()
	t.note(entry{What: gatewayDied})
	_ = t.gateway.Process.Kill() // It may have refused to start.
	<-t.exited
	if t.gateway.ProcessState.Exited() {
		return
	}
	t.gateways++
	if g == nil || g.URL == "" {
		t.starting++
	}
}

// reboot kills the gateway, every shim and all their work at once, and gives the machine a new boot id.
func (t *faultInjector) reboot() {
	t.noKills.Lock()
	defer t.noKills.Unlock()
	t.note(entry{What: gatewayDied})
	t.machine.halt(t.Rig)
	<-t.exited
	t.note(entry{What: rebooted, At: task.TimeOf(time.Now())})
	t.check(t.machine.boot())
	t.reboots++
}

// killShim reports whether there was one to kill.
func (t *faultInjector) killShim(which int) bool {
	shims := slices.DeleteFunc(t.Processes(), func(p proc.Process) bool { return p.Getenv(proc.EnvRole) != "shim" })
	if len(shims) == 0 {
		return false
	}
	victim := shims[which%len(shims)]
	// A batch's shim goes from task to task, so it is stopped while its lock tells which one it has.
	rig.Eventually(t.T, "the shim has stopped", func() bool { return freeze(victim) })
	defer func() { _ = victim.Signal(syscall.SIGCONT) }()
	locked, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/3", victim.PID))
	dir := rundir.Dir(locked)
	spec, err := dir.Spec()
	// Between its fork and its exec, the work looks like its shim.
	started, _ := dir.Started()
	if err != nil || started != nil && started.Shim != victim || !victim.Alive() {
		return false
	}
	name := nameIn(strings.Join(task.Strings(spec.Argv), " "))
	if spec.Agent != nil {
		name = nameIn(spec.Agent.Prompt)
	}
	t.note(entry{What: shimKilled, Name: name, ID: spec.TaskID})
	t.check(victim.Signal(syscall.SIGKILL))
	t.shims++
	return true
}

// injectPeriodically injects a fault again and again, until ctx ends. Each kind has its own rhythm, so they overlap.
func injectPeriodically(ctx context.Context, rng *rand.Rand, fault func(d time.Duration)) {
	for pause(ctx, between(rng, 0, 3*time.Second)); ctx.Err() == nil; pause(ctx,
		between(rng, 3*time.Second, 12*time.Second)) {
		fault(between(rng, 100*time.Millisecond, 1500*time.Millisecond))
	}
}

func (t *faultInjector) fillDisk(d time.Duration) {
	t.note(entry{What: diskFilled})
	defer t.note(entry{What: diskFreed})
	var disk syscall.Statfs_t
	t.check(syscall.Statfs(t.Root, &disk))
	// Shrinking the disk first spares writing gigabytes.
	const margin = 16 << 20
	t.check(syscall.Mount("", t.Root, "", syscall.MS_REMOUNT,
		fmt.Sprint("size=", (disk.Blocks-disk.Bfree)*uint64(disk.Bsize)+margin)))
	filler, err := os.Create(filepath.Join(t.Root, "filler"))
	t.check(err)
	defer filler.Close()
	for block, until := make([]byte, 1<<20), time.Now().Add(d); err == nil || time.Now().Before(until); {
		if _, err = filler.Write(block); errors.Is(err, syscall.ENOSPC) {
			time.Sleep(20 * time.Millisecond) // Then it takes whatever errand has freed.
		} else {
			t.check(err)
		}
	}
	t.check(syscall.Mount("", t.Root, "", syscall.MS_REMOUNT, diskSize))
	t.check(os.Remove(filler.Name()))
	t.fullDisks++
}

// lockLedger holds the write lock, as a forgotten sqlite3 shell does.
func (t *faultInjector) lockLedger(d time.Duration) {
	if t.locks%8 == 7 { // One gateway must wait until SQLite gives up.
		t.noKills.Lock()
		defer t.noKills.Unlock()
		d = 6 * time.Second
	}
	db := t.openLedger()
	defer db.Close()
	var tx *sql.Tx
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if !retry(ctx, func() (err error) { tx, err = db.BeginTx(ctx, nil); return err }) { // The disk may be full.
		t.T.Error("the ledger cannot be locked")
		return
	}
	time.Sleep(d)
	t.check(tx.Rollback())
	t.locks++
}

func (s *world) openLedger() *sql.DB {
	db, err := sql.Open("sqlite", "file:"+s.root.Ledger()+"?mode=rw&_txlock=immediate&_pragma=busy_timeout(30000)")
	s.check(err)
	return db
}

func (t *faultInjector) failChannels(d time.Duration) {
	kinds := []fakechat.FaultKind{fakechat.ServerError, fakechat.DropAfter, fakechat.RateLimit, fakechat.DropBefore}
	t.setOutage(kinds[t.outages%len(kinds)])
	time.Sleep(d)
	t.setOutage(fakechat.None)
	t.outages++
}
