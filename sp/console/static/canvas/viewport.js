// Panning and zooming, and the small map of a graph that does not fit.

import { $, put, svg } from "../dom.js";

const MARGIN = 20,
  TOOLBAR = 44,
  READABLE = 0.62;
const view = { x: 0, y: 0, scale: 1 };
const frame = svg("rect.frame");
let drawing = null,
  isMoved = false;

const room = () => ({ width: $("view").clientWidth, height: $("view").clientHeight });
const fitting = () =>
  Math.min(
    (room().width - 2 * MARGIN) / drawing.width,
    (room().height - TOOLBAR - MARGIN) / drawing.height,
    1.1,
  );

function place(changes) {
  const { x, y, scale } = Object.assign(view, changes),
    { width, height } = room();
  $("world").style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${scale})`;
  $("world").classList.toggle("far", scale < 0.5);
  const seen = { x: -x / scale, y: -y / scale, width: width / scale, height: height / scale };
  for (const [name, value] of Object.entries(seen)) frame.setAttribute(name, value);
  const isWhole =
    seen.x < 13 &&
    seen.y < 17 &&
    seen.x + seen.width > drawing.width - 13 &&
    seen.y + seen.height > drawing.height - 17;
  $("map").classList.toggle("needless", isWhole);
}

function centre(x, y, scale = view.scale) {
  place({
    x: room().width / 2 - x * scale,
    y: (room().height + TOOLBAR - MARGIN) / 2 - y * scale,
    scale,
  });
}

export function fit() {
  isMoved = fitting() < READABLE;
  centre(drawing.width / 2, drawing.height / 2, fitting());
}

/** All of it if that can be read, and else its beginning. */
function begin() {
  if (!room().width) return;
  if (fitting() >= READABLE) return fit();
  const [along, aside, breadth] = drawing.isAcross ? ["x", "y", "height"] : ["y", "x", "width"];
  const first = [...drawing.boxes.values()].reduce((a, b) => (b[along] < a[along] ? b : a));
  const scale = 0.75;
  const half = Math.min(room()[breadth] / scale, drawing[breadth]) / 2;
  const middle = Math.min(Math.max(first[aside], half), drawing[breadth] - half);
  centre(middle, middle, scale);
  place(drawing.isAcross ? { x: MARGIN } : { y: TOOLBAR + 8 });
}

export function zoom(factor, x = room().width / 2, y = room().height / 2) {
  const scale = Math.min(Math.max(view.scale * factor, Math.min(fitting(), 0.3)), 2),
    by = scale / view.scale;
  isMoved = true;
  place({ x: x - (x - view.x) * by, y: y - (y - view.y) * by, scale });
}

export function reveal(box) {
  const { x, y, scale } = view,
    { width, height } = room();
  const isInside = (at, half, most) => at - half * scale >= 0 && at + half * scale <= most;
  const isSeen =
    isInside(x + box.x * scale, box.width / 2, width) &&
    isInside(y + box.y * scale, box.height / 2, height);
  if (isSeen && scale >= 0.5) return;
  isMoved = true;
  centre(box.x, box.y, Math.max(scale, 0.8));
}

/** Returns each node's mark on the map. A graph that is drawn anew stays where its reader put it. */
export function show(next) {
  isMoved &&=
    next.isAcross === drawing.isAcross &&
    [...next.boxes.keys()].some((name) => drawing.boxes.has(name));
  drawing = next;
  const marks = new Map();
  for (const [name, { x, y, width, height }] of next.boxes) {
    marks.set(name, svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 14 }));
  }
  $("map").setAttribute("viewBox", `0 0 ${next.width} ${next.height}`);
  put($("map"), [...marks.values()], frame);
  if (isMoved) place();
  else begin();
  return marks;
}

export function setUpViewport() {
  new ResizeObserver(() => drawing && (isMoved ? place() : begin())).observe($("view"));
  $("zoom-in").onclick = () => zoom(1.25);
  $("zoom-out").onclick = () => zoom(0.8);
  $("zoom-fit").onclick = fit;
  $("view").addEventListener("wheel", onWheel, { passive: false });
  $("view").onpointermove = (event) => {
    if (event.buttons !== 1 || !(event.movementX || event.movementY)) return;
    // A hand that shakes while it clicks a node is not dragging.
    if (event.target.closest("button") && Math.hypot(event.movementX, event.movementY) < 4) return;
    $("view").setPointerCapture(event.pointerId);
    pan(event.movementX, event.movementY);
  };
  $("map").onpointerdown = $("map").onpointermove = (event) => {
    if (event.buttons !== 1) return;
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(
      $("map").getScreenCTM().inverse(),
    );
    isMoved = true;
    centre(x, y);
  };
}

function pan(x, y) {
  isMoved = true;
  place({ x: view.x + x, y: view.y + y });
}

function onWheel(event) {
  event.preventDefault();
  if (!event.ctrlKey && !event.metaKey) return pan(-event.deltaX, -event.deltaY);
  const { left, top } = $("view").getBoundingClientRect();
  zoom(
    Math.exp(-Math.max(Math.min(event.deltaY, 25), -25) / 100),
    event.clientX - left,
    event.clientY - top,
  );
}
