package service

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
)

// needs is the scope that each method asks for, where that is not admin.
var needs = map[api.Scope][]string{
	api.ScopeRead: strings.Fields(`AgentNames AgentStates AllJobRuns Approvals AsRun Attention Audit Board Channels
		Conversation CronStatus Detail Events ExactTask Flow Flows FollowSession History Input Job JobRuns Jobs
		ConfigProblem FlowRequests Digest LastHeartbeat Logs Maintenance Nodes OpenMedia Outcomes Queues
		JobHistory LogSize
		Session Sessions FilterTasks Status Task TaskByKey
		ConversationRequests Conversations FirstWords LatestOutput OpenAttachment
		Lineups Usage
		Comments ReadChange ReadChangedFile Standing
		FindMany WaitMany TaskMessages Tasks Wait WaitNode Diff Review Worktree Worktrees`),
	api.ScopeReport: {"Register", "Report", "End"},
}

// unchecked are the methods that authorise nobody.
var unchecked = slices.Concat(
	// These find out who the caller is.
	strings.Fields("Authenticate AuthenticateID AuthenticateSignIn ReceiveWebhook"),
	// These return no record.
	strings.Fields("DefaultRoute MadeBy Watch"),
	// Only the gateway's own parts call these.
	strings.Fields("AnyGatewayRuns Delegate DigestText Discard ListenToChats Park Past SecretsOf Share TreeAfter"),
)

func scopeNeededBy(method string) api.Scope {
	for scope, methods := range needs {
		if slices.Contains(methods, method) {
			return scope
		}
	}
	return api.ScopeAdmin
}

// refusal calls a method of a Service that has no parts, and returns its error if it is a refusal. A call that
// is let through fails in some other way, usually with a panic.
func refusal(ctx context.Context, method reflect.Method) (err error) {
	defer func() { _ = recover() }()
	args := []reflect.Value{reflect.ValueOf(&Service{}), reflect.ValueOf(ctx)}
	for i := len(args); i < method.Type.NumIn(); i++ {
		args = append(args, reflect.Zero(method.Type.In(i)))
	}
	results := method.Func.Call(args)
	err, _ = results[len(results)-1].Interface().(error)
	if !api.HasCode(err, api.CodeForbidden) {
		return nil
	}
	return err
}

func TestEveryMethodRefusesACallerWithoutItsScope(t *testing.T) {
	t.Chdir(t.TempDir()) // It is the state root of a Service with no parts.
	for method := range reflect.TypeFor[*Service]().Methods() {
		if slices.Contains(unchecked, method.Name) {
			continue
		}
		if refusal(Anonymous(t.Context()), method) == nil {
			t.Errorf("%s lets anybody in; begin it with Authorize", method.Name)
			continue
		}
		needed := scopeNeededBy(method.Name)
		for _, scope := range api.Scopes() {
			err := refusal(withToken(t.Context(), api.Token{ID: "t", Scopes: []api.Scope{scope}}), method)
			switch {
			case scope == needed || scope == api.ScopeAdmin:
				if err != nil {
					t.Errorf("%s refuses the scope %s: %v", method.Name, scope, err)
				}
			case err == nil || !strings.Contains(err.Error(), "lacks the scope "+string(needed)):
				t.Errorf("%s needs the scope %s, and answers %s with %v", method.Name, needed, scope, err)
			}
		}
	}
}

func TestOnlyAdminAppliesMaintenanceOrReadsRawLogs(t *testing.T) {
	s, reader := &Service{}, withToken(t.Context(), api.Token{ID: "t", Scopes: []api.Scope{api.ScopeRead}})
	if _, err := s.Maintenance(reader, true); !api.HasCode(err, api.CodeForbidden) {
		t.Errorf("maintenance: %v", err)
	}
	if err := s.Logs(reader, "id", api.LogQuery{Raw: true}, nil); !api.HasCode(err, api.CodeForbidden) {
		t.Errorf("raw logs: %v", err)
	}
}

func TestEveryScopeAllowsSomething(t *testing.T) {
	for _, scope := range api.Scopes() {
		if scope != api.ScopeAdmin && len(allowedBy[scope]) == 0 {
			t.Errorf("the scope %s has no row in allowedBy", scope)
		}
	}
}
