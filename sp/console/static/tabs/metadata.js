// A node's columns, options and place in the graph or, with none chosen, the pipeline's facts.

import { el, put, redraw } from "../dom.js";
import { moment, plural, visible, whole } from "../format.js";
import { columnsOf, isLive, model } from "../model.js";
import { nodeButton, scroller } from "./tables.js";

const section = (title, ...content) => el("section", el("h3", title), content);
const list = (pairs) =>
  el(
    "dl",
    pairs
      .filter((pair) => pair && pair[1] != null)
      .map(([name, value]) => [el("dt", name), el("dd", value)]),
  );

export function metadataTab(root, node) {
  const body = scroller("Metadata");
  put(root, body);
  return () => {
    const facts = node ? [columnsOf(node)] : [model.status.folder, model.status.checkpoint];
    redraw(body, facts, () => el("div.sections", node ? ofNode(node) : ofPipeline()));
  };
}

function ofNode(node) {
  const named = node.outputs.slice(1).filter(({ columns }) => columns);
  const isSeen = !node.outputs[0].columns && columnsOf(node);
  const options = node.options.map(([name, text]) => [name, el("code", text)]);
  return [
    section(isSeen ? "Columns, as seen in rows" : "Columns", columnList(columnsOf(node))),
    section("Options", options.length ? list(options) : el("p.muted", "None were given.")),
    section("Node", list(about(node))),
    named.map(({ name, columns }) => section(`Columns of ${name}`, columnList(columns))),
  ];
}

function columnList(columns) {
  if (columns)
    return list(columns.map(([name, type]) => [el("b", visible(name)), el("code", type)]));
  return el(
    "p.muted",
    isLive()
      ? "They show once a row has passed."
      : "Only running the step can tell. A test run shows them.",
  );
}

function about({ name, kind, role, stateful, inputs, reading, loop, scenario, where, keyed_by }) {
  const wire = (other, output) =>
    el("div", nodeButton(other), output && el("small", ` by ${output}`));
  const fed = [...model.nodes.values()].flatMap((other) =>
    other.inputs.filter(({ step }) => step === name).map(({ output }) => wire(other.name, output)),
  );
  return [
    ["Kind", el("code", kind)],
    ["Runs on", where],
    ["Scenario", scenario],
    role === "step" && ["Keeps state", stateful ? "yes" : "no"],
    keyed_by.length && ["Keyed by", keyed_by.join(", ")],
    loop && ["Repeats", loop.repeats],
    loop && ["Back to", nodeButton(loop.start)],
    reading && ["Input", reading.bounded ? "bounded" : "endless"],
    reading?.declared != null && [
      "Declares",
      `${reading.exact ? "" : "about "}${plural(reading.declared, "row")}`,
    ],
    reading?.skipped && ["Skips", plural(reading.skipped, "row")],
    reading?.columns && ["Reads only", reading.columns.join(", ")],
    inputs.length && ["From", inputs.map(({ step, output }) => wire(step, output))],
    fed.length && ["To", fed],
  ];
}

function ofPipeline() {
  const { name, folder, started, checkpoint } = model.status,
    nodes = [...model.nodes.values()];
  const ends = (role) =>
    nodes.filter((node) => node.role === role).map((node) => el("div", nodeButton(node.name)));
  return [
    section(
      "Pipeline",
      list([
        [isLive() ? "Run" : "Script", name],
        started && ["Started", moment(started)],
        ["Nodes", whole(nodes.length)],
        ["Folder", folder ? el("code", folder) : "none"],
        folder && checkpoint != null && ["Checkpoint", whole(checkpoint)],
      ]),
    ),
    section("Readers", ends("reader")),
    section("Writers", ends("writer")),
  ];
}
