// Keeps the page equal to the running gateways: each event says which parts to fetch again.

import { command, follow, get } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { eventRow, toolRows } from "./lists.js";
import { countdown, isUsable, serverRow, stageTitles } from "./servers.js";
import { merged, sessionCard } from "./sessions.js";
import { spanGroup } from "./waterfall.js";
import { counted } from "./words.js";

const EVENTS_SHOWN = 100;
const SESSIONS_SHOWN = 50;
/** The least time between two fetches of one part, and between two connections. */
const PACE_MS = 150;
const RECONNECT_MS = 2000;

const toolQuery = /** @type {HTMLInputElement} */ (byId("tool-query"));
const spanServer = /** @type {HTMLSelectElement} */ (byId("span-server"));
const spanFailed = /** @type {HTMLInputElement} */ (byId("span-failed"));

/** @type {import("./types").From<import("./types").Tool>[]} */
let tools = [];
/** @type {import("./types").GatewayEvent[]} */
let events = [];

/** @param {number} ms */
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

/**
 * Runs `load` when asked: one at a time, and once more if it was asked again meanwhile.
 * @param {() => Promise<void>} load
 */
function coalesced(load) {
  let [isRunning, isStale] = [false, false];
  return async () => {
    isStale = true;
    if (isRunning) return;
    for (isRunning = true; isStale; await pause(PACE_MS)) {
      isStale = false;
      await load().catch(complain);
    }
    isRunning = false;
  };
}

/**
 * The items of one list from every gateway.
 * @param {string} path
 * @param {string} list
 */
async function gather(path, list) {
  /** @type {{gateway: string, body?: any, error?: string}[]} */
  const answers = await get(path);
  for (const { gateway, error } of answers) if (error) say(`Gateway ${gateway}: ${error}`, "failed");
  const received = Date.now();
  const items = answers.flatMap(({ gateway, body }) =>
    (body?.[list] ?? []).map((/** @type {object} */ item) => ({ ...item, gateway, received })),
  );
  return { items, gateways: answers.flatMap(({ body }) => body?.gateways ?? []) };
}

const loadServers = coalesced(async () => {
  const { items, gateways } = await gather("/v1/status", "servers");
  /** @type {import("./servers.js").Server[]} */
  const servers = items;
  const enabled = servers.filter((server) => server.state !== "disabled");
  const usable = enabled.filter(isUsable).length;
  const headline = gateways.length
    ? `${usable} of ${counted(enabled.length, "server")} usable`
    : "No gateway is running";
  document.title = `${headline} · rollcall`;
  byId("headline").textContent = headline;
  byId("gateways").textContent =
    gateways.length > 1 ? counted(gateways.length, "gateway") : (gateways[0]?.front ?? "");
  const refusals = gateways.flatMap(({ reload_error }) => reload_error ?? []);
  patch(
    byId("refusals"),
    refusals.map((why) => h("p.warning", {}, `The config on disk is not in force: ${why}`)),
  );
  patch(
    byId("roll"),
    enabled.map(({ name, state }) => h("i", { "data-state": state, title: `${name}: ${state}` })),
  );
  patch(byId("servers"), servers.map(serverRow));

  const tokens = servers.reduce((sum, server) => sum + server.tokens, 0);
  byId("tokens").textContent = tokens ? `~${counted(Math.ceil(tokens / 100) * 100, "token")}` : "";
  const names = new Set([...servers.map((server) => server.name), spanServer.value].filter(Boolean));
  const options = [...names].map((name) => h("option", { value: name, "data-key": name }, name));
  patch(spanServer, [h("option", { value: "" }, "All servers"), ...options]);
});

const drawTools = () => patch(byId("tools"), toolRows(tools, toolQuery.value));

const loadTools = coalesced(async () => {
  tools = (await gather("/v1/tools", "tools")).items;
  byId("tool-count").textContent = String(tools.length || "");
  drawTools();
});

const loadSessions = coalesced(async () => {
  const sessions = merged((await gather("/v1/sessions", "sessions")).items);
  sessions.sort((one, other) => Math.sign(other.streaks.length) - Math.sign(one.streaks.length));
  byId("session-count").textContent = String(sessions.length || "");
  patch(byId("sessions"), sessions.slice(0, SESSIONS_SHOWN).map(sessionCard));
});

const loadWaterfall = coalesced(async () => {
  const filter = new URLSearchParams({ server: spanServer.value, failed: String(spanFailed.checked) });
  /** @type {import("./types").Waterfall} */
  const { groups } = await get(`/v1/waterfall?${filter}`);
  patch(
    byId("waterfall"),
    groups.toReversed().map((group) => spanGroup(group, spanServer.value === "")),
  );
});

const drawEvents = coalesced(async () => {
  events = events.toSorted((one, other) => one.time.localeCompare(other.time)).slice(-EVENTS_SHOWN);
  patch(byId("events"), events.toReversed().map(eventRow));
});

const EVERYTHING = [loadServers, loadTools, loadSessions, loadWaterfall];

/** @param {import("./types").GatewayEvent} event */
function received(event) {
  const isOfSession = event.session !== undefined || event.kind === "calls";
  for (const load of isOfSession ? [loadSessions, loadWaterfall] : EVERYTHING) load();
  // Steps, calls and lists show in their own parts of the page.
  const isStep = event.kind === "state" && event.stage !== undefined && event.stage !== "backoff";
  if (isStep || event.kind === "calls" || event.kind === "catalog") return;
  events.push(event);
  drawEvents();
}

/**
 * @param {string} state
 * @param {string} text
 */
function showLink(state, text) {
  byId("link").dataset.state = state;
  byId("link").textContent = text;
}

async function stayConnected() {
  const opened = () => {
    showLink("ready", "live");
    events = [];
    for (const load of [...EVERYTHING, drawEvents]) load();
  };
  for (;;) {
    try {
      await follow(opened, received);
      await pause(PACE_MS);
    } catch (error) {
      showLink("failed", `no connection to rollcall ui: ${/** @type {Error} */ (error).message}`);
      await pause(RECONNECT_MS);
    }
  }
}

/**
 * @param {string} text
 * @param {string} state
 */
function say(text, state) {
  byId("notice").replaceChildren(h("p", { "data-state": state }, text));
}

/** @param {Error} error */
function complain(error) {
  say(error.message, "failed");
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  const { action, gateway = "", server, steer } = target.dataset;
  if (action === "refresh") command(gateway, "POST", "/v1/refresh", { servers: [server] }).catch(complain);
  if (action === "restart") command(gateway, "POST", "/v1/restart", { server }).catch(complain);
  if (action === "cancel") command(gateway, "DELETE", `/v1/steers/${steer}`).then(loadSessions, complain);
  if (action === "theme") {
    const root = document.documentElement;
    const isDark = root.dataset.theme
      ? root.dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = isDark ? "light" : "dark";
  }
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  const { gateway = "", session, principal, run } = form.dataset;
  const text = new FormData(form).get("text");
  command(gateway, "POST", "/v1/steers", { session, principal, run, text }).then(({ warnings }) => {
    form.reset();
    say(["The steer goes out with the session's next result.", ...warnings].join(" "), "ready");
  }, complain);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  toolQuery.focus();
});

toolQuery.addEventListener("input", drawTools);
spanServer.addEventListener("change", loadWaterfall);
spanFailed.addEventListener("change", loadWaterfall);

setInterval(() => {
  for (const element of document.querySelectorAll(".countdown")) {
    element.textContent = countdown(Number(element.getAttribute("data-due")));
  }
}, 250);

patch(byId("stages"), stageTitles());
stayConnected();
