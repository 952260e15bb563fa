// Speaks to `rollcall ui`, which asks every running gateway.

const headers = { authorization: `Bearer ${new URLSearchParams(location.search).get("token")}` };

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
async function send(path, options) {
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  const text = await response.text();
  const isJson = response.headers.get("content-type")?.includes("json");
  throw new Error((isJson && JSON.parse(text).message) || text || response.statusText);
}

/**
 * @param {string} path
 * @returns {Promise<any>}
 */
export async function get(path) {
  return (await send(path)).json();
}

/**
 * Asks one gateway to do something.
 * @param {string} gateway
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function command(gateway, method, path, body) {
  const url = `/gateways/${encodeURIComponent(gateway)}${path}`;
  const text = await (await send(url, { method, body: JSON.stringify(body) })).text();
  return text ? JSON.parse(text) : {};
}

/**
 * Follows the events of all gateways, until one of them starts or ends.
 * @param {() => void} opened
 * @param {(event: import("./types").GatewayEvent) => void} received
 */
export async function follow(opened, received) {
  const body = /** @type {ReadableStream} */ ((await send("/v1/events")).body);
  opened();
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line) received(JSON.parse(line));
  }
}
