package ui_test

import (
	"testing"

	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestOneNodeShowsAndSteersAnothersWork(t *testing.T) {
	t.Parallel()
	w, other := world{Rig: rig.New(t)}, rig.New(t)
	w.Database = ledgertest.EmptyPostgres(t)
	other.Database = w.Database
	w.Config("[gateway]\nnode = 'front'\n")
	other.Config("[gateway]\nnode = 'build-2'\n")
	other.Run("gateway", "start")
	w.openBrowser(t, desk)

	id := w.Start("run", "--on", "build-2", "--label", "Build the shop", "--",
		"echo begun; until [ -e go ]; do sleep 0.05; done; echo further; sleep 600")
	w.sees(row(id), "Build the shop")
	w.open("/ui/tasks/" + id)
	w.sees("main", "build-2")
	w.sees("#log", "begun")
	w.touch("go")
	w.sees("#log", "further")
	w.inspect("task-elsewhere")
	w.press("#cancel", "")
	w.sees("#head .status", "Cancelled")

	w.open("/ui/tasks/" + w.Start("spawn", "--on", "build-2", "--acp", "fake", "ask git push"))
	w.press("#head button", "Approve")
	w.sees("#transcript .prose", "allowed")
}
