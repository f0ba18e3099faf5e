// What every script shares: addresses, requests, elements, times and keys.

const { root } = document.documentElement.dataset;

/** An address on this site. Ids are escaped as in pages/addresses.py. */
export function url(segments, query = {}) {
  const escaped = (id) => encodeURIComponent(/^\.\.?$/.test(id) ? `${id}\u2060` : id.replaceAll("/", "\u2063"));
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== "")).toString();
  return root + segments.map(String).map(escaped).join("/") + (given && `?${given}`);
}

export const iconUrl = (name) => new URL(`icons.svg#${name}`, import.meta.url).href;

const SVG_TAGS = new Set(["svg", "use", "g", "path", "rect", "circle", "line", "text", "title"]);

/** Children that are strings become text. An attribute that is false or null is left out. */
export function el(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if ((value ?? false) !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.filter((child) => (child ?? false) !== false));
  return element;
}

export const icon = (name, kind = "") =>
  el("svg", { class: `icon ${kind}`, "aria-hidden": "true" }, el("use", { href: iconUrl(name) }));

export function on(type, selector, handler, options) {
  const listener = (event) => {
    const element = event.target.closest?.(selector);
    if (element) handler(event, element);
  };
  document.addEventListener(type, listener, options);
}

/** The response, or an Error with the server's own explanation and its `status`. */
export async function request(address, options = {}) {
  const headers = { "X-Requested-With": "fetch", ...options.headers };
  const response = await fetch(address, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached. Try again.");
  });
  if (response.status === 401) location.assign(url(["login"], { next: location.pathname + location.search }));
  if (response.ok) return response;
  const { detail = `The server answered ${response.status}.` } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail), { status: response.status });
}

export async function fetchHtml(address, options) {
  const template = document.createElement("template");
  template.innerHTML = await (await request(address, options)).text();
  return template.content;
}

const keyOf = (node) => node.id || node.dataset?.key || "";

/** Makes an element like a fresh copy of it, and leaves alone whatever is the same, so that focus and scrolling stay. */
export function morph(old, fresh) {
  if (old.isEqualNode(fresh) || old.hasAttribute?.("data-keep")) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "style" || name === "tabindex" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const keyed = new Map([...old.children].map((child) => [keyOf(child), child]));
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const key = keyOf(child);
    const match = key ? keyed.get(key) : next && !keyOf(next) && next;
    const kept = match && match.nodeName === child.nodeName;
    if (kept) morph(match, child);
    if (kept && match === next) next = next.nextSibling;
    else old.insertBefore(kept ? match : child, next);
  }
  while (next) {
    const gone = next;
    next = next.nextSibling;
    gone.remove();
  }
}

export function toast(text, kind = "success") {
  const state = kind === "success" ? "success" : "failed";
  const element = el("div", {}, icon(`state-${state}`, `glyph is-${state}`), text);
  document.querySelector(".toasts").append(element);
  setTimeout(() => element.remove(), kind === "success" ? 4000 : 10000);
}

export function formatDuration(seconds) {
  if (seconds < 1) return `${Math.floor(Math.max(seconds, 0) * 1000)}ms`;
  if (seconds < 10) return `${(Math.floor(seconds * 10) / 10).toFixed(1)}s`;
  const [days, hours, minutes, rest] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map(
    Math.floor,
  );
  if (days) return `${days}d ${hours}h`;
  if (hours) return `${hours}h ${minutes}m`;
  return minutes ? `${minutes}m ${rest}s` : `${rest}s`;
}

const UNITS = { year: 365 * 86400, month: 30 * 86400, day: 86400, hour: 3600, minute: 60 };

export function formatAgo(seconds) {
  for (const [unit, length] of Object.entries(UNITS)) {
    const number = Math.floor(Math.abs(seconds) / length);
    const amount = `${number} ${unit}${number === 1 ? "" : "s"}`;
    if (number) return seconds > 0 ? `${amount} ago` : `in ${amount}`;
  }
  return seconds >= 0 ? "just now" : "in a moment";
}

export const shortcuts = new Map();

/** `keys` is one key, or two in a row with a space between them. */
export function shortcut(keys, description, act) {
  shortcuts.set(keys, { description, act });
}

let previousKey = "";

document.addEventListener("keydown", (event) => {
  const typing = event.target.closest?.("input:not([type=checkbox]), select, textarea, dialog");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
  const found = shortcuts.get(`${previousKey} ${event.key}`) ?? shortcuts.get(event.key);
  previousKey = found ? "" : event.key;
  if (found) {
    event.preventDefault();
    found.act(event);
  }
});
