package acp

import (
	"errors"
	"fmt"

	"github.com/errand-run/errand/task"
)

// modeSet says what an agent's permission modes mean, which the protocol does not.
type modeSet struct {
	// readOnly changes nothing without asking.
	readOnly string
	// edits may edit the working directory, and asks for the rest.
	edits string
	// reviewed has a second model answer the requests. Claude and Codex start in it.
	reviewed string
	// unrestricted asks nothing.
	unrestricted string
	// asksForEdits is set for an agent that starts in such a mode unless the user chooses another.
	asksForEdits string
	// hasOwnSandbox is set for an agent whose commands have no network, and cannot commit, in the mode edits.
	hasOwnSandbox bool
}

var knownModes = []modeSet{
	// Codex
	{
		readOnly: "read-only", edits: "workspace-write", reviewed: "agent", unrestricted: "agent-full-access",
		hasOwnSandbox: true,
	},
	// Claude
	{readOnly: "plan", edits: "acceptEdits", reviewed: "auto", unrestricted: "bypassPermissions"},
	// Gemini
	{readOnly: "plan", edits: "autoEdit", unrestricted: "yolo", asksForEdits: "default"},
	// opencode
	{readOnly: "plan", edits: "build"},
}

// offeredModes is the modeSet of one session.
type offeredModes struct {
	modeSet
	option option
}

// modesOf recognises an agent by the modes that it offers, whatever it was started as.
// Of any other agent, only a mode that is called read-only is understood.
func modesOf(mode option) offeredModes {
	for _, set := range knownModes {
		if mode.offers(set.edits) || mode.offers(set.unrestricted) {
			return offeredModes{set, mode}
		}
	}
	return offeredModes{modeSet{readOnly: "read-only"}, mode}
}

// choose returns the mode for a turn of an agent that would by itself be in the mode own.
// A mode that is stricter than edits, or that the user has defined, stays.
func (m offeredModes) choose(own string, settings Settings) (string, error) {
	switch {
	case settings.ReadOnly && !m.option.offers(m.readOnly):
		return "", errors.New("the agent has no read-only mode that errand knows; " +
			"leave out --read-only, or use another agent")
	case settings.ReadOnly:
		return m.readOnly, nil
	case own == "":
		return "", nil
	case m.hasOwnSandbox && settings.Sandboxed && settings.Approve == task.ApproveAll &&
		(own == m.reviewed || own == m.edits) && m.option.offers(m.unrestricted):
		return m.unrestricted, nil
	case own != m.reviewed && own != m.asksForEdits && !m.escapes(own, settings):
		return own, nil
	case !m.option.offers(m.edits):
		return "", fmt.Errorf("the agent starts in the mode %q and does not offer %q, in which it would ask errand; "+
			"allow that mode in the agent's settings", own, m.edits)
	}
	return m.edits, nil
}

// escapes reports whether an agent in this mode could do more than settings allow.
func (m offeredModes) escapes(mode string, settings Settings) bool {
	if settings.ReadOnly {
		return mode != m.readOnly
	}
	approvesItself := mode != "" && (mode == m.reviewed || mode == m.unrestricted)
	return approvesItself && settings.Approve != task.ApproveAll
}
