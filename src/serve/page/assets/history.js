// What agents have called, also through gateways that have ended: each server's totals, then the latest calls.

import { h } from "./dom.js";
import { counted, duration } from "./words.js";

/** @param {import("./types").History} history */
export function historyTables({ summary, latest }) {
  const warnings = [...new Set([...summary.warnings, ...latest.warnings])];
  const servers = summary.servers.map(({ name, calls, errors, median_ms, p95_ms, unused }) =>
    row(errors > 0 ? "degraded" : "ready", [
      name,
      calls.toLocaleString("en"),
      errors.toLocaleString("en"),
      median_ms !== null && duration(median_ms),
      p95_ms !== null && duration(p95_ms),
      unused.length > 0 && h("span", { title: unused.join(", ") }, counted(unused.length, "tool")),
    ]),
  );
  const calls = latest.calls
    .toReversed()
    .map(({ time, server, tool, session, outcome, error, duration_ms }) =>
      row(error ? "failed" : "ready", [
        new Date(time).toLocaleString("sv"),
        server ? `${server}: ${tool}` : tool,
        session ?? "",
        duration(duration_ms),
        h("span.state", {}, error ?? outcome),
      ]),
    );
  return [
    ...warnings.map((warning) => h("p.aside", {}, warning)),
    ...table(["server", "calls", "errors", "median", "95th percentile", "never used"], servers),
    ...table(["time", "tool", "session", "took", "outcome"], calls),
    ...(latest.earlier
      ? [h("p.aside", {}, `“rollcall calls” has ${counted(latest.earlier, "earlier call")}.`)]
      : []),
  ];
}

/**
 * @param {string} state
 * @param {import("./dom.js").Child[]} cells
 */
function row(state, cells) {
  return h(
    "tr",
    { "data-state": state },
    cells.map((cell) => h("td", {}, cell)),
  );
}

/**
 * @param {string[]} titles
 * @param {HTMLElement[]} rows
 */
function table(titles, rows) {
  const head = h(
    "tr",
    {},
    titles.map((title) => h("th", {}, title)),
  );
  return rows.length ? [h("table", {}, h("thead", {}, head), h("tbody", {}, rows))] : [];
}
