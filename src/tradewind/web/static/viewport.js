// Panning and zooming a drawing, by mouse, trackpad, touch and keyboard.

const MARGIN = 32;
const SMALLEST = 0.02;
const FAR = 0.3; // the scale below which words cannot be read
const LARGEST = 2.5;
const SLIP = 4; // pixels that a click may move
const PANS = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };
const ZOOMS = { "+": "in", "=": "in", "-": "out", 0: "fit" };

/**
 * `frame` holds a `.scene`, which may be replaced. Given the element under the pointer, `grab` may return a function
 * that moves it by a distance in the scene: a drag then calls that instead of panning.
 */
export function viewport(frame, grab = () => null) {
  let [x, y, scale] = [0, 0, 1];
  const pointers = new Map();
  let move = null;
  let dragged = false;
  const scene = () => frame.querySelector(".scene");

  function pan(right, down) {
    x += right;
    y += down;
    // After any other moves that are on their way, because each new scale lays all the text out again.
    queueMicrotask(() => {
      scene().setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
      frame.classList.add("placed");
      frame.classList.toggle("far", scale < FAR);
    });
  }

  function zoom(factor, atX = frame.clientWidth / 2, atY = frame.clientHeight / 2) {
    const by = Math.max(SMALLEST, Math.min(LARGEST, scale * factor)) / scale;
    scale *= by;
    pan((atX - x) * (1 - by), (atY - y) * (1 - by));
  }

  /** Brings a point as near to the middle as it can be without showing emptiness beyond the drawing's edges. */
  function show(sceneX, sceneY, atLeast = 0) {
    scale = Math.max(scale, atLeast);
    const along = (room, size, point) =>
      size * scale + 2 * MARGIN <= room + 1
        ? (room - size * scale) / 2
        : Math.max(room - MARGIN - size * scale, Math.min(MARGIN, room / 2 - point * scale));
    x = along(frame.clientWidth, scene().dataset.width, sceneX);
    y = along(frame.clientHeight, scene().dataset.height, sceneY);
    pan(0, 0);
  }

  function fit() {
    const { width, height } = scene().dataset;
    const whole = Math.min((frame.clientWidth - 2 * MARGIN) / width, (frame.clientHeight - 2 * MARGIN) / height);
    scale = Math.max(SMALLEST, Math.min(1.1, whole));
    show(0, 0);
  }

  const local = (event) => {
    const { left, top } = frame.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  const commands = { in: () => zoom(1.3), out: () => zoom(1 / 1.3), fit };

  frame.tabIndex = 0;
  frame.addEventListener("pointerdown", (event) => {
    if (event.button || event.target.closest("button")) return;
    if (event.isPrimary) pointers.clear();
    pointers.set(event.pointerId, local(event));
    move = event.pointerType === "touch" ? null : grab(event.target);
    dragged = false;
  });
  frame.addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (!before || !event.buttons) return;
    const now = local(event);
    const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    if (!dragged && distance(before, now) < SLIP) return;
    dragged = true;
    frame.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, now);
    const other = [...pointers.values()].find((point) => point !== now);
    const [right, down] = [now[0] - before[0], now[1] - before[1]];
    if (other) zoom(distance(now, other) / (distance(before, other) || 1), ...other);
    else if (move) move(right / scale, down / scale);
    else pan(right, down);
  });
  for (const type of ["pointerup", "pointercancel"])
    frame.addEventListener(type, (event) => pointers.delete(event.pointerId));
  frame.addEventListener("click", (event) => {
    const command = commands[event.target.closest("[data-zoom]")?.dataset.zoom];
    if (command) command();
    else if (dragged) event.stopPropagation();
    dragged = false;
  });
  frame.addEventListener("wheel", (event) => {
    event.preventDefault();
    // A trackpad's pinch arrives as the wheel with Ctrl.
    if (event.ctrlKey || event.metaKey)
      zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 100), ...local(event));
    else pan(-event.deltaX, -event.deltaY);
  });
  frame.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in PANS) pan(...PANS[event.key]);
    commands[ZOOMS[event.key]]?.();
  });

  fit();
  return { fit, show, pan, scale: () => scale };
}
