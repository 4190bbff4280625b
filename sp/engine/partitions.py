"""The partitions that reach a step: its readers', or those that earlier steps make."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from sp import context
from sp.context import Metadata, PartitionStatus
from sp.engine.graph import loop_ending_at
from sp.engine.reader_node import ReaderNode

if TYPE_CHECKING:
    from sp.engine.node import Node
    from sp.engine.step_node import StepNode
    from sp.pipeline import Operator

#: The step's input, then the input of each union on the way back from it.
Way = tuple[int, ...]
#: The steps that a partition passes through.
Between = tuple["Node[Operator]", ...]


@dataclass(slots=True)
class Partition:
    label: Any
    name: str | None
    bounded: bool
    status: Callable[[], PartitionStatus]
    timed: bool = False
    event_time: Callable[[], int | None] = lambda: None
    version: Callable[[], Hashable] = lambda: None
    is_waking: Callable[[], bool] = lambda: False

    @property
    def side(self) -> int:
        return int(self.label[0])


class Partitions:
    def __init__(self, node: StepNode) -> None:
        self._node = node
        seen = partial(node.engine.seen_by, node)
        self._sources = [
            (way, seen(source), tuple(map(seen, between)))
            for side, edge in enumerate(node.inputs)
            for way, source, between in _sources(edge.source, (side,))
        ]
        self._joins = [step for *_, between in self._sources for step in _with_tables(between)]
        self._known: dict[Hashable, Partition] = {}
        #: Those that only batches tell of, as when a step emits with metadata of its own, or
        #: the journal is replayed before its reader has listed them.
        self._strays: dict[Hashable, Partition] = {}

    def all(self) -> list[context.Partition]:
        return [*self._listed(), *self._strays.values()]

    def _listed(self) -> list[Partition]:
        found = []
        for way, source, between in self._sources:
            for name in source.partition_names():
                label = (*way, name)
                if label not in self._known:
                    self._known[label] = known = _partition(label, name, source)
                    known.status = partial(_status_after, between, known.status)
                    if joins := _with_tables(between):
                        _hold_back(known, joins)
                    self._strays.pop(label, None)
                found.append(self._known[label])
        return found

    def of(self, md: Metadata) -> Partition:
        label = (self._node.side or 0, *md.get("via", ()), name := md.get("partition"))
        if label not in self._known:
            self._listed()
        if label not in self._known and label not in self._strays:
            self._strays[label] = Partition(label, name, self._node.vertex.is_bounded, self.status)
        return self._known.get(label) or self._strays[label]

    def status(self) -> PartitionStatus:
        """That of all together."""
        found = {partition.status() for partition in self._listed()}
        worst: list[PartitionStatus] = ["unknown", "behind", "caught up"]
        return next((status for status in worst if status in found), "ended")

    def times(self) -> list[Hashable]:
        times: list[Hashable] = [source.headway for _, source, _ in self._sources]
        return [*times, *(step.is_waiting for step in self._joins)] if self._joins else times


def versions(node: Node[Operator], is_looked_up: bool = False) -> Iterator[Hashable]:
    """A table's being read anew does not outdate what an earlier join made with it."""
    if isinstance(node, ReaderNode):
        if not (is_looked_up and "edition" in node.entry):
            yield from map(node.version, node.partition_names())
    elif (own := node.version()) is not None:  # type: ignore[attr-defined]
        yield own
    else:
        for index, edge in enumerate(node.inputs):
            yield from versions(edge.source, is_looked_up or node.vertex.is_table(index))


def _sources(
    node: Node[Operator], way: Way, between: Between = ()
) -> Iterator[tuple[Way, Node[Operator], Between]]:
    if not node.inputs or node.operator.own_partition:
        yield way, node, between
    elif node.operator.nesting < 0:  # Rows leave a loop in the partition that they came by.
        start = node.engine.nodes[loop_ending_at(node.vertex)[0].name]
        yield from _sources(start, way, (*between, node))
    elif node.operator.merges_inputs:
        for index, edge in enumerate(node.inputs):
            yield from _sources(edge.source, (*way, index), between)
    else:
        yield from _sources(node.inputs[0].source, way, (*between, node))


def _status_after(between: Between, at_source: Callable[[], PartitionStatus]) -> PartitionStatus:
    """A partition has not ended while a step on its way may still hold some of its rows."""
    status = at_source()
    waits = status == "ended" and any(step.is_holding for step in between)
    return "behind" if waits else status


def _with_tables(between: Between) -> Between:
    return tuple(step for step in between if step.vertex.tables)


def _hold_back(partition: Partition, joins: Between) -> None:
    """Neither event time nor silence may overtake rows that wait for a table."""
    status, event_time = partition.status, partition.event_time

    def waits() -> bool:
        return any(step.is_waiting for step in joins)

    partition.status = lambda: "behind" if waits() else status()
    partition.event_time = lambda: None if waits() else event_time()


def _partition(label: Hashable, name: str, source: Any) -> Partition:
    """`source` is a reader, or a step with a partition of its own."""
    status, version = partial(source.status, name), partial(source.version, name)
    timed = getattr(source.vertex.operator, "sets_event_time", False)
    bounded = source.vertex.is_bounded
    is_waking = partial(getattr, source, "is_waking", False)
    return Partition(
        label, name, bounded, status, timed, lambda: source.released, version, is_waking
    )
