package web

import (
	"context"
	"net/url"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func taskOutcome(verb string, t task.Task) outcome {
	return outcome{Message: verb + " " + quoted(titleOf(t, 60))}
}

func answerOutcome(a task.Approval) outcome {
	return outcome{Message: heading(a.Decision) + ": " + plain.Fit(describe.Permission(a.Title), 100)}
}

func (u *UI) addTaskActions() {
	s := u.Service
	u.addAction("/ui/tasks/{id}/cancel", func(ctx context.Context, id string, form url.Values) (outcome, error) {
		t, err := s.Task(ctx, id)
		if err != nil {
			return outcome{}, err
		}
		if canStopCleanup(t) && !form.Has("again") { // The page was drawn before somebody else's cancel.
			return taskOutcome("Already cancelling", t), nil
		}
		c, err := s.Cancel(ctx, id, api.Cancel{RequestID: string(actionID(ctx))})
		return taskOutcome("Cancelling", c.Task), err
	})
	u.addAction("/ui/tasks/{id}/answer", func(ctx context.Context, id string, form url.Values) (outcome, error) {
		// With no id the oldest request would be answered, which the person may not have seen.
		if form.Get("request") == "" {
			return outcome{}, invalid("the answer names no request; reload the page")
		}
		a, err := s.Answer(ctx, id, api.Answer{
			ApprovalID: form.Get("request"),
			Decision:   task.Decision(form.Get("decision")),
		})
		return answerOutcome(a), err
	})
	u.addAction("/ui/tasks/{id}/resend", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		t, err := s.Redeliver(ctx, id)
		return taskOutcome("Sending again the result of", t), err
	})
	u.addAction("/ui/tasks/{id}/dismiss", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		t, err := s.Dismiss(ctx, id)
		return taskOutcome("Dismissed", t), err
	})
	u.addAction("/ui/tasks/{id}/rerun", func(ctx context.Context, id string, _ url.Values) (outcome, error) {
		t, err := s.Rerun(ctx, id, api.Rerun{Common: api.Common{TaskID: actionID(ctx)}})
		result := taskOutcome("Running again", t)
		result.Open = taskURL(t.ID)
		return result, err
	})
	u.addAction("/ui/tasks/{id}/notify", func(ctx context.Context, id string, form url.Values) (outcome, error) {
		t, err := s.SetNotify(ctx, id, api.SetNotify{Policy: task.NotifyPolicy(form.Get("policy"))})
		return taskOutcome("Notices are now “"+words(t.Notify)+"” for", t), err
	})
	u.addAction("/ui/tasks/selected", u.actOnSelected)
	u.addAction(newTaskPath, u.startTask)
	u.addAction("/ui/tasks/{id}/reply", func(ctx context.Context, id string, form url.Values) (outcome, error) {
		in := api.Reply{Text: cleaned(form.Get("text"))}
		in.TaskID, in.UseDefaultDestination = actionID(ctx), true
		t, err := s.Reply(ctx, id, in)
		if t.ID != in.TaskID { // The task has not ended, so it answers the reply itself.
			return taskOutcome("Sent the reply to", t), err
		}
		result := taskOutcome("Started the follow-up", t)
		result.Open = taskURL(t.ID)
		return result, err
	})
}

// These decide which buttons to offer. The service decides what is allowed.

func canCancel(t task.Task) bool { return t.Status.Active() && t.CancelRequestedAt == 0 }

func canRerun(t task.Task) bool {
	hasRequest := t.IsProcess() || t.IsBuiltinAgent() && !t.IsConversationTask()
	return t.Status.Terminal() && hasRequest && !t.IsStep() && !t.IsLanding()
}

func canResend(t task.Task) bool {
	return !t.IsImported() && (t.Delivery == task.DeliveryFailed || t.DeliveryFailing())
}

func canDismiss(t task.Task) bool {
	return undelivered(t) || t.DeliveryFailing() && t.Status.Terminal() ||
		(t.Status == task.Lost || !t.Status.Known()) && t.DismissedAt == 0
}

// canStopCleanup reports whether a second cancel would do more than the first: it stops a flow's clean-up steps.
func canStopCleanup(t task.Task) bool {
	return t.LeadsFlow() && t.Status.Active() && t.CancelRequestedAt != 0
}

// canDismissFailure is for a failure that has no other trouble, whose callout would offer to dismiss both.
func canDismissFailure(t task.Task) bool {
	return t.Status.Failure() && !t.IsSettled() && !canDismiss(t)
}
