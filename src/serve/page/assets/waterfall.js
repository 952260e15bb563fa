// Spans as bars. Each group has its own time axis, and folds to its first row.

import { h } from "./dom.js";
import { clock, duration } from "./words.js";

/** @param {import("./types").SpanGroup} group */
export function spanGroup(group) {
  const [head, ...rest] = group.rows;
  const reason = group.rows.find((row) => row.reason)?.reason;
  const guard = group.rows.flatMap((row) => row.notes).find((note) => note.label === "guard")?.text;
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
      h(
        "span.lane",
        {},
        bar(head, group),
        h("span.gist", { "data-guard": !reason && !!guard }, reason ?? guard ?? group.session),
      ),
      h("span.took", {}, duration(head.duration_ms)),
    ),
    remarks(head),
    rest.flatMap((row) => [
      h(
        "div.span",
        { ...look(row), "data-key": row.span_id },
        h("span.label", { title: row.label }, row.label),
        h("span.lane", {}, bar(row, group)),
        h("span.took", {}, duration(row.duration_ms)),
      ),
      ...remarks(row),
    ]),
    h("p.ids", {}, `trace ${group.trace_id}`, group.session && ` · session ${group.session}`),
  );
}

/** @param {import("./types").SpanRow} row */
function look(row) {
  return { id: `span-${row.span_id}`, "data-state": row.status, "data-role": row.role, "--depth": row.depth };
}

/**
 * @param {import("./types").SpanRow} row
 * @param {import("./types").SpanGroup} group
 */
function bar(row, group) {
  const share = (/** @type {number} */ ms) => `${(100 * ms) / (group.duration_ms || 1)}%`;
  const place = { "--start": share(row.start_ms), "--length": share(row.duration_ms) };
  return h("i.bar", { ...place, role: "img", "aria-label": row.status });
}

/** @param {import("./types").SpanRow} row */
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
