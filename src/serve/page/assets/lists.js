// The two plain lists: tools and events.

import { h } from "./dom.js";
import { clock, counted } from "./words.js";

const TOOLS_SHOWN = 200;

/**
 * @param {import("./types").From<import("./types").Tool>[]} tools
 * @param {string} query
 */
export function toolRows(tools, query) {
  const words = query.toLowerCase().split(/\s+/);
  const found = tools.filter(({ name, server, description }) => {
    const text = `${server} ${name} ${description}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const rows = found.slice(0, TOOLS_SHOWN).map(({ name, server, description }) => {
    const prefix = name.startsWith(`${server}__`) ? `${server}__` : "";
    const code = h("code", {}, h("span", {}, prefix), name.slice(prefix.length));
    return h("li.tool", { title: `${server}: ${description}` }, code, h("p", {}, description));
  });
  const more = found.length - rows.length;
  return more > 0
    ? [...rows, h("li.more", {}, `and ${counted(more, "more tool")}; type to narrow them down`)]
    : rows;
}

/** @param {import("./types").GatewayEvent} event */
export function eventRow({ time, seq, kind, server, session, state, failure, message }) {
  const what = state ?? kind.replaceAll("_", " ");
  const detail = failure ? `${failure.stage}: ${failure.cause}` : message;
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
