"""Drives a step: its state, its timers, its event time and the end of its input."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeVar, cast

from sp.clock import NEVER
from sp.context import Emit, Metadata, PartitionStatus
from sp.engine import manifest
from sp.engine.node import Node
from sp.engine.reader_node import ReaderNode
from sp.protocols import Step
from sp.storage.buffers import Buffers
from sp.storage.expiry import Expiry
from sp.storage.slots import Slots
from sp.storage.timers import Timers

T = TypeVar("T")
#: How many timers fire, or slots expire, before a checkpoint gets its chance.
_SLICE = 1000


class Op(dict[str, Any]):
    """The `op` that a user's function gets."""

    __slots__ = ("engine", "node", "push", "slots", "touched")

    def __init__(self, node: StepNode) -> None:
        super().__init__(name=node.name, kind=node.operator.kind)
        self.node, self.engine = node, node.engine
        self.push: Emit | None = None
        self.slots: Slots | None = None
        #: The slots that `sp.state` may use with no further bookkeeping.
        self.touched: dict[Hashable, Any] = {}


class StepNode(Node[Step]):
    def open(self) -> None:
        self.emit = self.edges[None].sender()
        self.handle = Op(self)
        self.op: Mapping[str, Any] = self.handle
        self.event_time: int | None = self.entry.get("event_time")
        self._parked: bool = self.entry.get("parked", False)
        self._timers: dict[str, Timers] = {}
        self._expiries: dict[str, Expiry] = {}
        #: For each scope with a `ttl`, how far its older slots have been given a time.
        self._adopted: dict[str, bytes | None] = {}
        self._ended_sides: set[int] = set()
        self._told_of_end = False
        self.operator.open(self)

    def receiver(self, index: int) -> Emit:
        return partial(self._receive_side, index) if index else self.operator.on_batch

    def _receive_side(self, index: int, data: Any, md: Metadata) -> None:
        self.side = index
        try:
            self.operator.on_side_batch(index - 1, data, md)
        finally:
            self.side = 0

    @property
    def now(self) -> int:
        return self.engine.now

    def reject(self, reason: str, data: Sequence[Any], md: Metadata, index: int) -> None:
        position = self.engine.failures.position(self, data, md, index)
        self.engine.failures.reject(self, reason, data[index], position, md)

    def slots(
        self,
        scope: str = "state",
        *,
        initial: Any = None,
        ttl: int | None = None,
        pickle: bool = False,
    ) -> Slots:
        slots = self.new_slots(scope, initial, pickle)
        if ttl is not None:
            written = self.new_slots(f"{scope} written")
            timers = self._new_timers(
                f"{scope} expiry", lambda time: self.engine.due_by(time + ttl)
            )
            slots.expiry = self._expiries[scope] = Expiry(
                slots, ttl, written, timers, lambda: self.engine.now, self.engine.attend
            )
            self._adopted[scope] = self.entry.get("adopted", {}).get(scope, b"")
        if scope == "state":
            self.handle.slots = slots
            self.handle.touched = slots.touched if ttl is None else {}
        return slots

    def buffers(self, scope: str) -> Buffers:
        return Buffers(self.engine.cache, manifest.prefix(self.entry, scope))

    def timers(self, on: Literal["clock", "event time"]) -> Timers:
        if on not in self._timers:
            on_set = {"clock": self.engine.due_by, "event time": self._on_event_timer}[on]
            self._timers[on] = self._new_timers(f"{on} timers", on_set)
        return self._timers[on]

    def _new_timers(self, scope: str, on_set: Callable[[int], None]) -> Timers:
        return Timers(self.engine.cache, manifest.prefix(self.entry, scope), on_set)

    def _on_event_timer(self, time: int) -> None:
        if self.event_time is not None and time <= self.event_time:
            self.engine.attend()

    def on_push(self, push: Emit) -> None:
        self.handle.push = push

    def advance(self, time: int) -> None:
        if self.event_time is None or time > self.event_time:
            self.event_time = time
            self.engine.attention = self.engine.changed = True

    def input_time(self) -> int | None:
        times = [edge.source.released for edge in self.inputs if not edge.source.ended]
        return None if None in times else min(cast(list[int], times), default=None)

    def partitions(self) -> Mapping[str, PartitionStatus]:
        readers = (cast(ReaderNode, self.engine.nodes[v.name]) for v in self.vertex.readers)
        return {name: status for reader in readers for name, status in reader.statuses().items()}

    def call_again(self) -> None:
        self._parked = self.engine.attention = True

    def run_async(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return self.engine.event_loop.run(coroutine)

    def next_timer(self) -> int:
        timers = self._timers.get("clock")
        return _or_never(timers.earliest() if timers else None)

    def next_expiry(self) -> int:
        return min((_or_never(e.earliest()) for e in self._expiries.values()), default=NEVER)

    def work(self) -> bool:
        self.side = None
        try:
            return (
                self._expire()
                or self._resume()
                or self._fire("clock", self.engine.now)
                or self._follow_event_time()
                or self._follow_ends()
            )
        except Exception as error:
            error.add_note(f"in step {self.name!r}, between batches")
            raise
        finally:
            self.side = 0

    def _expire(self) -> bool:
        for scope, expiry in self._expiries.items():
            expiry.stamp_changed()
            if (start := self._adopted[scope]) is not None and not self.engine.replaying:
                self._adopted[scope] = expiry.adopt(start, _SLICE)
                return True
            if expiry.sweep(_SLICE):
                return True
        return False

    def _resume(self) -> bool:
        if not self._parked:
            return False
        self._parked = False
        self.operator.on_resume()
        return True

    def _fire(self, on: str, until: int | None) -> bool:
        timers = self._timers.get(on)
        if timers is None or until is None:
            return False
        for fired in range(_SLICE):
            if self._parked or (timer := timers.pop(until)) is None:
                return fired > 0
            if on == "event time":
                self.advance(timer[1])  # Only the end of the input fires timers ahead of time.
            self.operator.on_timer(*timer)
        return True

    def _follow_event_time(self) -> bool:
        if not self.operator.sets_event_time and (time := self.input_time()) is not None:
            self.advance(time)
        if self._fire("event time", NEVER if self._inputs_ended() else self.event_time):
            return True
        if self.event_time is None or self.event_time == self.released:
            return False
        # Later steps only work once this one has nothing left, so they see the time last.
        self.released = self.event_time
        self.operator.on_event_time(self.event_time)
        return True

    def _inputs_ended(self) -> bool:
        return all(edge.source.ended for edge in self.inputs)

    def _follow_ends(self) -> bool:
        for index, edge in enumerate(self.inputs[1:]):
            if edge.source.ended and index not in self._ended_sides:
                self._ended_sides.add(index)
                self.operator.on_side_end(index)
                return True
        if not self._told_of_end and self._inputs_ended():
            self._told_of_end = True
            self.operator.on_end()
            return True
        self.ended = self._told_of_end
        return False

    def saved(self) -> manifest.Entry:
        return super().saved() | {
            "event_time": self.event_time,
            "parked": self._parked,
            "adopted": self._adopted,
        }


def _or_never(time: int | None) -> int:
    return NEVER if time is None else time
