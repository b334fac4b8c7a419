package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const (
	shownFindings = 50
	// shownChanges is for each kind of change.
	shownChanges = 50
)

func (u *UI) healthPage(*http.Request) (page, error) {
	draw := func(ctx context.Context) (parts, error) {
		audit, auditErr := u.Service.Audit(ctx, api.AuditQuery{Limit: new(shownFindings)})
		preview, err := u.Service.Maintenance(ctx, false)
		return parts{
			"totals": healthTotals(preview.Tasks, audit.Summary.Combined),
			"audit":  auditList(audit),
			"upkeep": upkeepList(preview),
		}, cmp.Or(auditErr, err)
	}
	return page{
		title: "Health", section: "Health",
		layout: func(p parts) templ.Component { return healthLayout(u.Service.Gateway, p) },
		feeds:  []feed{{draw: draw, topics: on(ledger.TopicEvents), gap: time.Second}},
	}, nil
}

func applyURL(preview api.Maintenance) string {
	return "/ui/health/apply?preview=" + service.PreviewID(preview.Changes)
}

func (u *UI) applyPreview(ctx context.Context, _ string, form url.Values) (outcome, error) {
	m, err := u.Service.ApplyPreview(ctx, form.Get("preview"))
	if api.HasCode(err, api.CodeConflict) {
		u.Service.Ledger.Wake(topicAction) // The page gets the new preview.
	}
	return outcome{Message: "Maintenance made " + plain.Count(len(m.Changes), "change", "changes")}, err
}

// changesOfKind are those with one action on one kind of record.
type changesOfKind struct {
	action  api.Action
	kind    api.FindingKind
	changes []api.Change
}

func groupChanges(changes []api.Change) (groups []changesOfKind) {
	for _, c := range changes {
		i := slices.IndexFunc(groups, func(g changesOfKind) bool { return g.action == c.Action && g.kind == c.Kind })
		if i < 0 {
			i = len(groups)
			groups = append(groups, changesOfKind{action: c.Action, kind: c.Kind})
		}
		groups[i].changes = append(groups[i].changes, c)
	}
	return groups
}

// summary returns words such as "Prune 48 tasks".
func (g changesOfKind) summary() string {
	noun := strings.TrimPrefix(string(g.kind), "task_")
	records := plain.Count(len(g.changes), noun, noun+"s")
	if g.action == api.ActionMarkGone {
		return "Mark " + records + " as gone"
	}
	return heading(g.action) + " " + records
}

// sharedDetail is the reason that all of the changes have, or "" if they differ.
func (g changesOfKind) sharedDetail() string {
	first := g.changes[0].Detail
	return when(!slices.ContainsFunc(g.changes, func(c api.Change) bool { return c.Detail != first }), first)
}

// subjectOf names the record that a finding is about, with its page.
func subjectOf(f api.Finding) (name, address string) {
	switch {
	case f.Task != nil:
		return titleOf(*f.Task, 80), taskURL(f.Task.ID)
	case f.Flow != nil:
		return plain.Fit(f.Flow.Goal, 80), flowURL(f.Flow.ID)
	case f.Kind == api.KindConfig:
		return "The config is broken, so its earlier settings stay in force", ""
	}
	return plain.Fit(f.Token, 80), ""
}

func detailOf(f api.Finding) string {
	if f.Kind == api.KindConfig {
		return f.Detail // It starts with a file's name, whose case matters.
	}
	return capital(plain.Line(f.Detail))
}

func recordOf(c api.Change) (name, address string) {
	switch {
	case c.Kind == api.KindTask && c.Action != api.ActionTidy:
		return "task " + task.ID(c.ID).Short(), taskURL(task.ID(c.ID))
	case c.Kind == api.KindFlow:
		return "flow " + task.FlowID(c.ID).Short(), flowURL(task.FlowID(c.ID))
	}
	return plain.Fit(c.ID, 80), ""
}
