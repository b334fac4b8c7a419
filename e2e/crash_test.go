package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/testkit/realagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

const nextVersion = "99.0.0-next"

func TestWorkSurvivesAKilledGateway(t *testing.T) {
	t.Parallel()
	next := filepath.Join(t.TempDir(), "errand")
	must(t, rig.Build(next, "cmd/errand", "-ldflags", "-X main.version="+nextVersion))
	for name, c := range map[string]crash{
		"codex ends while it is down":     {agent: codexTurn, agentEndsEarly: true},
		"codex goes on under a new build": {agent: codexTurn, upgradeTo: next},
		"fake goes on":                    {agent: fakeTurn},
		"fake ends before a new build":    {agent: fakeTurn, agentEndsEarly: true, upgradeTo: next},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.play(t)
		})
	}
}

// heldTurn is an agent's turn that appends to agent-ran, waits for release, and
// answers "All done".
type heldTurn struct {
	site    world
	args    []string
	release func()
}

func codexTurn(t *testing.T) heldTurn {
	t.Helper()
	release := make(chan struct{})
	setup := realagent.Codex.New(t, realagent.Shell("echo once >> agent-ran"),
		realagent.Hold(release, realagent.Say("All done")))
	// The name is one that errand knows, so it needs only to be on PATH.
	s := newWorld(t).with(setup.Env...)
	return heldTurn{s, []string{"--acp", "codex", "Do the job"}, func() { close(release) }}
}

func fakeTurn(t *testing.T) heldTurn {
	t.Helper()
	s := newWorld(t)
	return heldTurn{
		s, []string{"--acp", "fake", "sh echo once >> agent-ran\nawait go\nsay All done"}, func() { s.write("go", "") },
	}
}

type crash struct {
	agent          func(*testing.T) heldTurn
	agentEndsEarly bool
	upgradeTo      string
}

func (c crash) play(t *testing.T) {
	t.Helper()
	const commands, early = 20, 10
	turn := c.agent(t)
	s := turn.site
	s.Config("[gateway]\nmax_running = 21")
	s.install(s.Binary)
	hooks, whileDown, afterwards := s.receiver(), s.gate(), s.gate()

	agent := s.Start(append([]string{"spawn", "--webhook", hooks.url}, turn.args...)...)
	var ids []string
	for i := range commands {
		held := whileDown
		if i >= early {
			held = afterwards
		}
		line := fmt.Sprintf("echo out; echo err >&2; echo once >> ran%d; %s; seq %d 20000; exit %d", i, held, i, i%3)
		ids = append(ids, s.run(line, "--webhook", hooks.url))
	}
	queued := s.run("echo once >> queued-ran; "+afterwards.String(), "--webhook", hooks.url)
	for i := range commands {
		s.line("ran" + strconv.Itoa(i))
	}
	s.line("agent-ran")
	rig.Same(t, "the last task", s.Show(queued).Status, task.Queued)

	s.KillGateway()
	killed := task.TimeOf(time.Now())
	whileDown.open()
	endEarly := slices.Clone(ids[:early])
	if c.agentEndsEarly {
		turn.release()
		endEarly = append(endEarly, agent)
	}
	for _, id := range endEarly {
		s.untilShimEnds(id)
	}
	if c.upgradeTo != "" {
		s.install(c.upgradeTo)
	}
	restarted := task.TimeOf(time.Now())

	// A gateway that says it is ready has nothing stale to tell.
	page, err := s.Client().Tasks(t.Context(), everything)
	must(t, err)
	for _, got := range page.Tasks {
		ended := slices.Contains(endEarly, string(got.ID))
		if got.Status.Terminal() != ended {
			t.Errorf("task %q is %s when the gateway is ready", got.Text, got.Status)
		} else if ended && (got.EndedAt < killed || got.EndedAt > restarted) {
			t.Errorf("task %q ended at %d, want %d to %d", got.Text, got.EndedAt, killed, restarted)
		}
	}
	if c.upgradeTo != "" {
		rig.Same(t, "version", s.Gateway().Version, nextVersion)
		rig.Same(t, "the queued task's shim is the new build", runs(t, s.Shim(queued, 1), c.upgradeTo), true)
		rig.Same(t, "an older shim is the new build", runs(t, s.Shim(ids[early], 1), c.upgradeTo), false)
	}
	afterwards.open()
	if !c.agentEndsEarly {
		turn.release()
	}

	for i, id := range ids {
		status := task.Failed
		if i%3 == 0 {
			status = task.Succeeded
		}
		got := hooks.await(id, "task."+string(status)).Data
		rig.Same(t, "exit code", got.ExitCode, new(i%3))
		rig.Same(t, "end in the ledger", s.Show(id).EndedAt, got.EndedAt)
		rig.Same(t, "ended after the restart", got.EndedAt > restarted, i >= early)
		rig.Same(t, "output", s.logs(id), "out\nerr\n"+numbers(i, 20000))
		rig.Same(t, "runs", s.read("ran"+strconv.Itoa(i)), "once\n")
		hooks.only(id, status)
	}
	rig.Same(t, "answer", hooks.only(agent, task.Succeeded).Data.Result(), "All done")
	rig.Same(t, "agent's log", s.logs(agent), "[tool] echo once >> agent-ran\nAll done\n")
	hooks.only(queued, task.Succeeded)
	rig.Same(t, "runs of the agent and the queued task", s.read("agent-ran")+s.read("queued-ran"), "once\nonce\n")
}

// install puts a build in the installation's own place, as a package manager does.
func (s world) install(build string) {
	s.t.Helper()
	s.Binary = filepath.Join(filepath.Dir(s.Root), "errand")
	must(s.t, os.Link(build, s.Binary+".new"))
	must(s.t, os.Rename(s.Binary+".new", s.Binary))
}

func runs(t *testing.T, p proc.Process, binary string) bool {
	t.Helper()
	running, err := os.Stat(fmt.Sprintf("/proc/%d/exe", p.PID))
	must(t, err)
	file, err := os.Stat(binary)
	must(t, err)
	return os.SameFile(running, file)
}

func TestGatewayStartsWorkAfterItsBinaryIsRemoved(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	original := s.Binary
	s.install(original)
	s.Run("gateway", "start")
	must(t, os.Remove(s.Binary))
	s.Binary = original
	rig.Same(t, "output", s.Run("run", "--wait", "--", "echo", "hi"), "hi\n")
}

func TestRandomKillsLoseNothingAndRepeatNothing(t *testing.T) {
	t.Parallel()
	const callers, each = 4, 20
	s := newWorld(t, "[gateway]", "max_running = 4")
	hooks := s.receiver()
	accepted := make(chan string, callers*each)
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for i := range each {
				n := caller*each + i + 1
				result := s.Try("run", "--webhook", hooks.url, "--", fmt.Sprintf("echo %d | tee -a ran", n))
				rig.Same(t, "submission", result, rig.Result{Stdout: result.Stdout})
				accepted <- strings.TrimSpace(result.Stdout)
			}
		})
	}
	// Each kill waits for a submission, so that the callers always get on.
	random := rand.New(rand.NewPCG(1, 2))
	var ids []string
	kills := 0
	for range callers * each {
		ids = append(ids, <-accepted)
		if random.IntN(3) > 0 {
			continue
		}
		time.Sleep(time.Duration(random.Int64N(int64(15 * time.Millisecond)))) // Only picks the moment.
		g, _ := home.Root(s.Root).Gateway()
		if g != nil {
			p, ok := proc.Find(g.PID)
			if ok {
				rig.Kill(t, p)
				kills++
			}
		}
	}
	wg.Wait()
	if kills == 0 {
		t.Fatal("no gateway was killed")
	}

	s.Run(append([]string{"tasks", "wait"}, ids...)...)
	rig.Same(t, "tasks", len(s.tasks()), callers*each)
	rig.Same(t, "runs", slices.Sorted(strings.Lines(s.read("ran"))),
		slices.Sorted(strings.Lines(numbers(1, callers*each))))
	for _, id := range ids {
		first := hooks.await(id, "task.succeeded")
		rig.Has(t, first.Data.Text, "echo "+first.Data.Result()+" |")
		for _, repeat := range hooks.about(id) {
			rig.Same(t, "a repeated notice's id", repeat.id, first.id)
		}
	}
}

func TestAdoptedWorkKeepsItsProcessesAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	command := s.run("echo $$ > command; exec " + forever)
	agent := s.spawn("sh echo $PPID > agent\nhang")
	processes := []proc.Process{s.process("command"), s.process("agent")}
	s.KillGateway()
	s.Run("gateway", "start")
	for _, p := range processes {
		rig.Same(t, "alive after the restart", p.Alive(), true)
	}
	s.Run("tasks", "cancel", command, agent)
	s.ends(command, task.Cancelled)
	s.ends(agent, task.Cancelled)
	gone(t, processes...)
}

func TestSignalToTheGatewaysGroupSparesTheWork(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			s := newWorld(t)
			gateway, held := s.background("gateway", "run"), s.gate()
			gateway.shows("the gateway is ready")
			id := s.run("echo > started; " + held.String() + "; echo survived")
			s.line("started")
			must(t, syscall.Kill(-gateway.cmd.Process.Pid, signal))
			rig.Same(t, "a clean stop", gateway.wait().Code == 0, signal != syscall.SIGKILL)
			held.open()
			rig.Same(t, "result", s.ends(id, task.Succeeded).Result(), "survived")
		})
	}
}

func TestTaskCanRestartTheGateway(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	held := s.gate()
	id := s.run("errand gateway restart --json > gateway && errand run -- '" + held.String() + "' > child")
	s.untilShimEnds(id)
	// What a task leaves running is ended with it, but for errand's own processes.
	rig.Same(t, "gateway", s.Gateway().PID, rig.Decode[home.Gateway](t, s.read("gateway")).PID)
	s.ends(id, task.Succeeded)
	held.open()
	s.ends(s.line("child"), task.Succeeded)
	s.Run("run", "--wait", "--", "true")
	rig.Same(t, "a later task's parent", s.tasks()[0].ParentTaskID, "")
}

func TestKilledShimUsesUpAnAttemptAndLeavesNoSurvivor(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", `lost_after = "100ms"`)
	id := s.run(`if [ -e first ]; then echo second try; else echo $$ > first; exec `+forever+`; fi`, "--retry", "1")
	first := s.process("first")
	rig.Kill(t, s.Shim(id, 1))
	rig.Same(t, "result", s.ends(id, task.Succeeded).Result(), "second try")
	gone(t, first)
}
