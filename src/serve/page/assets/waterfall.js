// Spans as bars. Each group has its own time axis, and folds to its first row.

import { h } from "./dom.js";
import { clock, duration } from "./words.js";

/** @typedef {import("./types").SpanRow} Row */
/** @typedef {import("./types").SpanGroup} Group */

/**
 * @param {Group} group
 * @param {boolean} isOverview whether several servers share it, so that each gets one line only
 */
export function spanGroup(group, isOverview) {
  const [head, ...rest] = group.rows;
  /** @type {{row: Row, stages: Row[]}[]} */
  const lines = [];
  for (const row of rest) {
    const above = lines.at(-1);
    if (isOverview && above?.row.role === "attempt" && row.depth > above.row.depth) above.stages.push(row);
    else lines.push({ row, stages: [] });
  }
  return h(
    "details.group",
    { "data-key": head.span_id },
    h(
      "summary.span",
      look(head),
      h(
        "span.label",
        { title: head.label },
        h("time", { datetime: group.time }, clock(group.time)),
        head.label,
      ),
      h("span.lane", {}, bar(head, group), gist(group)),
      took(head),
    ),
    remarks(head),
    lines.flatMap(({ row, stages }) => [
      h(
        "div.span",
        { ...look(row), "data-key": row.span_id },
        h("span.label", { title: row.label }, row.label),
        h("span.lane", {}, stages.length ? stages.map((stage) => bar(stage, group, true)) : bar(row, group)),
        took(row),
      ),
      ...[row, ...stages].flatMap((part) => remarks({ ...part, depth: row.depth })),
    ]),
    h("p.ids", {}, `trace ${group.trace_id}`, group.session && ` · session ${group.session}`),
  );
}

/** @param {Group} group */
function gist({ rows, session }) {
  const unwell = rows.filter((row) => row.role === "attempt" && ["failed", "degraded"].includes(row.status));
  const reason =
    rows[0].role === "discovery"
      ? unwell.map(({ label, status }) => `${label} ${status}`).join(", ")
      : rows.find((row) => row.reason)?.reason;
  const running = rows.findLast((row) => row.status === "running");
  const guard = rows.flatMap((row) => row.notes).find((note) => note.label === "guard")?.text;
  return h(
    "span.gist",
    { "data-guard": !reason && !!guard },
    reason || guard || (running && `${running.label}…`) || session,
  );
}

/** @param {Row} row */
function look(row) {
  return { id: `span-${row.span_id}`, "data-state": row.status, "data-role": row.role, "--depth": row.depth };
}

/** @param {Row} row */
function took(row) {
  return h("span.took", {}, row.status === "running" ? "…" : duration(row.duration_ms));
}

/**
 * @param {Row} row
 * @param {Group} group
 * @param {boolean} [isNamed] whether it shares its line, and so must carry its own name
 */
function bar(row, group, isNamed) {
  const share = (/** @type {number} */ ms) => `${(100 * ms) / (group.duration_ms || 1)}%`;
  const place = { "--start": share(row.start_ms), "--length": share(row.duration_ms) };
  const title = `${row.label}: ${row.status}, ${duration(row.duration_ms)}`;
  const about = { role: "img", title, "data-state": row.status, "data-role": row.role };
  return h("i.bar", { ...place, ...about }, isNamed && h("span", {}, row.label));
}

/** @param {Row} row */
function remarks(row) {
  if (!row.reason && !row.notes.length) return [];
  const notes = row.notes.flatMap(({ label, text, span_id }, at) => [
    h(label === "fix" ? "dt.fix" : "dt", {}, label !== row.notes[at - 1]?.label && label),
    h("dd", {}, span_id ? h("a", { href: `#span-${span_id}` }, text) : text),
  ]);
  return [
    h(
      "div.remarks",
      { "data-key": `${row.span_id} remarks`, "data-state": row.status, "--depth": row.depth },
      row.reason && h("p", {}, row.reason),
      h("dl.facts", {}, notes),
    ),
  ];
}
