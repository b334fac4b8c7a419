package powercut_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
)

// firstUse starts with no state root. The pause keeps the moment of the id apart from that of the start.
const firstUse = `
errand queues pause
echo plums | WORD=ripe errand run --stdin -- sh -c 'echo $WORD $(cat); echo >> "$HOME/runs"' > id
errand queues resume
errand tasks wait --json "$(cat id)" > outcome
errand cron add --name nightly --cron @daily --command true > job
`

// moment is one at which somebody starts to depend on the disk.
type moment struct {
	name string
	is   func(call) bool
	// found says what errand makes of the disk after a power cut at that moment.
	found func(r *rig.Rig, id string) string
	want  string
	// vitalSyncs are the ends of paths. With the syncs of any one left out, the test must see a loss.
	vitalSyncs []string
}

func writesTo(name string) func(call) bool {
	return func(c call) bool { return c.name == "write" && filepath.Base(c.args[0]) == name }
}

// fateOfTask lets the task go on, and returns its end and how often its work runs from now.
func fateOfTask(r *rig.Rig, id string) string {
	r.Try("queues", "resume")
	if r.Try("tasks", "show", id).Code != 0 {
		return "no such task"
	}
	status := r.Wait(id).Status
	runs, _ := os.ReadFile(filepath.Join(r.Dir, "runs"))
	return fmt.Sprintf("%s, log %q, new runs: %d", status, r.Try("tasks", "logs", id).Stdout, len(runs))
}

var moments = []moment{
	{
		name: "the id is printed", is: writesTo("id"),
		found: fateOfTask, want: `succeeded, log "ripe plums\n", new runs: 1`,
		vitalSyncs: []string{"-wal", "/env.tmp", "/stdin.tmp", "/runs"},
	},
	{
		name:  "the work starts",
		is:    func(c call) bool { return c.name == "execve" && len(c.args) > 2 && c.args[2] == "-c" },
		found: fateOfTask, want: `lost, log "", new runs: 0`,
		vitalSyncs: []string{"/1"},
	},
	{
		name: "the outcome is told", is: writesTo("outcome"),
		found: fateOfTask, want: `succeeded, log "ripe plums\n", new runs: 0`,
		vitalSyncs: []string{"/output.0"},
	},
	{
		name: "a job's id is printed", is: writesTo("job"),
		found: func(r *rig.Rig, _ string) string { return fmt.Sprint("exit ", r.Try("cron", "show", "nightly").Code) },
		want:  "exit 0", vitalSyncs: []string{"-wal"},
	},
}

func TestWhatAnybodyDependsOnIsSyncedFirst(t *testing.T) {
	t.Parallel()
	traced := rig.New(t)
	disk := t.TempDir()
	traced.Root = filepath.Join(disk, "not", "there")
	traced.Env = append(traced.Env, "ERRAND_STATE_DIR="+traced.Root)
	calls := trace(traced, firstUse)
	id, err := os.ReadFile(filepath.Join(traced.Dir, "id"))
	check(t, err)

	afterCut := func(t *testing.T, m moment, calls []call) string {
		check(t, os.RemoveAll(filepath.Join(traced.Dir, "runs")))
		r, left := rig.New(t), t.TempDir()
		replay(disk, calls).root.writeSynced(t, left)
		r.Root, r.Dir = filepath.Join(left, "not", "there"), traced.Dir
		r.Env = append(r.Env, "ERRAND_STATE_DIR="+r.Root)
		check(t, os.MkdirAll(r.Root, 0o700))
		r.Config(settings)
		return m.found(r, strings.TrimSpace(string(id)))
	}
	for _, m := range moments {
		at := slices.IndexFunc(calls, m.is)
		if at < 0 {
			t.Fatalf("the trace has no call by which %s", m.name)
		}
		t.Run(m.name, func(t *testing.T) { rig.Same(t, "what is left", afterCut(t, m, calls[:at]), m.want) })
		for _, vital := range m.vitalSyncs {
			t.Run(m.name+", with no sync of "+strings.TrimPrefix(vital, "/"), func(t *testing.T) {
				faulty := slices.DeleteFunc(slices.Clone(calls[:at]), func(c call) bool {
					return strings.HasSuffix(c.name, "sync") && strings.HasSuffix(c.args[0], vital)
				})
				if afterCut(t, m, faulty) == m.want {
					t.Error("the planted fault went unseen")
				}
			})
		}
	}
}
