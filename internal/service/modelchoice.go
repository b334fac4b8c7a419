package service

import (
	"strings"
	"unicode"

	"github.com/errand-run/errand/task"
)

// checkModelChoice trims a request's model and effort, and refuses them, and read-only work, where
// they have no meaning. Whether the agent offers that model and effort is checked elsewhere.
func checkModelChoice(r *task.Request) error {
	runtime := runtimeOf(*r)
	approvesAll := strings.EqualFold(strings.TrimSpace(string(r.Approve)), string(task.ApproveAll))
	switch {
	case runtime == task.CLI && (r.Model != "" || r.Effort != ""):
		return invalid("a model and an effort are for an agent, and a command has neither; leave them out")
	case r.ReadOnly && runtime != task.ACP:
		return invalid("only a coding agent can be made read-only; name one, as with --acp")
	case r.ReadOnly && approvesAll:
		return invalid("a read-only agent may change nothing, so its approval policy cannot be all; leave one of the two out")
	}
	var err error
	if r.Model, err = trimmedName("the model", r.Model); err != nil {
		return err
	}
	r.Effort, err = trimmedName("the effort", r.Effort)
	return err
}

// trimmedName returns an optional name without the spaces around it. One that is only spaces is
// refused: it most likely comes from an unset variable, and the default is not what was meant.
func trimmedName(what, given string) (string, error) {
	name := strings.TrimSpace(given)
	switch {
	case name == "" && given != "":
		return "", invalid("%s is blank; give a name, or leave it out", what)
	case strings.ContainsFunc(name, unicode.IsControl):
		return "", invalid("%s has a line break or another control character in it; give one name", what)
	}
	return name, checkSizes(sized{what, len(name), maxName})
}
