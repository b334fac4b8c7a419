package worktrees_test

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// after does the upkeep that is due after a time, with no gateway. It returns how each worktree that
// is left then stands, by its title.
func (w world) after(d time.Duration) map[string]string {
	w.T.Helper()
	ctx := w.T.Context()
	s, err := gateway.Open(ctx, gateway.Parts{
		Root: home.Root(w.Root), Config: config.Default, Log: slog.Default(),
		Now: func() time.Time { return time.Now().Add(d) },
	})
	rig.Same(w.T, "the ledger's error", err, nil)
	defer s.Ledger.Close()
	_, err = s.Maintenance(ctx, true)
	rig.Same(w.T, "upkeep's error", err, nil)
	list, err := s.Worktrees(ctx)
	rig.Same(w.T, "the list's error", err, nil)
	states := map[string]string{}
	for _, worktree := range list.Worktrees {
		states[worktree.Title] = describeState(worktree)
		rig.Same(w.T, worktree.Title+" is on disk", exists(worktree.Path), !worktree.Removed)
	}
	return states
}

func describeState(w api.WorktreeInfo) string {
	if w.Removed {
		return string(w.State) + ", removed"
	}
	return string(w.State)
}

func TestUpkeepRemovesOnlyWhatItCanGiveBack(t *testing.T) {
	const day = 24 * time.Hour
	w := newWorld(t)
	work := func(label, line string) string { return short(w.work(line, "--label", label)) }
	waiting := work("waiting", "echo work > waiting.txt; echo notes > notes.log")
	nested := work("nested", "git init -q inner; echo work > inner/file")
	work("idle", "true")
	edited := w.work("true", "--label", "edited")
	w.Run("tasks", "discard", work("discarded", "echo work > discarded.txt"))
	landed := work("landed", "echo work > landed.txt")
	w.Run("tasks", "land", "--wait", landed)
	w.awaitRemoval(landed)
	w.Run("gateway", "stop")
	w.user.At(edited.Worktree.Path).Write(gitrepo.Files{"by-hand.txt": "mine\n"})

	states := map[string]string{
		"waiting": "saved", "nested": "saved", "idle": "unchanged", "edited": "unchanged",
		"discarded": "discarded, removed", "landed": "landed, removed",
	}
	rig.Same(t, "at once", w.after(0), states)
	states["idle"], states["edited"] = "unchanged, removed", "saved"
	rig.Same(t, "after two hours", w.after(2*time.Hour), states)
	states["waiting"], states["edited"] = "saved, removed", "saved, removed"
	rig.Same(t, "after 29 days", w.after(29*day), states)
	for _, title := range []string{"idle", "discarded", "landed"} {
		delete(states, title)
	}
	rig.Same(t, "after 31 days", w.after(31*day), states)
	rig.Same(t, "after a year", w.after(365*day), states)

	rig.Same(t, "the refs that are left", w.user.Sh("git for-each-ref refs/errand | cut -d/ -f3 | sort -u | wc -l"),
		"3")
	rig.Same(t, "the edit", w.user.Sh("git gc -q --prune=now; git show "+edited.Worktree.Branch+":by-hand.txt"), "mine")
	rig.Has(t, w.Run("review"), nested+": ", "inner is a git repository of its own")
	restored := w.user.At(w.Start("worktrees", "restore", waiting))
	rig.Same(t, "the files", restored.Read("waiting.txt")+restored.Read("notes.log"), "work\nnotes\n")
}

func TestARestoreKeepsTheWorktreesThatItsBackupLacks(t *testing.T) {
	w := newWorld(t)
	discarded := short(w.work("echo work > discarded.txt", "--label", "discarded"))
	backup := filepath.Join(t.TempDir(), "copy.sqlite")
	w.Run("backup", backup)
	w.Run("tasks", "discard", discarded)
	w.awaitRemoval(discarded)
	ended := short(w.work("echo work > ended.txt", "--label", "ended"))
	wait, open := w.gate("running")
	running := w.Start("run", "--worktree", "--label", "running", "--", wait+"; echo work > running.txt")
	w.awaitGate("running")

	w.Run("restore", backup)
	w.Run("gateway", "start")
	open()
	w.Wait(running)
	rig.Has(t, w.Run("review"), ended, running[:8])
	w.Run("tasks", "land", "--wait", ended)
	w.awaitRemoval(ended)
	rig.Same(t, "what landed", w.user.Read("ended.txt"), "work\n")
	w.Run("gateway", "stop")
	rig.Same(t, "after two hours", w.after(2*time.Hour),
		map[string]string{"discarded": "discarded, removed", "ended": "landed, removed", "running": "saved"})
}
