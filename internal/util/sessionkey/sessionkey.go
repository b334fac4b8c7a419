// Package sessionkey makes and reads the names of sessions, in OpenClaw's forms.
package sessionkey

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/errand-run/errand/task"
)

// maxLength leaves room for any chat's ids.
const maxLength = 256

// direct is the word in a private chat's key.
const direct = "direct"

// rooms are the words that come before a chat's id in its key.
var rooms = []string{direct, "group", "channel"}

func of(agentID string, parts ...string) string {
	return "agent:" + agentID + ":" + strings.Join(parts, ":")
}

// Main returns the key of an agent's main session.
func Main(agentID string) string { return of(agentID, "main") }

// Subagent returns the key of a sub-agent's session.
func Subagent(agentID, id string) string { return of(agentID, "subagent", id) }

// ACP returns the key of a conversation with an ACP agent.
func ACP(agent, name string) string { return of(agent, "acp", name) }

// Chat returns the key for one peer, group or thread. room and thread are the service's
// own words for the last two, if it has any.
func Chat(agentID string, r task.Route, room, thread string) string {
	parts := []string{r.Channel}
	if r.AccountID != "" {
		parts = append(parts, r.AccountID)
	}
	room, thread = cmp.Or(room, "channel"), cmp.Or(thread, "thread")
	if !r.Group {
		room = direct
	}
	parts = append(parts, room, r.To)
	if r.Thread() != "" {
		parts = append(parts, thread, r.Thread())
	}
	return strings.ToLower(of(agentID, parts...))
}

// IsChat reports whether a key is that of a conversation on a chat service.
func IsChat(key string) bool {
	_, rest := Split(key)
	parts := strings.Split(rest, ":")
	hasRoomAt := func(i int) bool { return i+1 < len(parts) && slices.Contains(rooms, parts[i]) }
	return strings.HasPrefix(key, "agent:") && (hasRoomAt(1) || hasRoomAt(2))
}

// IsIn reports whether a key is that of a chat, or of one of its threads, with any agent.
func IsIn(key string, chat task.Origin) bool {
	return slices.ContainsFunc(rooms, func(room string) bool { return isUnder(key, chat, room+":"+chat.To) })
}

// IsPrivateOn reports whether a key is that of any private chat of the account that an origin is on.
func IsPrivateOn(key string, account task.Origin) bool { return isUnder(key, account, direct) }

func isUnder(key string, account task.Origin, place string) bool {
	if account.AccountID != "" {
		place = account.AccountID + ":" + place
	}
	_, rest := Split(key)
	return strings.HasPrefix(rest+":", strings.ToLower(account.Channel+":"+place+":"))
}

// Split returns a whole key's agent, and what follows that.
func Split(key string) (agentID, rest string) {
	agentID, rest, _ = strings.Cut(strings.TrimPrefix(key, "agent:"), ":")
	return agentID, rest
}

// Parse returns the whole key that a person means, and its agent. A bare name belongs
// to agentID, and no name means the main session. Letter case does not matter.
func Parse(key, agentID string) (whole, agent string, err error) {
	key, agentID = strings.ToLower(strings.TrimSpace(key)), strings.ToLower(strings.TrimSpace(agentID))
	// A name must still pass once it has its agent before it, as errand prints it.
	name := key
	owner, rest := Split(key)
	if strings.HasPrefix(key, "agent:") && len(owner) <= maxLength {
		name = rest
	}
	if len(name) > maxLength || strings.ContainsFunc(key, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "", "", fmt.Errorf("a session key must be one line of at most %d bytes", maxLength)
	}
	if !strings.HasPrefix(key, "agent:") {
		agentID = cmp.Or(agentID, "main")
		return of(agentID, cmp.Or(key, "main")), agentID, nil
	}
	agent = owner
	switch {
	case agent == "" || rest == "":
		return "", "", fmt.Errorf("the session key %q is not whole; write agent:AGENT:NAME, or only a name", key)
	case agentID != "" && agentID != agent:
		return "", "", fmt.Errorf("the session %s belongs to the agent %s, not to %s; name only one of the two", key,
			agent, agentID)
	default:
		return key, agent, nil
	}
}
