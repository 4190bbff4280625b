// Asks for the status once a second. A hidden page asks nothing, and so costs the run nothing.

import { ask } from "./api.js";
import { isLive, model, onUpdate, update } from "./model.js";

const KEPT_SAMPLES = 300;
let timer,
  turn = 0,
  asked,
  sinceGraph = 0;

function wanted() {
  const { run, tab, chosen } = model;
  return {
    run,
    rows: tab === "data" ? chosen : null,
    logs: tab === "messages" ? (chosen ?? "") : null,
  };
}

export async function poll() {
  clearTimeout(timer);
  const mine = ++turn,
    query = wanted();
  asked = JSON.stringify(query);
  let changes;
  try {
    changes = await fetched(query);
  } catch (problem) {
    changes = { problem };
  }
  if (mine !== turn) return;
  const isBusy = !changes.problem && ["loading", "testing"].includes(changes.status.phase);
  if (!document.hidden && changes.problem?.status !== 401)
    timer = setTimeout(poll, isBusy ? 250 : 1000);
  update(changes);
}

async function fetched(query) {
  const wantsColumns = !isLive() || sinceGraph < 3 || sinceGraph % 5 === 0;
  const status = await ask("status", { ...query, columns: wantsColumns ? "" : null });
  status.nodes = new Map(Object.entries(status.nodes ?? {}));
  status.asked = query;
  const changes = { status, problem: null, samples: model.samples };
  sinceGraph += 1;
  if (status.graph !== model.status?.graph) {
    const { nodes } = status.graph ? await ask("graph", { run: status.graph }) : { nodes: [] };
    changes.nodes = new Map(nodes.map((node) => [node.name, node]));
    Object.assign(changes, { samples: [], seen: new Map(), past: null });
    if (!changes.nodes.has(model.chosen)) changes.chosen = null;
    sinceGraph = 0;
  }
  if (status.seen || status.mode === "script")
    changes.seen = new Map(Object.entries(status.seen ?? {}));
  changes.samples = withSample(changes.samples, status);
  return changes;
}

function withSample(samples, { phase, clock, nodes, checkpoint_age }) {
  const gap = clock - (samples.at(-1)?.clock ?? -Infinity);
  if (phase !== "running" || gap < 0.8) return samples;
  // After a pause nothing was timed, so earlier samples would distort the rates.
  return [...(gap > 20 ? [] : samples), { clock, nodes, checkpoint_age }].slice(-KEPT_SAMPLES);
}

export function keepPolling() {
  document.addEventListener("visibilitychange", () => document.hidden || poll());
  onUpdate(() => JSON.stringify(wanted()) === asked || poll());
  poll();
}
