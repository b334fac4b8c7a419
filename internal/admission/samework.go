package admission

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// checkSameWork refuses a draft whose key or id an earlier task has, unless both ask for the same
// work. Otherwise its caller would take that task's outcome for the outcome of work that never ran.
func (a *Admitter) checkSameWork(ctx context.Context, d *Draft, earlier task.Task) error {
	if d.Request == nil {
		return nil // Work that runs elsewhere has no request to compare.
	}
	difference, err := a.differenceFrom(ctx, d, earlier)
	if difference == "" {
		return err
	}
	shared := "key"
	if earlier.ID == d.Task.ID {
		shared = "id"
	}
	return input.Conflict("errand tasks show "+earlier.ID.Short(),
		"task %s (%s) has this %s already, and %s; nothing was started, so give this work a %[3]s of its own",
		earlier.ID.Short(), describe.Title(earlier, 60), shared, difference)
}

// differenceFrom says how an earlier task's work differs from a draft's, or returns "". Labels,
// destinations, time limits and retries do not count, and nor do variables that were not named.
func (a *Admitter) differenceFrom(ctx context.Context, d *Draft, earlier task.Task) (string, error) {
	if earlier.Runner != d.Task.Runner {
		return "it is another kind of work", nil
	}
	if d.Task.LeadsBatch() || earlier.LeadsBatch() {
		if difference, err := a.batchDifference(ctx, d, earlier); difference != "" || err != nil {
			return difference, err
		}
	}
	now := d.private.Request
	private, err := a.Files.Private(ctx, earlier)
	was := private.Request
	if err != nil {
		// Its files are gone, so compare the masked copies.
		now = *d.Request
		if was, err = a.Ledger.Request(ctx, earlier.ID); err != nil {
			return "", err
		}
	}
	switch {
	case !slices.Equal(was.Command, now.Command):
		return "its command is different", nil
	case was.Prompt != now.Prompt && d.Task.LeadsFlow():
		return "its flow file is different", nil
	case !maps.Equal(was.Params, now.Params):
		return "its parameters are different", nil
	case was.Prompt != now.Prompt:
		return "its prompt is different", nil
	case was.Agent != now.Agent, was.AgentID != now.AgentID:
		return "its agent is different", nil
	case was.Model != now.Model, was.Effort != now.Effort, was.ReadOnly != now.ReadOnly:
		return "its model, effort or read-only setting is different", nil
	case was.Session != now.Session, d.inConversation() && earlier.ChildSessionKey != d.Task.ChildSessionKey:
		return "its session is different", nil
	case describe.Sandbox(was.Confinement) != describe.Sandbox(now.Confinement):
		return "its sandbox is different", nil
	case was.Check != now.Check:
		return "its check is different", nil
	case now.Session == "" && (was.WantsWorktree() != now.WantsWorktree() || was.Base != now.Base):
		return "its worktree or its base is different", nil
	case was.Setup != now.Setup && now.Session == "":
		return "its set-up is different", nil
	case d.Task.IsBuiltinAgent() && now.WantsWorktree(): // Its directory is named after its task.
	case was.Dir != now.Dir && now.Session == "": // A follow-up is given its session's directory.
		return "its directory is different", nil
	}

	stdin, err := a.Files.Stdin(ctx, earlier, was)
	if was.StdinBytes != now.StdinBytes || err == nil && !bytes.Equal(stdin, d.stdin) {
		return "its standard input is different", nil
	}
	env, err := a.Files.Env(ctx, earlier.ID)
	if env == nil {
		return "", err
	}
	for _, name := range union(was.PassEnv, now.PassEnv) {
		if proc.Getenv(env, name) != proc.Getenv(d.env, name) {
			return "its value of " + a.Line(name) + " is different", nil
		}
	}
	return "", nil
}

// inConversation reports whether the draft is a turn in a session that outlasts it.
func (d *Draft) inConversation() bool { return d.Session != nil && d.Session.Kind == task.SessionChat }
