// Counts, rates and shares of time, from the samples.

import { isRunning, model } from "./model.js";

const RATE_SAMPLES = 4,
  TIME_SAMPLES = 15;

export const countsOf = (name) =>
  model.past ? model.past.counts.get(name) : model.status.nodes.get(name)?.counts;

/** What comes in to a step or writer, and what a reader gives. */
export const rowsOf = (sample, name) => sample.nodes.get(name).counts.rows_in;

export const readers = () => [...model.nodes.values()].filter((node) => node.role === "reader");

function growth(count, measure) {
  const recent = model.past ? [] : model.samples.slice(-count);
  if (recent.length < 2) return null;
  return (measure(recent.at(-1)) - measure(recent[0])) / (recent.at(-1).clock - recent[0].clock);
}

export const rateOf = (name) =>
  isRunning() ? growth(RATE_SAMPLES, (sample) => rowsOf(sample, name)) : null;

export function isFlowing(name, output) {
  const rows = ({ nodes }) =>
    output ? nodes.get(name).outputs[output] : nodes.get(name).counts.rows_out;
  return isRunning() && growth(RATE_SAMPLES, rows) > 0;
}

/** Each node's share of the time that the run has lately worked, and the node with the largest. */
export function timeShares() {
  const names = [...model.nodes.keys()];
  const seconds = names.map(
    (name) => growth(TIME_SAMPLES, (sample) => sample.nodes.get(name).seconds) ?? 0,
  );
  const busy = seconds.reduce((sum, each) => sum + each, 0);
  const hasMoved = names.some((name) => growth(TIME_SAMPLES, (sample) => rowsOf(sample, name)) > 0);
  // With no rows, the time is only that of asking readers for some.
  if (!busy || !(hasMoved || busy > 0.5)) return { shares: new Map(), slowest: null, busy };
  return {
    shares: new Map(names.map((name, index) => [name, seconds[index] / busy])),
    slowest: names[seconds.indexOf(Math.max(...seconds))],
    busy,
  };
}

/** The node that an error names. */
export function failedNode() {
  const error = model.past ? model.past.run.error : model.status.error;
  const quoted = (name) => [`'${name}'`, `"${name}"`, `'${name.replaceAll("'", "\\'")}'`];
  return (
    error &&
    [...model.nodes.keys()].find((name) => quoted(name).some((q) => error.includes(`in step ${q}`)))
  );
}
