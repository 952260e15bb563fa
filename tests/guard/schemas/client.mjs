// node client.mjs old|new NAME COMMAND...

import { createRequire } from "node:module";

const require = createRequire(new URL("../../../fixtures/package.json", import.meta.url));
const [era, name, command, ...args] = process.argv.slice(2);

const [clientModule, stdioModule, options] = {
  old: ["sdk/client/index.js", "sdk/client/stdio.js", {}],
  new: ["client", "client/stdio", { versionNegotiation: { mode: { pin: "2026-07-28" } } }],
}[era];
const { Client } = require(`@modelcontextprotocol/${clientModule}`);
const { StdioClientTransport } = require(`@modelcontextprotocol/${stdioModule}`);

const client = new Client({ name, version: "1" }, options);
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

const results = {};
for (const tool of (await client.listTools()).tools) {
  for (let call = 0; call < 5; call++) {
    results[tool.name] = await client
      .callTool({ name: tool.name, arguments: {} })
      .catch((error) => ({ rejected: error.message }));
  }
}
await client.close();
console.log(JSON.stringify(results));
