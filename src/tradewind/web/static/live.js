// Keeps the page up to date. The server says only that something has changed, and each part asks for what it shows.

import { fetchHtml, formatAgo, formatDuration, morph, url } from "./core.js";

const LEAST_REST = 60; // milliseconds between two updates of one part
const RETRY = 2000;

const parts = [];
const troubled = new Set();
let mark = document.documentElement.dataset.mark;
let stream;

function report(part, failing) {
  troubled[failing ? "add" : "delete"](part);
  document.querySelector(".offline").hidden = !troubled.size;
}

/** Calls `update` after each change, one call at a time. It rests for as long as it worked, to spare a busy server. */
export function onChange(update) {
  let busy = false;
  let due = false;
  const part = async () => {
    due = true;
    if (busy) return;
    busy = true;
    while (due) {
      due = false;
      const began = performance.now();
      let failing = false;
      try {
        await update();
      } catch (error) {
        failing = !(error.status < 500); // a refusal, such as for a run that has been deleted, would only be repeated
      }
      report(part, failing);
      due ||= failing;
      await new Promise((wake) => setTimeout(wake, failing ? RETRY : Math.max(LEAST_REST, performance.now() - began)));
    }
    busy = false;
  };
  parts.push(part);
}

export function refresh() {
  for (const part of parts) part();
}

let latest = 0;

/** Brings the elements with `data-live` up to date at once, with one request for each address. */
export async function refreshRegions() {
  const turn = ++latest;
  const address = (region) => region.dataset.live || location.href;
  const regions = () => [...document.querySelectorAll("[data-live][id]")];
  const update = async (source) => {
    const fresh = await fetchHtml(source);
    if (turn !== latest) return;
    for (const region of regions().filter((each) => address(each) === source)) {
      const copy = fresh.getElementById(region.id);
      if (copy) morph(region, copy);
    }
  };
  await Promise.all([...new Set(regions().map(address))].map(update));
  document.dispatchEvent(new Event("refreshed"));
}

// A browser allows six connections to a site, so a tab that is out of sight gives up its own.
function connect() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource(url(["changes"]));
  stream.onmessage = ({ data }) => {
    report(connect, false);
    if (data !== mark) refresh();
    mark = data;
  };
  stream.onerror = ({ target }) => {
    setTimeout(() => report(connect, stream.readyState !== EventSource.OPEN), RETRY);
    if (target.readyState !== EventSource.CLOSED) return;
    refresh(); // which leads to the login page, if that is why
    setTimeout(connect, RETRY);
  };
}

function tick() {
  if (document.hidden) return;
  for (const time of document.querySelectorAll("time[data-ago], time[data-since]")) {
    const seconds = (Date.now() - Date.parse(time.dateTime)) / 1000;
    const text = "ago" in time.dataset ? formatAgo(seconds) : formatDuration(seconds);
    if (time.textContent !== text) time.textContent = text;
  }
}

onChange(refreshRegions);
addEventListener("pageshow", connect);
addEventListener("pagehide", () => stream?.close());
document.addEventListener("visibilitychange", connect);
setInterval(tick, 1000);
