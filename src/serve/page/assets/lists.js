// The two plain lists: tools and events.

import { h } from "./dom.js";
import { clock, counted } from "./words.js";

const TOOLS_SHOWN = 200;

/** The tone of a tool's state, as that of a server's. @type {Record<string, string>} */
const TONES = { offered: "ready", filtered: "idle", withheld: "failed", unavailable: "failed" };

/**
 * @param {import("./types").From<import("./types").Tool>[]} tools
 * @param {string} query
 */
export function toolRows(tools, query) {
  const words = query.toLowerCase().split(/\s+/);
  const found = tools.filter(({ name, server, state, description }) => {
    const text = `${server} ${name} ${state} ${description}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  // A tool that is not on offer is the one that somebody comes to look for.
  found.sort((one, other) => Number(one.state === "offered") - Number(other.state === "offered"));
  const rows = found.slice(0, TOOLS_SHOWN).map(toolRow);
  const more = found.length - rows.length;
  return more > 0
    ? [...rows, h("li.more", {}, `and ${counted(more, "more tool")}; type to narrow them down`)]
    : rows;
}

/** @param {import("./types").Tool} tool */
function toolRow({ name, server, state, reason, notes, tokens, description }) {
  const prefix = name.startsWith(`${server}__`) ? `${server}__` : "";
  return h(
    "li.tool",
    { title: `${server}: ${description}`, "data-state": TONES[state] ?? "degraded" },
    h(
      "div",
      {},
      h("code", {}, h("span", {}, prefix), name.slice(prefix.length)),
      state === "offered" ? h("p", {}, description) : h("p.state", {}, state),
      h("span.cost", { title: `about ${counted(tokens, "token")} of context` }, tokens.toLocaleString("en")),
    ),
    [reason, ...notes].map((text) => text && h("p.why", {}, text)),
  );
}

/** @param {import("./types").ToolChanges} changes */
function changed({ added, removed, changed }) {
  const lists = Object.entries({ added, removed, changed }).filter(([, names]) => names.length);
  return lists.map(([what, names]) => `${what} ${names.join(", ")}`).join("; ");
}

/** @param {import("./types").GatewayEvent} event */
export function eventRow({ time, seq, kind, server, session, state, failure, changes, message }) {
  const what = state ?? kind.replaceAll("_", " ");
  const detail = failure
    ? `${failure.stage}: ${failure.finding ?? failure.cause}`
    : changes
      ? changed(changes)
      : message;
  return h(
    "li.event",
    {
      "data-key": `${time} ${seq}`,
      "data-state": state ?? (kind === "no_progress" ? "degraded" : "starting"),
    },
    h("time", { datetime: time }, clock(time)),
    h("b", {}, session ?? server),
    h("span.state", {}, what),
    h("span.detail", { title: detail }, detail),
  );
}
