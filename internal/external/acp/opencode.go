package acp

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/errand-run/errand/internal/util/proc"
)

const opencodeName = "OpenCode"

// maxIdleReplies is how many replies in a row may use no tool. A whole one would end the turn.
const maxIdleReplies = 10

// opencodeSignals counts opencode's replies. After one whose stream ends early it asks its
// model again at once, without limit, and tells its client nothing.
type opencodeSignals struct {
	messageID   string
	idleReplies int
}

// observe reports whether the agent is caught in that loop.
func (o *opencodeSignals) observe(u *update) (looping bool) {
	switch {
	case u.Type == "tool_call":
		o.idleReplies = 0
	case u.Type == "agent_message_chunk" && u.MessageID != o.messageID:
		o.messageID = u.MessageID
		o.idleReplies++
	}
	return o.idleReplies > maxIdleReplies
}

// opencodeWrite returns the diff for a file that opencode has written whole, for which its
// report has none. It does not tell what a file that existed had in it.
func opencodeWrite(rawOutput []byte, content string) string {
	result, _ := decode[struct {
		Metadata struct {
			Path   string `json:"filepath"`
			Exists *bool  `json:"exists"`
		} `json:"metadata"`
	}](rawOutput)
	written := result.Metadata
	switch {
	case written.Exists == nil:
		return ""
	case *written.Exists:
		return udiff.Unified(written.Path+" (replaced whole)", written.Path, "", content)
	}
	return udiff.Unified("/dev/null", written.Path, "", content)
}

// opencode has no mode in which it asks: unless its config says otherwise, it runs every tool.
// These variables add rules to that config, where the last rule that matches a tool counts.
//
// The patterns are for commands, the web and MCP servers. None is a tool's plain name, which
// would overwrite the user's own rule for it.
const (
	opencodeAsk = `"bash*":"ask","webfetch*":"ask","websearch*":"ask","*_*":"ask"`
	// opencodeRulesFirst puts the same rules before the user's, so that those still count.
	// opencode orders the rules that "tools" names first, and takes their values from the permissions.
	opencodeRulesFirst = `"tools":{"bash*":false,"webfetch*":false,"websearch*":false,"*_*":false}`
	// opencodeReadOnly has patterns of its own, so it comes after all other rules and overrides them.
	opencodeReadOnly = `"edit**":"deny","bash**":"deny","webfetch**":"deny","websearch**":"deny","*_**":"deny"`
)

func withOpencodePermissions(env []string, readOnly bool) []string {
	if readOnly {
		return addToObject(env, "OPENCODE_PERMISSION", opencodeReadOnly)
	}
	env = addToObject(env, "OPENCODE_CONFIG_CONTENT", opencodeRulesFirst)
	return addToObject(env, "OPENCODE_PERMISSION", opencodeAsk)
}

// addToObject adds members at the end of the JSON object in a variable. It works on the text,
// since the order of the members is their meaning.
func addToObject(env []string, name, members string) []string {
	object := strings.TrimSpace(proc.Getenv(env, name))
	if strings.Contains(object, members) {
		return env // It is from the agent that started this task.
	}
	start := strings.TrimRight(strings.TrimSuffix(object, "}"), ", \t\r\n")
	if start == "" || start == "{" {
		return proc.Setenv(env, name, "{"+members+"}")
	}
	return proc.Setenv(env, name, start+"\n,"+members+"}")
}
