"""A step's event time: worked out from its partitions' rows, and from their silence."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from sp.clock import ALWAYS, NEVER
from sp.context import OWN, Partition, StepContext
from sp.operators.time.intake import Rows
from sp.operators.time.timing import Timing

#: The tag of the clock timer that looks for idle partitions.
TICK = "idle"
_LEAST_BETWEEN_TICKS = 10**7


class Progress:
    """All that decides a row's lateness is in the notes, so a journal replay decides alike."""

    def __init__(self, ctx: StepContext, timing: Timing) -> None:
        self._ctx, self._timing, self._lateness = ctx, timing, timing.lateness or 0
        self._idle = None if ctx.bounded else timing.idle
        self._ticks = ctx.timers("clock")
        self._due = ctx.timers("event time"), ctx.timers("expiry")
        start = {"newest": {}, "active": {}, "started": ctx.now, "tick": None, "horizon": ALWAYS}
        self._notes: dict[str, Any] = ctx.notes.setdefault("progress", start)
        #: By partition: its newest time, and when it last had rows or a backlog.
        self._newest: dict[Hashable, int] = self._notes["newest"]
        self._active: dict[Hashable, int] = self._notes["active"]
        self._slowest: Partition | None = None
        self._warned = False
        #: The least event time after a given one that makes a difference to the step.
        self.next_edge: Callable[[int], int] = lambda time: time + 1
        self._wanted = ALWAYS

    def observe(self, rows: Rows, late_from: Callable[[int], int]) -> list[tuple[int, int]]:
        """Move on with these rows. Returns each that may be late, and the event time it met.

        `late_from` gives the least event time at which a row of some time is late.
        """
        ctx, times, partition = self._ctx, rows.times, self._ctx.partition(rows.md)
        label, ahead = partition.label, self._timing.ahead
        floor = ALWAYS if ctx.event_time is None else ctx.event_time
        limit = NEVER if ahead is None else ctx.now + ahead
        newest, earliest, latest = self._newest.get(label, ALWAYS), rows.earliest, rows.latest
        behind: list[tuple[int, int]] = []
        if partition.timed or self._is_unordered(partition):
            newest = max(newest, min(latest, limit))
            if late_from(earliest) <= floor:
                behind = [(index, floor) for index, time in enumerate(times) if time < floor]
        elif latest <= limit and late_from(earliest) > max(
            floor, max(newest, latest) - self._lateness
        ):
            newest = max(newest, latest)
        else:
            newest = self._go_through(times, newest, floor, limit, behind)
        self._newest[label], self._active[label] = newest, ctx.now
        if newest - self._lateness >= self._wanted:
            self.update()
        return behind

    def _go_through(
        self,
        times: Sequence[int],
        newest: int,
        floor: int,
        limit: int,
        behind: list[tuple[int, int]],
    ) -> int:
        lateness = self._lateness
        mark = max(floor, newest - lateness)
        for index, time in enumerate(times):
            if time < mark:
                behind.append((index, mark))
            if time > newest:
                if time > limit:
                    self._count_ahead(time)
                    continue
                newest = time
                if time - lateness > mark:
                    mark = time - lateness
        return newest

    def _count_ahead(self, time: int) -> None:
        self._ctx.counts.ahead += 1
        if not self._warned:
            self._warned = True
            self._ctx.log.warning(
                "%s: a time is %.0f s ahead of the clock, so it does not move event time. If all "
                "are, check time_unit= and timezone=, or set ahead=",
                self._ctx.name,
                (time - self._ctx.now) / 1e9,
            )

    def _is_unordered(self, partition: Partition) -> bool:
        return partition.bounded and self._timing.lateness is None

    def _time_of(self, partition: Partition) -> int:
        if self._is_unordered(partition):
            return ALWAYS
        time = partition.event_time() if partition.timed else self._newest.get(partition.label)
        return ALWAYS if time is None else time - self._lateness

    def _idle_from(self, partition: Partition) -> int:
        """When it holds nobody back any more, if nothing changes."""
        status = partition.status()
        if status == "ended":
            return ALWAYS
        if self._idle is None:
            return NEVER
        if status != "caught up":
            self._active[partition.label] = self._ctx.now
        return int(self._active.get(partition.label, self._notes["started"]) + self._idle)

    def update(self) -> None:
        """Move event time to that of the slowest partition that counts."""
        now, slowest = self._ctx.now, self._slowest
        if slowest and self._time_of(slowest) < self._wanted and self._idle_from(slowest) > now:
            return
        counting = [each for each in self._ctx.partitions() if self._idle_from(each) > now]
        # Of equals the last, since files are read in order and that one ends last.
        self._slowest = min(reversed(counting), key=self._time_of, default=None)
        self._advance(self._time_of(self._slowest) if self._slowest else ALWAYS)

    def _advance(self, time: int) -> None:
        if time > ALWAYS:
            self._ctx.advance(time)
        known = self._ctx.event_time
        self._wanted = ALWAYS + 1 if known is None else self.next_edge(known)

    def expect(self, time: int) -> None:
        """Something is due at this event time, so silence may move event time that far."""
        notes = self._notes
        if time > notes["horizon"]:
            notes["horizon"] = time
        if self._idle is not None and (notes["tick"] or NEVER) > self._ctx.now + self._idle:
            self._tick_at(self._ctx.now + self._idle)

    def on_tick(self) -> None:
        self._notes["tick"] = None
        if self._idle is None:
            return
        now, partitions = self._ctx.now, self._ctx.partitions()
        idle_from = [self._idle_from(partition) for partition in partitions]
        if (all_idle_from := max(idle_from, default=now + self._idle)) > now:
            self.update()
            wake = min((time for time in idle_from if time > now), default=all_idle_from)
        else:
            wake = self._run_on(partitions, now - all_idle_from)
        if self._is_waiting():
            self._tick_at(max(wake, now + _LEAST_BETWEEN_TICKS))

    def _run_on(self, partitions: list[Partition], silence: int) -> int:
        """Move on with running time. Returns when to do so next."""
        assert self._idle is not None
        now, horizon = self._ctx.now, self._notes["horizon"]
        own = (self._time_of(each) for each in partitions if each.timed)
        seen = (self._newest.get(each.label, ALWAYS) - self._lateness for each in partitions)
        reached = max([ALWAYS, *own, *seen])
        if reached == ALWAYS:  # Every row was ahead of the clock, which must catch up first.
            self._advance(horizon if now >= horizon else ALWAYS)
            return int(horizon)
        self._advance(max(reached, min(reached + silence, horizon)))
        due = min(
            time for time in (horizon, *(t.earliest() for t in self._due)) if time is not None
        )
        # Later steps hear of the time ever more rarely, until something is due here.
        return int(now + min(due - reached - silence, max(silence, self._idle)))

    def _is_waiting(self) -> bool:
        known = self._ctx.event_time
        return bool(self._notes["horizon"] > (ALWAYS if known is None else known))

    def _tick_at(self, time: int | None) -> None:
        if self._notes["tick"] is not None:
            self._ticks.cancel(OWN, self._notes["tick"], TICK)
        self._notes["tick"] = time
        if time is not None:
            self._ticks.set(OWN, time, TICK)

    def on_start(self) -> None:
        """The time that the run was down is no silence."""
        self._notes["started"] = self._ctx.now
        self._active.clear()
        waits = self._idle is not None and self._is_waiting()
        self._tick_at(self._ctx.now + (self._idle or 0) if waits else None)

    def on_end(self) -> None:
        self._tick_at(None)
        self._newest.clear()
        self._active.clear()
