import { svg } from "./dom.js";

const PATHS = {
  reader: "M2 8h8M7 5l3 3-3 3M10 2.500h2.500a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1H10",
  writer: "M6 8h8M11 5l3 3-3 3M6 2.500H3.500a1 1 0 0 0-1 1v9a1 1 0 0 0 1 1H6",
  step: "M3.500 4l4 4-4 4M8.500 4l4 4-4 4",
  stateful:
    "M3 4c0-2.400 10-2.400 10 0s-10 2.400-10 0v8c0 2.400 10 2.400 10 0V4M3 8c0 2.400 10 2.400 10 0",
  filter: "M2.500 3h11L9.500 8.500V13l-3-1.500v-3z",
  window: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M8 4.800V8l2.200 1.400",
  join: "M2 4c5 0 3 4 8 4h4M2 12c5 0 3-4 8-4M11.500 5.500L14 8l-2.500 2.500",
  loop: "M13 8a5 5 0 1 1-1.700-3.800L13 5.700M13 2.500v3.200H9.800",
  link: "M6.500 9.500l3-3M7.500 4.500l1-1a2.800 2.800 0 0 1 4 4l-1 1M8.500 11.500l-1 1a2.800 2.800 0 0 1-4-4l1-1",
  play: "M5 3l8 5-8 5z",
  pause: "M5.500 3.500v9M10.500 3.500v9",
  theme: "M13.500 9.500A5.800 5.800 0 0 1 6.500 2.500a5.800 5.800 0 1 0 7 7z",
  keyboard:
    "M2.500 4h11a1 1 0 0 1 1 1v6a1 1 0 0 1-1 1h-11a1 1 0 0 1-1-1V5a1 1 0 0 1 1-1M4.500 6.700h0M7 6.700h0M9.300 6.700h0M11.500 6.700h0M5.500 9.500h5",
  search: "M7 2.500a4.500 4.500 0 1 0 0 9 4.500 4.500 0 0 0 0-9M10.500 10.500l3 3",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  close: "M4.500 4.500l7 7M11.500 4.500l-7 7",
  fit: "M2.500 6V2.500H6M10 2.500h3.500V6M13.500 10v3.500H10M6 13.500H2.500V10",
  gauge: "M3.200 12.500a6 6 0 1 1 9.600 0M8 9.500l2.500-3",
  warning: "M8 2.500l6 11H2zM8 7v3M8 11.800h0",
  lock: "M4 7h8v6.500H4zM5.500 7V5a2.500 2.500 0 0 1 5 0v2",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));

export const isLink = (node) => /^link(\.|$)/.test(node.kind);

export function iconOf(node) {
  if (node.role !== "step") return icon(node.role);
  if (isLink(node)) return icon("link");
  if (/^loop(\.|$)/.test(node.kind)) return icon("loop");
  if (/window|tumbling|sliding|session/.test(node.kind)) return icon("window");
  if (node.inputs.length > 1) return icon("join");
  if (/filter|where|validate|route|unique|dedupe/.test(node.kind)) return icon("filter");
  return icon(node.stateful ? "stateful" : "step");
}
