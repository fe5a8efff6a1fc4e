// Uses a server through an official TypeScript client, and prints what it saw as JSON.
//
//   node client.mjs modern|legacy CALLS URL
//   node client.mjs modern|legacy CALLS COMMAND [ARG...]
//
// CALLS is a JSON list of {name, arguments}. With ROOT set, that is the client's one root.

const [era, calls, ...target] = process.argv.slice(2);
const info = { name: "interop", version: "1.0.0" };
const capabilities = { elicitation: { form: {} }, sampling: {}, ...(process.env.ROOT && { roots: {} }) };
const answers = {
  "elicitation/create": () => ({ action: "accept", content: { name: "Ada" } }),
  "sampling/createMessage": () => ({ role: "assistant", model: "none", content: { type: "text", text: "a sampled word" } }),
  ...(process.env.ROOT && { "roots/list": () => ({ roots: [{ uri: process.env.ROOT }] }) }),
};

async function modern() {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  // Without the pin it would fall back to the handshake, and say nothing.
  const client = new Client(info, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } });
  for (const [method, answer] of Object.entries(answers)) client.setRequestHandler(method, answer);
  return { client, Http: StreamableHTTPClientTransport, Stdio: StdioClientTransport };
}

async function legacy() {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
  const types = await import("@modelcontextprotocol/sdk/types.js");
  const client = new Client(info, { capabilities });
  for (const schema of [types.ElicitRequestSchema, types.CreateMessageRequestSchema, types.ListRootsRequestSchema]) {
    const answer = answers[schema.shape.method.value];
    if (answer) client.setRequestHandler(schema, answer);
  }
  return { client, Http: StreamableHTTPClientTransport, Stdio: StdioClientTransport };
}

const { client, Http, Stdio } = await { modern, legacy }[era]();
const transport = target[0].startsWith("http://")
  ? new Http(new URL(target[0]))
  : new Stdio({ command: target[0], args: target.slice(1), env: process.env });

const seen = { sent: [], errors: [], results: [] };
const send = transport.send.bind(transport);
transport.send = (message, options) => {
  if (message.method) seen.sent.push(message.method);
  return send(message, options);
};
client.onerror = (error) => seen.errors.push(String(error));

await client.connect(transport);
const offers = client.getServerCapabilities();
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
if (offers.prompts) seen.prompts = (await client.listPrompts()).prompts.map((prompt) => prompt.name);
if (offers.resources) seen.resources = (await client.listResources()).resources.map((resource) => resource.uri);
for (const call of JSON.parse(calls)) {
  const result = await client.callTool(call);
  seen.results.push((result.isError ? "ERROR " : "") + result.content.map((part) => part.text).join("\n"));
}
console.log(JSON.stringify(seen));
await client.close();
