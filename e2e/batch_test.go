package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// each runs a batch over some lines, and returns its own task's id and those of the others.
func (s world) each(verb, lines string, args ...string) (batch string, ids []string) {
	s.t.Helper()
	s.write("list", lines)
	ids = words(s.Run(slices.Concat([]string{verb, "--each", "list"}, args)...))
	return string(s.Show(ids[0]).BatchID), ids
}

// piped runs errand with a standard input.
func (s world) piped(stdin string, args ...string) (output string, err error) {
	cmd := s.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestABatchNamesItsFailuresInOneNotice(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	hooks := s.receiver()
	batch, ids := s.each("run", "\ufeffa b.wav\r\n\r\nbad.wav\r\nc.wav", "--webhook", hooks.url, "--label", "convert",
		"--check", "test -s {.}.mp3", "--", "test {} = bad.wav || echo {#} > '{.}.mp3'")

	own := s.ends(batch, task.Failed, "1 of 3 failed: bad.wav")
	rig.Same(t, "counts", own.Result(), "2 of 3 succeeded, 1 failed")
	rig.Same(t, "outputs", s.read("a b.mp3")+s.read("c.mp3"), "1\n3\n")
	rig.Same(t, "item", s.ends(ids[1], task.Failed, "check failed").BatchItem, "bad.wav")
	hooks.only(batch, task.Failed)
	for _, id := range ids {
		rig.Same(t, "a task's own notices", hooks.types(id), nil)
	}
	rig.Same(t, "listed", len(s.tasks("--batch", batch[:8])), 3)
	rig.Has(t, s.Run("tasks", "list", "--batch", batch, "--status", "failed"), "convert: bad.wav")
}

func TestWaitingForABatchShowsItsProgressAndFailures(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	held := s.gate()
	s.write("list", "quick\nbroken\nslow\n")
	line := "case {} in broken) echo no codec; exit 3;; slow) " + held.String() + ";; esac"
	waiting := s.onTerminal(100, "run", "--wait", "--each", "list", "--", line)
	waiting.shows("2/3 · 1 failed")
	held.open()
	result := waiting.wait()
	rig.Same(t, "exit code", result.Code, 1)
	rig.Has(t, result.Stdout+result.Stderr, "broken  exit 3: no codec", "2 of 3 succeeded, 1 failed")

	output, err := s.piped("x\ny\x00z\x00", "run", "--wait", "--json", "--each", "-", "-0", "--", "true")
	must(t, err)
	listed := rig.Decode[api.TaskPage](t, output).Tasks
	rig.Same(t, "tasks", []string{listed[0].Text, listed[1].Text}, []string{"true 'x\ny'", "true z"})
}

func TestABatchRunsEachLineOnceThroughACrash(t *testing.T) {
	t.Parallel()
	const token = "batch-secret-0123456789"
	s := newWorld(t, "[gateway]\nmax_running = 2").with("API_TOKEN="+token, "WHERE=here")
	held := s.gate()
	batch, ids := s.each("run", numbers(1, 6), "--", "echo {} $WHERE "+token+" | tee -a ran; "+held.String())
	s.untilLogged(ids[1], "2 here")
	s.KillGateway()
	held.open()

	s.ends(batch, task.Succeeded)
	var want []string
	for _, n := range words(numbers(1, 6)) {
		want = append(want, n+" here "+token+"\n")
	}
	rig.Same(t, "runs", slices.Sorted(strings.Lines(s.read("ran"))), want)
	rig.Same(t, "a result", s.Show(ids[5]).Result(), "6 here [secret]")
	rig.Lacks(t, s.Stored(), token)
}

func TestCancellingABatchEndsItsTasksWhichCanBeRerun(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[gateway]\nmax_running = 1")
	held := s.gate()
	batch, ids := s.with("WHERE=here").each("run", "a\nb\nc\n", "--", "echo {} $WHERE; "+held.String())
	s.untilLogged(ids[0], "a here")
	s.Run("tasks", "cancel", batch)
	rig.Same(t, "counts", s.ends(batch, task.Cancelled).Result(), "0 of 3 succeeded, 3 cancelled")
	rig.Same(t, "start of the last", s.Show(ids[2]).StartedAt, 0)

	held.open()
	rig.Same(t, "a rerun", s.Wait(s.Start("tasks", "rerun", ids[2])).Result(), "c here")
}

func TestABatchFollowsATask(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	batch, ids := s.each("run", "a\nb\n", "--after", s.run("echo v1"), "--", `echo {} $(cat "$ERRAND_RESULT_1")`)
	s.ends(batch, task.Succeeded)
	rig.Same(t, "results", []string{s.Show(ids[0]).Result(), s.Show(ids[1]).Result()}, []string{"a v1", "b v1"})

	failed := s.run("exit 1")
	s.Wait(failed)
	batch, _ = s.each("run", "a\nb\n", "--after", failed, "--", "true")
	s.ends(batch, task.Cancelled, "2 cancelled")
}

func TestABatchIsStoredWholeAndOnce(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.write("long", "fine\n"+strings.Repeat("x", 3<<20))
	s.write("blank", "\r\n \n")
	s.write("many", numbers(0, api.MaxBatchItems))
	s.refused(words("run --each long -- true"), "item 2", "the command")
	s.refused(words("run --each blank -- true"), "blank", "empty")
	s.refused(words("run --each many -- true"), "at most 50000")
	s.refused(words("run --each missing -- true"), "missing")
	rig.Same(t, "tasks", len(s.tasks()), 0)

	_, first := s.each("run", "a\nb\n", "--key", "k", "--", "true")
	_, again := s.each("run", "a\nb\n", "--key", "k", "--", "true")
	rig.Same(t, "ids for the same key", again, first)
	s.refused(words("run --each list --key k --check true -- true"), "check is different")
	s.write("list", "a\nc\n")
	s.refused(words("run --each list --key k -- true"), "list of items is different")
}

func TestATaskOfABatchWhoseDirectoryWasDeletedIsNotStartedAgain(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]\nlost_after = \"100ms\"")
	_, ids := s.each("run", "a\n", "--", "echo {} >> ran; "+s.gate().String())
	s.line("ran")
	s.KillGateway()
	must(t, os.RemoveAll(filepath.Dir(string(s.RunDir(ids[0], 1)))))
	s.ends(ids[0], task.Lost, "directory was deleted")
	rig.Same(t, "runs", s.read("ran"), "a\n")
}

func TestSpawnMakesAnAgentsTaskForEachLine(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	_, agent := s.Model(model.OpenAI, func(fakemodel.Request) fakemodel.Reply { return fakemodel.Say("Done.") })
	s.Config(agent)
	batch, ids := s.each("spawn", "a.go\nb.go\n", "Test {.}")
	s.ends(batch, task.Succeeded)
	last := s.Show(ids[1])
	rig.Same(t, "a sub-agent", []string{last.Text, last.Result()}, []string{"Test b", "Done."})
}

func TestARetryAndARerunGetTheStandardInput(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	const input = "piped-in\x00\xff\n"
	id, err := s.piped(input, "run", "--stdin", "--retry", "1", "--key", "k", "--check", "! grep -qa piped",
		"--", "cat >> got; test -e tried || ! touch tried")
	must(t, err)
	id = strings.TrimSpace(id)
	s.ends(id, task.Succeeded)
	s.ends(s.Start("tasks", "rerun", id), task.Succeeded)
	rig.Same(t, "what the three runs read", s.read("got"), strings.Repeat(input, 3))
	rig.Lacks(t, s.Stored(), "piped-in")

	output, _ := s.piped(strings.ToUpper(input), "run", "--stdin", "--key", "k", "--check", "! grep -qa piped",
		"--", "cat >> got; test -e tried || ! touch tried")
	rig.Has(t, output, "standard input is different")
	output, _ = s.piped(strings.Repeat("x", api.MaxStdin+1), "run", "--stdin", "--", "cat")
	rig.Has(t, output, "limit of 8 MiB")

	must(t, os.Remove(s.RunDir(id, 1).Task().Stdin()))
	s.refused([]string{"tasks", "rerun", id}, "standard input", "deleted")
}

func TestAShimThatTakesTheNextTaskKeepsThemApart(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("shims take further tasks only on Linux")
	}
	s := newWorld(t, "[gateway]\nmax_running = 1\n[tasks]\nlost_after = \"100ms\"")
	s.write("job", `#!/bin/sh
		echo $1 >> ran; echo "$1 $(ls /proc/$PPID/fd | wc -l)"
		case $1 in
		leave) setsid sleep 600 >/dev/null 2>&1 & ;;
		start) env -u ERRAND_TASK_ID `+s.Binary+` run --label child -- true;;
		cancel|kill) echo $$ > $1; exec sleep 600;;
		fail) exit 3;;
		esac`)
	names := words("first leave start cancel fail kill last")
	batch, ids := s.each("run", strings.Join(names, "\n"), "--", "./job")
	s.line("cancel")
	s.Run("tasks", "cancel", ids[3])
	work, shim := s.process("kill"), s.Shim(ids[5], 1)
	rig.Kill(t, shim)

	rig.Same(t, "counts", s.Wait(batch).Result(), "4 of 7 succeeded, 2 failed, 1 cancelled")
	s.ends(ids[4], task.Failed, "exit 3")
	s.ends(ids[5], task.Lost, "shim was killed")
	gone(t, work)
	rig.Same(t, "runs", words(s.read("ran")), names)
	rig.Has(t, s.Show(ids[1]).Note, "ended 1 process")
	rig.Same(t, "the next task's note", s.Show(ids[2]).Note, "")
	child := s.Find("the child", func(t task.Task) bool { return t.Label == "child" })
	rig.Same(t, "the child's parent", string(child.ParentTaskID), ids[2])
	s.untilShimEnds(ids[6])
}

func TestShimsAreSharedWithinABatchAndLeakNothing(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("shims take further tasks only on Linux")
	}
	s := newWorld(t, "[gateway]\nmax_running = 1")
	batch, _ := s.each("run", numbers(1, 40), "--",
		": {}; echo out; echo $PPID >> shims; ls /proc/$PPID/fd | wc -l >> open")
	s.ends(batch, task.Succeeded)
	// One that has been idle for a second exits, as may happen on a busy machine.
	shims := slices.Compact(words(s.read("shims")))
	if len(shims) > 10 {
		t.Errorf("40 tasks had %d shims", len(shims))
	}
	for _, text := range words(s.read("open")) {
		if open, err := strconv.Atoi(text); err != nil || open > 25 {
			t.Fatalf("a shim has %s descriptors open", text)
		}
	}
}

func TestABatchKeepsToItsQueue(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.Run("queues", "set", "one", "--max", "1")
	s.Run("queues", "pause", "one")
	batch, ids := s.each("run", numbers(1, 5), "--queue", "one", "--priority", "3",
		"--", "mkdir lock && echo {} >> ran && rmdir lock")
	last := s.Show(ids[4])
	rig.Same(t, "while paused", []any{last.Status, last.Queue, last.Priority}, []any{task.Queued, "one", 3})
	s.Run("queues", "resume", "one")
	s.ends(batch, task.Succeeded)
	rig.Same(t, "runs", s.read("ran"), numbers(1, 5))
}

func TestARestoreRunsNoTaskOfABatchTwice(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[gateway]\nmax_running = 1")
	held := s.gate()
	_, ids := s.each("run", numbers(1, 3), "--", "echo {} >> ran; test {} = 1 || "+held.String())
	rig.Eventually(t, "the second has started", func() bool { return s.read("ran") == numbers(1, 2) })
	s.KillGateway()
	must(t, os.WriteFile(s.ledgerPath(), []byte(strings.Repeat("damage", 1000)), 0o600))
	must(t, os.Remove(s.ledgerPath()+"-wal"))
	s.Run("restore")
	held.open()
	s.ends(ids[0], task.Succeeded)
	s.ends(ids[1], task.Succeeded)
	rig.Same(t, "runs", s.read("ran"), numbers(1, 2))
}
