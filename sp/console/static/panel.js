// The tabs under the canvas.

import { $, el, put, redraw } from "./dom.js";
import { capital, short } from "./format.js";
import { icon, iconOf, isLink } from "./icons.js";
import { choose, chosenNode, model, update } from "./model.js";
import { dataTab } from "./tabs/data.js";
import { historyTab } from "./tabs/history.js";
import { messagesTab } from "./tabs/messages.js";
import { metadataTab } from "./tabs/metadata.js";
import { stateTab } from "./tabs/state.js";

/** Each takes an empty element and the chosen node, and returns the function that redraws it. */
export const TABS = {
  data: dataTab,
  metadata: metadataTab,
  messages: messagesTab,
  state: stateTab,
  history: historyTab,
};
let opened = [],
  drawTab;

export function setUpPanel() {
  const names = Object.keys(TABS);
  const tabOf = (tab) =>
    el(
      "button",
      { id: `tab-${tab}`, role: "tab", onclick: () => update({ tab }) },
      capital(tab),
      el("span"),
    );
  put($("tabs"), names.map(tabOf));
  $("tabs").onkeydown = ({ key }) => {
    const step = { ArrowRight: 1, ArrowLeft: names.length - 1 }[key];
    if (!step) return;
    update({ tab: names[(names.indexOf(model.tab) + step) % names.length] });
    $(`tab-${model.tab}`).focus();
  };
  const resize = (by) => {
    const height = Math.min(Math.max($("under").offsetHeight + by, 120), innerHeight - 200);
    document.body.style.setProperty("--under", `${height}px`);
  };
  $("divider").onpointerdown = (event) => $("divider").setPointerCapture(event.pointerId);
  $("divider").onpointermove = (event) =>
    event.buttons === 1 && resize($("under").offsetTop - event.pageY);
  $("divider").onkeydown = ({ key }) => void resize({ ArrowUp: 40, ArrowDown: -40 }[key] ?? 0);
}

export function drawPanel() {
  const node = chosenNode();
  for (const tab of Object.keys(TABS)) {
    $(`tab-${tab}`).setAttribute("aria-selected", tab === model.tab);
    $(`tab-${tab}`).tabIndex = tab === model.tab ? 0 : -1;
  }
  const letters = !node && model.status.dead_letters;
  redraw(
    $("tab-messages").lastChild,
    letters,
    () => letters > 0 && el("span.flag.bad", short(letters)),
  );
  redraw($("subject"), [model.status.graph, model.chosen], () => subjectOf(node));
  const properties = node ? propertiesOf(node) : [];
  $("properties").hidden = !properties.length;
  redraw($("properties"), properties, () =>
    properties.map(([name, text]) => el("span", el("small", name), el("code", text))),
  );

  const key = [model.tab, model.nodes, model.tab === "history" ? null : node];
  if (key.some((part, index) => part !== opened[index])) {
    opened = key;
    const root = el(`div.${model.tab}`);
    put($("tab"), root).setAttribute("aria-labelledby", `tab-${model.tab}`);
    drawTab = TABS[model.tab](root, node);
  }
  drawTab();
}

function subjectOf(node) {
  if (!node) return el("span.muted", "Whole pipeline");
  return [
    el(`span.emblem.${isLink(node) ? "link" : node.role}`, iconOf(node)),
    el("span", { title: node.name }, node.name),
    el(
      "button.plain",
      { "aria-label": "Show the whole pipeline", onclick: () => choose(null) },
      icon("close"),
    ),
  ];
}

/** What a link or a loop is for shows on every tab. */
function propertiesOf(node) {
  if (isLink(node))
    return [...(node.scenario ? [["scenario", node.scenario]] : []), ...node.options];
  const end = node.loop
    ? node
    : [...model.nodes.values()].find(({ loop }) => loop?.start === node.name);
  return end ? [["repeats", end.loop.repeats]] : [];
}
