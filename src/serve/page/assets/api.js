// Speaks to `rollcall ui`, which asks every running gateway.

/** The least time between two fetches of one part of the page, and between two connections. */
export const PACE_MS = 150;
const RECONNECT_MS = 2000;

/** @param {number} ms */
export const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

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
 * Asks for something to be done.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function command(method, path, body) {
  return (await send(path, { method, body: JSON.stringify(body) })).json();
}

/**
 * What the stream of events says: an event, that it has begun anew, or why it has failed.
 * @typedef {{event?: import("./types").GatewayEvent, opened?: true, error?: string}} News
 */

/**
 * Follows the events of all gateways, for as long as the page is open.
 *
 * A browser gives all tabs six connections together, so one tab holds the stream and tells the others.
 * Each new tab takes it over, since a stream begins with the recent events.
 * @param {(news: News) => void} hear
 */
export async function follow(hear) {
  const tabs = new BroadcastChannel(headers.authorization);
  tabs.onmessage = ({ data }) => hear(data);
  const tell = (/** @type {News} */ news) => {
    tabs.postMessage(news);
    hear(news);
  };
  for (let steal = true; ; steal = false) {
    const held = new AbortController();
    const holding = navigator.locks.request(tabs.name, { steal }, () => stayConnected(tell, held.signal));
    await holding.catch(() => held.abort());
  }
}

/**
 * @param {(news: News) => void} tell
 * @param {AbortSignal} signal
 */
async function stayConnected(tell, signal) {
  while (!signal.aborted) {
    try {
      await readEvents(tell, signal);
      await pause(PACE_MS);
    } catch (error) {
      if (signal.aborted) return;
      tell({ error: /** @type {Error} */ (error).message });
      await pause(RECONNECT_MS);
    }
  }
}

/**
 * Reads until a gateway starts or ends.
 * @param {(news: News) => void} tell
 * @param {AbortSignal} signal
 */
async function readEvents(tell, signal) {
  const body = /** @type {ReadableStream} */ ((await send("/v1/events", { signal })).body);
  tell({ opened: true });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line) tell({ event: JSON.parse(line) });
  }
}
