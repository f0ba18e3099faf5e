// Dialogs, menus, and forms that are sent without leaving the page.

import { el, fetchHtml, on, request, toast } from "./core.js";
import { refresh } from "./live.js";

const PREVIEW_DELAY = 120; // milliseconds after the last keystroke
const CARRIED = "tradewind-toast";

const complain = (error) => toast(error.message, "danger");

export function showDialog(content, kind) {
  document.querySelector("dialog[open]")?.close();
  const dialog = el("dialog", { class: kind }, content);
  dialog.setAttribute("aria-label", dialog.querySelector("h2")?.textContent ?? "Choose");
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Shows the form at an address. With a `body` it is asked for by POST. */
export async function openDialog(address, body) {
  try {
    await present(await fetchHtml(address, body && { method: "POST", body }));
  } catch (error) {
    complain(error);
  }
}

async function present(content) {
  const form = content.querySelector("form");
  if (form?.dataset.preview) await preview(form);
  const dialog = showDialog(content);
  const typed = ".body > .field :is(input:not([readonly]), textarea, select)";
  (
    dialog.querySelector("[autofocus]") ??
    dialog.querySelector(typed) ??
    dialog.querySelector("[data-submit]")
  )?.focus();
}

const previews = new WeakMap();

/** The form can be sent only while its preview is of what it now says, and does not have `data-nothing`. */
async function preview(form, delay = 0) {
  const turn = Symbol();
  const submit = form.querySelector("[data-submit]");
  previews.set(form, turn);
  submit.disabled = true;
  if (delay) await new Promise((wake) => setTimeout(wake, delay));
  if (previews.get(form) !== turn) return;
  const shown = await fetchHtml(form.dataset.preview, { method: "POST", body: new FormData(form) }).catch((error) =>
    el("div", {}, el("p", { class: "notice warning", "data-nothing": true }, error.message)),
  );
  if (previews.get(form) !== turn) return;
  submit.disabled = Boolean(shown.querySelector("[data-nothing]"));
  form.querySelector("[data-preview-target]").replaceChildren(shown);
}

/** The reply either names a dialog that asks for more, or says that the thing is done. */
async function send(address, body) {
  const response = await request(address, { method: "POST", body });
  const { message, go, ask } = await response.json();
  if (ask) return openDialog(ask);
  document.querySelector("dialog[open]")?.close();
  document.dispatchEvent(new Event("acted"));
  if (go) {
    sessionStorage.setItem(CARRIED, message);
    return location.assign(go);
  }
  toast(message);
  refresh();
}

on("submit", "form[data-action]", async (event, form) => {
  event.preventDefault();
  const body = new FormData(form, event.submitter);
  const submit = event.submitter ?? {};
  submit.disabled = true;
  try {
    await send(form.getAttribute("action"), body);
  } catch (error) {
    const alert = form.querySelector(":scope > [role=alert]");
    if (alert) Object.assign(alert, { hidden: false, textContent: error.message });
    else complain(error);
    if (error.status === 409 && form.dataset.preview) return preview(form);
  }
  submit.disabled = false;
});

on("input", "form[data-preview]", (event, form) => {
  if (event.target.closest("[data-preview-target]")) return;
  form.querySelector(":scope > [role=alert]").hidden = true;
  preview(form, event.target.type === "checkbox" ? 0 : PREVIEW_DELAY);
});

on("keydown", "form[data-action]", (event, form) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.querySelector("[data-submit]")?.click();
});

on("click", "[data-dialog]", (event, button) => {
  event.preventDefault();
  const chosen = [...document.querySelectorAll("[data-select]:checked")].map((box) => [box.name, box.value]);
  openDialog(button.dataset.dialog, "selection" in button.dataset ? new URLSearchParams(chosen) : undefined);
});

on("click", "[data-post]", (_, button) => send(button.dataset.post).catch(complain));
on("click", "[data-close]", (_, button) => button.closest("dialog").close());

// A stray click beside a dialog must not lose what has been typed into it.
on("input", "dialog", (_, dialog) => dialog.toggleAttribute("data-edited", Boolean(dialog.querySelector("form"))));
on("mousedown", "dialog:not([data-edited])", (event, dialog) => event.target === dialog && dialog.close());

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu === except;
}

document.addEventListener("click", (event) => {
  const summary = event.target.closest(".menu > summary");
  closeMenus(summary?.parentNode);
  if (!summary) return;
  event.preventDefault();
  const list = summary.nextElementSibling;
  const { top, bottom, right } = summary.getBoundingClientRect();
  summary.parentNode.open = !summary.parentNode.open;
  const fits = bottom + list.offsetHeight + 8 < innerHeight;
  list.style.top = `${fits ? bottom + 4 : top - list.offsetHeight - 4}px`;
  list.style.left = `${Math.max(8, right - list.offsetWidth)}px`;
});
document.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus());
document.addEventListener("wheel", () => closeMenus(), { passive: true });

if (sessionStorage.getItem(CARRIED)) toast(sessionStorage.getItem(CARRIED));
sessionStorage.removeItem(CARRIED);
