package e2e

import (
	"strings"
	"syscall"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestTablesFitTheTerminal(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.run("echo "+strings.Repeat("失敗🙂", 40)+"; exit 3", "--label", strings.Repeat("日本語", 30))
	s.ends(id, task.Failed)
	s.ends(s.spawn("say "+strings.Repeat("e\u0301👩‍👩‍👧 ", 40)), task.Succeeded)
	for _, columns := range []uint16{8, 20, 33, 40, 61, 80, 120, 200} {
		for _, command := range []string{"tasks", "tasks events " + id} {
			table := s.onTerminal(columns, words(command)...).wait().Stdout
			for line := range strings.Lines(table) {
				width := ansi.StringWidth(line)
				if width > int(columns) {
					t.Errorf("%s has a line of %d columns on a terminal of %d: %s", command, width, columns, line)
				}
			}
			if command == "tasks" && columns >= 33 {
				rig.Has(t, table, id[:8], "failed", "exit 3")
			}
		}
	}
}

func TestRowSaysWhatItWaitsForOnAnOrdinaryTerminal(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.ends(s.run("true"), task.Succeeded)
	s.untilAsked(s.spawn("ask git push", "--label", "Fix the failing test in the parser"), "git push")
	rig.Has(t, s.onTerminal(80, "tasks").wait().Stdout, "Fix the", "waiting for approval: git push")
}

func TestATerminalGetsOnlyTheColumnsThatSaySomething(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	heading := func() string {
		line, _, _ := strings.Cut(ansi.Strip(s.onTerminal(200, "ls").wait().Stdout), "\n")
		return strings.Join(words(line), " ")
	}
	s.run("true", "--at", "2h")
	rig.Same(t, "with nothing started", heading(), "Task Kind Status Summary")
	ended := s.ends(s.run("true"), task.Succeeded)
	rig.Same(t, "with commands", heading(), "Task Kind Status Started Took Summary")
	rig.Has(t, s.onTerminal(80, "ls").wait().Stdout, ended.StartedAt.Time().Format("15:04"),
		describe.Took(ended, 0))
	s.ends(s.spawn("say hi"), task.Succeeded)
	rig.Same(t, "with an agent", heading(), "Task Kind Status Child Session Started Took Summary")
}

func TestColourIsOnlyForATerminalThatWantsIt(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.run("false")
	s.ends(id, task.Failed)
	for _, command := range [][]string{{"tasks"}, {"tasks", "show", id}, {"tasks", "events", id}} {
		rig.Has(t, s.onTerminal(80, command...).wait().Stdout, "\x1b[31mfailed\x1b[0m")
		rig.Lacks(t, s.Run(command...), "\x1b")
		rig.Lacks(t, s.with("NO_COLOR=1").onTerminal(80, command...).wait().Stdout, "\x1b")
		rig.Lacks(t, s.with("TERM=dumb").onTerminal(80, command...).wait().Stdout, "\x1b")
		rig.Lacks(t, s.onTerminal(80, append(command, "--json")...).wait().Stdout, "\x1b")
	}
}

func TestHostileTextHarmsNoView(t *testing.T) {
	t.Parallel()
	const hostile = "a\x1b[2Jb\x1b]0;title\x07c\u009b\u202e\xff\b\rd\nend"
	s := newWorld(t)
	s.write("hostile", hostile[:len(hostile)-6]+" tail")
	ids := []string{
		s.run("cat hostile; exit 1", "--label", hostile, "--requester", hostile),
		s.run("head -c 5000 /bin/sh; exit 1"),
		s.Start("run", "--", hostile, hostile),
		s.Start("run", "--cwd", hostile, "--", "true"),
		s.spawn(`tool "\x1b[2J\u009b"` + "\n" + `say "\x1b[31mred\x1b[0m\a"`),
		s.spawn(`error "\x1b[31mred\nalert"`),
	}
	views := []string{s.Try(append([]string{"tasks", "wait"}, ids...)...).Stdout, s.Run("tasks")}
	rig.Same(t, "lines of wait", strings.Count(views[0], "\n"), len(ids))
	rig.Same(t, "lines of list", strings.Count(views[1], "\n"), len(ids)+1)
	for _, id := range ids {
		got := s.Show(id)
		views = append(views, s.Run("tasks", "show", id), s.Run("tasks", "events", id), got.Label, got.Text, got.Error,
			got.Result())
	}
	views = append(views, s.Try("tasks", "show", hostile).Stderr, s.Try("run", "--"+hostile).Stderr)
	for _, view := range views {
		if !utf8.ValidString(view) ||
			strings.ContainsFunc(view,
				func(r rune) bool { return r != '\n' && unicode.IsControl(r) || r == '\u202e' }) {
			t.Errorf("not plain text: %q", view)
		}
	}
}

// frame returns what watch drew last.
func frame(j *job) string {
	frames := strings.Split(j.stdout.String(), "\x1b[J")
	return ansi.Strip(frames[max(0, len(frames)-2)])
}

func TestWatchIsLiveThroughACrashAndRestoresTheScreen(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	watch, held := s.onTerminal(100, "tasks", "watch"), s.gate()
	drawn := func(what string) {
		t.Helper()
		rig.Eventually(t, "watch shows "+what, func() bool { return strings.Contains(frame(watch), what) })
	}
	drawn("No tasks yet")
	s.run("echo compiling; "+held.String()+"; echo broke; exit 2", "--label", "build")
	drawn("build · compiling")
	s.KillGateway()
	held.open()
	drawn("build · exit 2: broke")

	must(t, pty.Setsize(watch.tty, &pty.Winsize{Cols: 30, Rows: 10}))
	rig.Eventually(t, "the table is narrower", func() bool { return !strings.Contains(frame(watch), "Kind") })
	watch.press("q")
	result := watch.wait()
	rig.Same(t, "exit code", result.Code, 0)
	rig.Same(t, "the screen is restored", strings.HasSuffix(result.Stdout, "\x1b[?25h\x1b[?1049l"), true)
}

func TestWatchIntoAPipePrintsALineForEachEvent(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	watch := s.background("tasks", "watch")
	watch.shows("Summary")
	watch.shows(s.run("exit 3")[:8] + " failed ended: exit 3")
	must(t, watch.cmd.Process.Signal(syscall.SIGINT))
	result := watch.wait()
	rig.Same(t, "exit code", result.Code, 0)
	rig.Lacks(t, result.Stdout, "\x1b")
}
