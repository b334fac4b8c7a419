package e2e

import (
	"bufio"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// frozenTask sets up a running task whose files are a fixture's, and returns its id.
func (s world) frozenTask(number string, runtime task.Runtime) string {
	s.t.Helper()
	id := "00000000-0000-4000-8000-00000000000" + number
	root := home.Root(s.Root)
	must(s.t, root.Create())
	must(s.t, os.CopyFS(filepath.Join(root.Runs(), id), os.DirFS(filepath.Join("testdata", "runs-v1", id))))
	l := s.openLedger(ledger.Options{Now: func() time.Time { return time.UnixMilli(1798232170000) }})
	defer l.Close()
	_, err := l.Admit(s.t.Context(), ledger.Admission{
		Task: task.Task{
			ID: task.ID(id), Runtime: runtime, Runner: task.RunnerProcess, Scope: task.ScopeSystem, OwnerKey: "local",
			Notify: task.Silent,
		},
		Request: &task.Request{Command: []task.OSString{"masked"}, Dir: "/"},
	})
	must(s.t, err)
	_, err = l.Claim(s.t.Context(), task.LanePool, 1)
	must(s.t, err)
	return id
}

// keepForever stops a sweep from pruning the fixtures, however old they get.
const keepForever = "[tasks]\n" + `retention = "36000d"`

func TestCommandOfFormat1IsStillRead(t *testing.T) {
	t.Parallel()
	s := newWorld(t, keepForever)
	id := s.frozenTask("1", task.CLI)
	got := s.ends(id, task.Failed)
	rig.Same(t, "outcome", []any{got.ExitCode, got.Error, got.EndedAt}, []any{
		new(3), "exit 3: bad [secret]", task.Time(1798232172857),
	})
	rig.Has(t, s.logs(id), "the start\n", "1000 bytes dropped", "\nbad frozen-secret\n")
	rig.Same(t, "a rerun's output", s.Run("tasks", "rerun", "--wait", id), "frozen-secret \xff\n")
}

func TestAgentOfFormat1IsStillRead(t *testing.T) {
	t.Parallel()
	s := newWorld(t, keepForever)
	id := s.frozenTask("2", task.ACP)
	got := s.ends(id, task.Succeeded)
	rig.Same(t, "outcome", []any{got.Result(), got.ToolUseCount, got.LastToolName}, []any{"allowed", new(1), "execute"})
	rig.Same(t, "answer", s.events(id, task.EventApprovalAnswered)[0].Message, "approved (by the operator): git push")
	rig.Has(t, s.logs(id, "--transcript"), `"stopReason":"end_turn"`)
}

// The test plays the shim: it holds the lock and reads the socket.
func TestLiveShimOfFormat1IsStillSteered(t *testing.T) {
	t.Parallel()
	s := newWorld(t, keepForever)
	id := s.frozenTask("3", task.ACP)
	lock, err := s.RunDir(id, 1).Lock()
	must(t, err)
	defer lock.Close()
	socket, err := new(net.ListenConfig).Listen(t.Context(), "unix", proc.ShortPath(lock, "shim.sock"))
	must(t, err)
	defer socket.Close()
	hears := func(parts ...string) {
		t.Helper()
		for {
			conn, err := socket.Accept()
			must(t, err)
			order, _ := bufio.NewReader(conn).ReadString('\n')
			_ = conn.Close()
			if strings.HasPrefix(order, parts[0]) {
				rig.Has(t, order, parts...)
				return
			}
		}
	}
	must(t, socket.(*net.UnixListener).SetDeadline(time.Now().Add(rig.Patience)))

	rig.Has(t, s.Run("tasks", "approve", id), "approved: git push")
	hears(`{"answer":`, `"approvalId":"1.1"`, `"decision":"approved"`)
	hears(`{"follow":"status"}`)
	s.background("tasks", "cancel", id)
	hears(`{"cancel":true}`)
}
