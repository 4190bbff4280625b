// Where the nodes and wires go. Dagre decides, except for the way back of a loop.

import { Graph, layout } from "../dagre/dagre.esm.js";
import { sizeOf } from "./cards.js";

const ACROSS = {
  along: "x",
  aside: "y",
  length: "width",
  breadth: "height",
  at: (a, b) => `${a},${b}`,
};
const DOWN = {
  along: "y",
  aside: "x",
  length: "height",
  breadth: "width",
  at: (a, b) => `${b},${a}`,
};
const LANE = 28,
  BEND = 10,
  LONGEST_LABEL = 200;

/** Boxes by name, each {x, y, width, height} with its centre at x, y; wires; and the whole size. */
export function laidOut(nodes, isAcross) {
  const axes = isAcross ? ACROSS : DOWN,
    loops = loopsOf(nodes);
  const graph = new Graph({ multigraph: true });
  graph.setGraph({
    rankdir: isAcross ? "LR" : "TB",
    ranksep: 44,
    nodesep: 30,
    edgesep: 18,
    marginx: 12,
    marginy: 16,
  });
  const ids = new Map([...nodes.keys()].map((name, index) => [name, `n${index}`]));
  const wires = [];
  // Backwards, since Dagre then puts the script's first branch first.
  for (const node of [...nodes.values()].reverse()) {
    const room = sizeOf(node);
    room[axes.breadth] +=
      2 *
      LANE *
      Math.max(0, ...loops.filter(({ body }) => body.has(node.name)).map(({ depth }) => depth));
    graph.setNode(ids.get(node.name), room);
    for (const { step, output } of node.inputs) {
      const size = output
        ? { width: Math.min(output.length * 7 + 20, LONGEST_LABEL), height: 20 }
        : {};
      const route = { ...size, labelpos: "c", weight: output ? 1 : 3 };
      graph.setEdge(ids.get(step), ids.get(node.name), route, `w${wires.length}`);
      wires.push({ from: step, to: node.name, output, label: output, route });
    }
  }
  layout(graph);
  const boxes = new Map(
    [...nodes].map(([name, node]) => [name, { ...graph.node(ids.get(name)), ...sizeOf(node) }]),
  );
  for (const wire of wires)
    wire.path = onwards(wire.route, boxes.get(wire.from), boxes.get(wire.to), axes);
  wires.push(...loops.map((loop) => wayBack(loop, boxes, axes)));
  return { boxes, wires, width: graph.graph().width, height: graph.graph().height, isAcross };
}

/** Each loop's end, the nodes from its start to there, and how deep loops nest in it. */
function loopsOf(nodes) {
  const loops = [];
  for (const end of [...nodes.values()].filter(({ loop }) => loop)) {
    const body = new Set([end.loop.start]);
    for (const { name, inputs } of nodes.values()) {
      if (inputs.some(({ step }) => body.has(step))) body.add(name);
      if (name === end.name) break;
    }
    const inner = loops.filter((loop) => body.has(loop.end.name));
    loops.push({ end, body, depth: 1 + Math.max(0, ...inner.map(({ depth }) => depth)) });
  }
  return loops;
}

/** Through Dagre's points, but from the middle of one side to the middle of another. */
function onwards(route, from, to, { along, aside, length, at }) {
  const between = route.points.slice(1, -1);
  const points = [
    [from[along] + from[length] / 2, from[aside]],
    ...(between.length === 1 && !route.width
      ? []
      : between.map((point) => [point[along], point[aside]])),
    [to[along] - to[length] / 2 - 6, to[aside]],
  ];
  const curves = points.slice(1).map(([a, b], index) => {
    const [fromA, fromB] = points[index],
      middle = (fromA + a) / 2;
    return `C${at(middle, fromB)} ${at(middle, b)} ${at(a, b)}`;
  });
  return `M${at(...points[0])}${curves.join("")}l${at(4, 0)}`;
}

/** In a lane beside the body. */
function wayBack({ end, body, depth }, boxes, { along, aside, breadth, at }) {
  const side = (name) => boxes.get(name)[aside] - boxes.get(name)[breadth] / 2;
  const lane = Math.min(...[...body].map(side)) - LANE * depth;
  const [first, last] = [end.loop.start, end.name].map((name) => boxes.get(name)[along]);
  const isAcross = along === "x";
  return {
    from: end.loop.start,
    to: end.name,
    isBack: true,
    label: isAcross ? end.loop.repeats : "loop",
    route: { [along]: (first + last) / 2, [aside]: lane, width: last - first - 4 * BEND },
    path:
      `M${at(last, side(end.name))}L${at(last, lane + BEND)}Q${at(last, lane)} ${at(last - BEND, lane)}` +
      `L${at(first + BEND, lane)}Q${at(first, lane)} ${at(first, lane + BEND)}L${at(first, side(end.loop.start) - 2)}`,
  };
}
