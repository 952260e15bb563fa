// Keeps the page equal to the running gateways: each event says which parts to fetch again.

import { follow, get, PACE_MS, pause } from "./api.js";
import { complain, listenToControls, say } from "./controls.js";
import { byId, h, keepingInPlace, patch } from "./dom.js";
import { historyTables } from "./history.js";
import { eventRow, toolRows } from "./lists.js";
import { countdown, isUsable, oneForEachServer, serverRow, stageTitles } from "./servers.js";
import { inStableOrder, sessionCard } from "./sessions.js";
import { spanGroup } from "./waterfall.js";
import { age, counted } from "./words.js";

const EVENTS_SHOWN = 100;
const SESSIONS_SHOWN = 50;
/**
 * No event says that a run has ended for want of calls, that the history has reached the disk, that a slow gateway
 * answers again, or that a gateway's own trouble has begun or ended.
 */
const RECHECK_MS = 5000;

const toolQuery = /** @type {HTMLInputElement} */ (byId("tool-query"));
const spanServer = /** @type {HTMLSelectElement} */ (byId("span-server"));
const showHistory = /** @type {HTMLInputElement} */ (byId("show-history"));
const spanFailed = /** @type {HTMLInputElement} */ (byId("span-failed"));

/** @type {import("./types").From<import("./types").Tool>[]} */
let tools = [];
/** @type {import("./types").GatewayEvent[]} */
let events = [];
let silentGateways = 0;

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
  const received = Date.now();
  const items = answers.flatMap(({ gateway, body }) =>
    (body?.[list] ?? []).map((/** @type {object} */ item) => ({ ...item, gateway, received })),
  );
  const bodies = answers.flatMap(({ body }) => body ?? []);
  return { items, bodies, silent: answers.flatMap(({ error }) => error ?? []) };
}

const loadServers = coalesced(async () => {
  const { items, bodies, silent } = await gather("/v1/status", "servers");
  // What a gateway did not answer is missing from the other parts too.
  if (silent.length < silentGateways) for (const load of [loadTools, loadSessions, loadWaterfall]) load();
  silentGateways = silent.length;
  /** @type {import("./types").Gateway[]} */
  const gateways = bodies.flatMap((body) => body.gateways);
  const servers = oneForEachServer(items, gateways);
  const enabled = servers.filter((server) => server.state !== "disabled");
  const usable = enabled.filter(isUsable).length;
  const headline = gateways.length
    ? `${usable} of ${counted(enabled.length, "server")} usable`
    : `No gateway ${silent.length ? "answers" : "is running"}`;
  document.title = `${headline} · rollcall`;
  byId("headline").textContent = headline;
  byId("gateways").textContent =
    gateways.length > 1 ? counted(gateways.length, "gateway") : (gateways[0]?.front ?? "");
  const refusals = gateways
    .flatMap(({ reload_error }) => reload_error ?? [])
    .map((why) => `The config on disk is not in force: ${why}`);
  const troubles = gateways.flatMap((gateway) => gateway.troubles);
  patch(
    byId("refusals"),
    [...new Set([...silent, ...refusals, ...troubles])].map((why) => h("p.warning", {}, why)),
  );
  patch(
    byId("roll"),
    enabled.map(({ name, state }) => h("i", { "data-state": state, title: `${name}: ${state}` })),
  );
  patch(
    byId("servers"),
    servers.map((server) => serverRow(server, gateways.length > 1)),
  );

  const names = new Set([...servers.map((server) => server.name), spanServer.value].filter(Boolean));
  const options = [...names].map((name) => h("option", { value: name, "data-key": name }, name));
  patch(spanServer, [h("option", { value: "" }, "All servers"), ...options]);
});

const drawTools = () => patch(byId("tools"), toolRows(tools, toolQuery.value));

const loadTools = coalesced(async () => {
  /** @type {typeof tools} */
  const copies = (await gather("/v1/tools", "tools")).items;
  tools = [...new Map(copies.map((tool) => [`${tool.server} ${tool.name} ${tool.state}`, tool])).values()];
  const offered = tools.filter((tool) => tool.state === "offered");
  const tokens = offered.reduce((sum, tool) => sum + tool.tokens, 0);
  const others = tools.length > offered.length ? ` of ${tools.length}` : "";
  byId("tool-count").textContent = tools.length ? `${offered.length}${others}` : "";
  byId("tokens").textContent = tokens ? `~${counted(Math.ceil(tokens / 100) * 100, "token")}` : "";
  drawTools();
});

const loadSessions = coalesced(async () => {
  /** @type {import("./types").SessionList} */
  const { sessions, unguarded_calls: unguarded } = await get("/v1/sessions");
  const advice = `${counted(unguarded, "call")} belonged to no session. Add ?session=NAME to the agent's URL.`;
  byId("session-count").textContent = String(sessions.length || "");
  const cards = inStableOrder(sessions, SESSIONS_SHOWN).map(sessionCard);
  keepingInPlace(byId("sessions"), ".session:hover, .session:focus-within", () =>
    patch(byId("sessions"), unguarded ? [...cards, h("li.aside", {}, advice)] : cards),
  );
});

/** @type {import("./types").SpanGroup[]} */
let groups = [];

const filter = () => new URLSearchParams({ server: spanServer.value, failed: String(spanFailed.checked) });

const loadHistory = coalesced(async () => {
  if (showHistory.checked) patch(byId("history"), historyTables(await get(`/v1/history?${filter()}`)));
});

const loadWaterfall = coalesced(async () => {
  /** @type {import("./types").Waterfall} */
  const { groups: latest, omitted } = await get(`/v1/waterfall?${filter()}`);
  // What is being read stays, although newer calls have pushed it out.
  const sent = new Set(latest.map((group) => group.rows[0].span_id));
  const isOpen = (/** @type {string} */ id) => document.querySelector(`.group[open] > [id="span-${id}"]`);
  const kept = groups.filter(({ rows: [{ span_id }] }) => !sent.has(span_id) && isOpen(span_id));
  groups = [...latest, ...kept].sort((one, other) => other.time.localeCompare(one.time));
  const rows = groups.map((group) => spanGroup(group, spanServer.value === ""));
  if (omitted) rows.push(h("p.aside", {}, `Not shown: ${counted(omitted, "earlier call")} that went well.`));
  keepingInPlace(byId("waterfall"), ".group[open]", () => patch(byId("waterfall"), rows));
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
  // Steps, calls and first lists show in their own parts of the page.
  const isStep = event.kind === "state" && event.stage !== undefined && event.stage !== "backoff";
  const isSignal = event.kind === "calls" || event.kind === "answering";
  if (isStep || isSignal || (event.kind === "catalog" && !event.changes)) return;
  if (event.kind === "steer_delivered" && Date.now() - Date.parse(event.time) < RECHECK_MS) {
    say(`The steer has been delivered to ${event.session}.`);
  }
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

/** @param {import("./api.js").News} news */
function hear({ event, opened, error }) {
  if (event) received(event);
  if (error) showLink("failed", `no connection to rollcall ui: ${error}`);
  if (!opened) return;
  showLink("ready", "live");
  events = [];
  for (const load of [...EVERYTHING, drawEvents]) load();
}

function refilter() {
  groups = [];
  byId("waterfall").hidden = showHistory.checked;
  byId("history").hidden = !showHistory.checked;
  loadWaterfall();
  loadHistory();
}

toolQuery.addEventListener("input", drawTools);
for (const control of [spanServer, spanFailed, showHistory]) control.addEventListener("change", refilter);

setInterval(() => {
  for (const element of document.querySelectorAll(".countdown")) {
    element.textContent = countdown(Number(element.getAttribute("data-due")));
  }
  for (const element of document.querySelectorAll(".age")) {
    element.textContent = age(Number(element.getAttribute("data-since")));
  }
}, 250);

setInterval(() => {
  if (document.hidden) return;
  if (document.querySelector(".session form[data-run]")) loadSessions();
  loadServers();
  loadHistory();
}, RECHECK_MS);

patch(byId("stages"), stageTitles());
listenToControls(loadSessions);
follow(hear);
