import { takeTokenFromAddress } from "./api.js";
import { drawCanvas, setUpCanvas } from "./canvas/canvas.js";
import { drawCharts } from "./charts.js";
import { drawHeader, setUpHeader } from "./header.js";
import { icon } from "./icons.js";
import { setUpKeys } from "./keys.js";
import { model, onUpdate } from "./model.js";
import { drawNotices } from "./notices.js";
import { drawPanel, setUpPanel } from "./panel.js";
import { keepPolling, poll } from "./poll.js";

for (const element of document.querySelectorAll("[data-icon]"))
  element.prepend(icon(element.dataset.icon));
takeTokenFromAddress();
addEventListener("hashchange", () => poll(takeTokenFromAddress()));
setUpHeader();
setUpCanvas();
setUpPanel();
setUpKeys();
onUpdate(() => {
  if (!model.status && !model.problem) return;
  drawHeader();
  drawNotices();
  if (!model.nodes.size) return;
  drawPanel();
  drawCharts();
  drawCanvas();
});
keepPolling();
