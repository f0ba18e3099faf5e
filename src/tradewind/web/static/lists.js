// Tables: filters, selection, and moving through rows.

import { on, shortcut, toast } from "./core.js";
import { refreshRegions } from "./live.js";

const all = (selector) => [...document.querySelectorAll(selector)];

function filter(event, form) {
  event.preventDefault();
  const query = new URLSearchParams(location.search);
  const values = [...new FormData(form)];
  for (const { name } of [...form.elements, { name: "page" }]) query.delete(name);
  for (const [name, value] of values) if (value) query.append(name, value);
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  refreshRegions().catch((error) => toast(error.message, "danger"));
}

on("input", "form[data-filter]", filter);
on("submit", "form[data-filter]", filter);

function showSelection() {
  const number = all("[data-select]:checked").length;
  for (const label of all("[data-selected-count]")) {
    label.textContent = `${number} selected`;
    label.toggleAttribute("data-some", number > 0);
  }
  for (const box of all("[data-select-all]")) box.checked = number > 0 && number === all("[data-select]").length;
}

function select(boxes, checked) {
  for (const box of boxes) box.checked = checked;
  showSelection();
}

let lastChosen;

on("click", "[data-select]", (event, box) => {
  const boxes = all("[data-select]");
  const ends = [box, event.shiftKey && boxes.includes(lastChosen) ? lastChosen : box].map((end) => boxes.indexOf(end));
  select(boxes.slice(Math.min(...ends), Math.max(...ends) + 1), box.checked);
  lastChosen = box;
});
on("click", "[data-select-all]", (_, box) => select(all("[data-select]"), box.checked));
on("click", "[data-select-none]", () => select(all("[data-select]"), false));
document.addEventListener("acted", () => select(all("[data-select]"), false));
document.addEventListener("refreshed", showSelection);
addEventListener("pageshow", showSelection);

on("click", "tr[data-href]", (event, row) => {
  if (event.target.closest("a, button, input, label, details") || getSelection().toString()) return;
  const box = event.target.querySelector(":scope > [data-select]");
  if (box) box.click();
  else if (event.ctrlKey || event.metaKey) open(row.dataset.href);
  else location.assign(row.dataset.href);
});

on("keydown", "tr[data-href]", (event, row) => {
  if (event.key === "Enter" && event.target === row) location.assign(row.dataset.href);
});

function move(by) {
  const rows = all("tr[data-href]");
  const row = rows[rows.indexOf(document.activeElement.closest("tr")) + by];
  row?.setAttribute("tabindex", "-1");
  row?.focus();
}

shortcut("j", "Next row", () => move(1));
shortcut("k", "Previous row", () => move(-1));
shortcut("x", "Select the row", () => document.activeElement.closest("tr")?.querySelector("[data-select]")?.click());
