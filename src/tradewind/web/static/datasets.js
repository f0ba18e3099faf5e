import { viewport } from "./viewport.js";

const LEGIBLE = 0.7; // the least scale to open at

const frame = document.getElementById("lineage");
if (frame) {
  // The page goes on below the graph, so a plain wheel scrolls the page.
  const leaveToPage = (event) => event.ctrlKey || event.metaKey || event.stopPropagation();
  frame.addEventListener("wheel", leaveToPage, { capture: true, passive: true });
  const current = frame.querySelector("[aria-current]")?.transform.baseVal[0].matrix;
  viewport(frame).show(current?.e ?? 0, current?.f ?? 0, LEGIBLE);
}
