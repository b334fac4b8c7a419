package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// showLimits prints what a shell has inherited: the niceness, two soft limits and a hard one.
const showLimits = `echo $(nice) $(ulimit -f) $(ulimit -n) $(ulimit -Hn)`

// shell runs a line in which errand is on PATH, and returns its output.
func (s world) shell(line string) string {
	s.t.Helper()
	cmd := s.Command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", line}
	output, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", line, err, output)
	}
	return strings.TrimSpace(string(output))
}

func TestWorkWithNoCallerGetsOnlyTheListedVariables(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", `pass_env = ["FOR_ALL", "FROM_FILE"]`,
		"[notify]", `command = ["sh", "-c", "env > ~/notified"]`, `pass_env = ["FOR_NOTICES"]`)
	must(t, os.WriteFile(filepath.Join(s.Root, "errand.env"), []byte("FROM_FILE=1\nUNNAMED=1\n"), 0o600))
	starter := s.with("AWS_SECRET_ACCESS_KEY=sample-secret", "TZ=Asia/Tokyo", "FOR_ALL=1", "FOR_NOTICES=1",
		"DISPLAY=:9", "LANG=C")
	starter.shell("umask 000; ulimit -Sf 20000; ulimit -Sn 100; errand gateway start")

	id := s.submit(api.Common{UseDefaultDestination: true}, "env")[0]
	s.untilDelivered(id)
	var names []string
	for entry := range strings.Lines(s.logs(id)) {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	slices.Sort(names)
	rig.Same(t, "variables", names,
		words("ERRAND_LISTEN ERRAND_STATE_DIR ERRAND_TASK_ID FOR_ALL FROM_FILE HOME LANG PATH PWD"))
	rig.Has(t, s.read("notified"), "FOR_NOTICES=1", "FOR_ALL=1", "DISPLAY=:9")
	rig.Lacks(t, s.read("notified"), "AWS", "Tokyo")

	id = s.submit(api.Common{}, "echo $(umask) $(ulimit -f) $(ulimit -n)")[0]
	rig.Same(t, "umask and limits", s.ends(id, task.Succeeded).Result(), "0022 unlimited 1024")
	gateway, _ := proc.Find(s.Gateway().PID)
	rig.Same(t, "the gateway's zone", gateway.Getenv("TZ"), "")
}

func TestATaskGetsItsCallersLimitsAndNiceness(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.Run("gateway", "start")
	before := s.Gateway().PID
	const confined = "ulimit -f 1; ulimit -n 200; ulimit -Sn 100; nice -n 3 "
	want := s.shell(confined + "sh -c '" + showLimits + "'")

	// Its output is far past its limit on file size, which must not hold for the log.
	id := s.with("GODEBUG=inittrace=0").shell(confined + "errand run --check '" + showLimits + "' -- 'seq 5000; env; " +
		showLimits + "'")
	got := s.ends(id, task.Succeeded)
	rig.Same(t, "the result and the note", []string{got.Result(), got.Note}, []string{want, ""})
	rig.Has(t, s.logs(id), numbers(1, 5000), "\nGODEBUG=inittrace=0\n", want+"\n"+want+"\n")
	rig.Lacks(t, s.logs(id), "ERRAND_INTERNAL", "WORK_", "GOMAXPROCS")
	rig.Same(t, "a rerun's", s.ends(s.Start("tasks", "rerun", id), task.Succeeded).Result(), want)
	rig.Same(t, "another shell's", s.ends(s.run(showLimits), task.Succeeded).Result(), s.shell(showLimits))
	rig.Same(t, "the gateway", s.Gateway().PID, before)

	s.write("no-interpreter", "#!/no/such/shell\n")
	s.ends(s.shell(confined+"errand run -- ./no-interpreter"), task.Failed, "check its #! line")
}

func TestACallerReplacesAGatewayThatIsTooConfinedForIt(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", `pass_env = ["GATEWAYS_OWN"]`)
	held := s.gate()
	earlier := s.with("GATEWAYS_OWN=kept").shell("ulimit -f 20000; ulimit -n 500; nice -n 19 errand run -- '" +
		held.String() + "'")
	s.Shim(earlier, 1)

	// Several at once must not take turns at replacing each other's.
	var callers []*job
	for range 3 {
		callers = append(callers, s.background("run", "--wait", "--", showLimits))
	}
	for _, caller := range callers {
		rig.Same(t, "a caller's task", caller.wait(), rig.Result{Stdout: s.shell(showLimits) + "\n"})
	}
	log, err := os.ReadFile(filepath.Join(s.Root, "gateway.log"))
	must(t, err)
	rig.Same(t, "gateways", strings.Count(string(log), "the gateway is ready"), 2)

	id := s.submit(api.Common{}, "echo $GATEWAYS_OWN $(ulimit -f)")[0]
	rig.Same(t, "work with no caller", s.ends(id, task.Succeeded).Result(), "kept unlimited")
	held.open()
	s.ends(earlier, task.Succeeded)
}

func TestAServiceIsNotReplacedAndATaskSaysWhatItLacked(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	const confined = "ulimit -f 20000; "
	if s.shell(confined+"ulimit -f unlimited 2>/dev/null; ulimit -f") == "unlimited" {
		t.Skip("this user may raise hard limits, so no gateway is too confined")
	}
	service := s.Command()
	service.Path, service.Args = "/bin/sh", []string{"sh", "-c", confined + "exec errand gateway run"}
	must(t, service.Start())
	rig.Eventually(t, "the service is ready", func() bool { return s.Gateway().Running })

	got := s.ends(s.run("ulimit -f"), task.Succeeded)
	rig.Same(t, "the limit", got.Result(), "20000")
	rig.Has(t, got.Note, "too confined", "fsize")
	rig.Same(t, "the gateway", s.Gateway().PID, service.Process.Pid)
	s.Run("gateway", "stop")
	must(t, service.Wait())
}

func TestRootIsRefusedAnotherUsersStateRoot(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		need.Skip(t, "only root can give a directory away")
	}
	const someone = 54321
	s := newWorld(t)
	must(t, os.Chown(s.Root, someone, someone))
	for _, command := range []string{"run -- true", "tasks", "gateway start", "gateway run", "cron list"} {
		s.refused(words(command), "belongs to the user #54321", "sudo -u")
	}
	left, err := os.ReadDir(s.Root)
	must(t, err)
	rig.Same(t, "files besides the config", len(left)-1, 0)

	must(t, os.Chown(s.Dir, someone, someone))
	s.with("ERRAND_STATE_DIR=").refused(words("run -- true"), filepath.Join(s.Dir, ".errand"))
}
