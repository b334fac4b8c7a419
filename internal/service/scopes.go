package service

import (
	"context"
	"slices"

	"github.com/errand-run/errand/client/api"
)

// Action is something that a caller may or may not do. Each method of Service that a door can
// reach begins by passing its action to Authorize.
type Action string

// The actions.
const (
	ReadTasks       Action = "read tasks"
	ReadRawLogs     Action = "read logs with their secrets unmasked"
	StartTasks      Action = "start tasks"
	ChangeTasks     Action = "change tasks"
	AnswerApprovals Action = "answer permission requests"
	ReportWork      Action = "report work that runs elsewhere"
	// ReportAnyWork lifts the limits in reporter.go, which keep a token to the work that it registered.
	ReportAnyWork Action = "report any work that runs elsewhere"
	ChangeQueues  Action = "change and pause queues"
	ReadFlows     Action = "read flows"
	ChangeFlows   Action = "run and change flows"
	ReadJobs      Action = "read cron jobs"
	ChangeJobs    Action = "run and change cron jobs"
	ReadSessions  Action = "read agents' sessions"
	TalkToAgents  Action = "talk to agents"
	// ReadGateway covers its status, audit, metrics, nodes, chat accounts and OpenAPI document.
	ReadGateway   Action = "read the gateway's state"
	ChangeGateway Action = "maintain the gateway and its nodes"
	ManageTokens  Action = "manage tokens"
	SignIn        Action = "sign a browser in"
)

// allowedBy says who may do what. The scope admin needs no row, as it allows every action.
//
// To add a scope, name it in client/api/tokens.go and give it a row here.
var allowedBy = map[api.Scope][]Action{
	api.ScopeRead:   {ReadTasks, ReadFlows, ReadJobs, ReadSessions, ReadGateway},
	api.ScopeReport: {ReportWork},
}

func allows(scope api.Scope, action Action) bool {
	return scope == api.ScopeAdmin || slices.Contains(allowedBy[scope], action)
}

// Scope returns the first scope in api.Scopes that allows the action.
func (a Action) Scope() api.Scope {
	for _, scope := range api.Scopes() {
		if slices.Contains(allowedBy[scope], a) {
			return scope
		}
	}
	return api.ScopeAdmin
}

// May reports whether the caller may do something. The caller is the token that ctx carries. A context with
// none is errand's own: a loop of the gateway, or a command that has opened the state root itself.
func May(ctx context.Context, action Action) bool {
	token, cameThroughDoor := ctx.Value(tokenKey{}).(api.Token)
	return !cameThroughDoor ||
		slices.ContainsFunc(token.Scopes, func(scope api.Scope) bool { return allows(scope, action) })
}

// Authorize refuses a caller that may not do something. A door need not call it before a method of
// Service, but can, to refuse a request before it decodes it.
func Authorize(ctx context.Context, action Action) error {
	if May(ctx, action) {
		return nil
	}
	return forbidden("the token lacks the scope %s; make one that has it with errand token create --scope %[1]s",
		action.Scope())
}

// Anonymous marks the calls made with ctx as coming from outside. They may do nothing until
// Authenticate has accepted a token, so a door that forgets to ask for one lets nobody in.
func Anonymous(ctx context.Context) context.Context {
	return context.WithValue(ctx, tokenKey{}, api.Token{})
}
