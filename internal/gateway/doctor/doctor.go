// Package doctor checks an installation and imports from OpenClaw. It starts no
// gateway and sweeps nothing.
package doctor

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/door/openclaw/importer"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/gateway/backup"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/util/plain"
)

// Options say what to examine.
type Options struct {
	// Parts opens the ledger. Examine fills in its Config.
	Parts   gateway.Parts
	Version string
	// From is an OpenClaw state root to import. The default is errand's own.
	From string
	// Elsewhere is set when other commands go to a gateway named by ERRAND_URL.
	Elsewhere bool
}

// Report is what the doctor found and did.
type Report struct {
	// OK is false if any check is an error.
	OK     bool    `json:"ok"`
	Checks []Check `json:"checks"`
	// Import is nil when there was nothing to import from.
	Import *importer.Report `json:"import,omitempty"`
}

// Check is one finding about the installation.
type Check struct {
	Name   string `json:"name"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	// Remedy says how to mend it.
	Remedy string `json:"remedy,omitempty"`
}

// Level says how much a check matters.
type Level string

// The levels.
const (
	Good  Level = "ok"
	Note  Level = "note"
	Warn  Level = "warn"
	Error Level = "error"
)

type exam struct {
	Options
	root   home.Root
	report Report
}

// add records a finding once, however many settings lead to it.
func (e *exam) add(level Level, name, detail, remedy string) {
	c := Check{name, level, detail, remedy}
	if !slices.Contains(e.report.Checks, c) {
		e.report.Checks = append(e.report.Checks, c)
	}
	e.report.OK = e.report.OK && level != Error
}

// Examine runs every check that it can, whatever the others find.
func Examine(ctx context.Context, opts Options) Report {
	e := &exam{Options: opts, root: opts.Parts.Root, report: Report{OK: true}}
	settings, valid := e.checkConfig()
	opts.Parts.Config = func() *config.Config { return settings }
	var s *service.Service
	switch {
	case !valid && e.root.IsNode():
		e.add(Error, "ledger", "it was not checked, as the config says where a node's ledger is", "")
	case gateway.OnAnotherLedger(e.root, settings):
		e.add(Error, "ledger", "the gateway uses another ledger than the config names", "errand gateway restart")
	default:
		s = e.checkLedger(ctx, opts.Parts)
	}
	e.checkPermissions(settings)
	e.checkSpace()
	e.checkAgents(ctx, settings)
	e.checkSandbox(ctx, settings)
	e.checkGateway(ctx)
	if s != nil {
		defer s.Ledger.Close()
		e.importOpenClaw(ctx, s)
	} else if e.From != "" {
		e.add(Error, "openclaw", "nothing was imported, as the ledger cannot be used",
			"Mend the ledger, and run this again")
	}
	return e.report
}

// checkLedger returns nil unless the ledger is sound.
func (e *exam) checkLedger(ctx context.Context, parts gateway.Parts) *service.Service {
	s, err := gateway.Open(ctx, parts)
	if err != nil {
		e.add(Error, "ledger", err.Error(), "")
		return nil
	}
	if err := s.Ledger.Verify(ctx, true); err != nil {
		e.add(Error, "ledger", err.Error(), "")
		_ = s.Ledger.Close()
		return nil
	}
	e.add(Good, "ledger", s.Ledger.Name()+" is sound", "")
	cause := backup.Failure(e.root)
	if cause != "" && s.Ledger.Node() == "" {
		e.add(Warn, "ledger", "the daily backup could not be made: "+cause,
			"Mend that; the gateway tries again each hour, and when it starts")
	}
	if ids, err := s.Files.Unrecorded(ctx); err != nil {
		e.add(Error, "ledger", err.Error(), "")
	} else if len(ids) > 0 {
		e.add(Warn, "ledger",
			fmt.Sprintf("it has no record of %s that ran here, such as %s; it may have been deleted or restored",
				plain.Count(len(ids), "task", "tasks"), ids[0].Short()),
			"Run errand restore to take them up, or read and then delete their directories in "+e.root.Runs())
	}
	if s.Ledger.Node() != "" {
		e.checkFleet(ctx, s)
	}
	return s
}

func (e *exam) checkFleet(ctx context.Context, s *service.Service) {
	if _, err := os.Stat(e.root.Ledger()); err == nil {
		e.add(Note, "ledger",
			e.root.Ledger()+" is not in use; its tasks and jobs are in the fleet only if errand migrate copied them",
			"")
	}
	nodes, err := fleet.ListAbsent(ctx, s.Ledger)
	if err != nil {
		e.add(Error, "nodes", err.Error(), "")
	}
	for _, n := range nodes {
		e.add(Warn, "nodes", describe.AbsentNode(n),
			"Start its gateway or, if it is gone for good: "+describe.RemoveNode(n.Name))
	}
}

func (e *exam) importOpenClaw(ctx context.Context, s *service.Service) {
	dir := e.From
	if dir == "" {
		dir = string(e.root)
	}
	paths := importer.Find(dir)
	if len(paths) == 0 {
		const remedy = "Give --from the directory that OpenClaw keeps its state in, usually ~/.openclaw"
		if _, err := os.Stat(dir); err != nil && e.From != "" {
			e.add(Error, "openclaw", dir+" does not exist", remedy)
		} else if e.From != "" {
			e.add(Error, "openclaw",
				dir+" has no state/openclaw.sqlite, tasks/runs.sqlite, flows/registry.sqlite or cron/jobs.json", remedy)
		} else if usual, err := home.Abs("~/.openclaw"); err == nil && len(importer.Find(usual)) > 0 {
			e.add(Note, "openclaw", "there are OpenClaw tasks in "+usual,
				"To import them: errand doctor --from ~/.openclaw")
		}
		return
	}
	report, err := importer.Import(ctx, s.Ledger, s.Config().Retention(), paths)
	if err == nil {
		err = importer.ImportJobs(ctx, s.ImportJob, paths, &report)
	}
	e.report.Import = &report
	for _, source := range report.Sources {
		if source.Error != "" {
			e.add(Error, "openclaw", source.Path+": "+source.Error, "")
		} else {
			e.add(Good, "openclaw", "read "+source.Path, "")
		}
	}
	if err != nil {
		e.add(Error, "openclaw", "the import stopped: "+err.Error(),
			"Run it again: what has arrived is not imported twice")
	}
}
