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
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// A job's form shows only some of its settings, and some only roughly: a secret is masked, and a list of arguments
// is a line. So saving compares the form with how it was first filled, and changes only what the person changed.

const (
	newJobPath   = "/ui/cron/new"
	jobTimesPath = "/ui/cron/times"
	rebootExpr   = "@reboot"
)

// jobForm is the fields of a job's form.
type jobForm struct {
	name     string
	schedule scheduleForm
	work     workForm
}

// scheduleForm is a schedule as it is typed. A job that runs after each boot has the kind cron.
type scheduleForm struct {
	kind       task.ScheduleKind
	text, zone string
}

func (f scheduleForm) textFor(kind task.ScheduleKind) string { return when(f.kind == kind, f.text) }

func (f scheduleForm) hasZone() bool {
	return f.kind == task.ScheduleAt || f.kind == task.ScheduleCron && !strings.EqualFold(f.text, rebootExpr)
}

func readScheduleForm(form url.Values) scheduleForm {
	kind := form.Get("schedule")
	f := scheduleForm{kind: task.ScheduleKind(kind), text: cleaned(form.Get(kind))}
	if f.hasZone() {
		f.zone = cleaned(form.Get("zone"))
	}
	return f
}

func jobFormOf(spec task.JobSpec) jobForm {
	return jobForm{name: spec.Name, schedule: scheduleFormOf(spec.Schedule), work: workFormOf(spec)}
}

func scheduleFormOf(s task.Schedule) scheduleForm {
	f := scheduleForm{kind: cmp.Or(s.Kind, task.ScheduleCron), text: s.Expr, zone: s.TZ}
	switch s.Kind {
	case task.ScheduleBoot:
		f.kind, f.text = task.ScheduleCron, rebootExpr
	case task.ScheduleEvery:
		f.text = exactDuration(time.Duration(s.EveryMs) * time.Millisecond)
	case task.ScheduleAt:
		at, _ := time.Parse(time.RFC3339, s.At)
		f.text = strings.TrimSuffix(at.In(zoneOf(s)).Format(time.DateTime), ":00")
	}
	return f
}

func zoneOf(s task.Schedule) *time.Location {
	zone, _ := schedule.Zone(s.TZ)
	return cmp.Or(zone, time.Local)
}

func workFormOf(spec task.JobSpec) workForm {
	p := spec.Payload
	f := workForm{kind: workAgent, text: cleaned(p.Message)}
	switch p.Kind {
	case task.PayloadSystemEvent:
		return workForm{kind: workEvent, text: cleaned(p.Text)}
	case task.PayloadCommand, "":
		f.kind, f.text = workCommand, cleaned(describe.ShellLine(p.Argv))
	case task.PayloadACP:
		f.agent, f.approve = codingPrefix+strings.TrimSpace(p.Agent), strings.ToLower(cleaned(string(p.Approve)))
	case task.PayloadAgentTurn:
		f.agent = builtinPrefix + cmp.Or(spec.AgentID, config.MainAgent)
	default:
		f.kind = workOther
	}
	f.dir, f.check, f.queue = cleaned(p.Dir), cleaned(p.Check), spec.Queue
	f.worktree = cmp.Or(when(p.WantsWorktree(), switchOn), switchText(p.Worktree))
	f.sandbox = cmp.Or(when(describe.Sandbox(p.Confinement) != "", switchOn), switchText(p.Sandbox))
	if p.TimeoutSeconds != nil {
		f.timeout = cmp.Or(when(p.Timeout() == 0, noLimit), exactDuration(p.Timeout()))
	}
	return f
}

// noLimit lifts the time limit that a job's agent has by default.
const noLimit = "none"

// applyJobForm changes a new or a stored job where a form differs from the one that the job would fill.
func applyJobForm(spec *task.JobSpec, form url.Values, now time.Time) error {
	spec.Name = cleaned(form.Get("name"))
	if err := readScheduleForm(form).apply(spec, now); err != nil {
		return err
	}
	work, was := readWorkForm(form), workFormOf(*spec)
	if err := cmp.Or(work.checkText(), checkUnmasked(work.text, was.text),
		checkUnmasked(work.check, was.check)); err != nil {
		return err
	}
	if err := applyWork(spec, work, was); err != nil || work.kind == workEvent || work.kind == workOther {
		return err
	}
	return applyWorkOptions(spec, work, was)
}

func (f scheduleForm) apply(spec *task.JobSpec, now time.Time) error {
	if spec.Schedule.Kind != "" && f == scheduleFormOf(spec.Schedule) {
		return nil
	}
	options := cron.ScheduleOptions{
		At: f.textFor(task.ScheduleAt), Every: f.textFor(task.ScheduleEvery), Cron: f.textFor(task.ScheduleCron),
		TZ: when(f.hasZone(), cmp.Or(f.zone, "local")), CallerZone: schedule.LocalZone,
	}
	if options.At+options.Every+options.Cron == "" {
		return invalid("the schedule is empty; say when the job should run")
	}
	if err := options.Apply(spec, now); err != nil {
		return invalid(err.Error())
	}
	return nil
}

// checkUnmasked refuses a changed text that still has a mask, which the work would get in place of the secret.
func checkUnmasked(text, was string) error {
	if text != was && strings.Contains(text, secret.Mask) && strings.Contains(was, secret.Mask) {
		return invalid("the text that you changed has a secret, which shows as " + secret.Mask +
			"; type the secret in its place")
	}
	return nil
}

func applyWork(spec *task.JobSpec, f, was workForm) error {
	before, isSameAgent := spec.Payload, strings.EqualFold(f.agent, was.agent)
	if f.kind == was.kind && f.text == was.text {
		if isSameAgent {
			return nil
		}
		f.text = before.Message // Only if it goes back to the letter does it keep its secrets.
	}
	options := cron.PayloadOptions{
		Command: f.textFor(workCommand), SystemEvent: f.textFor(workEvent),
		Message: f.textFor(workAgent), ACP: f.codingAgent(),
	}
	if f.builtinAgent() != "" && !isSameAgent {
		spec.AgentID = f.builtinAgent()
		if before.Kind == task.PayloadACP {
			// Otherwise a message with no agent's name goes to the coding agent that the job has.
			spec.Payload.Kind = ""
		}
	}
	if err := options.Apply(spec); err != nil {
		return invalid(err.Error())
	}
	if f.kind == workCommand {
		spec.Payload.Input = before.Input
	}
	return nil
}

func applyWorkOptions(spec *task.JobSpec, f, was workForm) (err error) {
	p := &spec.Payload
	p.Approve = task.ApprovalPolicy(f.approve)
	spec.Queue = f.queue
	if f.check != was.check {
		p.Check = f.check
	}
	if f.worktree != was.worktree {
		p.WorktreeOptions = task.WorktreeOptions{Worktree: switchValue(f.worktree)}
	}
	if f.sandbox != was.sandbox {
		p.Confinement = task.Confinement{Sandbox: switchValue(f.sandbox)}
	}
	if f.dir != was.dir {
		if p.Dir, err = f.directory(); err != nil {
			return err
		}
	}
	if f.codingAgent() != "" && p.Dir == "" && (f.dir != was.dir || was.codingAgent() == "") {
		return errNoDirectory
	}
	switch {
	case f.timeout == was.timeout:
	case f.timeout == "":
		p.TimeoutSeconds = nil
	case strings.EqualFold(f.timeout, noLimit):
		p.TimeoutSeconds = new(0.0)
	default:
		var limit time.Duration
		limit, err = f.timeLimit()
		p.TimeoutSeconds = new(limit.Seconds())
	}
	return err
}

// jobOrNew returns the job that an id names, and an empty one for no id.
func (u *UI) jobOrNew(ctx context.Context, id string) (api.Job, error) {
	if id == "" {
		return api.Job{}, nil
	}
	return u.Service.Job(ctx, id)
}

func (u *UI) jobFormPage(r *http.Request) (page, error) {
	j, jobErr := u.jobOrNew(r.Context(), r.PathValue("id"))
	choices, err := u.Service.WorkChoices(r.Context())
	f := jobFormOf(j.JobSpec)
	fields := fieldsFor(f.work, choices, task.Payload{Kind: task.PayloadAgentTurn}.Timeout())
	if j.SandboxesAgents() && j.Payload.Sandbox == nil {
		for i := range fields.agents {
			fields.agents[i].defaults.Sandbox = switchOn
		}
	}
	title := cmp.Or(when(j.ID == "", "New job"), "Edit "+jobName(j))
	layout := func(parts) templ.Component { return jobFormLayout(title, j, f, fields) }
	return page{title: title, section: "Cron", layout: layout}, cmp.Or(jobErr, err)
}

func (u *UI) addJob(ctx context.Context, _ string, form url.Values) (outcome, error) {
	in := api.PutJob{ID: task.JobID(actionID(ctx))}
	if err := applyJobForm(&in.JobSpec, form, time.Now()); err != nil {
		return outcome{}, err
	}
	j, err := u.Service.AddJob(ctx, in)
	return outcome{Message: "Added " + quotedName(j), Open: jobURL(j.ID)}, withoutFlags(err)
}

func (u *UI) editJob(ctx context.Context, id string, form url.Values) (outcome, error) {
	j, err := u.Service.Job(ctx, id)
	if err != nil {
		return outcome{}, err
	}
	if form.Get("revision") != j.Revision {
		return outcome{}, refusal(http.StatusConflict, "the job has changed since this form was opened, so nothing "+
			"was saved; copy what you need, and reload the page")
	}
	in := api.PutJob{JobSpec: j.JobSpec, ExpectedRevision: j.Revision}
	if err := applyJobForm(&in.JobSpec, form, time.Now()); err != nil {
		return outcome{}, err
	}
	j, err = u.Service.EditJob(ctx, string(j.ID), in)
	return outcome{Message: "Saved " + quotedName(j), Open: jobURL(j.ID)}, withoutFlags(err)
}

// withoutFlags takes from a refusal the names of the command line's flags for what the form has fields for.
func withoutFlags(err error) error {
	if !api.HasCode(err, api.CodeInvalid) {
		return err
	}
	return invalid(strings.NewReplacer(" with --at", "", " with --cwd", "").Replace(err.Error()))
}

// serveJobTimes shows when the schedule in a form would be due. A mistake in it is an ordinary answer, as
// most of what is typed is unfinished.
func (u *UI) serveJobTimes(w http.ResponseWriter, r *http.Request) {
	j, err := u.jobOrNew(r.Context(), r.URL.Query().Get("job"))
	now, spec := time.Now(), j.JobSpec
	if err == nil {
		err = readScheduleForm(r.URL.Query()).apply(&spec, now)
	}
	var times []task.Time
	if err == nil {
		times, err = cron.NextTimes(j.Job, spec.Schedule, task.TimeOf(now))
	}
	hasOwnClock := readsDifferently(spec.Schedule, times, r.URL.Query().Get("viewer"))
	templ.Handler(jobTimes(spec.Schedule, times, hasOwnClock, withoutFlags(err))).ServeHTTP(w, r)
}

// readsDifferently reports whether a clock in the schedule's zone and one in the viewer's differ at any of the times.
func readsDifferently(s task.Schedule, times []task.Time, viewerZone string) bool {
	viewer := task.Schedule{TZ: viewerZone}
	return s.TZ != "" && slices.ContainsFunc(times, func(t task.Time) bool {
		_, jobOffset := t.Time().In(zoneOf(s)).Zone()
		_, viewerOffset := t.Time().In(zoneOf(viewer)).Zone()
		return jobOffset != viewerOffset
	})
}

// inJobZone matches the format of a due time in clock.js.
func inJobZone(s task.Schedule, t task.Time) string {
	at := t.Time().In(zoneOf(s))
	year, seconds := when(at.Year() != time.Now().Year(), " 2006,"), when(at.Second() != 0, ":05")
	return at.Format("Mon, Jan 2," + year + " 15:04" + seconds + " MST")
}
