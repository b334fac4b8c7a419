package acp

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"time"

	sdk "github.com/coder/acp-go-sdk"
)

// setup makes the calls that come before a prompt, each within a time limit.
type setup struct {
	ctx     context.Context
	conn    *conn
	timeout time.Duration
}

// setupCall makes one call, and returns as much of the result as fits a T.
func setupCall[T any](s setup, method string, params any) (T, *Failure) {
	var (
		none    T
		failure *Failure
	)
	select {
	case r := <-call[json.RawMessage](s.conn, method, params):
		if r.err == nil {
			result, _ := decode[T](r.value)
			return result, nil
		}
		failure = callFailure(method, r.err)
	case <-time.After(s.timeout):
		failure = &Failure{Step: method, Cause: fmt.Sprintf("the agent did not answer within %s", s.timeout)}
	case <-s.ctx.Done():
		return none, &Failure{Step: method, Cause: causeCancelled}
	}
	// A program that wants a login, or is no agent at all, says so in prose.
	noise := s.conn.noise.Load()
	if noise != nil {
		failure.Cause += fmt.Sprintf(" (it printed %q)", *noise)
	}
	return none, failure
}

// agentInfo is what an agent says of itself in answer to initialize.
type agentInfo struct {
	ProtocolVersion int                   `json:"protocolVersion"`
	Info            Identity              `json:"agentInfo"`
	Capabilities    sdk.AgentCapabilities `json:"agentCapabilities"`
	AuthMethods     []authMethod          `json:"authMethods"`
	Meta            struct {
		Steering struct {
			Supported bool `json:"supported"`
		} `json:"steering"`
	} `json:"_meta"`
}

type authMethod struct {
	ID string `json:"id"`
}

// clientCapabilities asks for a command's output and exit code, and for warnings and news of
// compaction as updates of their own. Otherwise those would pass for the agent's answer.
const clientCapabilities = `{"session":{"notices":{},"compaction":{}},"_meta":{"terminal_output_delta":true}}`

func (s setup) initialize() (agentInfo, *Failure) {
	const method = sdk.AgentMethodInitialize
	agent, failure := setupCall[agentInfo](s, method, struct {
		ProtocolVersion    int             `json:"protocolVersion"`
		ClientCapabilities json.RawMessage `json:"clientCapabilities"`
	}{sdk.ProtocolVersionNumber, json.RawMessage(clientCapabilities)})
	if failure == nil && agent.ProtocolVersion != sdk.ProtocolVersionNumber {
		failure = &Failure{Step: method, Cause: fmt.Sprintf(
			"the agent speaks version %d of the protocol, and errand speaks version %d",
			agent.ProtocolVersion, sdk.ProtocolVersionNumber)}
	}
	return agent, failure
}

// openRequest holds the parameters of session/new, session/load and session/resume.
type openRequest struct {
	SessionID  string          `json:"sessionId,omitempty"`
	Cwd        string          `json:"cwd"`
	McpServers []sdk.McpServer `json:"mcpServers"`
	Meta       json.RawMessage `json:"_meta,omitempty"`
}

// openMethod returns the call that opens a turn's session.
func (a agentInfo) openMethod(earlier Conversation) string {
	switch {
	case earlier.ID == "":
		return sdk.AgentMethodSessionNew
	case a.Capabilities.SessionCapabilities.Resume != nil: // It spares the replay of the history.
		return sdk.AgentMethodSessionResume
	case a.Capabilities.LoadSession: // The replay comes outside any turn, and is dropped.
		return sdk.AgentMethodSessionLoad
	}
	return sdk.AgentMethodSessionNew
}

// open takes a new connection as far as a session.
func (s setup) open(t Turn, env []string) (*session, *Failure) {
	agent, failure := s.initialize()
	if failure != nil {
		return nil, failure
	}
	method := agent.openMethod(t.Earlier)
	dir, err := filepath.Abs(t.Dir)
	if err != nil {
		return nil, callFailure(method, err)
	}
	request := openRequest{Cwd: dir, McpServers: []sdk.McpServer{}}
	if agent.Info.Name == claudeName {
		request.Meta = claudeMeta(t.Settings)
	}
	loaded := method != sdk.AgentMethodSessionNew
	if loaded {
		request.SessionID = t.Earlier.ID
	}

	offered, failure := setupCall[sessionOffers](s, method, request)
	if canLogCodexIn(failure, agent, env) {
		failure = s.logCodexIn(env)
		if failure == nil {
			offered, failure = setupCall[sessionOffers](s, method, request)
		}
	}
	if failure != nil {
		return nil, failure
	}

	opened := &session{conn: s.conn, agentName: agent.Info.Name, options: offered.options()}
	opened.steerable, opened.zone = agent.Meta.Steering.Supported, zoneOf(env)
	if loaded {
		opened.conversation = t.Earlier.resumedWith(opened.options.current())
	} else {
		opened.conversation = Conversation{ID: offered.SessionID, Defaults: opened.options.current()}
	}
	opened.id = sdk.SessionId(opened.conversation.ID)
	if opened.id == "" {
		return nil, &Failure{Step: method, Cause: "the agent gave no session id"}
	}
	if t.OnSession != nil {
		t.OnSession(loaded)
	}
	return opened, nil
}
