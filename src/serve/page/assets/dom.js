// Builds and updates the page. Strings only ever become text nodes, so nothing from a server is markup.

/** @typedef {Node | string | number | false | undefined} Child */

/**
 * @param {string} spec a tag and its classes, as in "span.chip.failed"
 * @param {Record<string, string | number | boolean | undefined>} attributes
 * @param {...(Child | Child[])} children
 */
export function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === false) continue;
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children.flat()) {
    if (child instanceof Node) element.append(child);
    else if (child !== undefined && child !== false && child !== "") element.append(String(child));
  }
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Gives `parent` these children. Nodes that are there already stay, and with them the focus, the
 * selection, half-typed text and open folds. `data-key` tells siblings apart.
 * @param {Node} parent
 * @param {Node[]} wanted
 */
export function patch(parent, wanted) {
  const old = new Map(keyed([...parent.childNodes]));
  const pairs = keyed(wanted).map(([key, node]) => {
    const kept = old.get(key);
    old.delete(key);
    return { kept, node };
  });
  for (const node of old.values()) parent.removeChild(node);

  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const { kept, node } of pairs) {
    if (kept) update(kept, node);
    if (next && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? node, next);
  }
  // Moving a node takes the focus from it.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus();
}

/**
 * Runs `change`, and scrolls `list` so that the first match of `selector` stays where it was.
 * @param {HTMLElement} list
 * @param {string} selector
 * @param {() => void} change
 */
export function keepingInPlace(list, selector, change) {
  const anchor = list.querySelector(selector);
  const before = anchor?.getBoundingClientRect().top ?? 0;
  change();
  if (anchor?.isConnected) list.scrollTop += anchor.getBoundingClientRect().top - before;
}

/**
 * @param {Node[]} nodes
 * @returns {[string, Node][]}
 */
function keyed(nodes) {
  const seen = new Map();
  return nodes.map((node) => {
    const name = node instanceof HTMLElement ? (node.dataset.key ?? node.classList[0]) : "";
    const key = `${node.nodeName} ${name}`;
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return [`${key} ${seen.get(key)}`, node];
  });
}

/**
 * @param {Node} kept
 * @param {Node} node
 */
function update(kept, node) {
  if (!(kept instanceof HTMLElement && node instanceof HTMLElement)) {
    if (kept.nodeValue !== node.nodeValue) kept.nodeValue = node.nodeValue;
    return;
  }
  for (const name of new Set([...kept.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === "open" || value === kept.getAttribute(name)) continue;
    // The page's policy forbids the style attribute, but not the object behind it.
    if (name === "style") kept.style.cssText = node.style.cssText;
    else if (value === null) kept.removeAttribute(name);
    else kept.setAttribute(name, value);
  }
  patch(kept, [...node.childNodes]);
}
