package service

import (
	"context"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// This file has the rules for a reporter: a token that has the scope report and not admin.

const maxPostTo = 32

// confineToReporter checks the draft of a reporter's task, and makes it that token's own.
func (s *Service) confineToReporter(ctx context.Context, d *admission.Draft, in api.Register) error {
	token, t := TokenOf(ctx), &d.Task
	toDefault := in.Webhook == "" && in.Chat == (api.Chat{})
	allowed := slices.Contains(token.Destinations, d.Destination) ||
		toDefault && slices.Contains(token.Destinations, api.PostToDefault)
	if d.Destination != "" && !allowed {
		return forbidden("the token may not send notices there; make one that may with errand token create --scope " +
			"report --post-to DESTINATION")
	}
	if t.Runtime == task.Cron && t.SourceID != "" {
		isJob, err := s.Cron.Exists(ctx, task.JobID(t.SourceID))
		if err != nil {
			return err
		}
		if isJob {
			return forbidden("the sourceId is that of a job, and only errand records that job's runs; use another")
		}
	}
	// A task with the same first characters would make the short id of the other one ambiguous.
	taken, err := s.Ledger.ShortIDTaken(ctx, t.ID, token.ID)
	switch {
	case err != nil:
		return err
	case taken:
		return errIDTaken()
	}

	prefix := "token:" + token.ID + ":"
	t.RegisteredBy, t.OwnerKey = token.ID, prefix+t.OwnerKey
	if t.Key != "" {
		t.Key = prefix + t.Key
	}
	return nil
}

func errIDTaken() error {
	return forbidden(
		"the taskId, or its first 8 characters, belongs to a task that this token did not register; choose another")
}

// checkUntied refuses a reporter's work that would be tied to an agent. To put text of one's
// own before an agent is as good as to run a command.
func checkUntied(ctx context.Context, in api.Register) error {
	namesSession := strings.HasPrefix(strings.ToLower(plain.Line(in.ChildSessionKey)), "agent:")
	if in.SessionKey != "" || namesSession || in.FlowID != "" || callerOf(ctx) != "" {
		return forbidden(
			"work that is tied to an agent's session, a flow or another task needs a token with the scope admin")
	}
	return nil
}

// allowPosting gives a new token the destinations that its tasks may send notices to.
func (s *Service) allowPosting(token *api.Token, postTo []string) error {
	switch {
	case len(postTo) > maxPostTo:
		return input.Invalid("a token can have %d destinations, not %d", maxPostTo, len(postTo))
	case len(postTo) > 0 && (!slices.Contains(token.Scopes, api.ScopeReport) ||
		slices.Contains(token.Scopes, api.ScopeAdmin)):
		return input.Invalid(
			"destinations are for a token with the scope report and without admin, which may post anywhere")
	}
	for _, text := range postTo {
		shown, destination, err := s.parsePostTo(strings.TrimSpace(text))
		if err != nil {
			return err
		}
		token.PostTo = append(token.PostTo, shown)
		token.Destinations = append(token.Destinations, destination)
	}
	return nil
}

// parsePostTo returns a destination as it may be shown, and as the outbox names it.
func (s *Service) parsePostTo(text string) (shown, destination string, err error) {
	if err := input.CheckSize("a destination", len(text), input.MaxURL); err != nil {
		return "", "", err
	}
	if strings.EqualFold(text, api.PostToDefault) {
		return api.PostToDefault, api.PostToDefault, nil
	}
	if strings.Contains(text, "://") {
		return s.Admission.ParseWebhook(text)
	}
	service, to, isChat := strings.Cut(text, ":")
	if !isChat {
		return "", "", input.Invalid("a destination is a webhook's URL, a chat such as telegram:12345, or default")
	}
	channel, account, _ := strings.Cut(service, "/")
	origin, err := s.Admission.ResolveChat(api.Chat{Channel: channel, Account: account, To: to})
	return s.Admission.Line(text), ledger.DestinationOf(origin), err
}
