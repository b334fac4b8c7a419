package realagent

import "time"

// What the model says that each reply has used.
const (
	InputTokens  = 1000 // with the cached ones
	CachedTokens = 400
	OutputTokens = 50
)

// Step is the model's answer to one request.
type Step struct {
	text string
	// At most one of these is set.
	command, escalated string
	write              *file
	mcp                *toolCall
	recall             string
	fault              Fault
	// resetsIn goes with the fault planLimit.
	resetsIn time.Duration

	// needed, if set, is what the conversation must hold for the step to be played.
	needed string

	// held, if set, keeps the agent waiting until release is closed.
	held    bool
	release <-chan struct{}

	isTitle bool // It answers a request that the agent makes on the side, and is in no script.
}

type file struct{ path, content string }

// Say answers with text.
func Say(text string) Step { return Step{text: text} }

// Shell has the agent run a command. Codex runs it in its sandbox, which needs no permission.
func Shell(command string) Step { return Step{command: command} }

// Escalated is Shell, but Codex asks to run the command outside its sandbox.
func Escalated(command string) Step { return Step{escalated: command} }

// Write has the agent make a file, whose path is absolute and whose content is whole lines.
func Write(path, content string) Step { return Step{write: &file{path, content}} }

// CallTool has Codex call a tool of an MCP server, with arguments in JSON.
func CallTool(server, tool, arguments string) Step {
	return Step{mcp: &toolCall{namespace: "mcp__" + server, name: tool, arguments: arguments}}
}

// Recall says whether the conversation so far holds text: "yes" or "no".
func Recall(text string) Step { return Step{recall: text} }

// Fail answers with a fault. As the last step it answers every later request too, since
// agents try again.
func Fail(fault Fault) Step { return Step{fault: fault} }

// Limit answers that the allowance of a subscription is used up, and resets so much later. Only Claude
// and Codex have that. Claude must be logged in with ClaudeSubscription.
func Limit(resetsIn time.Duration) Step { return Step{fault: planLimit, resetsIn: resetsIn} }

// Saying returns the step with text before its tool call.
func (s Step) Saying(text string) Step {
	s.text = text
	return s
}

// IfTold returns the step for a model that takes it only if the conversation holds text.
func (s Step) IfTold(text string) Step {
	s.needed = text
	return s
}

// Hold keeps the agent waiting until release is closed, and then plays a step.
func Hold(release <-chan struct{}, then Step) Step {
	then.held, then.release = true, release
	return then
}

// Fault is a way in which a model's service fails. Each API has its own form of each.
type Fault string

// The faults.
const (
	BadRequest   Fault = "400"
	Unauthorized Fault = "401"
	RateLimited  Fault = "429"
	ServerError  Fault = "500"
	// Dropped is a reply whose connection is lost in mid-sentence.
	Dropped Fault = "dropped stream"
	// Unfinished is a reply whose stream ends in mid-sentence, with no error.
	Unfinished Fault = "unfinished stream"
	// LengthLimit is a reply that the model's limit on its length has cut off.
	LengthLimit Fault = "length limit"
	ContextFull Fault = "full context"
	// UsageLimit is one that does not reset within hours.
	UsageLimit Fault = "usage limit"
	// EmptyAccount is one that has no credit left.
	EmptyAccount Fault = "empty account"

	planLimit Fault = "plan limit"
)

// halfReply is what a reply that breaks off has said.
const halfReply = "All of the tests pa"
