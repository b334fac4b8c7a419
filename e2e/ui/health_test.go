package ui_test

import (
	"slices"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestATypoInTheConfigIsReportedUntilItIsMended(t *testing.T) {
	w := start(t, phone)
	w.open("/ui/health")
	w.sees("#audit", "The audit is clean")

	w.Config("[agents.main]\nmdoel = \"a/b\"\n")
	w.sees("#audit", "The config is broken", "errand.toml line ", `unknown key "agents.main.mdoel"`)
	status := w.Try("status", "--check")
	rig.Same(t, "the exit code of status --check", status.Code, 1)
	rig.Has(t, status.Stdout, "audit 1 error", "Needs you  the config is broken: errand.toml line ", "mdoel")
	audit := rig.Decode[api.Audit](t, w.Try("tasks", "audit", "--json", "--code", "config_broken").Stdout)
	rig.Same(t, "the findings, and those about tasks", []int{audit.FilteredCount, audit.Summary.Total}, []int{1, 0})

	w.Config("")
	w.sees("#audit", "The audit is clean")
	rig.Lacks(t, w.Run("status", "--check"), "config")
}

func TestHealthShowsTheAuditFirstAndAppliesWhatItPreviewed(t *testing.T) {
	w := start(t, desk)
	w.Config("[tasks]\nsweep_every = \"1h\"\n")
	old := past{label: "old", runtime: "cli", status: task.Succeeded, ago: 30 * 24 * time.Hour}
	due := slices.Repeat([]past{{label: "due", runtime: "cli", status: task.Succeeded}}, 60)
	w.remember(slices.Concat(aDay()[:9], due, []past{old})...)
	rig.Eventually(t, "the gateway's own first sweep has pruned the old task", func() bool {
		return len(w.Tasks()) == 69
	})
	w.sql(`UPDATE task_runs SET cleanup_after = 1 WHERE label = 'due'`)
	w.open("/ui/health")
	w.sees("#audit", "Resize product photos", "lost", "errand tasks")
	rig.Same(t, "the preview", w.texts(".changes summary"), []string{"Prune 60 tasks"})
	w.inspect("health")

	w.resize(narrow)
	w.until(`audit.offsetTop < upkeep.offsetTop && upkeep.offsetHeight < innerHeight / 2`)
	w.press(".changes summary", "")
	w.sees(".changes", "task ", "And 10 more")
	w.wantWholeWords()
	w.inspect("health")
	rig.Same(t, "the tasks after a preview", len(w.Tasks()), 69)

	w.keepStale("#apply")
	w.sql(`UPDATE task_runs SET cleanup_after = 1 WHERE runtime = 'cron'`)
	w.press("#stale-button", "")
	w.sees("#toast", "has changed since this preview, so nothing was done")
	w.sees(".changes summary", "Prune 62 tasks")
	rig.Same(t, "the tasks after a stale Apply", len(w.Tasks()), 69)

	w.press("#apply", "")
	w.sees("#toast", "62 changes")
	w.sees("#upkeep", "No task or flow needs a change")
	rig.Same(t, "the tasks after Apply", len(w.Tasks()), 7)
}
