package admission

import (
	"cmp"
	"strings"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/task"
)

// applyProject fills in what a spec leaves open from the project that it names. The request then
// stands alone, so a rerun does not change with the config.
func (a *Admitter) applyProject(spec *Spec) error {
	if spec.Project == "" {
		return nil
	}
	project, err := a.Config().Project(spec.Project)
	if err != nil {
		return input.Invalid("%v", err)
	}
	spec.fromProject, spec.Project = strings.ToLower(strings.TrimSpace(spec.Project)), ""
	spec.Dir = cmp.Or(spec.Dir, task.OSString(project.Dir))
	spec.Check = cmp.Or(spec.Check, project.Check)
	spec.Retries = cmp.Or(spec.Retries, project.Retry)
	spec.Worktree = cmp.Or(spec.Worktree, project.Worktree)
	spec.Confinement = InheritConfinement(spec.Confinement,
		task.Confinement{Sandbox: project.Sandbox, AllowHosts: project.AllowHosts})

	if len(spec.Command) > 0 || spec.AgentID != "" {
		return nil
	}
	spec.Agent = cmp.Or(spec.Agent, project.Agent)
	if strings.EqualFold(spec.Agent, project.Agent) { // Another agent has other names for its models.
		spec.Model = cmp.Or(spec.Model, project.Model)
	}
	if spec.Agent != "" && !spec.ReadOnly {
		spec.Approve = cmp.Or(spec.Approve, task.ApprovalPolicy(project.Approve))
	}
	return nil
}
