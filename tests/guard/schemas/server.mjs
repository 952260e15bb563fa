// A server with a tool for each shape of output schema.

import { createInterface } from "node:readline";

const open = { type: "object", properties: { n: { type: "number" } }, required: ["n"] };
const closed = { ...open, additionalProperties: false };
const schemas = { open, closed, invalid: closed, opaque: { type: "object", allOf: [closed] } };

const answers = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "shapes", version: "1" },
  }),
  "tools/list": () => ({
    tools: Object.entries(schemas).map(([name, outputSchema]) => ({
      name,
      inputSchema: { type: "object" },
      outputSchema,
    })),
  }),
  "tools/call": ({ name }) => ({
    content: [{ type: "text", text: "1" }],
    structuredContent: name === "invalid" ? { n: 1, undeclared: 2 } : { n: 1 },
  }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const outcome = answers[method]
    ? { result: answers[method](params) }
    : { error: { code: -32601, message: "Method not found" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
}
