// Every server as a row of stages, with its failure, the evidence, the fix and the countdown.

import { h } from "./dom.js";
import { age, counted, duration } from "./words.js";

/** @typedef {import("./types").Gateway} Gateway */
/** @typedef {import("./types").From<import("./types").Server>} Copy */
/** @typedef {Copy & {gateways: Gateway[]}} Server */

/** @type {[stage: string, title: string, count?: "tools" | "resources" | "prompts"][]} */
const STAGES = [
  ["config", "config"],
  ["backoff", "backoff"],
  ["connect", "connect"],
  ["handshake", "handshake"],
  ["tools/list", "tools", "tools"],
  ["resources/list", "resources", "resources"],
  ["resources/templates/list", "templates"],
  ["prompts/list", "prompts", "prompts"],
  ["ready", "ready"],
];

/** @param {Server} server */
export const isUsable = (server) => ["ready", "degraded", "idle"].includes(server.state);

/**
 * Each agent has its own copy of a server. Copies that stand alike share a row.
 * @param {Copy[]} copies
 * @param {Gateway[]} gateways
 */
export function oneForEachServer(copies, gateways) {
  /** @type {Map<string, Server>} */
  const rows = new Map();
  for (const copy of copies) {
    const gateway = gateways.filter(({ id }) => id === copy.gateway);
    const key = JSON.stringify([
      copy.name,
      // A window that has yet to call a server is no worse off than one that has.
      copy.state === "idle" ? "ready" : copy.state,
      copy.tools,
      copy.failure?.message,
      // The wrappers of different agents have the same server from different files.
      gateway[0]?.client ? null : gateway[0]?.configs,
    ]);
    const row = rows.get(key);
    const shown = row && row.state !== "idle" ? row : copy;
    rows.set(key, { ...shown, gateways: [...(row?.gateways ?? []), ...gateway] });
  }
  const servers = [...rows.values()];
  const firstOf = (/** @type {Server} */ { name }) => servers.findIndex((other) => other.name === name);
  return gateways.length > 1 ? servers.toSorted((one, other) => firstOf(one) - firstOf(other)) : servers;
}

/**
 * `claude-code ×2, servers.json (4711)`.
 * @param {Gateway[]} gateways
 */
function users(gateways) {
  const names = gateways.map(
    ({ client, configs, pid }) => client ?? `${configs[0]?.split(/[/\\]/).at(-1) ?? "gateway"} (${pid})`,
  );
  const tallied = [...new Set(names)].map((name) => {
    const count = names.filter((other) => other === name).length;
    return count > 1 ? `${name} ×${count}` : name;
  });
  return tallied.join(", ");
}

export function stageTitles() {
  return STAGES.map(([, title]) => h("span", {}, title));
}

/**
 * @param {Server} server
 * @param {boolean} namesGateways whether there are several to tell apart
 */
export function serverRow(server, namesGateways) {
  const target = {
    "data-gateway": server.gateways.map(({ id }) => id).join(" "),
    "data-server": server.name,
    "data-stage": server.failure?.stage,
  };
  const [action, title] = server.state === "failed" ? ["refresh", "Retry now"] : ["restart", "Restart"];
  const button = {
    ...target,
    type: "button",
    "data-action": action,
    "aria-label": `${title}: ${server.name}`,
  };
  return h(
    "li.server",
    { "data-key": `${server.gateway} ${server.name}`, "data-state": server.state },
    h(
      "div.line",
      {},
      h(
        "div.who",
        {},
        h("h3", { title: server.name }, server.name),
        h("p", {}, h("span.state", {}, server.state), how(server)),
        namesGateways && h("p.users", {}, users(server.gateways)),
      ),
      h("ol.track", { "aria-label": "Stages" }, stops(server)),
      h("div.when", {}, timing(server), server.state !== "disabled" && h("button", button, title)),
    ),
    server.failure && failure(server.failure),
    server.last_failure && pastFailure(server.received, server.last_failure),
    server.warnings.map((warning) => h("p.warning", {}, warning)),
  );
}

/** @param {Server} server */
function how({ state, hub_pid, transport }) {
  const words = state === "idle" ? "not started" : hub_pid ? "shared" : transport;
  return words && ` · ${words}`;
}

/**
 * @param {number} received
 * @param {NonNullable<Server["last_failure"]>} past
 */
function pastFailure(received, { age_seconds, failure }) {
  return h("p.warning.past", {}, `Last failed ${age(received - age_seconds * 1000)}: ${failure.message}`);
}

/** @param {Server} server */
function stops(server) {
  const index = (/** @type {string | undefined} */ name) => STAGES.findIndex(([stage]) => stage === name);
  const failedAt = index(server.failure?.stage);
  const isWaiting = server.stage === "backoff" || server.retry_in_ms !== undefined;
  const runningAt = isWaiting ? -1 : index(server.stage);
  const isUp = server.state === "ready" || server.state === "degraded";
  const reached = isUp ? STAGES.length : runningAt < 0 ? failedAt : runningAt;

  return STAGES.map(([stage, , counter], at) => {
    const count = counter && isUsable(server) ? server[counter] : 0;
    let status = at < reached ? "done" : "ahead";
    if (stage === "backoff") status = isWaiting && !isUp ? "waiting" : "skipped";
    if (at === failedAt) status = "failed";
    if (at === runningAt && !isUp) status = "running";
    const label = `${stage}: ${status}${count ? `, ${count}` : ""}`;
    const attributes = {
      "data-status": status,
      "data-reached": at <= reached,
      title: label,
      "aria-label": label,
    };
    return h("li", attributes, h("i", {}, status !== "failed" && count > 0 && count));
  });
}

/** @param {Server} server */
function timing(server) {
  if (server.retry_in_ms !== undefined) {
    const due = server.received + server.retry_in_ms;
    return h("span.countdown", { "data-due": due }, countdown(due));
  }
  if (server.state === "failed")
    return h("span", {}, server.stage ? "trying again" : counted(server.attempts, "attempt"));
  const took = server.elapsed_ms;
  return h("span", { title: server.protocol }, took !== undefined && duration(Math.max(took, 1)));
}

/** @param {number} due */
export function countdown(due) {
  const seconds = Math.ceil((due - Date.now()) / 1000);
  return seconds > 0 ? `retry in ${seconds} s` : "trying again";
}

/** @param {import("./types").Failure} failure */
function failure({ stage, cause, finding, message, why, hint, facts }) {
  const rows = facts.flatMap(([label, text], at) => [
    h("dt", {}, label !== facts[at - 1]?.[0] && label),
    h("dd", {}, text),
  ]);
  const withCode = (/** @type {string} */ text) =>
    text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
  const advice = [
    ...(why ? [h("dt", {}, "why"), h("dd", {}, withCode(why))] : []),
    ...(hint ? [h("dt.fix", {}, "fix"), h("dd", {}, withCode(hint))] : []),
  ];
  return h(
    "div.failure",
    {},
    h(
      "p.reason",
      {},
      finding && h("code.finding", {}, finding),
      h("code", {}, cause),
      h("span", {}, h("b", {}, `${stage}: `), message),
    ),
    rows.length > 0 && h("dl.facts.evidence", {}, rows),
    advice.length > 0 && h("dl.facts.advice", {}, advice),
  );
}
