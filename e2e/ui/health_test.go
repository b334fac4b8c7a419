package ui_test

import (
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestATypoInTheConfigIsReportedUntilItIsMended(t *testing.T) {
	w := start(t, phone)
	w.open("/ui/health")
	w.sees("#audit", "The audit is clean")

	w.Config("[agents.main]\nmodle = \"a/b\"\n")
	w.sees("#audit", "The config is broken", "errand.toml line ", `unknown key "agents.main.modle"`)
	status := w.Try("status", "--check")
	rig.Same(t, "the exit code of status --check", status.Code, 1)
	rig.Has(t, status.Stdout, "audit 1 error", "Needs you  the config is broken: errand.toml line ", "modle")
	audit := rig.Decode[api.Audit](t, w.Try("tasks", "audit", "--json", "--code", "config_broken").Stdout)
	rig.Same(t, "the findings, and those about tasks", []int{audit.FilteredCount, audit.Summary.Total}, []int{1, 0})

	w.Config("")
	w.sees("#audit", "The audit is clean")
	rig.Lacks(t, w.Run("status", "--check"), "config")
}
