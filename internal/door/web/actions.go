package web

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// maxForm has room for the longest message, with every byte escaped.
const maxForm = 4 << 20

// outcome tells the page what came of an action. What it changed comes by the stream.
type outcome struct {
	Message string `json:"message,omitempty"`
	// Open is the page of what the action has made.
	Open string `json:"open,omitempty"`
}

// action gets the {id} of its route, and the query and the body as one form.
type action func(ctx context.Context, id string, form url.Values) (outcome, error)

func (u *UI) addAction(path string, do action) {
	u.mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		if r.ParseForm() != nil {
			refuse(w, refusal(http.StatusBadRequest,
				fmt.Sprintf("the form is damaged, or over the limit of %d MiB", maxForm>>20)))
			return
		}
		result, err := u.done.once(r, func(ctx context.Context) (outcome, error) {
			return do(ctx, r.PathValue("id"), r.Form)
		})
		if err != nil {
			refuse(w, err)
			return
		}
		u.Service.Ledger.Wake(topicAction)
		writeJSON(w, result)
	})
}

func writeJSON(w http.ResponseWriter, result outcome) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(result)
}

func taskOutcome(verb string, t task.Task) outcome {
	return outcome{Message: verb + " “" + describe.Title(t, 60) + "”"}
}

func answerOutcome(a task.Approval) outcome {
	return outcome{Message: heading(a.Decision) + ": " + plain.Fit(describe.Permission(a.Title), 100)}
}

func (u *UI) addActions() {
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
			return outcome{}, refusal(http.StatusBadRequest, "the answer names no request; reload the page")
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
}
