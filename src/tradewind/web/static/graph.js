// The graph of a DAG: its states, folding, search, highlighting and dragging.

import { fetchHtml, iconUrl, morph, on, request, toast } from "./core.js";
import { onChange } from "./live.js";
import { closePanel, query, remember, showPanel, tallyWords, tooltips } from "./panel.js";
import { viewport } from "./viewport.js";

const LEGIBLE = 0.8; // scale
const FRAME_PADDING = { side: 14, top: 38 };

const canvas = document.getElementById("graph");
const search = document.querySelector(".stage input[type=search]");
let facts; // the states, each node's parent, and the groups that are the other way from the rest
let shapes; // by key: {key, element, x, y, width, height, before, after}, the last two being its links
let view;
let matches = [];
let matchNumber = -1;

const shapeAt = (element) => shapes.get(element.closest("[data-box]")?.dataset.key);
const centreOn = (shape) => view.show(shape.x + shape.width / 2, shape.y + shape.height / 2, LEGIBLE);

function* around(key) {
  for (let parent = facts.parents[key]; parent; parent = facts.parents[parent]) yield parent;
}

/** The node itself, or the folded group that it is in. */
const standIn = (key) => shapes.get(key) ?? shapes.get([...around(key)].find((parent) => shapes.has(parent)));

function read(page) {
  facts = JSON.parse(page.getElementById("graph-facts").textContent);
  shapes = new Map();
  for (const element of canvas.querySelectorAll("[data-box]")) {
    const [x, y, width, height] = element.dataset.box.split(" ").map(Number);
    shapes.set(element.dataset.key, { key: element.dataset.key, element, x, y, width, height, before: [], after: [] });
  }
  for (const element of canvas.querySelectorAll(".link")) {
    const link = { element, source: shapes.get(element.dataset.source), target: shapes.get(element.dataset.target) };
    link.source.after.push(link);
    link.target.before.push(link);
  }
  paint();
  find();
  highlight(shapes.get(query("task")));
}

const tallyOf = (key) => (Object.hasOwn(facts.states.nodes, key) ? facts.states.nodes[key] : [["none", 0]]);

function paint() {
  for (const shape of shapes.values()) {
    const tally = tallyOf(shape.key);
    const [[state, count]] = tally;
    const { classList, dataset } = shape.element;
    if (shape.painted === String(tally)) continue;
    shape.painted = String(tally);
    classList.remove(`is-${dataset.state}`);
    classList.add(`is-${state}`);
    dataset.state = state;
    if (!classList.contains("node")) continue;
    const counted = "many" in dataset && count > 0;
    shape.words = tallyWords(tally, counted);
    shape.element.setAttribute("aria-label", `${shape.key}: ${shape.words}`);
    shape.element.querySelector("use").setAttribute("href", iconUrl(`state-${state}`));
    const total = tally.reduce((sum, [, number]) => sum + number, 0);
    const text = count < total ? `${count}/${total} ${tallyWords(tally.slice(0, 1))}` : shape.words;
    if (counted) shape.element.querySelector(".kind").textContent = text;
  }
}

function highlight(origin) {
  for (const element of canvas.querySelectorAll(".selected, .upstream, .downstream")) {
    element.classList.remove("selected", "upstream", "downstream");
  }
  origin?.element.classList.add("selected");
  canvas.classList.toggle("tracing", Boolean(origin?.element.matches(".node")));
  for (const [kind, links, end] of [
    ["upstream", "before", "source"],
    ["downstream", "after", "target"],
  ]) {
    const reached = new Set(origin ? [origin] : []);
    for (const shape of reached) {
      for (const link of shape[links]) {
        link.element.classList.add(kind);
        link[end].element.classList.add(kind);
        reached.add(link[end]);
      }
    }
  }
}

async function select(shape) {
  remember({ task: shape.key, toggle: facts.toggled });
  highlight(shape);
  await showPanel({ dag: shape.element.dataset.dag, run: facts.states.run, task: shape.element.dataset.id });
  const [own, room] = [shape.element, canvas].map((element) => element.getBoundingClientRect());
  if (own.right > room.right && own.width < room.width) view.pan(room.right - own.right - 24, 0);
}

/** Draws the graph again as the address now says. The node `steady` stays where it is on the screen. */
async function redraw(steady) {
  const page = await fetchHtml(location.href);
  const scene = page.querySelector(".scene");
  if (!scene || !view) return location.reload();
  const before = shapes.get(steady);
  canvas.querySelector(".scene").replaceWith(scene);
  read(page);
  const latest = document.getElementById("latest-run");
  if (latest) morph(latest, page.getElementById(latest.id));
  const after = shapes.get(steady);
  view.pan(...["x", "y"].map((axis) => (before && after ? (before[axis] - after[axis]) * view.scale() : 0)));
}

const complain = (error) => toast(error.message, "error");

async function toggle(key) {
  if ([...around(query("task"))].includes(key)) closePanel();
  const others = facts.toggled.filter((each) => each !== key);
  remember({ toggle: others.length < facts.toggled.length ? others : [...others, key] });
  await redraw(key);
  shapes.get(key)?.element.querySelector(".fold").focus({ preventScroll: true });
}

function find() {
  const wanted = search.value.trim().toLowerCase();
  const text = (key) => `${key} ${shapes.get(key)?.element.querySelector(".name").textContent ?? ""}`.toLowerCase();
  matches = wanted ? Object.keys(facts.parents).filter((key) => text(key).includes(wanted)) : [];
  const lit = new Set(matches.map(standIn));
  for (const shape of shapes.values()) shape.element.classList.toggle("match", lit.has(shape));
  canvas.classList.toggle("searching", Boolean(wanted));
  document.getElementById("graph-found").value = wanted && `${matches.length} found`;
}

async function goTo(key) {
  if (!shapes.has(key)) {
    remember({ task: key });
    await redraw();
  }
  await select(shapes.get(key));
  centreOn(shapes.get(key));
}

function place(shape, box) {
  Object.assign(shape, box);
  shape.element.setAttribute("transform", `translate(${shape.x} ${shape.y})`);
  if (shape.element.matches(".frame")) {
    for (const name of ["width", "height"]) shape.element.querySelector("rect").setAttribute(name, shape[name]);
  }
  for (const { element, source, target } of [...shape.before, ...shape.after]) {
    const [x1, y1, x2, y2] = [
      source.x + source.width,
      source.y + source.height / 2,
      target.x,
      target.y + target.height / 2,
    ];
    const bend = Math.max(28, Math.abs(x2 - x1) / 2);
    element.querySelector("path").setAttribute("d", `M${x1},${y1}C${x1 + bend},${y1} ${x2 - bend},${y2} ${x2},${y2}`);
    element.querySelector("text")?.setAttribute("x", (x1 + x2) / 2);
    element.querySelector("text")?.setAttribute("y", (y1 + y2) / 2 + 4);
  }
}

function wrap(frame) {
  const members = [...shapes.values()].filter((shape) => facts.parents[shape.key] === frame.key);
  const x = Math.min(...members.map((each) => each.x)) - FRAME_PADDING.side;
  const y = Math.min(...members.map((each) => each.y)) - FRAME_PADDING.top;
  const width = Math.max(...members.map((each) => each.x + each.width)) + FRAME_PADDING.side - x;
  const height = Math.max(...members.map((each) => each.y + each.height)) + FRAME_PADDING.side - y;
  place(frame, { x, y, width, height });
}

/** A node is dragged by any part of it, and a group by its name. */
function grab(element) {
  const shape = element.closest(".node, .joint, .frame .name") && shapeAt(element);
  if (!shape) return null;
  const moving = [...shapes.values()].filter((each) => each === shape || [...around(each.key)].includes(shape.key));
  return (right, down) => {
    for (const each of moving) place(each, { x: each.x + right, y: each.y + down });
    for (const key of around(shape.key)) wrap(shapes.get(key));
  };
}

function activate(element) {
  if (element.closest(".fold")) toggle(shapeAt(element).key).catch(complain);
  else if (element.closest(".node, .frame .name")) select(shapeAt(element));
  else closePanel();
}

function begin() {
  read(document);
  view = viewport(canvas, grab);
  const nodes = [...shapes.values()].filter((shape) => shape.element.matches(".node"));
  const inState = (state) => nodes.find((shape) => shape.element.dataset.state === state);
  const chosen = shapes.get(query("task"));
  const first = chosen ?? inState("failed") ?? inState("running") ?? nodes[0];
  if (view.scale() < LEGIBLE * 0.6) centreOn(first);
  if (chosen) goTo(chosen.key);

  on("click", "#graph > svg", (event) => activate(event.target));
  on("keydown", "#graph [tabindex]", (event) => ["Enter", " "].includes(event.key) && activate(event.target));
  on("keyup", "#graph .node", (event, element) => event.key === "Tab" && centreOn(shapeAt(element)));
  tooltips("#graph .node", (element) => [element.dataset.key, shapeAt(element).words]);
  document.addEventListener("deselected", () => highlight(null));
  search.addEventListener("input", () => {
    matchNumber = -1;
    find();
    if (matches.length) centreOn(standIn(matches[0]));
  });
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !matches.length) return;
    matchNumber = (matchNumber + 1) % matches.length;
    goTo(matches[matchNumber]).catch(complain);
  });
}

if (canvas.querySelector(".scene")) begin();

onChange(async () => {
  if (!view) return;
  const states = await (await request(`${location.pathname}/states`)).json();
  const previous = facts.states;
  facts.states = states;
  if (states.structure === previous.structure && states.run === previous.run) return paint();
  await redraw();
  if (shapes.has(query("task"))) await select(shapes.get(query("task")));
});
