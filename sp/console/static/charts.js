// Throughput, lag and checkpoint age, since the page was opened and for five minutes at most.

import { $, el, put, svg } from "./dom.js";
import { readers, rowsOf } from "./figures.js";
import { duration, rate, short } from "./format.js";
import { chosenNode, isLive, model } from "./model.js";

const SHORTEST_SPAN = 30;

export function drawCharts() {
  $("charts").hidden = !isLive();
  if (!isLive()) return;
  const { samples } = model,
    node = chosenNode();
  const counted = node ? [node] : readers(),
    lagging = node?.role === "reader" ? [node] : readers();
  const rows = (sample) => counted.reduce((sum, { name }) => sum + rowsOf(sample, name), 0);
  const speed = (sample, index) =>
    index
      ? (rows(sample) - rows(samples[index - 1])) / (sample.clock - samples[index - 1].clock)
      : null;
  const lag = ({ nodes }) => {
    const known = lagging.map(({ name }) => nodes.get(name).lag).filter((each) => each != null);
    return known.length ? Math.max(...known) : null;
  };
  put(
    $("charts"),
    chart(
      "throughput",
      "Throughput",
      node ? "rows, this node" : "rows read",
      speed,
      rate,
      "measuring",
    ),
    chart(
      "lag",
      "Lag",
      "messages or bytes unread",
      lag,
      short,
      samples.length ? "no reader reports any" : "measuring",
    ),
    chart(
      "age",
      "Checkpoint age",
      `at checkpoint ${short(model.status.checkpoint)}`,
      (s) => s.checkpoint_age,
      duration,
      "measuring",
    ),
  );
}

function chart(kind, title, unit, measure, format, otherwise) {
  const points = model.samples
    .map((sample, index) => [sample.clock, measure(sample, index)])
    .filter(([, value]) => value != null);
  const head = el(
    "figcaption",
    el("span", title, el("small", unit)),
    el("b", points.length ? format(points.at(-1)[1]) : "–"),
  );
  if (points.length < 2)
    return el(`figure.${kind}`, head, el("small.none", points.length ? "measuring" : otherwise));
  const end = model.samples.at(-1).clock,
    span = Math.max(end - model.samples[0].clock, SHORTEST_SPAN);
  const peak = Math.max(...points.map(([, value]) => value));
  const placed = points.map(([time, value]) => [
    100 - ((end - time) / span) * 100,
    98 - (value / (peak || 1)) * 84,
  ]);
  const line = `M${placed.join("L")}`;
  return el(
    `figure.${kind}`,
    head,
    svg(
      "svg",
      {
        viewBox: "0 0 100 100",
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `${title}, at most ${format(peak)}`,
      },
      svg("path.area", { d: `${line}V100H${placed[0][0]}z` }),
      svg("path.trace", { d: line }),
    ),
    el("small.axis", el("span", `last ${duration(span)}`), el("span", `peak ${format(peak)}`)),
  );
}
