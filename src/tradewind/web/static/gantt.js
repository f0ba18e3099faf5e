// The Gantt chart is drawn by the server. This selects its rows, and lets the bars of a running run grow.

import { on } from "./core.js";
import { refreshRegions } from "./live.js";
import { query, remember, showPanel } from "./panel.js";

const GROW_EVERY = 2000; // milliseconds
const chart = document.getElementById("gantt");

function markSelected() {
  const key = `${query("task")} ${query("map_index") ?? -1}`;
  for (const lane of chart.querySelectorAll("a.lane")) lane.classList.toggle("selected", lane.dataset.key === key);
}

function select(task, index) {
  remember({ task, map_index: index < 0 ? null : index });
  markSelected();
  showPanel({ dag: chart.dataset.dag, run: chart.dataset.run, task, index });
}

on("click", "a.lane", (event, lane) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  select(lane.dataset.task, lane.dataset.index);
});
for (const type of ["refreshed", "deselected"]) document.addEventListener(type, markSelected);
setInterval(() => {
  // A lost connection is reported by live.js.
  if (chart.dataset.state === "running" && !document.hidden) refreshRegions().catch(() => {});
}, GROW_EVERY);
if (query("task")) select(query("task"), query("map_index"));
