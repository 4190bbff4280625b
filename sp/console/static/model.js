// All that the page knows. Whatever changes it calls `update`, and every part then redraws itself.

export const model = {
  /** The server's last answer, and why there is no newer one. */
  status: null,
  problem: null,
  /** The graph, by name, each node after its inputs. */
  nodes: new Map(),
  /** Columns that rows have shown, where the plan knows none. */
  seen: new Map(),
  /** Statuses of the last minutes, for rates and charts. */
  samples: [],
  run: null,
  chosen: null,
  tab: "data",
  sortedBy: null,
  /** A run of the history whose counts are on the canvas: {run, counts}. */
  past: null,
};

const listeners = [];

export const onUpdate = (listener) => listeners.push(listener);

export function update(changes = {}) {
  Object.assign(model, changes);
  for (const listener of listeners) listener();
}

export const choose = (name) => update({ chosen: name });
export const chosenNode = () => model.nodes.get(model.chosen);
export const isLive = () => model.status?.mode === "live";
export const isRunning = () =>
  !model.problem && ["starting", "running", "stopping"].includes(model.status?.phase);

/** What a request about the present run needs. */
export const ofRun = (query) => ({ run: isLive() ? model.status.graph : null, ...query });

/** Pairs of name and type, or null. */
export const columnsOf = (node) => node.outputs[0].columns ?? model.seen.get(node.name) ?? null;
