package e2e

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// notifyToFile appends each notice to the file "notices".
const notifyToFile = "[notify]\n" + `command = ["sh", "-c", "printf '%s\\n' \"$0\" >> \"$HOME/notices\""]`

func TestPolicyDecidesWhatIsSent(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	hooks, held := s.receiver(), s.gate()
	line := "echo halfway; " + held.String()
	silent := s.run(line, "--webhook", hooks.url, "--notify", "silent")
	done := s.run(line, "--webhook", hooks.url)
	changes := s.run(line, "--webhook", hooks.url, "--notify", "state_changes")
	rig.Same(t, "progress", hooks.await(changes, "task.progress").Data.Progress, "halfway")
	held.open()

	rig.Same(t, "delivery when silent", s.ends(silent, task.Succeeded).Delivery, "not_applicable")
	notice := hooks.only(done, task.Succeeded)
	rig.Same(t, "default policy", notice.Data.Notify, task.DoneOnly)
	rig.Same(t, "timestamp is set", notice.Timestamp.IsZero(), false)
	s.untilDelivered(changes)
	rig.Same(t, "state_changes", hooks.types(changes), words("task.running task.progress task.succeeded"))
	rig.Same(t, "silent", hooks.types(silent), nil)
}

func TestPolicyCanChangeWhileTheTaskRuns(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	hooks, held := s.receiver(), s.gate()
	muted := s.run(held.String(), "--webhook", hooks.url)
	unmuted := s.run(held.String(), "--webhook", hooks.url, "--notify", "silent")
	rig.Has(t, s.Run("tasks", "notify", muted, "silent"), "silent")
	s.Run("tasks", "notify", unmuted, "done_only")
	held.open()
	rig.Same(t, "delivery", s.ends(muted, task.Succeeded).Delivery, "not_applicable")
	hooks.only(unmuted, task.Succeeded)
	rig.Same(t, "notices", hooks.types(muted), nil)
	rig.Has(t, s.Try("run", "--notify", "done_only", "--", "true").Stderr, "nowhere to send")
}

func TestResultOutlastsAnOutageAndACrash(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	hooks := s.receiver()
	hooks.down.Store(true)
	id := s.run("true", "--webhook", hooks.url)
	owed := s.Until(id, "a send has failed", func(t task.Task) bool { return t.DeliveryError != "" })
	rig.Same(t, "statuses", []string{string(owed.Status), string(owed.Delivery)}, words("succeeded pending"))
	s.KillGateway()
	s.Run("gateway", "start")
	hooks.down.Store(false)
	s.untilDelivered(id)

	tries := hooks.about(id)
	for i, try := range tries {
		rig.Same(t, "webhook-id", try.id, tries[0].id)
		rig.Same(t, "accepted", try.accepted, i == len(tries)-1)
	}
}

func TestConfirmedNoticeIsNeverRepeated(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	hooks, held := s.receiver(), s.gate()
	id := s.run(held.String(), "--webhook", hooks.url)
	s.Shim(id, 1)
	s.KillGateway()
	held.open()
	s.untilShimEnds(id)
	// Each of these finds the same exit record and reports it.
	for _, j := range []*job{s.background("tasks"), s.background("tasks"), s.background("gateway", "start")} {
		rig.Same(t, "exit code", j.wait().Code, 0)
	}
	s.untilDelivered(id)
	for range 3 {
		s.KillGateway()
		s.Run("gateway", "start")
	}
	// A repeat would be ahead of this one in the endpoint's queue.
	hooks.only(s.run("true", "--webhook", hooks.url), task.Succeeded)
	hooks.only(id, task.Succeeded)
	rig.Same(t, "ends", len(s.events(id, task.EventEnded)), 1)
}

func TestEndpointThatNeverAnswersDelaysNoOther(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	mute, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer mute.Close()
	stuck := s.run("true", "--webhook", "http://"+mute.Addr().String())
	conn, err := mute.Accept()
	must(t, err)
	defer conn.Close()
	hooks := s.receiver()
	hooks.only(s.run("true", "--webhook", hooks.url), task.Succeeded)
	rig.Same(t, "the other delivery", s.Show(stuck).Delivery, task.DeliveryPending)
}

func TestNotifyCommandIsTheDefaultDestination(t *testing.T) {
	t.Parallel()
	s := newWorld(t, notifyToFile)
	hooks, held := s.receiver(), s.gate()
	hooks.only(s.run("true", "--webhook", hooks.url), task.Succeeded)
	s.ends(s.run("true", "--notify", "silent"), task.Succeeded)
	id := s.run(held.String()+"; echo no space left; exit 2", "--label", "backup")
	s.Shim(id, 1)
	s.KillGateway()
	held.open()
	s.Run("gateway", "start")
	s.untilDelivered(id)
	notices := slices.Collect(strings.Lines(s.read("notices")))
	rig.Same(t, "notices", len(notices), 1)
	rig.Has(t, notices[0], id[:8], "backup", "failed", "exit 2: no space left")
}

func TestNoticeIsPlainAndPingsNobody(t *testing.T) {
	t.Parallel()
	s := newWorld(t, notifyToFile, "[channels.telegram]", `token_env = "BOT"`).with("BOT=sample-secret-1")
	id := s.run(`printf '\033[31mboom\033[0m @everyone %s\n' "$BOT"; exit 1`, "--label", "job")
	rig.Has(t, s.line("notices"), "exit 1: boom", "[secret]")
	rig.Lacks(t, s.line("notices"), "\x1b", "[31m", "@everyone", "sample-secret-1")
	rig.Same(t, "log", s.logs(id), "\x1b[31mboom\x1b[0m @everyone sample-secret-1\n")
}
