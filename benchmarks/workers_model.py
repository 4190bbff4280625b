"""A model of the keyed workload on many workers: python workers_model.py 'UNIT COSTS AS JSON'.

Every process has a core, keys are spread evenly, and neither the network nor the store is a limit.
The driver works while the workers do, so a round takes as long as the slower of the two sides.
"""

import json
import sys

#: The rows of a batch of trades from a file, and a round's most batches and seconds on a worker.
BATCH_ROWS, MOST_BATCHES, LONGEST_ROUND = 3400, 16, 0.25
#: The keys that a worker saves in a commit, which comes after a second's work.
KEYS = 50_000
WORKERS = 2, 4, 8, 16, 32, 100
Costs = dict[str, float]


def commit_seconds(costs: Costs, workers: int) -> float:
    """The driver calls the workers in turn, and they save at the same time."""
    saving = costs["worker, a commit"] + KEYS * costs["worker, a key"]
    return workers * costs["driver, a commit"] + saving


def rate(costs: Costs, workers: int, row: str) -> tuple[float, str]:
    """Rows a second, and what limits them. Each batch is cut into a part for every worker."""
    batch = BATCH_ROWS * costs[row] + workers * costs["worker, a part"]
    batches = max(1, min(MOST_BATCHES, int(LONGEST_ROUND / batch)))
    rows = workers * batches * BATCH_ROWS
    calls = workers * costs["driver, a round"] + workers**2 * costs["driver, a parcel"]
    sides = {
        "workers": batches * batch + costs["worker, a round"],
        "driver": rows * costs["driver, a row"] + calls,
    }
    limit = max(sides, key=sides.__getitem__)
    return rows / sides[limit] / (1 + commit_seconds(costs, workers)), limit


def table(costs: Costs) -> str:
    lines = [
        "| Workers | keyed | Limit | heavy | Limit | A commit, ms | Uploaded, MB |",
        "|---|---|---|---|---|---|---|",
    ]
    for workers in WORKERS:
        cells = [str(workers)]
        for row in ("worker, a row", "worker, a heavy row"):
            rows, limit = rate(costs, workers, row)
            cells += [f"{rows / 1000:,.0f}", limit]
        megabytes = workers * KEYS * costs["bytes, a key"] / 1e6
        cells += [f"{commit_seconds(costs, workers) * 1000:.0f}", f"{megabytes:.0f}"]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def rounded(costs: Costs) -> Costs:
    return {name: float(f"{cost:.2g}") for name, cost in costs.items()}


if __name__ == "__main__":
    print(table(json.loads(sys.argv[1])))
