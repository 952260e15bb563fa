// What the buttons, the steer boxes and the keys do, and the notice that says how it went.

import { command } from "./api.js";
import { byId, h } from "./dom.js";

const SHORTCUTS = new Map([
  ["/", "#tool-query"],
  ["s", ".session form[data-run] input"],
]);

/**
 * @param {string} text
 * @param {string} [state]
 */
export function say(text, state = "ready") {
  byId("notice").replaceChildren(h("p", { "data-state": state }, text));
}

/** @param {Error} error */
export function complain(error) {
  say(error.message, "failed");
}

/** @param {() => void} steersChanged */
export function listenToControls(steersChanged) {
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem("theme") ?? "";

  document.addEventListener("click", ({ target, detail: clicks }) => {
    // The second click of a double click may land on whatever the first one put there.
    if (target instanceof HTMLElement && clicks < 2) press(target.dataset, steersChanged).catch(complain);
  });

  /** Steers go one at a time, so that they arrive in order. */
  let sent = Promise.resolve();
  document.addEventListener("submit", (event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    sent = steer(form, sent).then(steersChanged).catch(complain);
  });

  document.addEventListener("keydown", (event) => {
    const selector = SHORTCUTS.get(event.key);
    const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (!selector || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus();
  });
}

/**
 * @param {DOMStringMap} button
 * @param {() => void} steersChanged
 */
async function press({ action, gateway = "", server, steer, stage }, steersChanged) {
  const tellEach = (/** @type {string} */ path, /** @type {object} */ body) =>
    Promise.all(
      gateway.split(" ").map((id) => command("POST", `/gateways/${encodeURIComponent(id)}${path}`, body)),
    );
  if (action === "refresh" && stage === "config") {
    say(`Another try will not help ${server}: its entry in the config has to be mended.`, "degraded");
  } else if (action === "refresh") {
    await tellEach("/v1/refresh", { servers: [server] });
    say(`Trying ${server} again.`);
  } else if (action === "restart") {
    await tellEach("/v1/restart", { server });
    say(`Restarting ${server}.`);
  } else if (action === "cancel") {
    await command("DELETE", `/v1/steers/${steer}`);
    say("The steer is cancelled.");
    steersChanged();
  } else if (action === "theme") {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme
      ? dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = isDark ? "light" : "dark";
    localStorage.setItem("theme", dataset.theme);
  }
}

/**
 * Empties the box at once, so that the next steer can be typed. A steer that fails is put back.
 * @param {HTMLFormElement} form
 * @param {Promise<void>} earlier
 */
async function steer(form, earlier) {
  const { session, principal, run } = form.dataset;
  const box = /** @type {HTMLInputElement} */ (form.querySelector("input"));
  const text = box.value;
  box.value = "";
  await earlier;
  if (!text) return;
  try {
    const { warnings } = await command("POST", "/v1/steers", { session, principal, run, text });
    say(["The steer goes out with the session's next result.", ...warnings].join(" "));
  } catch (error) {
    box.value = `${text} ${box.value}`.trim();
    throw error;
  }
}
