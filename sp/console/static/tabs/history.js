// Earlier runs, and each node's counts in one of them.

import { ask } from "../api.js";
import { el, empty, put, redraw } from "../dom.js";
import { capital, duration, moment, whole } from "../format.js";
import { model, ofRun, update } from "../model.js";
import { fetching } from "./fetching.js";
import { countsTable, scroller, table } from "./tables.js";

export function historyTab(root) {
  let id = model.past?.run.id;
  const found = fetching(() => ask("history", ofRun({ id })), 2.5);
  const [list, details] = [scroller("Runs"), scroller("Counts of the run")];
  put(root, el("section", list), el("section", details));

  async function pick(run) {
    id = run.id;
    await found.refresh(true);
    if (found.value.id !== run.id) return;
    const isPresent = run.id === model.status.graph || !found.value.counts.length;
    update({ past: isPresent ? null : { run, counts: new Map(found.value.counts) } });
  }

  const line = (run, isChosen) =>
    el(
      `tr.run${isChosen ? ".chosen" : ""}`,
      { onclick: () => pick(run) },
      el(
        "td",
        el(
          "button.text",
          { "data-key": run.id, "aria-pressed": `${isChosen}` },
          moment(run.started),
        ),
      ),
      el("td", el("span.pill", { "data-phase": run.outcome }, capital(run.outcome))),
      el("td.number", run.ended ? duration(run.ended - run.started) : "–"),
      el("td.number", whole(run.read)),
      el(`td.number.${run.rejected ? "bad" : "muted"}`, whole(run.rejected)),
    );

  return () => {
    found.refresh();
    const { value, error } = found;
    root.classList.toggle("single", !value?.runs.length);
    redraw(list, [value?.runs, value?.id, error?.message], () => {
      if (!value) return error && empty("No answer", `${capital(error.message)}.`);
      if (!value.runs.length)
        return empty(
          "No runs yet",
          "Each ",
          el("code", "sp run"),
          " of the script is listed here, with every node's counts.",
        );
      const heads = [
        el("th", "Started"),
        el("th", "Outcome"),
        ["Took", "Read", "Errors"].map((text) => el("th.number", text)),
      ];
      return table(
        heads,
        value.runs.map((run) => line(run, run.id === value.id)),
      );
    });
    const run = value?.runs.find((each) => each.id === value.id);
    redraw(
      details,
      [run, value?.counts, model.sortedBy],
      () => run && detailsOf(run, value.counts),
    );
  };
}

function detailsOf(run, counts) {
  const killed = counts.length
    ? "Its process was killed. These are the counts of its last checkpoint."
    : "Its process was killed, and left no counts.";
  return [
    run.error && el("pre.bad", run.error),
    run.outcome === "killed" && el("p.muted", killed),
    run.outcome === "running" &&
      !counts.length &&
      el("p.muted", "Its counts are recorded when it ends."),
    run.details.length > 0 &&
      el(
        "p.noted",
        run.details.map(([name, text]) => el("span", el("small", name), el("code", text))),
      ),
    counts.length > 0 && countsTable(counts.map(([name, each]) => ({ name, counts: each }))),
  ];
}
