// The grid of runs by tasks. Only the rows that are in view exist.

import { el, formatDuration, icon, morph, on, request, toast, url } from "./core.js";
import { onChange } from "./live.js";
import { query, remember, showPanel, tallyWords, tooltips } from "./panel.js";

const ROW_HEIGHT = 24; // this and the next are as in grid.css
const BAR_HEIGHT = 44;
const SPARE_ROWS = 4;
const MOST_UNFOLDED = 60; // rows; the groups of a larger DAG begin folded
const DATE_EVERY = 4; // columns
const RUN_ROW = -1;
const CELLS = "#grid-body .cell, #grid-head .run";
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const [grid, head, body, form, foldAll, older, latest, empty] = [
  "",
  "-head",
  "-body",
  "-choice",
  "-fold",
  "-older",
  "-latest",
  "-empty",
].map((part) => document.getElementById(`grid${part}`));
let data = JSON.parse(document.getElementById("grid-cells").textContent);
let selected = { run: query("run"), task: query("task") };
let shown = []; // the numbers of the rows that are neither folded away nor filtered out
let drawnFrom; // the first row that exists
let drawnFor; // the height that the rows were made to fill
const folded = new Set(data.rows.length > MOST_UNFOLDED ? groupIds() : []);

function groupIds() {
  return data.rows.filter((row) => row.group).map((row) => row.id);
}

/** Calls `visit` with each row's number and the numbers of the groups around it. */
function walk(visit) {
  const around = [];
  data.rows.forEach((row, number) => {
    around.length = row.depth;
    visit(row, number, around);
    around.push(number);
  });
}

function chooseRows() {
  const wanted = form.elements.q.value.trim().toLowerCase();
  const chosen = new Set();
  walk((row, number, around) => {
    if (!wanted) {
      if (!around.some((group) => folded.has(data.rows[group].id))) chosen.add(number);
    } else if (`${row.id} ${row.label}`.toLowerCase().includes(wanted)) {
      for (const each of [...around, number]) chosen.add(each);
    }
  });
  shown = [...chosen];
}

const tallyOf = (cell) =>
  (Array.isArray(cell) ? cell : [[cell, 1]]).map(([code, number]) => [data.states[code], number]);
const secondsOf = (run) =>
  run.start ? ((run.end ? Date.parse(run.end) : Date.now()) - Date.parse(run.start)) / 1000 : 0;

/** Success is a plain square that takes one element, and every other state has a glyph. */
function drawMark(state, label, text = "") {
  const mark = document.createElement("span");
  mark.className = `cell is-${state}`;
  mark.role = "gridcell";
  mark.ariaLabel = label;
  if (state === "success") mark.textContent = text;
  else if (state !== "absent") mark.append(icon(`state-${state}`));
  return mark;
}

function drawCell(row, cell) {
  if (cell === null) return drawMark("absent", "no instance");
  const tally = tallyOf(cell);
  const [[state, count]] = tally;
  return drawMark(state, tallyWords(tally, Array.isArray(cell)), row.mapped && !row.group && count < 100 ? count : "");
}

const selectedColumn = () => data.runs.findIndex((run) => run.id === selected.run);

function withSelection(marks, task) {
  const mark = task === selected.task && marks[selectedColumn()];
  if (mark) Object.assign(mark, { id: "grid-selected", ariaSelected: "true" });
  return marks;
}

function mappedCount(number) {
  const run = data.runs.at(selectedColumn()); // or else the latest
  const cell = run?.cells[number];
  return Array.isArray(cell) ? cell.reduce((sum, [, count]) => sum + count, 0) : " ";
}

function drawRow(number) {
  const row = data.rows[number];
  const kind = row.group
    ? { "aria-expanded": String(!folded.has(row.id)) }
    : { href: url(["dags", data.dag, "tasks"], { task: row.id }) };
  const name = el(
    row.group ? "button" : "a",
    {
      class: `name${row.gone ? " gone" : ""}`,
      title: row.gone ? `${row.id} is no longer in the DAG` : row.id,
      ...kind,
    },
    row.group && icon("chevron-right"),
    el("span", { class: "truncate" }, row.label),
    row.mapped && el("small", {}, `[${row.group ? " " : mappedCount(number)}]`),
  );
  name.style.setProperty("--depth", row.depth);
  const attributes = {
    role: "row",
    "data-key": row.id,
    "data-row": number,
    class: row.id === selected.task && "current",
  };
  return el(
    "div",
    attributes,
    name,
    ...withSelection(
      data.runs.map((run) => drawCell(row, run.cells[number])),
      row.id,
    ),
  );
}

function drawRows(evenIfUnmoved) {
  const from = Math.max(0, Math.floor(grid.scrollTop / ROW_HEIGHT / SPARE_ROWS) - 1) * SPARE_ROWS;
  if (from === drawnFrom && !evenIfUnmoved) return;
  [drawnFrom, drawnFor] = [from, grid.clientHeight];
  const rows = shown.slice(from, from + Math.ceil(drawnFor / ROW_HEIGHT) + 2 * SPARE_ROWS).map(drawRow);
  body.style.height = `${shown.length * ROW_HEIGHT}px`;
  body.style.paddingTop = `${from * ROW_HEIGHT}px`;
  morph(body, el("div", { id: body.id, role: "rowgroup" }, ...rows));
}

function drawHead() {
  const longest = Math.max(0, ...data.runs.map(secondsOf));
  const marks = data.runs.map((run) => drawMark(run.state, `${run.id}: ${run.state}`));
  const columns = withSelection(marks, null).map((mark, column) => {
    const run = data.runs[column];
    const height = Math.max(2, Math.round((BAR_HEIGHT * secondsOf(run)) / (longest || 1)));
    const [day, time] = run.date.split(" ");
    return el(
      "span",
      { class: `run is-${run.state}`, "data-key": run.id },
      column % DATE_EVERY === 0 && el("time", {}, data.runs[column - DATE_EVERY]?.date.startsWith(day) ? time : day),
      el("svg", { class: "bar" }, el("rect", { y: BAR_HEIGHT - height, height, width: 12, rx: 2 })),
      mark,
      el("small", {}, run.type === "scheduled" ? "" : run.type[0].toUpperCase(), run.noted && "•"),
    );
  });
  const scale = el(
    "span",
    { class: "name" },
    el("small", {}, longest ? formatDuration(longest) : ""),
    el("b", {}, "Run"),
  );
  morph(head, el("div", { id: head.id, role: "row", "data-row": RUN_ROW }, scale, ...columns));
}

function draw() {
  chooseRows();
  const widest = data.rows.reduce((most, row) => Math.max(most, row.label.length + 2 * row.depth), 0);
  grid.style.setProperty("--letters", widest);
  grid.style.setProperty("--column", selectedColumn());
  foldAll.hidden = !groupIds().length;
  foldAll.textContent = folded.size ? "Unfold all" : "Fold all";
  older.hidden = !data.older;
  latest.hidden = !data.until;
  empty.hidden = data.runs.length > 0;
  drawRows(true);
  drawHead();
}

function reveal() {
  const place = shown.findIndex((number) => data.rows[number].id === selected.task) * ROW_HEIGHT;
  const room = grid.clientHeight - head.offsetHeight - 2 * ROW_HEIGHT;
  if (place >= 0) grid.scrollTop = Math.min(place, Math.max(grid.scrollTop, place - room));
  drawRows(false);
  document.getElementById("grid-selected")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

async function select(run, task, index = null) {
  selected = { run, task };
  remember({ run, task, map_index: index });
  draw();
  reveal();
  await showPanel({ dag: data.dag, run, task, index });
  reveal(); // the panel may have taken the cell's place
}

function choice() {
  return Object.fromEntries([...new FormData(form)].filter(([name]) => name !== "q"));
}

async function load() {
  const address = () => url(["dags", data.dag, "cells"], choice());
  const asked = address();
  const fresh = await (await request(asked)).json();
  if (asked !== address()) return;
  const atEnd = grid.scrollLeft + grid.clientWidth >= grid.scrollWidth - 2;
  data = fresh;
  draw();
  if (atEnd) grid.scrollLeft = grid.scrollWidth;
}

function choose(until) {
  form.elements.until.value = until;
  remember(choice());
  load().catch((error) => toast(error.message, "error"));
}

function placeOf(cell) {
  const number = Number(cell.parentElement.dataset.row);
  return { run: data.runs[[...cell.parentElement.children].indexOf(cell) - 1], row: data.rows[number] };
}

on("click", CELLS, (_, cell) => {
  const { run, row } = placeOf(cell);
  select(run.id, row?.id ?? null);
});

on("click", "#grid button.name", (_, button) => {
  const { key } = button.parentElement.dataset;
  if (!folded.delete(key)) folded.add(key);
  draw();
});

grid.addEventListener("keydown", (event) => {
  if (!(event.key in MOVES) || !data.runs.length || event.altKey || event.metaKey) return;
  event.preventDefault();
  const tasks = [null, ...shown.map((number) => data.rows[number].id)];
  const runs = data.runs.map((run) => run.id);
  const step = (ids, id, by) => ids[Math.max(0, Math.min(ids.length - 1, ids.indexOf(id) + by))];
  const [down, right] = MOVES[event.key];
  if (runs.includes(selected.run)) select(step(runs, selected.run, right), step(tasks, selected.task, down));
  else select(runs.at(-1), null);
});

tooltips(CELLS, (cell) => {
  const { run, row } = placeOf(cell);
  if (row) return [row.id, cell.ariaLabel, run.id];
  const facts = `${run.type.replace("_", " ")}, version ${run.version}${run.noted ? ", with a note" : ""}`;
  return [run.id, `${run.state}, ${formatDuration(secondsOf(run))}`, facts];
});

foldAll.addEventListener("click", () => {
  if (folded.size) folded.clear();
  else for (const id of groupIds()) folded.add(id);
  draw();
});
older.addEventListener("click", () => choose(data.older));
latest.addEventListener("click", () => choose(""));
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  if (target.name !== "q") return choose(data.until);
  remember({ q: target.value });
  grid.scrollTop = 0;
  draw();
});
grid.addEventListener("scroll", () => drawRows(false), { passive: true });
new ResizeObserver(() => drawRows(grid.clientHeight > drawnFor)).observe(grid);
document.addEventListener("deselected", () => {
  selected = { run: null, task: null };
  draw();
});
onChange(load);

walk((row, _, around) => {
  if (row.id === selected.task) for (const group of around) folded.delete(data.rows[group].id);
});
draw();
grid.scrollLeft = grid.scrollWidth;
if (selected.run || selected.task) select(selected.run ?? data.runs.at(-1)?.id, selected.task, query("map_index"));
