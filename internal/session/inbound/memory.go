package inbound

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

// agentsOwnModel is what /model takes to undo a choice.
const agentsOwnModel = "default"

func (h *Handler) slashNew(ctx context.Context, m Message, args []string) (string, error) {
	stored, _, err := session.Find(ctx, h.Ledger.Reader, m.To.Key)
	bound, _ := sessionkey.Split(stored.BoundTo)
	switch {
	case err != nil:
		return "", err
	case len(args) > 0:
		return "", input.Invalid("Write /new alone, and then your message. Nothing was changed.")
	case bound != "":
		return "", input.Invalid("You are talking to %s. Use /acp close, and then /acp spawn to start it afresh.",
			bound)
	}
	active, err := session.ActiveTasks(ctx, h.Ledger.Reader, m.To.Key)
	if err != nil {
		return "", err
	}
	reply := "Started afresh."
	if stored.Busy {
		reply += " The agent's turn was stopped before it had answered."
	}
	goingOn := slices.DeleteFunc(slices.Clone(active), task.Task.IsToolApproval)
	if len(goingOn) < len(active) {
		reply += " The call that waited for approval is cancelled."
	}
	if len(goingOn) > 0 {
		reply += " " + plain.Count(len(goingOn), "task goes", "tasks go") + " on, and will report here."
	}
	return reply, session.StartAfresh(ctx, h.Ledger, m.To)
}

// checkModel asks the provider whether it has the model that /model names.
func (h *Handler) checkModel(ctx context.Context, m Message, args []string) (string, error) {
	switch {
	case len(args) > 1:
		return "", input.Invalid("Write /model PROVIDER/MODEL, or /model %s.", agentsOwnModel)
	case len(args) == 0 || strings.EqualFold(args[0], agentsOwnModel):
		return "", nil
	}
	return "", h.Admission.CheckModel(ctx, m.To.AgentID, args[0])
}

func (h *Handler) slashModel(ctx context.Context, m Message, args []string) (string, error) {
	agent, _ := h.Config().Agent(m.To.AgentID)
	if len(args) == 1 {
		chosen := args[0]
		if strings.EqualFold(chosen, agentsOwnModel) {
			chosen = ""
		}
		reply := fmt.Sprintf("From its next turn, this conversation uses %s.", cmp.Or(chosen, agent.Model, "no model"))
		return reply, session.SetModel(ctx, h.Ledger, m.To, chosen)
	}

	stored, _, err := session.Find(ctx, h.Ledger.Reader, m.To.Key)
	current := cmp.Or(stored.Model, agent.Model, "no model")
	reply := "This conversation uses " + current + "."
	others := slices.DeleteFunc(append([]string{agent.Model}, agent.FallbackModels...), func(name string) bool {
		return name == "" || name == current
	})
	if len(others) > 0 {
		reply += " The config also names " + strings.Join(others, ", ") + "."
	}
	return reply + "\n/model PROVIDER/MODEL changes it, and /model " + agentsOwnModel + " goes back.", err
}
