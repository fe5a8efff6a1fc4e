// Serves the fixture with the official TypeScript SDK: node server.mjs HOST:PORT [LARGE_RESOURCE_FILE]
//
// The SDK wants a new server for each request. At its best that server holds
// only what the request names, the schemas are built once, and the body is parsed once.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(new URL("../../../interop/", import.meta.url));
const { McpServer, createMcpHandler, fromJsonSchema } = require("@modelcontextprotocol/server");
const { serve } = require("@hono/node-server"); // what the SDK's own adapter for Node is made of
const { z } = require("zod");

const [address, largeFile] = process.argv.slice(2);

const items = z.array(z.object({ sku: z.string(), qty: z.int(), price: z.number() }));
const schema = (shape) => fromJsonSchema(z.toJSONSchema(z.object(shape)));
const echo = [
  { description: "Return the text that was sent.", inputSchema: schema({ text: z.string() }) },
  ({ text }) => ({ content: [{ type: "text", text }] }),
];
const quote = [
  {
    description: "Price an order: return its items with their total.",
    inputSchema: schema({ customer: z.string(), items }),
    outputSchema: schema({ customer: z.string(), items, total: z.number() }),
  },
  (order) => {
    const priced = { ...order, total: order.items.reduce((sum, item) => sum + item.qty * item.price, 0) };
    return { content: [{ type: "text", text: JSON.stringify(priced) }], structuredContent: priced };
  },
];
const tools = new Map([["echo", echo], ["quote", quote]]);
while (tools.size < 200) tools.set(`quote_${String(tools.size).padStart(5, "0")}`, quote);

const resources = new Map();
if (largeFile) resources.set("file:///motd.txt", "hello").set("file:///source.go", readFileSync(largeFile, "utf8"));

const bodies = new WeakMap();
const handler = createMcpHandler(
  ({ requestInfo }) => {
    const server = new McpServer({ name: "bench", version: "1.0.0" });
    const { name, uri } = bodies.get(requestInfo).params ?? {};
    if (resources.has(uri)) {
      server.registerResource(uri, uri, {}, () => ({ contents: [{ uri, mimeType: "text/plain", text: resources.get(uri) }] }));
    } else {
      for (const each of tools.has(name) ? [name] : tools.keys()) server.registerTool(each, ...tools.get(each));
    }
    return server;
  },
  { responseMode: "json" },
);

const [hostname, port] = address.split(":");
serve({
  hostname,
  port: Number(port),
  serverOptions: { keepAliveTimeout: 600_000 }, // connections wait while other contenders have their turn
  async fetch(request) {
    const parsedBody = await request.json();
    bodies.set(request, parsedBody);
    return handler.fetch(request, { parsedBody });
  },
});
