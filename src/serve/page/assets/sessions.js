// A session: its loops, its compactions, its latest calls, and a box to steer it.

import { h } from "./dom.js";
import { age, counted } from "./words.js";

/** @typedef {import("./types").Session} Session */

/** @param {Session} session */
const key = (session) => JSON.stringify([session.principal, session.id]);

/** The cards' keys, from the top. @type {string[]} */
let order = [];

/**
 * The `most` sessions that were active last. A card keeps its place, so that a click meant for one
 * agent cannot reach another.
 * @param {Session[]} sessions
 * @param {number} most
 */
export function inStableOrder(sessions, most) {
  const latest = sessions.toSorted((one, other) => one.idle_seconds - other.idle_seconds).slice(0, most);
  const byKey = new Map(latest.map((session) => [key(session), session]));
  order = [...new Set([...order, ...byKey.keys()])].filter((name) => byKey.has(name));
  return order.flatMap((name) => byKey.get(name) ?? []);
}

/** @param {Session} session */
export function sessionCard(session) {
  const ago = (/** @type {number} */ seconds) => {
    const since = Date.now() - seconds * 1000;
    return h("span.age", { "data-since": since }, age(since));
  };
  const { id, run, principal, streaks, compactions } = session;
  const target = {
    "data-session": id,
    "data-principal": principal,
    "data-run": run,
  };
  return h(
    "li.session",
    { "data-key": key(session), "data-state": streaks.length ? "degraded" : run ? "ready" : "idle" },
    h(
      "header",
      {},
      h("h3", { title: id }, id),
      h("span.state", {}, streaks.length ? "looping" : run ? "running" : "at rest"),
    ),
    h(
      "p.about",
      {},
      [
        session.client,
        counted(session.calls, "call"),
        session.in_flight > 0 && `${session.in_flight} in flight`,
        compactions > 0 && counted(compactions, "compaction"),
      ]
        .filter(Boolean)
        .join(" · "),
    ),
    h(
      "form",
      target,
      h("input", {
        "aria-keyshortcuts": "s",
        autocomplete: "off",
        "aria-label": `Steer ${id}`,
        placeholder: run ? "Tell the agent something…" : "Only a running session takes a steer",
      }),
      h("button.primary", { disabled: !run }, "Steer"),
    ),
    streaks.map(({ tool, count, seconds, varied_arguments }) =>
      h(
        "p.loop",
        {},
        h("code", {}, tool),
        ` gave the same ${varied_arguments ? "error" : "answer"} ${count} times, starting `,
        ago(seconds),
      ),
    ),
    h(
      "ul.recent",
      {},
      session.recent
        .slice(0, 3)
        .map(({ server, tool, times, outcome, arguments: json, age_seconds }) =>
          h(
            "li",
            { "data-outcome": outcome },
            h("b", {}, tool.startsWith(`${server}__`) ? tool : `${server}: ${tool}`),
            h("span.arguments", {}, json),
            times > 1 && `×${times}`,
            ago(age_seconds),
          ),
        ),
    ),
    session.steers.map((steer) => {
      const cancel = {
        type: "button",
        "data-action": "cancel",
        "data-steer": steer.id,
      };
      const state = h("b", {}, steer.late ? "late" : "waiting");
      return h(
        "p.steer",
        { "data-key": steer.id },
        state,
        h("span", {}, steer.text),
        h("button", cancel, "Cancel"),
      );
    }),
  );
}
