"""Where the time goes, in sp and in the bare loop: python -m benchmarks.breakdown [ROUNDS].

Prints the best round's nanoseconds of CPU for each row of a workload, then for each `publish`.
"""

import gc
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack

import sp
from benchmarks.publish import Event, State, step
from benchmarks.run import CACHE, Bench, cpu_seconds, execute
from benchmarks.sampler import EXIT, PARTS, REST

ROWS = 1_000_000
PROGRAMS = {"sp": "sp_files.py", "bare": "peer_python.py"}


def sampled(bench: Bench, program: str, workload: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=bench.scratch) as outdir:
        printed, usage = execute(None, "sampler.py", program, workload, bench.trades, outdir)
    seconds = dict(zip([*PARTS, REST], map(float, printed.split()), strict=True))
    return seconds | {EXIT: cpu_seconds(usage) - sum(seconds.values())}


def workloads(rounds: int) -> None:
    cases = [(workload, peer) for workload in ("etl", "keyed", "window") for peer in PROGRAMS]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        bench = Bench(ROWS, cleanup)
        runs = [[sampled(bench, PROGRAMS[peer], w) for w, peer in cases] for _ in range(rounds)]
    print(f"{'':<28}", *(f"{f'{workload}: {peer}':>13}" for workload, peer in cases))
    best_runs = [min(each, key=lambda run: sum(run.values())) for each in zip(*runs, strict=True)]
    for part in [*PARTS, REST, EXIT]:
        print(f"{part:<28}", *(f"{run[part] / ROWS * 1e9:>13.0f}" for run in best_runs))


def best(feed: Callable[[list[Event]], None]) -> float:
    events, times = [(f"k{number % 1000}", number) for number in range(5000)], []
    for _ in range(50):
        start = time.thread_time_ns()
        feed(events)
        times.append(time.thread_time_ns() - start)
    return min(times) / len(events)


def publishing() -> None:
    """A call is too short to sample, so each part is the difference between two pipelines."""
    states: dict[str, State] = {}

    def call(events: list[Event]) -> None:
        for event in events:
            step(states, event)

    def publish(events: list[Event]) -> None:
        for event in events:
            sp.publish("events", event)

    def through(*steps: sp.Step, checkpoint: str | None = None) -> float:
        pipeline = sp.read.from_callback("events")
        for each in steps:
            pipeline |= each
        with sp.run(pipeline | sp.write.to_variable("rows"), checkpoint=checkpoint):
            return best(publish)

    gc.disable()  # As in publish.py.
    function, direct = best(call), through()
    mapped = through(sp.map(lambda op, md, event: step(states, event), state={}))
    whole = sp.map(lambda op, md, event: step(sp.state.get(op, md), event), state={})
    stateful = through(whole)
    with tempfile.TemporaryDirectory() as folder:
        journaled = through(whole, checkpoint=folder)
    for part, nanoseconds in {
        "The workload's function": function,
        "publish and to_variable": direct,
        "The map": mapped - direct - function,
        "sp.state.get": stateful - mapped,
        "The journal": journaled - stateful,
    }.items():
        print(f"{part:<28}{nanoseconds:>14.0f}")


if __name__ == "__main__":
    workloads(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
    print()
    publishing()
