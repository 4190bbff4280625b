// A node's recent rows or, with none chosen, every node's counts.

import { el, empty, put, redraw } from "../dom.js";
import { countsOf, rateOf, timeShares } from "../figures.js";
import { plural, short } from "../format.js";
import { icon } from "../icons.js";
import { isLive, isRunning, model, update } from "../model.js";
import { countsTable, rowsTable, scroller } from "./tables.js";

const untested = () =>
  empty(
    "No rows yet",
    "A test run previews every node on a sample, and writes nothing. Press ",
    el("kbd", "T"),
    ".",
  );

export const dataTab = (root, node) => (node ? rowsOf(root, node) : overview(root));

function overview(root) {
  const body = scroller("Counts");
  put(root, body);
  return () => {
    const { shares } = timeShares();
    const lineOf = (name) => ({
      name,
      counts: countsOf(name),
      speed: rateOf(name),
      share: shares.get(name),
    });
    const lines = [...model.nodes.keys()].map(lineOf).filter(({ counts }) => counts);
    redraw(body, [lines, model.sortedBy], () => (lines.length ? countsTable(lines) : untested()));
  };
}

function rowsOf(root, node) {
  const tools = el("div.tools"),
    body = scroller("Rows");
  put(root, tools, body);
  let outputs = null,
    output = null,
    isPaused = false;
  const act = (change) => () => update(void change());
  return () => {
    const { status } = model,
      selection = getSelection();
    const isHeld = isPaused || (!selection.isCollapsed && body.contains(selection.anchorNode));
    if (status.asked.rows === node.name && !isHeld) outputs = new Map(status.rows);
    if (!outputs) return;
    const rows = outputs.get(output) ?? [];
    const sent = (name) =>
      name
        ? status.nodes.get(node.name)?.outputs[name]
        : status.nodes.get(node.name)?.counts.rows_out;
    const choices = outputs.size > 1 ? [...outputs.keys()].map((name) => [name, sent(name)]) : [];
    const what = node.role === "writer" ? "given to this writer" : "out of this node";
    const note = isLive()
      ? `A sample of the rows ${what}, newest first`
      : `The first ${plural(rows.length, "row")} ${what}`;
    tools.hidden = !rows.length && !choices.length;
    redraw(tools, [choices, output, isPaused, note, isRunning()], () => [
      choices.length > 0 &&
        el(
          "div.segments",
          choices.map(([name, count]) =>
            el(
              "button",
              {
                "data-key": `output ${name}`,
                "aria-pressed": `${name === output}`,
                onclick: act(() => (output = name)),
              },
              name ?? "main",
              el("small", short(count ?? 0)),
            ),
          ),
        ),
      el("span.muted", note),
      isRunning() &&
        el(
          "button.small",
          { "data-key": "pause", onclick: act(() => (isPaused = !isPaused)) },
          icon(isPaused ? "play" : "pause"),
          isPaused ? "Resume" : "Pause",
        ),
    ]);
    redraw(body, [rows, status.phase], () =>
      rows.length ? rowsTable(isLive() ? rows.toReversed() : rows) : nothing(status),
    );
  };
}

function nothing(status) {
  if (isLive())
    return empty("No rows seen", "Rows show here as they pass while the console is open.");
  if (status.phase === "testing")
    return empty("Testing", "Each reader gives a sample. No writer is opened.");
  return status.nodes.size ? empty("No rows", "None of the sample came out here.") : untested();
}
