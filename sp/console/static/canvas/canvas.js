// The graph: drawing it, finding a node and walking from one to the next.

import { $, put, setText } from "../dom.js";
import { failedNode, timeShares } from "../figures.js";
import { choose, model, update } from "../model.js";
import { cardOf, drawCard } from "./cards.js";
import { laidOut } from "./layout.js";
import { reveal, setUpViewport, show } from "./viewport.js";
import { drawWires, placeWires } from "./wires.js";

const narrow = matchMedia("(max-width: 760px)");
const ARROWS = {
  ArrowRight: ["x", 1],
  ArrowLeft: ["x", -1],
  ArrowDown: ["y", 1],
  ArrowUp: ["y", -1],
};
let drawn, drawing, cards, marks, revealed;

export function setUpCanvas() {
  setUpViewport();
  narrow.onchange = () => update();
  $("slowest").onclick = () => goTo(timeShares().slowest);
  $("find").oninput = () => update();
  $("find").onkeydown = ({ key }) => {
    const found = matches() ?? [];
    if (key === "Enter" && found.length)
      choose(found[(found.indexOf(model.chosen) + 1) % found.length]);
    if (key === "ArrowDown") cards.get(model.chosen)?.focus({ preventScroll: true });
  };
  $("cards").onkeydown = (event) => {
    if (!ARROWS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    const from = event.target.getAttribute("aria-label");
    goTo(neighbour(from, ...ARROWS[event.key]) ?? from);
  };
}

export function drawCanvas() {
  if (drawn !== model.nodes || drawing.isAcross === narrow.matches) place();
  const found = matches(),
    matching = new Set(found),
    standing = { ...timeShares(), failed: failedNode() };
  const entry = model.chosen ?? cards.keys().next().value;
  for (const [name, card] of cards) {
    drawCard(card, model.nodes.get(name), standing);
    card.tabIndex = name === entry ? 0 : -1;
    card.setAttribute("aria-pressed", name === model.chosen);
    card.classList.toggle("faint", Boolean(found) && !matching.has(name));
    const isMarked = name === model.chosen || matching.has(name);
    marks
      .get(name)
      .setAttribute("class", isMarked ? "chosen" : name === standing.slowest ? "slowest" : "");
  }
  drawWires(drawing.wires);
  $("canvas").classList.toggle("stale", Boolean(model.problem || model.status.is_broken));
  $("slowest").hidden = !standing.slowest;
  setText($("slowest").lastChild, `Slowest: ${standing.slowest}`);
  setText($("found"), found ? `${found.length}` : "");
  if (revealed !== model.chosen && model.chosen !== null) reveal(drawing.boxes.get(model.chosen));
  revealed = model.chosen;
}

function place() {
  drawn = model.nodes;
  drawing = laidOut(drawn, !narrow.matches);
  cards = new Map([...drawn].map(([name, node]) => [name, cardOf(node, drawing.boxes.get(name))]));
  put($("cards"), [...cards.values()]);
  placeWires(drawing.wires);
  marks = show(drawing);
}

function matches() {
  const text = $("find").value.trim().toLowerCase();
  const found = [...model.nodes.values()].filter(({ name, kind }) =>
    `${name} ${kind}`.toLowerCase().includes(text),
  );
  return text ? found.map(({ name }) => name) : null;
}

function goTo(name) {
  revealed = null;
  choose(name);
  cards.get(name).focus({ preventScroll: true });
}

/** Along the flow, a node that is wired to this one. Across it, the nearest. */
function neighbour(name, axis, sign) {
  const here = drawing.boxes.get(name),
    other = axis === "x" ? "y" : "x";
  const wired = drawing.wires.flatMap(({ from, to }) =>
    from === name ? [to] : to === name ? [from] : [],
  );
  const candidates = (axis === "x") === drawing.isAcross ? wired : [...cards.keys()];
  const ahead = (each) => sign * (drawing.boxes.get(each)[axis] - here[axis]);
  const distance = (each) =>
    ahead(each) + 3 * Math.abs(drawing.boxes.get(each)[other] - here[other]);
  return candidates.filter((each) => ahead(each) > 10).sort((a, b) => distance(a) - distance(b))[0];
}
