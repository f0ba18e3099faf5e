// A try's log. It holds a few neighbouring pages of it, and fetches others as it is scrolled, searched or grows.

import { fetchHtml, request, toast } from "./core.js";

const POLL = 300; // milliseconds
const NEAR = 1200; // pixels from an edge at which the next page is fetched
const MOST_LINES = 8000;
const FEWEST_PAGES = 3;

const log = document.getElementById("log");
const header = document.getElementById("instance");
const searchBox = document.querySelector(".log-tools input");
const part = (name) => document.getElementById(`log-${name}`);

let tryNumber;
let size = 0;
let complete = false;
let found = { text: "", offsets: [], more: false, number: -1 };
let work = Promise.resolve();

/** One thing at a time, because each looks at the pages that the last one left. */
function inTurn(job, failed = (error) => toast(error.message, "error")) {
  work = work.then(job).catch(failed);
  return work;
}

function address(path, query = {}) {
  const full = new URL(log.dataset.address, location.href);
  full.pathname += path;
  for (const [name, value] of Object.entries({ ...query, try_number: tryNumber })) full.searchParams.set(name, value);
  return full.href;
}

const start = () => Number(log.firstElementChild.dataset.start);
const end = () => Number(log.lastElementChild.dataset.end);
const below = () => log.scrollHeight - log.scrollTop - log.clientHeight;
const lineAt = (offset) => log.querySelector(`[data-offset="${offset}"]`);

async function fetchPage(query) {
  const page = (await fetchHtml(address("", query))).firstElementChild;
  size = Number(page.dataset.size);
  complete = "complete" in page.dataset;
  part("live").hidden = complete;
  part("empty").hidden = size > 0;
  part("download").hidden = !size;
  return page;
}

/** Adds a page at one end, and drops pages from the other, while what is on screen stays still. */
function add(page, atStart) {
  if (!page.childElementCount) return;
  const anchor = atStart ? log.firstElementChild : log.lastElementChild;
  const before = anchor.getBoundingClientRect().top;
  log[atStart ? "prepend" : "append"](page);
  const outOfSight = (far) => (atStart ? below() : log.scrollTop) > far.offsetHeight + NEAR;
  while (log.childElementCount > FEWEST_PAGES && log.querySelectorAll(".line").length > MOST_LINES) {
    const far = atStart ? log.lastElementChild : log.firstElementChild;
    if (!outOfSight(far)) break;
    far.remove();
    log.scrollTop += anchor.getBoundingClientRect().top - before;
  }
  log.scrollTop += anchor.getBoundingClientRect().top - before;
  markMatches();
}

async function fill() {
  if (!log.childElementCount) return;
  if (log.scrollTop < NEAR && start() > 0) add(await fetchPage({ before: start() }), true);
  if (below() < NEAR && end() < size) add(await fetchPage({ after: end() }), false);
}

async function jump(query) {
  log.replaceChildren(await fetchPage(query));
  const { error } = log.firstElementChild.dataset;
  markMatches();
  log.scrollTop = "after" in query || error ? 0 : log.scrollHeight;
  await fill();
  if (error) point(error);
}

function point(offset) {
  log.querySelector(".pointed")?.classList.remove("pointed");
  const line = lineAt(offset);
  line?.classList.add("pointed");
  if (line) log.scrollTop += line.getBoundingClientRect().top - log.getBoundingClientRect().top - log.clientHeight / 3;
}

/** A log is followed for as long as its reader stays at the end. */
async function grow() {
  if (complete || document.hidden || !log.childElementCount || end() < size || below() > NEAR) return;
  const page = await fetchPage({ after: end() });
  const following = below() < 24;
  if (following && Number(page.dataset.end) < size) return jump({});
  add(page, false);
  if (following) log.scrollTop = log.scrollHeight;
}

async function open() {
  if (tryNumber === header.dataset.try) return;
  tryNumber = header.dataset.try;
  found = { text: "", offsets: [], more: false, number: -1 };
  part("found").value = "";
  part("download").href = address("/download");
  part("download").hidden = tryNumber === "0";
  part("empty").hidden = tryNumber !== "0";
  if (tryNumber !== "0") await jump({ at_error: "failed" in header.dataset });
}

function markMatches() {
  const marks = new Highlight();
  for (const node of found.text ? [...log.querySelectorAll(".line")].map((line) => line.lastChild) : []) {
    const text = node?.nodeValue?.toLowerCase() ?? "";
    for (let at = text.indexOf(found.text); at >= 0; at = text.indexOf(found.text, at + found.text.length)) {
      const endOffset = at + found.text.length;
      marks.add(new StaticRange({ startContainer: node, startOffset: at, endContainer: node, endOffset }));
    }
  }
  CSS.highlights.set("log-match", marks);
}

/** Goes to the next matching line, or with a `step` of -1 to the previous. */
async function search(step) {
  const text = searchBox.value.toLowerCase();
  const changed = text !== found.text;
  if (!log.childElementCount || !(changed || step)) return;
  if (changed || !complete) {
    const reply = text ? await (await request(address("/matches", { q: text }))).json() : { offsets: [] };
    found = { ...reply, text, number: changed ? 0 : found.number };
    markMatches();
  }
  const { length } = found.offsets;
  found.number = changed ? 0 : (found.number + step + length) % (length || 1);
  const total = `${length}${found.more ? "+" : ""}`;
  part("found").value = length ? `${found.number + 1} of ${total}` : text && "No match";
  if (!length) return;
  const offset = found.offsets[found.number];
  if (!lineAt(offset)) await jump({ after: offset });
  point(offset);
}

async function poll() {
  await inTurn(grow, () => {}); // a lost connection is reported by live.js
  setTimeout(poll, POLL);
}

if (log) {
  let typing;
  searchBox.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => inTurn(() => search(0)), 150);
  });
  searchBox.addEventListener("keydown", (event) => {
    if (event.key === "Enter") inTurn(() => search(event.shiftKey ? -1 : 1));
  });
  part("start").addEventListener("click", () => inTurn(() => size && jump({ after: 0 })));
  part("end").addEventListener("click", () => inTurn(() => size && jump({})));
  part("wrap").addEventListener("click", ({ target }) => {
    target.ariaPressed = String(!log.classList.toggle("unwrapped"));
  });
  log.addEventListener("scroll", () => inTurn(fill), { passive: true });
  document.addEventListener("refreshed", () => inTurn(open));
  inTurn(open);
  poll();
}
