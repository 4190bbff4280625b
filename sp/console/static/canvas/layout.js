// Where the nodes and wires go. Dagre decides.

import { Graph, layout } from "../dagre/dagre.esm.js";
import { sizeOf } from "./cards.js";

const LONGEST_LABEL = 34;

/** Boxes by name, each {x, y, width, height} with its centre at x, y; wires; and the whole size. */
export function laidOut(nodes, isAcross) {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: isAcross ? "LR" : "TB", ranksep: 44, nodesep: 30, edgesep: 18, marginx: 12, marginy: 16 });
  const ids = new Map([...nodes.keys()].map((name, index) => [name, `n${index}`]));
  const boxes = new Map(), wires = [];
  const connect = (wire) => {
    const size = wire.label ? { width: Math.min(wire.label.length, LONGEST_LABEL) * 6.2 + 20, height: 20 } : {};
    // A loop's way back is laid out forwards, and gives way to the body.
    const route = { ...size, labelpos: "c", weight: wire.isBack ? 0 : wire.output ? 1 : 3 };
    graph.setEdge(ids.get(wire.from), ids.get(wire.to), route, `w${wires.length}`);
    wires.push({ ...wire, route });
  };
  for (const node of nodes.values()) {
    boxes.set(node.name, sizeOf(node));
    graph.setNode(ids.get(node.name), boxes.get(node.name));
    for (const { step, output } of node.inputs) connect({ from: step, to: node.name, output, label: output });
    if (node.loop) connect({ from: node.loop.start, to: node.name, isBack: true, label: node.loop.repeats });
  }
  layout(graph);
  for (const wire of wires) wire.path = pathOf(wire, boxes.get(wire.from), boxes.get(wire.to), isAcross);
  return { boxes, wires, width: graph.graph().width, height: graph.graph().height, isAcross };
}

/** Through Dagre's points, but from the middle of one side to the middle of another. */
function pathOf({ route, isBack }, from, to, isAcross) {
  const [along, aside, length, breadth] = isAcross ? ["x", "y", "width", "height"] : ["y", "x", "height", "width"];
  const at = (a, b) => (isAcross ? `${a},${b}` : `${b},${a}`);
  const between = route.points.slice(1, -1);
  if (isBack) {
    const far = route[aside], side = Math.sign(far - to[aside]) || 1;
    const edge = (box) => box[aside] + (side * box[breadth]) / 2;
    const lane = side * Math.max(side * far, side * edge(from) + 20, side * edge(to) + 20);
    route[aside] = lane;
    return `M${at(to[along], edge(to))}` +
      `L${at(to[along], lane - side * 10)}Q${at(to[along], lane)} ${at(to[along] - 10, lane)}` +
      `L${at(from[along] + 10, lane)}Q${at(from[along], lane)} ${at(from[along], lane - side * 10)}` +
      `L${at(from[along], edge(from) + side * 2)}`;
  }
  const isShort = between.length === 1 && !route.width;
  const points = [
    [from[along] + from[length] / 2, from[aside]],
    ...(isShort ? [] : between.map((point) => [point[along], point[aside]])),
    [to[along] - to[length] / 2 - 6, to[aside]],
  ];
  const curves = points.slice(1).map(([a, b], index) => {
    const [fromA, fromB] = points[index], middle = (fromA + a) / 2;
    return `C${at(middle, fromB)} ${at(middle, b)} ${at(a, b)}`;
  });
  return `M${at(...points[0])}${curves.join("")}l${at(4, 0)}`;
}
