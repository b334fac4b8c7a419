package guides_test

import (
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakeagent"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestANightWithCodingAgents(t *testing.T) {
	need.Program(t, "bwrap")
	r := follow(t, "night.md")
	repo := r.enterRepository()
	before := repo.Files()
	// The first agent wrongly says that it is done, and mends its work when it is shown the check's failure.
	const onRetry = `sh (echo tabs; echo blanks) > src/parser\nsay Mended.\n`
	r.installCodex(map[string]string{
		"Fix the parser's handling of tabs": "sh echo broken > src/parser\n" +
			"sh printf '" + onRetry + "' > " + fakeagent.NewsFile + "\nsay Done.",
		"Accept ISO dates in the importer": "remember ISO 8601\nsh echo dates > src/importer\nsay Dates work.",
		"Accept time zones too":            "sh echo zones >> src/importer\nrecall",
	})

	r.runNext()
	tabs, dates := r.succeeded("tabs"), r.succeeded("dates")
	rig.Same(t, "the attempts at tabs", tabs.Attempt, 2)
	rig.Same(t, "both were confined", tabs.Sandboxed && dates.Sandboxed, true)
	rig.Same(t, "the user's files in the morning", repo.Files(), before)
	r.replace("3f2a77c1", tabs.ID.Short())
	r.replace("91bc04de", dates.ID.Short())
	r.replace("3f2a", tabs.ID.Short())
	r.replace("91bc", dates.ID.Short())

	morning := r.runNext()
	rig.Has(t, morning, "Waits for review (2)")
	r.sees(morning)

	rig.Has(t, r.runNext(), "-spaces\n+tabs\n", "landed on main", "check passed")
	rig.Same(t, "the landed file", repo.Read("src/parser"), "tabs\nblanks\n")
	rig.Same(t, "the commits on main", repo.Sh("git rev-list --count main"), "2")

	rig.Has(t, r.runNext(), "I remember ISO 8601", "+dates\n+zones\n")

	r.runNext()
	rig.Lacks(t, r.Run("review"), dates.ID.Short())
	rig.Same(t, "the branches after the discard", repo.Sh("git branch --format='%(refname:short)'"), "main")

	r.runNext()
	rig.Same(t, "the restored work", repo.At(dates.Worktree.Path).Read("src/importer"), "dates\nzones\n")
	rig.Same(t, "the user's checkout", repo.Sh("git status --porcelain; git ls-files src"), "src/parser")
}
