"""What a console reads from a live run, as plain data.

Reading is what keeps the run watched: a few seconds after the last one, nothing of this is left in
its way. Nothing here waits for more than a moment, so a run that is stuck can be read too.
"""

import threading
from contextlib import suppress
from functools import partial
from operator import attrgetter
from time import perf_counter
from typing import NamedTuple, TypedDict

from sp.engine.core import Engine
from sp.engine.node import Edge, Node
from sp.engine.taps import KEPT_ROWS, Row
from sp.engine.watch import Watch
from sp.engine.whereabouts import busy_node
from sp.errors import Unavailable
from sp.pipeline import Operator
from sp.previews import columns_in
from sp.units import SECOND

_PATIENCE, _STANDSTILL = 0.25, 2.0
_beginning = threading.Lock()


class NodeReading(TypedDict):
    #: Over all starts of the folder.
    counts: dict[str, int]
    #: The rows of each named output, since this start.
    outputs: dict[str, int]
    #: Spent in this node itself, while the run was watched.
    seconds: float
    #: What a reader has left to read.
    lag: int | None
    #: Whether a reader's or writer's outside system is down.
    is_down: bool


class Reading(TypedDict):
    nodes: dict[str, NodeReading]
    checkpoint: int
    #: The seconds since the run last had all of its work saved.
    checkpoint_age: float
    dead_letters: int
    #: The node that the run is in, and the seconds for which no row has moved, if that is long.
    standstill: tuple[str, float] | None


class Glimpse(NamedTuple):
    """What a worker adds to the driver's own figures."""

    nodes: dict[str, NodeReading]
    rows: dict[str, dict[str | None, list[Row]]]
    columns: dict[str, dict[str, str]]


def glimpse(engine: Engine, chosen: list[str]) -> Glimpse:
    rows = {name: recent_rows(engine, name) for name in chosen}
    return Glimpse(reading(engine)["nodes"], rows, seen_columns(engine))


def reading(engine: Engine) -> Reading:
    """The run's figures. Call it about once a second."""
    if watch := _watch(engine):
        if any(reader.polled for reader in engine.readers) or _unopened(engine):
            engine.gate.hold_within(_PATIENCE, partial(_between_batches, engine, watch))
        watch.renew()
    return {
        "nodes": {name: _of_node(node, engine.watch) for name, node in engine.nodes.items()},
        "checkpoint": engine.checkpoint,
        "checkpoint_age": (engine.clock.steady() - engine.saved_at) / SECOND if watch else 0.0,
        "dead_letters": len(engine.dead_letters),
        "standstill": _standstill(engine, watch) if watch else None,
    }


def recent_rows(engine: Engine, name: str) -> dict[str | None, list[Row]]:
    """For each output of a node, oldest first. A writer's are those that it was given.

    They have passed while the run was watched, and of a quick stream they are a sample.
    """
    edges = shown_edges(engine.nodes[name])
    if watch := _watch(engine):
        for edge in edges.values():
            watch.favour(edge)
    taps = engine.watch.taps if engine.watch else {}
    found = {output: list(taps[edge].rows) if taps else [] for output, edge in edges.items()}
    for each in list(engine.glimpses.values()):
        for output, rows in each.rows.get(name, {}).items():
            found[output] += rows
    by_time = attrgetter("time")
    return {output: sorted(rows, key=by_time)[-KEPT_ROWS:] for output, rows in found.items()}


def seen_columns(engine: Engine) -> dict[str, dict[str, str]]:
    """The names and types in the latest rows from each node."""
    taps, found = engine.watch.taps if engine.watch else {}, dict[str, dict[str, str]]()
    for each in list(engine.glimpses.values()):
        found |= each.columns
    for name, node in engine.nodes.items():
        if (tap := taps.get(shown_edges(node)[None])) and tap.rows:
            found[name] = columns_in(row.cells for row in list(tap.rows)[-3:])
    return found


def shown_edges(node: Node[Operator]) -> dict[str | None, Edge]:
    if not node.operator.gives_output:
        return {None: node.inputs[0]}
    return {output: edge for output, edge in node.edges.items() if edge.consumers or not output}


def _watch(engine: Engine) -> Watch | None:
    """A test run has its samples, and one that has ended has nothing more to show."""
    if engine.closed or engine.options.test:
        return None
    with _beginning:
        engine.watch = engine.watch or Watch(engine)
    return engine.watch


def _unopened(engine: Engine) -> list[tuple[Node[Operator], str]]:
    """A named output is wired up by its first rows, which a tap would then miss."""
    return [
        (node, output)
        for node in (engine.nodes.values() if engine.running else ())
        for output, edge in node.edges.items()
        if output and edge.consumers and edge.wiring is None
    ]


def _between_batches(engine: Engine, watch: Watch) -> None:
    if engine.closed or not engine.running:
        return
    for node, output in _unopened(engine):
        node.output(output)
    for reader in engine.readers:
        watch.lags[reader.name] = None
        with suppress(Unavailable):
            watch.lags[reader.name] = reader.lag()


def _of_node(node: Node[Operator], watch: Watch | None) -> NodeReading:
    is_live = not node.engine.closed and node.engine.running
    others = [each.nodes[node.name] for each in list(node.engine.glimpses.values())]
    return {
        "counts": node.total_counts().as_dict(),
        "outputs": {
            output: edge.rows + sum(each["outputs"].get(output, 0) for each in others)
            for output, edge in node.edges.items()
            if output
        },
        # With workers, the busiest process sets the pace.
        "seconds": max(
            [watch.seconds(node.name) if watch else 0.0, *(e["seconds"] for e in others)]
        ),
        "lag": watch.lags.get(node.name) if watch and is_live else None,
        "is_down": is_live and getattr(node, "is_down", False),
    }


def _standstill(engine: Engine, watch: Watch) -> tuple[str, float] | None:
    rows, now = watch.rows(), perf_counter()
    name = busy_node(engine) if rows == watch.progress[0] else None
    if name is None:
        watch.progress = rows, now
    seconds = now - watch.progress[1]
    return (name, seconds) if name and seconds >= _STANDSTILL else None
