"""What the engine offers a step: see `StepContext` in sp/context.py."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

from sp import batches
from sp.context import Circuit, Metadata, TimersOn
from sp.engine import manifest, pushdown, withdrawal
from sp.engine.failures import Halt
from sp.engine.node import Node
from sp.engine.partitions import versions
from sp.engine.retry import Backoff
from sp.errors import ConnectorError
from sp.protocols import Step
from sp.storage.buffers import Buffers
from sp.storage.expiry import Expiry
from sp.storage.logs import Logs
from sp.storage.queues import Queues, ends_of
from sp.storage.slots import Slots
from sp.storage.timers import Timers

if TYPE_CHECKING:
    from sp.engine.op import Op

T = TypeVar("T")


class StepServices(Node[Step]):
    circuit: Circuit | None = None
    event_time: int | None = None
    handle: Op

    def open(self) -> None:
        self.emit = self.engine.way_out(self, self.edges[None].sender())
        self.sources = [self.engine.seen_by(self, edge.source) for edge in self.inputs]
        self.listeners: dict[str, Callable[[Any], None]] = {}
        self.event_time = self.entry.get("event_time")
        self.parked: bool = self.entry.get("parked", False)
        self.notes: dict[str, Any] = self.entry.setdefault("notes", {})
        self._timers: dict[str, Timers] = {}
        self._expiries: dict[str, Expiry] = {}
        #: For each scope with a `ttl`, how far its older slots have been given a time.
        self._adopted: dict[str, bytes | None] = {}
        members = self.engine.members
        self._posts: int = -(-self.entry.get("posts", 0) // members) * members + self.engine.member
        self._announced: int | None = self.entry.get("announced")

    @property
    def now(self) -> int:
        return self.engine.now

    @property
    def input_was_cut(self) -> bool:
        names = {vertex.name for vertex in self.vertex.readers}
        return self.engine.options.test is not None and any(
            r.name in names and r.ended and not r.has_read_all for r in self.engine.readers
        )

    @property
    def is_cut_short(self) -> bool:
        return self.engine.cut_short

    def reject(self, reason: str, data: Any, md: Metadata, index: int) -> None:
        position = self.engine.failures.position(self, data, md, index)
        (record,) = batches.records(batches.take(data, [index]))
        self.engine.failures.reject(self, reason, record, position, md)

    def late(self, data: Any, md: Metadata, indices: Sequence[int]) -> None:
        self.engine.failures.late(self, data, md, indices)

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
        return Buffers(self.engine.cache, manifest.prefix(self.entry, scope, "buffers"), self.name)

    def queues(self, scope: str, pickle: bool = False) -> Queues:
        self.entry["queues"] = sorted({scope, *self.entry.get("queues", ())})
        return Queues(self.slots(ends_of(scope)), self.buffers(scope), pickle)

    def logs(self, scope: str, weigh: Callable[[Any], int]) -> Logs:
        return Logs(self.engine.cache, self.buffers(scope), weigh)

    def timers(self, on: TimersOn) -> Timers:
        if on not in self._timers:
            on_set = self.engine.due_by if on == "clock" else self._on_event_timer
            self._timers[on] = self._new_timers(f"{on} timers", on_set)
        return self._timers[on]

    def _new_timers(self, scope: str, on_set: Callable[[int], None]) -> Timers:
        prefix = manifest.prefix(self.entry, scope, "timers")
        return Timers(self.engine.cache, prefix, on_set, self.next_number, self.name)

    def next_number(self) -> int:
        self._posts += self.engine.members
        return self._posts

    def tell(self, topic: str, news: Any) -> None:
        self.engine.tell(self, topic, news)

    def listen(self, topic: str, hear: Callable[[Any], None]) -> None:
        self.listeners[topic] = hear

    def _on_event_timer(self, time: int) -> None:
        if self.event_time is not None and time <= self.event_time:
            self.engine.attend()

    def offer(self, name: str, service: Any) -> None:
        self.handle.offered[name] = service

    def advance(self, time: int) -> None:
        self.reach(time)

    def reach(self, time: int) -> None:
        if self.event_time is None or time > self.event_time:
            self.event_time = time
            self.engine.attention = self.engine.changed = True

    def rewind(self, time: int | None) -> None:
        self.event_time = self._announced = time
        self.released = None if time is None else self.operator.output_time(time)

    def input_time(self) -> int | None:
        times = [source.released for source in self.sources if not source.ended]
        return None if None in times else min(cast(list[int], times), default=None)

    def _source(self, index: int | None) -> Node[Any]:
        return self.inputs[0 if index is None else index + 1].source

    def side_is_bounded(self, index: int | None) -> bool:
        return self._source(index).vertex.is_bounded

    def side_has_ended(self, index: int | None) -> bool:
        return bool(self.sources[0 if index is None else index + 1].ended)

    def versions(self, index: int | None) -> set[Hashable]:
        return set(versions(self._source(index))) - {None}

    def planned_columns(self, index: int | None) -> Mapping[str, Any] | None:
        number, inputs = 0 if index is None else index + 1, self.vertex.inputs
        # A step that `merges_inputs` has one fewer when it starts a pipeline.
        return pushdown.planned(*inputs[number]) if number < len(inputs) else None

    @contextmanager
    def on_side(self, side: int | None) -> Iterator[None]:
        self.side = side
        try:
            yield
        finally:
            self.side = 0

    def halt(self, error: Exception) -> NoReturn:
        error.add_note(f"in step {self.name!r}")
        self.engine.abort(error)
        raise Halt

    def insist(self, attempt: Callable[[], T]) -> T:
        try:
            return Backoff(self).insist(attempt)
        except ConnectorError as error:
            self.engine.gave_up = error is self.engine.unwaited_outage and self.bounded
            self.halt(error)

    def wired_outputs(self) -> list[str | None]:
        return [name for name, edge in self.edges.items() if edge.consumers]

    def origins(self, index: int | None) -> list[str]:
        source = self._source(index)
        return sorted(self.engine.nodes[each.name].first_name for each in source.vertex.readers)

    @property
    def is_terminated(self) -> bool:
        return self.engine.terminated

    def terminate(self) -> None:
        self.engine.terminated = self.engine.finish_requested = True
        self.engine.wakeup.set()

    def leave_unfinished(self, output: str | None) -> None:
        self.edges[output].is_unfinished = True

    def redo(self) -> None:
        withdrawal.redo(self)

    def call_again(self) -> None:
        self.parked = self.engine.attention = True

    def run_async(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return self.engine.event_loop.run(coroutine)
