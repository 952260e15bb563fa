// A session: its loops, its compactions, its latest calls, and a box to steer it.

import { h } from "./dom.js";
import { counted, duration } from "./words.js";

/** @typedef {import("./types").From<import("./types").Session>} Session */

/**
 * One session for each id: an agent with several wrapped servers is known to each one's gateway.
 * @param {Session[]} parts
 */
export function merged(parts) {
  /** @type {Map<string, Session>} */
  const sessions = new Map();
  for (const part of parts) {
    const other = sessions.get(key(part));
    // A steer has to go to a gateway in which the session is running.
    const whole = other && {
      ...(other.run || !part.run ? other : part),
      calls: other.calls + part.calls,
      in_flight: other.in_flight + part.in_flight,
      compactions: Math.max(other.compactions, part.compactions),
      recent: [...other.recent, ...part.recent],
      streaks: [...other.streaks, ...part.streaks],
    };
    sessions.set(key(part), whole ?? part);
  }
  return [...sessions.values()];
}

/** @param {Session} session */
const key = (session) => JSON.stringify([session.principal, session.id]);

/** @param {Session} session */
export function sessionCard(session) {
  const { id, run, gateway, principal, streaks, compactions } = session;
  const target = {
    "data-gateway": gateway,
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
    streaks.map(({ tool, count, seconds }) =>
      h(
        "p.loop",
        {},
        h("code", {}, tool),
        ` gave the same answer ${count} times, starting ${duration(seconds * 1000)} ago`,
      ),
    ),
    h(
      "ul.recent",
      {},
      session.recent
        .slice(0, 3)
        .map(({ tool, times, outcome, arguments: json }) =>
          h(
            "li",
            { "data-outcome": outcome },
            h("b", {}, tool),
            h("span", {}, json),
            times > 1 && `×${times}`,
          ),
        ),
    ),
    session.steers.map((steer) => {
      const cancel = {
        type: "button",
        "data-action": "cancel",
        "data-gateway": gateway,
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
    h(
      "form",
      target,
      h("input", {
        name: "text",
        required: true,
        autocomplete: "off",
        "aria-label": `Steer ${id}`,
        placeholder: run ? "Tell the agent something…" : "Only a running session takes a steer",
      }),
      h("button.primary", { disabled: !run }, "Steer"),
    ),
  );
}
