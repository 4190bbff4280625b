// A node on the canvas.

import { el, redraw } from "../dom.js";
import { countsOf, rateOf } from "../figures.js";
import { percent, plural, rate, short } from "../format.js";
import { iconOf, isLink } from "../icons.js";
import { choose, columnsOf, isLive, model } from "../model.js";

const LISTED = 5,
  LINE = 17;

/** Before a run, columns are the news, and get a line each. */
const linesOf = (node) => (isLive() ? 1 : Math.min(node.outputs[0].columns?.length || 1, LISTED));

export function sizeOf(node) {
  return isLink(node)
    ? { width: 164, height: 44 }
    : { width: 196, height: 80 + LINE * linesOf(node) };
}

/** `filter(x > 1)` is the subject `x > 1` of the kind `filter`. */
function titleOf({ name, kind, scenario }) {
  const plain =
    scenario && name.endsWith(`[${scenario}]`) ? name.slice(0, -scenario.length - 2) : name;
  const found =
    plain.startsWith(`${kind}(`) && plain.slice(kind.length).match(/^\((.*)\)( #\d+)?$/s);
  if (!found) return plain;
  const subject = /^\/|^\w+:\/\//.test(found[1]) ? found[1].replace(/^.*\/(?=.)/s, "") : found[1];
  return (subject && subject !== "<lambda>" ? subject : kind) + (found[2] ?? "");
}

/** Of "the workers, by the key user", "workers". */
const placeOf = ({ where }) => where.match(/^the (\w+)/)[1];

export function cardOf(node, box) {
  const properties = isLink(node) && node.options.map((pair) => pair.join(" ")).join(", ");
  const about = [properties || node.kind, node.scenario].filter(Boolean).join(" · ");
  const card = el(
    `button.card.${isLink(node) ? "link" : node.role}`,
    { "aria-label": node.name, title: node.name, tabindex: -1, onclick: () => choose(node.name) },
    el(
      "span.head",
      el("span.emblem", iconOf(node)),
      el("span.names", el("b", titleOf(node)), el("small", about)),
    ),
    el("span.columns"),
    el("span.counts"),
    el("span.flags"),
    el("span.meter"),
    node.where && el("span.place", { title: `Runs on ${node.where}` }, placeOf(node)),
  );
  Object.assign(card.style, {
    left: `${box.x - box.width / 2}px`,
    top: `${box.y - box.height / 2}px`,
    width: `${box.width}px`,
    height: `${box.height}px`,
  });
  return card;
}

export function drawCard(card, node, { shares, slowest, failed }) {
  const [, columns, figures, flags, meter] = card.children;
  const counts = countsOf(node.name),
    share = shares.get(node.name) ?? 0,
    speed = rateOf(node.name);
  redraw(columns, columnsOf(node), () => columnLines(columnsOf(node), linesOf(node)));

  const shown = counts
    ? [
        node.role !== "reader" && ["in", short(counts.rows_in)],
        node.role !== "writer" && ["out", short(counts.rows_out)],
        speed != null && ["rate", rate(speed)],
      ].filter(Boolean)
    : [];
  redraw(figures, shown, () =>
    shown.length
      ? shown.map(([name, text]) =>
          el(`span.${name}`, name !== "rate" && el("small", `${name} `), text),
        )
      : el("small", model.past ? "not in that run" : sizeText(node)),
  );

  const marks = [
    node.name === failed && ["bad", "failed"],
    !model.past && model.status.nodes.get(node.name)?.is_down && ["bad", "disconnected"],
    node.name === slowest && ["slow", `slowest · ${percent(share)}`],
    counts?.late > 0 && ["slow", `${short(counts.late)} late`],
    counts?.rejected > 0 && [
      "bad",
      `${short(counts.rejected)} error${counts.rejected === 1 ? "" : "s"}`,
    ],
  ].filter(Boolean);
  redraw(flags, marks, () => marks.map(([tone, text]) => el(`span.flag.${tone}`, text)));
  card.classList.toggle("slowest", node.name === slowest);
  card.classList.toggle("failed", node.name === failed);
  meter.style.setProperty("--share", share);
}

function columnLines(columns, lines) {
  if (!columns?.length)
    return el(
      "small",
      columns ? "no columns" : isLive() ? "no rows seen yet" : "columns known once rows pass",
    );
  if (lines === 1 && columns.length > 1) {
    return el(
      "span.line",
      el("span", columns.map(([name]) => name).join(", ")),
      el("small", `${columns.length}`),
    );
  }
  const listed = columns.length > lines ? columns.slice(0, lines - 1) : columns;
  return [
    listed.map(([name, type]) =>
      el("span.line", el("span", name), el("small", type.replace(/\(.*/s, ""))),
    ),
    listed !== columns && el("small", `and ${columns.length - listed.length} more`),
  ];
}

function sizeText({ reading, stateful, role }) {
  if (!reading) return role === "writer" ? "writer" : stateful ? "keeps state" : "no state";
  if (reading.declared == null) return reading.bounded ? "bounded" : "endless";
  return `${reading.exact ? "" : "about "}${plural(reading.declared, "row")}`;
}
