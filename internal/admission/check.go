package admission

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/task"
)

// The limits on a request. docs/limits.md lists them.
const (
	maxCheck     = 64 << 10
	maxArguments = 2 << 20 // all of a command's arguments; likewise its environment
	maxCost      = 1_000_000
	maxPassEnv   = 1000
)

func checkCommon(c api.Common) error {
	return cmp.Or(
		input.CheckSize("the label", len(c.Label), input.MaxLabel),
		input.CheckSize("the key", len(c.Key), input.MaxName),
		input.CheckSize("the requester", len(c.Requester), input.MaxName),
		input.CheckSize("the webhook URL", len(c.Webhook), input.MaxURL))
}

// checkWork refuses work that is wrong whatever the config says.
func checkWork(spec *Spec) error {
	if len(spec.Params) > 0 && spec.Kind != task.KindStep && !spec.hasStepParams {
		return input.Invalid("params are for a flow; give other work its variables in env")
	}
	return cmp.Or(
		checkOptionsApply(spec.Request),
		checkValues(spec.Request),
		checkStdin(spec.Submit),
		CheckConfinement(spec.Confinement),
		CheckWorktree(spec.WorktreeOptions),
		CheckModelChoice(&spec.Request),
		checkStrings("the environment", task.Strings(spec.Env)))
}

func checkStdin(in api.Submit) error {
	if len(in.Stdin) > 0 && len(in.Command) == 0 {
		return input.Invalid("only a command has a standard input; put what an agent is to read in its prompt")
	}
	return input.CheckSize("the standard input", len(in.Stdin), api.MaxStdin)
}

// checkOptionsApply refuses a request that has no work, or an option of another kind of work.
func checkOptionsApply(r task.Request) error {
	runtime := runtimeOf(r)
	switch {
	case runtime == task.CLI && (len(r.Command) == 0 || strings.TrimSpace(string(r.Command[0])) == ""):
		return input.Invalid("there is nothing to run; give a command or a prompt")
	case r.Agent != "" && len(r.Command) > 0:
		return input.Invalid("give a command or an agent, not both")
	case runtime != task.CLI && strings.TrimSpace(r.Prompt) == "":
		return input.Invalid("the prompt is empty; say what the agent should do")
	case runtime == task.CLI && r.Prompt != "":
		return input.Invalid("give a command or a prompt, not both")
	case runtime != task.ACP && (r.Approve != "" || r.Session != ""):
		return input.Invalid("an approval policy and a kept session are for a coding agent; name one, as with --acp")
	case runtime != task.Subagent && (r.AgentID != "" || r.MaxSteps != 0):
		return input.Invalid("an agent id and a limit on steps are for a built-in agent; " +
			"errand cannot count the steps of other work")
	case runtime == task.CLI && r.MaxTokens != 0:
		return input.Invalid("a limit on tokens is for an agent; errand cannot count those of a command")
	case runtime != task.ACP && r.MaxCost != 0:
		return input.Invalid("a limit on cost is for a coding agent; for a built-in agent, use --max-tokens")
	case r.Media != nil:
		return input.Invalid("media is made by an agent's tools; ask an agent for it")
	}
	return nil
}

// checkValues refuses a value that is out of its range.
func checkValues(r task.Request) error {
	isBadName := func(name string) bool {
		return name == "" || len(name) > input.MaxName || strings.Contains(name, "=")
	}
	switch {
	case r.MaxTokens < 0 || r.MaxSteps < 0:
		return input.Invalid("a limit on tokens or steps must be positive")
	case r.MaxCost < 0 || r.MaxCost > maxCost:
		return input.Invalid("a limit on cost must be above 0 and at most %d US dollars", maxCost)
	case r.Dir != "" && !filepath.IsAbs(string(r.Dir)):
		return input.Invalid("the directory %q must be an absolute path", r.Dir)
	case r.TimeoutMs < 0 || r.TimeoutMs > config.MaxDuration.Milliseconds():
		return input.Invalid("the timeout must be from 1 ms to 100 years")
	case r.Umask != nil && *r.Umask&^0o077 != 0:
		return input.Invalid("the umask %#o must leave the owner's bits clear, as 022 and 077 do", *r.Umask)
	case len(r.PassEnv) > maxPassEnv:
		return input.Invalid("at most %d variables can travel with a task, not %d", maxPassEnv, len(r.PassEnv))
	case slices.ContainsFunc(r.PassEnv, isBadName):
		return input.Invalid("passEnv takes the names of variables, of up to %d bytes; their values go in env",
			input.MaxName)
	case r.Retries < 0 || r.Retries > task.MaxRetries:
		return input.Invalid("the number of retries must be from 0 to %d, not %d", task.MaxRetries, r.Retries)
	}
	return cmp.Or(
		checkStrings("the command", task.Strings(r.Command)),
		checkStrings("the directory or the check", []string{string(r.Dir), r.Check}),
		input.CheckSize("the prompt", len(r.Prompt), input.MaxPrompt),
		input.CheckSize("the check", len(r.Check), maxCheck),
		input.CheckSize("the directory", len(r.Dir), input.MaxURL),
		input.CheckSize("the agent's name", len(r.Agent), input.MaxName),
		input.CheckSize("the session's name", len(r.Session), input.MaxName/2))
}

// checkStrings checks a list that a process is to be given.
func checkStrings(what string, list []string) error {
	size := 0
	for _, s := range list {
		if strings.ContainsRune(s, 0) {
			return input.Invalid("%s holds a NUL byte, which no process can be given", what)
		}
		size += len(s) + 1
	}
	return input.CheckSize(what, size, maxArguments)
}

// CheckModelChoice trims a request's model and effort, and refuses them, and read-only work, where
// they have no meaning. Whether the agent offers that model and effort is checked once it is known.
func CheckModelChoice(r *task.Request) error {
	runtime := runtimeOf(*r)
	approvesAll := strings.EqualFold(strings.TrimSpace(string(r.Approve)), string(task.ApproveAll))
	switch {
	case runtime == task.CLI && (r.Model != "" || r.Effort != ""):
		return input.Invalid("a model and an effort are for an agent, and a command has neither; leave them out")
	case r.ReadOnly && runtime != task.ACP:
		return input.Invalid("only a coding agent can be made read-only; name one, as with --acp")
	case r.ReadOnly && approvesAll:
		return input.Invalid(
			"a read-only agent may change nothing, so its approval policy cannot be all; leave one of the two out")
	}
	var modelErr, effortErr error
	r.Model, modelErr = trimmedName("the model", r.Model)
	r.Effort, effortErr = trimmedName("the effort", r.Effort)
	return cmp.Or(modelErr, effortErr)
}

// trimmedName returns an optional name without the spaces around it. One that is only spaces is
// refused: it most likely comes from an unset variable, and the default is not what was meant.
func trimmedName(what, given string) (string, error) {
	name := strings.TrimSpace(given)
	switch {
	case name == "" && given != "":
		return "", input.Invalid("%s is blank; give a name, or leave it out", what)
	case strings.ContainsFunc(name, unicode.IsControl):
		return "", input.Invalid("%s has a line break or another control character in it; give one name", what)
	}
	return name, input.CheckSize(what, len(name), input.MaxName)
}
