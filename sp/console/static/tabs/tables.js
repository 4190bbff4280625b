// The tables that tabs share.

import { el } from "../dom.js";
import { clock, percent, rate, visible, whole } from "../format.js";
import { choose, model, update } from "../model.js";

const NUMERIC = /^(u?int|float|decimal)/i;
const COUNTS = {
  rows_in: "In",
  rows_out: "Out",
  filtered: "Filtered",
  rejected: "Errors",
  late: "Late",
  held: "Held",
};

export const table = (heads, rows) => el("table", el("thead", el("tr", heads)), el("tbody", rows));

/** It takes the focus, so that the keyboard can scroll it. */
export const scroller = (label, ...children) =>
  el("div.scroll", { tabindex: 0, role: "group", "aria-label": label }, children);

/** Each row is [time or null, cells], and each cell [column, type, text or null]. */
export function rowsTable(rows) {
  const types = new Map();
  for (const [column, type] of rows.flatMap(([, cells]) => cells))
    types.set(column, types.get(column) || type);
  const cell = (tag, column) => (NUMERIC.test(types.get(column)) ? `${tag}.number` : tag);
  const columns = [...types.keys()],
    hasTimes = rows[0]?.[0] != null;
  const line = ([time, cells], index) => {
    const texts = new Map(cells.map(([column, , text]) => [column, text]));
    const shown = (text) =>
      text === null
        ? el("i", "null")
        : text === ""
          ? el("i", "empty")
          : visible(text ?? "").replaceAll("\n", "↵");
    return el(
      "tr",
      el("td.muted", hasTimes ? clock(time) : `${index + 1}`),
      columns.map((c) =>
        el(
          cell("td", c),
          { title: texts.get(c)?.length > 40 && texts.get(c) },
          shown(texts.get(c)),
        ),
      ),
      el("td.rest"),
    );
  };
  const heads = columns.map((c) =>
    el(cell("th", c), visible(c), el("small", types.get(c).replace(/\(.*/s, ""))),
  );
  const made = table(
    [el("th.muted", hasTimes ? "Passed" : "#"), heads, el("td.rest")],
    rows.map(line),
  );
  made.className = "rows";
  return made;
}

/** Each line is {name, counts}, and in a live run also has `speed` and `share`. A heading sorts them. */
export function countsTable(lines) {
  const { sortedBy } = model;
  const kinds = Object.keys(COUNTS).filter(
    (kind, index) => index < 4 || lines.some(({ counts }) => counts[kind]),
  );
  const hasRates = lines.some(({ speed }) => speed != null),
    hasShares = lines.some(({ share }) => share != null);
  const most = Math.max(...lines.map(({ share }) => share ?? 0));
  const line = ({ name, counts, speed, share }) =>
    el(
      "tr",
      el("td.name", model.nodes.has(name) ? nodeButton(name) : name),
      kinds.map((kind) =>
        el(
          `td.number${!counts[kind] ? ".muted" : kind === "rejected" ? ".bad" : ""}`,
          whole(counts[kind]),
        ),
      ),
      hasRates && el("td.number", rate(speed)),
      hasShares &&
        el(
          `td.share${share === most ? ".slowest" : ""}`,
          el("meter", { value: share, "aria-hidden": "true" }),
          percent(share),
        ),
    );
  const measure = (each) => each.counts[sortedBy] ?? each[sortedBy] ?? 0;
  const heads = [
    heading("th", "Node", null),
    kinds.map((kind) => heading("th.number", COUNTS[kind], kind)),
    hasRates && heading("th.number", "Rate", "speed"),
    hasShares && heading("th", "Share of time", "share"),
  ];
  return table(heads, lines.toSorted((a, b) => measure(b) - measure(a)).map(line));
}

function heading(tag, text, sortedBy) {
  const button = el(
    "button.text",
    { "data-key": `by ${sortedBy}`, onclick: () => update({ sortedBy }) },
    text,
  );
  return el(tag, { "aria-sort": sortedBy && sortedBy === model.sortedBy && "descending" }, button);
}

export const nodeButton = (name) =>
  el("button.text", { "data-key": name, title: name, onclick: () => choose(name) }, name);
