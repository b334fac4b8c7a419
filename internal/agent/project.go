package agent

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/errand-run/errand/internal/config"
)

// inProject completes the spec of a job in one of the user's projects, which says where and how it runs.
func (c *Call) inProject(spec *TaskSpec, a spawnArgs) (err error) {
	switch {
	case c.IsSandboxedTask():
		return errors.New("you are in a sandbox, and cannot start work in a project")
	case a.Dir != "":
		return errors.New("a project has its own directory; leave cwd out")
	}
	project, err := c.Config().Project(a.Project)
	if err != nil {
		return err
	}
	spec.Project = a.Project
	spec.Request.Agent = cmp.Or(a.AgentID, project.Agent)
	if spec.Request.Agent == "" {
		spec.Request.AgentID = c.agent.ID
	}
	agent, _ := c.Config().Agent(c.agent.ID)
	if c.IsConfined() && agent.Exec != config.ExecDeny {
		spec.Request.Sandbox = new(true)
		return nil
	}
	spec.Approval, err = c.Permit(fmt.Sprintf("run %s in the project %s: %s",
		cmp.Or(spec.Request.Agent, "a sub-agent"), a.Project, a.describeWork()))
	return err
}

// describeWork returns all that the model has chosen to have run, for a person to approve.
func (a spawnArgs) describeWork() string {
	if a.Check == "" {
		return a.Task
	}
	return a.Task + "\nand then the check: " + a.Check
}
