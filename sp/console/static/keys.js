// The keyboard's shortcuts, and the list of them.

import { fit, zoom } from "./canvas/viewport.js";
import { $, el, put } from "./dom.js";
import { choose, model, update } from "./model.js";
import { TABS } from "./panel.js";

const LISTED = [
  [["G"], "Go to the graph"],
  [["←", "→", "↑", "↓"], "Move from node to node"],
  [["/"], "Find a node; Enter goes to the next"],
  [["S"], "Go to the slowest step"],
  [["Esc"], "Show the whole pipeline"],
  [["1", "2", "3", "4", "5"], "Switch tabs"],
  [["+", "−", "0"], "Zoom in, out, or to fit"],
  [["T"], "Start a test run, in sp console"],
  [["?"], "Show this list"],
];
const press = (id) => () => $(id).hidden || $(id).click();
const ACTIONS = {
  g: () => {
    const card = $("cards").querySelector('[tabindex="0"]');
    card.focus({ preventScroll: true });
    card.click();
  },
  "/": () => $("find").select(),
  s: press("slowest"),
  t: press("test"),
  "?": press("help"),
  escape: () => choose(null),
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: fit,
  ...Object.fromEntries(Object.keys(TABS).map((tab, index) => [index + 1, () => update({ tab })])),
};

export function setUpKeys() {
  put(
    $("shortcuts"),
    el("h2", "Keyboard"),
    el(
      "dl",
      LISTED.map(([keys, text]) => [
        el(
          "dt",
          keys.map((key) => el("kbd", key)),
        ),
        el("dd", text),
      ]),
    ),
    el("p.muted", "Drag or scroll to pan. Pinch, or scroll with Ctrl, to zoom."),
    el("button", { onclick: () => $("shortcuts").close() }, "Close"),
  );
  $("help").onclick = () => $("shortcuts").showModal();
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || $("shortcuts").open || !model.nodes.size)
      return;
    if (event.target.matches("input, select")) {
      if (event.key === "Escape" && !event.target.value) event.target.blur();
      return;
    }
    const action = ACTIONS[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
