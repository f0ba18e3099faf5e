import { viewport } from "./viewport.js";

const frame = document.getElementById("lineage");
if (frame) {
  // The page goes on below the graph, so a plain wheel scrolls the page.
  const leaveToPage = (event) => event.ctrlKey || event.metaKey || event.stopPropagation();
  frame.addEventListener("wheel", leaveToPage, { capture: true, passive: true });
  viewport(frame);
}
