// Calls every tool over both transports, and prints the names of those that answered.
// The client checks each answer against the output schema that it has listed.
const assert = require("node:assert/strict");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function exercise(label, transport) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(transport);
  const { tools } = await client.listTools();
  const called = new Set();
  async function call(name, input, options) {
    const result = await client.callTool({ name, arguments: input }, undefined, options);
    assert.ok(!result.isError, JSON.stringify(result));
    assert.deepEqual(JSON.parse(result.content[0].text), result.structuredContent);
    called.add(name);
    return result.structuredContent;
  }

  const { taskId } = await call("run_command", { command: "echo hello", waitSeconds: 50 });
  assert.equal((await call("get_task", { taskId })).exitCode, 0);
  assert.equal((await call("get_logs", { taskId })).text, "hello\n");
  assert.equal((await call("list_tasks", {})).tasks[0].taskId, taskId);

  // The task is cancelled once the wait has reported progress.
  const agent = await call("spawn_agent", { acp: "fake", prompt: "hang" });
  let cancel;
  const onprogress = () => (cancel ??= call("cancel_task", { taskId: agent.taskId }));
  assert.equal((await call("wait_tasks", { taskIds: [agent.taskId] }, { onprogress })).tasks[0].status, "cancelled");
  await cancel;

  const first = await call("spawn_agent", { acp: "fake", prompt: "say pears", waitSeconds: 50 });
  const answer = await call("reply_task", { taskId: first.taskId, text: "say plums", waitSeconds: 50 });
  assert.match(answer.result, /plums/);

  assert.equal((await call("schedule", { every: "1h", command: "true" })).jobs[0].schedule, "every 1h");
  const source = "goal = 'g'\n[[step]]\nid = 'a'\nrun = 'true'";
  assert.equal((await call("run_flow", { source, waitSeconds: 50 })).steps[0].state, "succeeded");

  assert.deepEqual(called, new Set(tools.map((tool) => tool.name)));
  console.log(label, [...called].sort().join(" "));
  await client.close();
}

async function main(url, token) {
  await exercise("stdio", new StdioClientTransport({ command: "errand", args: ["mcp"], env: process.env }));
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await exercise("http", new StreamableHTTPClientTransport(new URL("/mcp", url), { requestInit }));
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(error);
  process.exit(1);
});
