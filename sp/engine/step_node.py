"""Drives a step: its batches, its timers, its event time and the end of its input."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from sp import batches, portable
from sp.clock import ALWAYS, NEVER
from sp.context import Emit, Metadata, PartitionStatus
from sp.engine import manifest, threads
from sp.engine.op import Op
from sp.engine.partitions import Partitions
from sp.engine.step_context import StepServices
from sp.engine.threads import awaited_by
from sp.errors import StateError
from sp.storage.slots import Slots
from sp.storage.timers import Timer

#: How many timers fire, or slots expire, before a checkpoint gets its chance.
_SLICE = 1000


class StepNode(StepServices):
    #: Whether its timers and parked work are put off.
    is_paused = False

    def open(self) -> None:
        super().open()
        self.handle = Op(self)
        self.op: Mapping[str, Any] = self.handle
        self.ended_sides: set[int] = set()
        self.upstream = Partitions(self)
        self.partitions, self.partition = self.upstream.all, self.upstream.of
        self._input_times: list[Hashable] = []
        self._told_of_end = self._fired = False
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

    def on_push(self, push: Emit) -> None:
        def route(data: Any, md: Metadata) -> None:
            engine = self.engine
            if engine in (threads.inside(), awaited_by.get()) and not engine.tasks.has_any(self):
                push(data, md)
            else:
                engine.tasks.hand_in(self, batches.snapshot(data), dict(md))

        self.handle.push = route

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

    @property
    def is_waiting(self) -> bool:
        sides = (side for side in self.operator.loads_first if self.side_is_bounded(side))
        return any(self.parked or side not in self.ended_sides for side in sides)

    def partition_names(self) -> Iterable[str]:
        """For a step whose output is a partition of its own."""
        return [self.name]

    def status(self, partition: str) -> PartitionStatus:
        """Rows that wait in it for event time are a backlog."""
        if self.ended:
            return "ended"
        status = self.upstream.status()
        waits = status == "ended" or (self.operator.sets_event_time and self.held > 0)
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

    def next_timer(self) -> int:
        timers = None if self.is_paused else self._timers.get("clock")
        return _or_never(timers.earliest() if timers else None)

    def next_expiry(self) -> int:
        expiries = () if self.is_paused else self._expiries.values()
        return min((_or_never(each.earliest()) for each in expiries), default=NEVER)

    def work(self) -> bool:
        if self.is_paused or (self.parked and self.circuit):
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
        released = self.operator.output_time(self.event_time)
        self.operator.on_event_time(self.event_time)
        self.released = released  # Not sooner, or the rows that it has just sent could be late.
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
