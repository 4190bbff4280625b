import { ask } from "./api.js";
import { $, el, redraw, setText } from "./dom.js";
import { rateOf, readers, timeShares } from "./figures.js";
import { capital, duration, percent, plural, rate, whole } from "./format.js";
import { isLive, isRunning, model, update } from "./model.js";
import { poll } from "./poll.js";

const PHASES = {
  ready: "Not running",
  testing: "Testing",
  tested: "Test run",
  waiting: "No run yet",
};

export function setUpHeader() {
  $("test").onclick = () => ask("test", {}, "POST").then(poll, (problem) => update({ problem }));
  $("runs").onchange = () => update({ run: $("runs").value });
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem("sp-theme") ?? "";
  $("theme").onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    localStorage.setItem("sp-theme", (root.dataset.theme = next === system ? "" : next));
  };
}

export function drawHeader() {
  const { status, problem } = model;
  const phase = problem ? (problem.status === 401 ? "locked" : "offline") : status.phase;
  $("phase").dataset.phase = phase;
  setText($("phase"), PHASES[phase] ?? capital(phase));
  if (!status) return;
  setText($("title"), status.name ?? "Console");
  document.title = status.name ? `${status.name} · sp console` : "sp console";

  const runs = status.runs ?? [];
  $("runs").hidden = runs.length < 2;
  redraw($("runs"), [runs, status.graph], () =>
    runs.map(([id, name]) => el("option", { value: id, selected: id === status.graph }, name)),
  );
  $("test").hidden = isLive();
  $("test").disabled = Boolean(problem) || ["loading", "testing"].includes(phase) || !status.graph;
  const address = status.live?.console ?? "";
  $("live").hidden = !/^https?:\/\//.test(address);
  if (!$("live").hidden) $("live").href = address;

  const shown = facts(status).filter(Boolean);
  redraw($("facts"), shown, () =>
    shown.map(([name, value]) => el("div", el("dt", name), el("dd", value))),
  );
}

function facts(status) {
  if (!status.graph) return [];
  if (!isLive()) {
    return [
      ["Nodes", whole(model.nodes.size)],
      status.nodes.size && [
        "Sample",
        `up to ${plural(status.test_rows, "row")} a reader; nothing written`,
      ],
      status.live && !status.live.console && ["Live run", "has no console; start it with --port"],
    ];
  }
  const sum = (measure) => readers().reduce((total, { name }) => total + measure(name), 0);
  const isMeasured = isRunning() && model.samples.length > 1 && !model.past;
  return [
    isRunning() && ["Up", duration(status.uptime)],
    isRunning() && status.progress != null && ["Done", percent(status.progress)],
    ["Read", whole(sum((name) => status.nodes.get(name).counts.rows_in))],
    isMeasured && ["Rate", rate(sum(rateOf))],
    isMeasured && ["Busy", percent(Math.min(timeShares().busy, 1))],
    ["Dead letters", whole(status.dead_letters)],
  ];
}
