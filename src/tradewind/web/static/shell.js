// The frame around every page: the jump-to box, the theme, the time zone and the keys.

import { el, fetchHtml, icon, on, shortcut, shortcuts, toast, url } from "./core.js";
import { showDialog } from "./dialogs.js";

function remember(name, value) {
  const lasting = `max-age=${400 * 86400}; samesite=lax`;
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API is missing on plain HTTP
  document.cookie = `tradewind_${name}=${encodeURIComponent(value)}; path=${url([])}; ${lasting}`;
}

/** A box to type in, above the links or buttons that `find` gives for the text. */
function pick(placeholder, find) {
  const input = el("input", { placeholder, "aria-label": placeholder, autocomplete: "off", spellcheck: "false" });
  const list = el("div", { role: "listbox", "aria-label": "Matches" });
  let chosen = 0;
  let searching;
  const choose = (index) => {
    chosen = (index + list.children.length) % list.children.length;
    for (const [place, item] of [...list.children].entries()) {
      Object.assign(item, { role: "option", ariaSelected: String(place === chosen) });
    }
    list.children[chosen]?.scrollIntoView({ block: "nearest" });
  };
  const search = async () => {
    const text = input.value;
    const found = await find(text.trim().toLowerCase());
    if (text !== input.value) return;
    list.replaceChildren(...found);
    choose(0);
  };
  input.addEventListener("input", () => {
    searching = search();
  });
  input.addEventListener("keydown", async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step || event.key === "Enter") event.preventDefault();
    if (step) choose(chosen + step);
    if (event.key === "Enter") {
      await searching;
      list.children[chosen]?.click();
    }
  });
  showDialog(input, "picker").append(list);
  searching = search();
}

function jump() {
  const dag = document.querySelector("[data-dag]")?.dataset.dag;
  const links = (selector, kind, text) =>
    [...document.querySelectorAll(selector)]
      .filter((link) => link.textContent.toLowerCase().includes(text))
      .map((link) => el("a", { href: link.href }, icon("chevron-right"), link.textContent, el("small", {}, kind)));
  pick("Jump to a DAG, task, run or page", async (q) => {
    const found = await fetchHtml(url(["jump"], { q, dag })).catch(() => ({ children: [] }));
    const places = [...links(".subheader .tabs a", "View", q), ...links(".sidebar nav a", "Page", q)];
    return q ? [...places, ...found.children] : [...found.children, ...places];
  });
}

function chooseZone() {
  const { zone } = document.documentElement.dataset;
  const local = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const remarks = { [local]: "This computer's", [zone]: "Current" };
  const names = [...new Set([zone, "UTC", local, ...Intl.supportedValuesOf("timeZone")])];
  pick("Show times in which zone?", (text) =>
    names
      .filter((name) => name.toLowerCase().includes(text.replaceAll(" ", "_")))
      .map((name) => el("button", { "data-set-zone": name }, name, el("small", {}, remarks[name]))),
  );
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  remember("theme", dataset.theme);
}

function showShortcuts() {
  const rows = [...shortcuts].flatMap(([keys, { description }]) => [
    el("dt", {}, ...keys.split(" ").flatMap((key) => [el("kbd", {}, key), " "])),
    el("dd", {}, description),
  ]);
  showDialog(el("div", { class: "shortcuts" }, el("h2", {}, "Keys"), el("dl", { class: "facts" }, ...rows)));
}

on("click", "[data-jump]", jump);
on("click", "[data-switch-theme]", switchTheme);
on("click", "[data-choose-zone]", chooseZone);
on("click", "[data-set-zone]", (_, button) => {
  remember("zone", button.dataset.setZone);
  location.reload();
});
on("click", "[data-copy]", async (_, button) => {
  if (!navigator.clipboard) return prompt("Copy this:", button.dataset.copy); // it is missing on plain HTTP
  await navigator.clipboard.writeText(button.dataset.copy);
  toast("Copied.");
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "k" || !(event.ctrlKey || event.metaKey) || document.querySelector("dialog form")) return;
  event.preventDefault();
  jump();
});
shortcut("Ctrl K", "Jump to a DAG, task, run or page", jump);
shortcut("/", "Search this page", () => {
  const box = document.querySelector("input[type=search]");
  if (box) box.select();
  else jump();
});
shortcut("t", "Switch between light and dark", switchTheme);
shortcut("?", "Show these keys", showShortcuts);
for (const link of document.querySelectorAll("[data-go]")) {
  shortcut(`g ${link.dataset.go}`, `Go to ${link.textContent}`, () => link.click());
}

document.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
if (new URLSearchParams(location.search).has("trigger")) {
  history.replaceState(null, "", location.pathname);
  document.querySelector("#header-actions [data-dialog*='/trigger?']")?.click();
}
