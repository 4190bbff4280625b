"""Drives a step: its state, its timers, its event time and the end of its input."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn, TypeVar, cast

from sp import batches, portable
from sp.clock import ALWAYS, NEVER
from sp.context import Circuit, Emit, Metadata, PartitionStatus, TimersOn
from sp.engine import manifest, pushdown, threads, withdrawal
from sp.engine.failures import Halt
from sp.engine.node import Node
from sp.engine.op import Op
from sp.engine.partitions import Partitions, versions
from sp.engine.retry import Backoff
from sp.engine.threads import awaited_by
from sp.errors import ConnectorError, StateError
from sp.protocols import Step
from sp.storage.buffers import Buffers
from sp.storage.expiry import Expiry
from sp.storage.logs import Logs
from sp.storage.queues import Queues, ends_of
from sp.storage.slots import Slots
from sp.storage.timers import Timer, Timers

T = TypeVar("T")
#: How many timers fire, or slots expire, before a checkpoint gets its chance.
_SLICE = 1000


class StepNode(Node[Step]):
    circuit: Circuit | None = None
    event_time: int | None = None

    def open(self) -> None:
        self.emit = self.engine.way_out(self, self.edges[None].sender())
        self.sources = [self.engine.seen_by(self, edge.source) for edge in self.inputs]
        self.listeners: dict[str, Callable[[Any], None]] = {}
        self.handle = Op(self)
        self.op: Mapping[str, Any] = self.handle
        self.event_time = self.entry.get("event_time")
        self.parked: bool = self.entry.get("parked", False)
        self._timers: dict[str, Timers] = {}
        self._expiries: dict[str, Expiry] = {}
        #: For each scope with a `ttl`, how far its older slots have been given a time.
        self._adopted: dict[str, bytes | None] = {}
        self.ended_sides: set[int] = set()
        self._told_of_end = False
        self.notes: dict[str, Any] = self.entry.setdefault("notes", {})
        self.upstream = Partitions(self)
        self.partitions, self.partition = self.upstream.all, self.upstream.of
        self._input_times: list[Hashable] = []
        members = self.engine.members
        self._posts: int = -(-self.entry.get("posts", 0) // members) * members + self.engine.member
        self._fired = False
        self._announced: int | None = self.entry.get("announced")
        self.operator.open(self)

    def receiver(self, index: int) -> Emit:
        if index:
            return partial(self._receive_side, index)
        return self._receive_with_tasks if self.handle.push else self.operator.on_batch

    def _receive_with_tasks(self, data: Any, md: Metadata) -> None:
        self.handle.given = given = data, md
        try:
            self.operator.on_batch(data, md)
        except Exception:
            self.engine.tasks.drop_those_of(given)
            raise
        finally:
            self.handle.given = None

    def _receive_side(self, index: int, data: Any, md: Metadata) -> None:
        self.side = index
        try:
            self.operator.on_side_batch(index - 1, data, md)
        finally:
            self.side = 0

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
        return Timers(self.engine.cache, prefix, on_set, self.next_number)

    def next_number(self) -> int:
        self._posts += self.engine.members
        return self._posts

    def tell(self, topic: str, news: Any) -> None:
        self.engine.tell(self, topic, news)

    def listen(self, topic: str, hear: Callable[[Any], None]) -> None:
        self.listeners[topic] = hear

    def own_state(self) -> Slots:
        """The slots of `sp.state`."""
        if self.handle.slots is None:
            raise StateError(f"the step {self.name!r} keeps no state; give it state=")
        return self.handle.slots

    def read_state(self, key: Hashable) -> bytes | None:
        """From outside the pipeline, a slot as a checkpoint would hold it now."""
        slots = self.own_state()
        return self.engine.look(lambda: slots.packed(key))

    def some_keys(self, limit: int) -> list[Hashable]:
        """From outside the pipeline, a few keys that have state, as examples."""
        return self.engine.look(partial(self.own_state().some_keys, limit))

    def change_state(self, key: Hashable, packed: bytes | None) -> None:
        """Between batches. `None` deletes."""
        if packed is None:
            self.own_state().delete(key)
        else:
            is_pickled = portable.pickle_in(packed) is not None
            self.own_state().set(key, portable.unpack(packed), is_pickled)

    def _on_event_timer(self, time: int) -> None:
        if self.event_time is not None and time <= self.event_time:
            self.engine.attend()

    def on_push(self, push: Emit) -> None:
        def route(data: Any, md: Metadata) -> None:
            engine = self.engine
            if engine in (threads.inside(), awaited_by.get()) and not engine.tasks.has_any(self):
                push(data, md)
            else:
                engine.tasks.hand_in(self, batches.snapshot(data), dict(md))

        self.handle.push = route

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

    def partition_names(self) -> Iterable[str]:
        """For a step whose output is a partition of its own."""
        return [self.name]

    def status(self, partition: str) -> PartitionStatus:
        """Rows that wait in it for event time are a backlog."""
        if self.ended:
            return "ended"
        status = self.upstream.status()
        waits = status == "ended" or (self.operator.sets_event_time and self.counts.held > 0)
        return "behind" if waits else status

    def version(self, partition: str = "") -> Hashable:
        version = self.operator.version()
        return None if version is None else (self.first_name, version)

    def start(self) -> None:
        with self.between_batches("starting"):
            self.operator.on_start()

    def before_checkpoint(self) -> None:
        with self.between_batches("before a checkpoint"):
            self.operator.on_checkpoint()

    @contextmanager
    def between_batches(self, doing: str) -> Iterator[None]:
        with self.on_side(None), self.blamed(doing):
            yield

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

    def start_over(self, index: int) -> bool | None:
        operator = self.operator
        if operator.nesting > 0:  # A loop's start may end before its body's tables are known.
            self.ended = self._told_of_end = False
        if operator.stateful and self.ended:
            return False
        if (answer := operator.start_over(index - 1 if index else None)) is not None:
            return answer
        if operator.sets_event_time:
            return False  # All would be late.
        has_only_its_table = operator.loads_first and index - 1 not in operator.loads_first
        remembers = manifest.holds_anything(self.entry, self.engine.folder.store)
        return False if remembers and not has_only_its_table else None

    def call_again(self) -> None:
        self.parked = self.engine.attention = True

    def run_async(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return self.engine.event_loop.run(coroutine)

    def next_timer(self) -> int:
        timers = self._timers.get("clock")
        return _or_never(timers.earliest() if timers else None)

    def next_expiry(self) -> int:
        return min((_or_never(e.earliest()) for e in self._expiries.values()), default=NEVER)

    def work(self) -> bool:
        if self.parked and self.circuit:
            return False  # The circuit resumes it, and all else waits for the last round.
        self.side = None
        try:
            return (
                self._expire()
                or self._resume()
                or self._fire(self._next_on_clock)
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
        if not self.parked:
            return False
        self.resume()
        return True

    def resume(self) -> None:
        self.parked = False
        self.operator.on_resume()

    def _fire(self, next_due: Callable[[], Timer | None]) -> bool:
        for fired in range(_SLICE):
            if self.parked or (timer := next_due()) is None:
                return fired > 0
            self.operator.on_timer(*timer)
        return True

    def _next_on_clock(self) -> Timer | None:
        timers = self._timers.get("clock")
        return timers.pop(self.engine.now) if timers else None

    def _next_on_event_time(self) -> Timer | None:
        timers, expiries = self._timers.get("event time"), self._timers.get("expiry")
        reached = ALWAYS if self.event_time is None else self.event_time
        first = timers.earliest() if timers else None
        is_due = first is not None and (first <= reached or self._inputs_ended())
        timer = expiries.pop(first if is_due else reached) if expiries else None  # type: ignore[arg-type]
        if timer is None and is_due:
            timer = timers.pop(NEVER)  # type: ignore[union-attr]
        if timer is not None:
            self._fired = True
            self.reach(timer[1])  # Only the end of the input fires timers ahead of time.
        return timer

    def _follow_event_time(self) -> bool:
        if not self.operator.sets_event_time:
            if (time := self.input_time()) is not None:
                self.reach(time)
        elif (times := self.upstream.times()) != self._input_times:
            self._input_times = times
            self.operator.on_input_time()
        if self._timers and self._fire(self._next_on_event_time):
            return True
        if self.event_time is None or (self.event_time == self._announced and not self._fired):
            return False
        # Later steps only work once this one has nothing left, so they see the time last.
        self._announced, self._fired = self.event_time, False
        self.released = self.operator.output_time(self.event_time)
        self.operator.on_event_time(self.event_time)
        return True

    def _inputs_ended(self) -> bool:
        return all(source.ended for source in self.sources)

    def _follow_ends(self) -> bool:
        for index, source in enumerate(self.sources, -1):
            if source.ended and index not in self.ended_sides:
                self.ended_sides.add(index)
                if index < 0:
                    self.operator.on_main_end()
                else:
                    self.operator.on_side_end(index)
                return True
        if self.engine.tasks.has_any(self) and self._inputs_ended():
            self.engine.tasks.wait()
            return True
        if not self._told_of_end and self._inputs_ended() and self.may_end():
            self._told_of_end = True
            self.operator.on_end()
            return True
        self.ended = self._told_of_end
        return False

    def may_end(self) -> bool:
        """Asked once every input has ended, and every event timer has fired."""
        return True

    def saved(self) -> manifest.Entry:
        return super().saved() | {
            "event_time": self.event_time,
            "announced": self._announced,
            "posts": self._posts,
            "parked": self.parked,
            "adopted": self._adopted,
        }


def _or_never(time: int | None) -> int:
    return NEVER if time is None else time
