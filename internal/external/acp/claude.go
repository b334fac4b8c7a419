package acp

const claudeName = "@agentclientprotocol/claude-agent-acp"

// claudeReadOnly is the _meta that opens a session with only the tools that read. Plan mode
// alone would not do: in it, Claude runs any command that the user's allow rules cover or a
// second model approves.
const claudeReadOnly = `{"claudeCode":{"options":{"tools":["Read","Grep","Glob"],"disallowedTools":["mcp__*"]}}}`
