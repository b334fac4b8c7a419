package web

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const shownFindings, shownChanges = 50, 50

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

// subjectOf names the record that a finding is about, with its page.
func subjectOf(f api.Finding) (name, address string) {
	switch {
	case f.Task != nil:
		return describe.Title(*f.Task, 80), taskURL(f.Task.ID)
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
