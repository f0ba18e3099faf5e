// The details of what is selected in the grid, the graph or the Gantt chart. The selection is kept in the address.

import { el, fetchHtml, morph, on, shortcut, toast, url } from "./core.js";
import { onChange } from "./live.js";

const panel = document.getElementById("panel");
let source = null;

export const query = (name) => new URLSearchParams(location.search).get(name);

/** Changes the address's query in place. A list gives a name several times, and null drops it. */
export function remember(changes) {
  const address = new URL(location.href);
  for (const [name, value] of Object.entries(changes)) {
    address.searchParams.delete(name);
    for (const each of [value].flat()) if ((each ?? "") !== "") address.searchParams.append(name, each);
  }
  history.replaceState(null, "", address);
}

async function update() {
  const asked = source;
  if (!asked) return;
  const fresh = (await fetchHtml(asked)).firstElementChild;
  if (asked !== source) return;
  if (panel.dataset.source === asked) morph(panel.firstElementChild, fresh);
  else panel.replaceChildren(fresh);
  panel.dataset.source = asked;
  panel.hidden = false;
}

/** `task` may name a group. Without it the panel is about the run, and without `run` about the task's definition. */
export async function showPanel({ dag, run, task, index }) {
  source = url(["dags", dag, ...(run ? ["runs", run] : []), "panel"], { task, map_index: index });
  await update().catch((error) => {
    closePanel();
    toast(error.message, "error");
  });
}

export function closePanel() {
  source = null;
  panel.hidden = true;
  remember({ run: null, task: null, map_index: null });
  document.dispatchEvent(new Event("deselected"));
}

const tip = document.body.appendChild(el("div", { class: "tip", role: "tooltip", hidden: true }));

/** Shows the lines that `describe` gives for an element while the mouse is over it. */
export function tooltips(selector, describe) {
  on("pointerout", selector, () => tip.toggleAttribute("hidden", true));
  on("pointerover", selector, (event, element) => {
    if (event.pointerType !== "mouse") return;
    tip.replaceChildren(...describe(element).map((line) => el("div", {}, line)));
    tip.hidden = false;
    const { left, top, bottom } = element.getBoundingClientRect();
    const below = bottom + tip.offsetHeight + 16 < innerHeight;
    tip.style.left = `${Math.min(left, innerWidth - tip.offsetWidth - 8)}px`;
    tip.style.top = `${below ? bottom + 6 : top - tip.offsetHeight - 6}px`;
  });
}

const stateWords = (state) => (state === "none" ? "no status" : state.replaceAll("_", " "));

/** `tally` is a list of states with their counts. */
export const tallyWords = (tally, counted) =>
  tally.map(([state, number]) => (counted ? `${number} ${stateWords(state)}` : stateWords(state))).join(", ");

on("click", "[data-close-panel]", closePanel);
shortcut("Escape", "Close the details", () => document.querySelector(".menu[open]") || closePanel());
onChange(update);
