// The wires between nodes, and their labels.

import { $, el, put, svg } from "../dom.js";
import { isFlowing } from "../figures.js";
import { choose, model } from "../model.js";

const arrow = () =>
  svg(
    "marker",
    {
      id: "arrow",
      viewBox: "0 0 8 8",
      refX: 6,
      refY: 4,
      markerWidth: 8,
      markerHeight: 8,
      markerUnits: "userSpaceOnUse",
      orient: "auto",
    },
    svg("path", { d: "M1 .500L7 4 1 7.500z" }),
  );

export function placeWires(wires) {
  for (const wire of wires) {
    wire.line = svg(`path.wire${wire.isBack ? ".back" : ""}`, {
      d: wire.path,
      "marker-end": "url(#arrow)",
    });
  }
  put(
    $("wires"),
    svg("defs", arrow()),
    wires.map((wire) => wire.line),
  );
  put($("labels"), wires.filter((wire) => wire.label).map(labelOf));
}

function labelOf({ label, route, isBack, from, to }) {
  const onclick = () => choose(isBack ? to : from);
  const element = el(
    `button.label${isBack ? ".back" : ""}`,
    { title: label, tabindex: -1, onclick },
    label,
  );
  Object.assign(element.style, {
    left: `${route.x}px`,
    top: `${route.y}px`,
    maxWidth: `${route.width}px`,
  });
  return element;
}

export function drawWires(wires) {
  for (const { line, from, to, output, isBack } of wires) {
    line.classList.toggle("flowing", !isBack && isFlowing(from, output));
    line.classList.toggle("chosen", from === model.chosen || to === model.chosen);
  }
}
