"""A step's event time: worked out from its partitions' rows, and from their silence."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from sp.clock import ALWAYS, NEVER
from sp.context import OWN, Metadata, Partition, StepContext
from sp.operators.time.ahead import Ahead
from sp.operators.time.intake import Rows
from sp.operators.time.timing import Timing

#: The tag of the clock timer that looks for idle partitions.
TICK = "idle"
_LEAST_BETWEEN_TICKS = 10**7


class Progress:
    """All that decides a row's lateness is in the notes, so a journal replay decides alike."""

    def __init__(self, ctx: StepContext, timing: Timing, due_by: Callable[[int], int]) -> None:
        """`due_by` gives the event time at which the step is done with a row of some time."""
        self._ctx, self._timing, self._lateness = ctx, timing, timing.lateness or 0
        self._idle, self._due_by = None if ctx.bounded else timing.idle, due_by
        self._ticks, self._ahead = ctx.timers("clock"), Ahead(ctx, due_by)
        self._due = ctx.timers("event time"), ctx.timers("expiry")
        start = {"newest": {}, "active": {}, "started": ctx.now, "tick": None, "silence": 0}
        horizons = {"horizon": ALWAYS, "horizon in time": ALWAYS}
        self._notes: dict[str, Any] = ctx.notes.setdefault("progress", start | horizons)
        #: By partition: its newest time, and when it last had rows or a backlog.
        self._newest: dict[Hashable, int] = self._notes["newest"]
        self._active: dict[Hashable, int] = self._notes["active"]
        self._slowest: Partition | None = None
        #: The least event time after a given one that makes a difference to the step.
        self.next_edge: Callable[[int], int] = lambda time: time + 1
        self._wanted = self._asked_for = ALWAYS

    def observe(self, rows: Rows, late_from: Callable[[int], int]) -> dict[int, int]:
        """Move on with these rows. Returns each that may be late, and the event time it met.

        `late_from` gives the least event time at which a row of some time is late.
        """
        if rows.marks is not None:
            return rows.marks
        ctx, times, partition = self._ctx, rows.times, self._ctx.partition(rows.md)
        label, ahead, notes = partition.label, self._timing.ahead, self._notes
        floor = ALWAYS if ctx.event_time is None else ctx.event_time
        limit = NEVER if ahead is None else ctx.now + ahead
        before, latest = self._newest.get(label, ALWAYS), rows.latest
        if latest > limit:
            latest = self._pass_over_those_ahead(label, times, limit)
        elif self._ahead.since:
            self._ahead.since.pop(label, None)
        newest = max(before, latest)
        lateness = NEVER if partition.timed or self._is_unordered(partition) else self._lateness
        behind = {}
        if late_from(rows.earliest) <= max(floor, newest - lateness):
            behind = _behind(times, before, floor, lateness, limit)
        due, spent = self._due_by(rows.latest), self._ahead.spent
        for index, time in enumerate(times) if spent and due > spent[0][0] else ():
            if (until := self._ahead.spent_until(time)) is not None:
                behind[index] = max(until, behind.get(index, until))
        self._newest[label], self._active[label], notes["silence"] = newest, ctx.now, 0
        self.expect(due)
        if latest > ALWAYS:
            in_time = due if latest == rows.latest else self._due_by(latest)
            notes["horizon in time"] = max(notes["horizon in time"], in_time)
        if newest - self._lateness >= self._wanted:
            self.update()
        return behind

    def telling_times(self, rows: Rows) -> set[int]:
        """The few times for which `hear_of` does all that `observe` would for these rows."""
        ahead = self._timing.ahead
        if ahead is None or rows.latest <= (limit := self._ctx.now + ahead):
            return {rows.latest}
        in_time = [time for time in rows.times if time <= limit]
        return {time for time in rows.times if time > limit}.union(sorted(in_time)[-1:])

    def hear_of(self, times: list[int], md: Metadata) -> None:
        """Move on with another member's rows, which that member counts."""
        counted = self._ctx.counts.ahead
        self.observe(Rows(None, md, [], times, times[0], times[-1]), lambda _: NEVER)
        self._ctx.counts.ahead = counted

    def _pass_over_those_ahead(self, label: Hashable, times: Sequence[int], limit: int) -> int:
        """The newest time that counts."""
        ahead, now = [time for time in times if time > limit], self._ctx.now
        self._ahead.note(ahead)
        if len(ahead) < len(times):
            self._ahead.since.pop(label, None)
            return max(time for time in times if time <= limit)
        # A partition whose clock is steadily fast would hold all others back for ever.
        is_steady = self._ahead.since.setdefault(label, min(ahead)) <= now
        return now - (limit - now) if is_steady else ALWAYS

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
        time = int(self._active.get(partition.label, self._notes["started"]) + self._idle)
        return self._ctx.now + 1 if time <= self._ctx.now and partition.is_waking() else time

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
            self._asked_for = time
        known = self._ctx.event_time
        self._wanted = ALWAYS + 1 if known is None else self.next_edge(known)

    def expect(self, time: int) -> None:
        """Something is due at this event time, so silence may move event time that far."""
        notes = self._notes
        if time > notes["horizon"]:
            notes["horizon"] = time
        if self._idle is not None and (notes["tick"] or NEVER) > self._ctx.now + self._idle:
            self._tick_at(self._ctx.now + self._idle)

    def on_tick(self, time: int) -> None:
        if time != self._notes["tick"]:
            return  # A worker's, from before the state was gathered.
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
            known = ALWAYS if self._ctx.event_time is None else self._ctx.event_time
            if wake <= now and self._asked_for > known:
                # With workers, what is due fires a round later, so look again ever more rarely.
                wake = now + min(now - wake, self._idle)
            self._tick_at(max(wake, now + _LEAST_BETWEEN_TICKS))

    def _run_on(self, partitions: list[Partition], silence: int) -> int:
        """Move on with running time. Returns when to do so next."""
        assert self._idle is not None
        now, horizon = self._ctx.now, self._notes["horizon"]
        live = [each for each in partitions if each.status() != "ended"]
        reached = max(map(self._furthest, live), default=ALWAYS)
        if reached == ALWAYS:  # A backfill stands in for its side's live input until that begins.
            sides = {each.side for each in live}
            found = (self._furthest(each) for each in partitions if each.side in sides)
            reached = max(found, default=ALWAYS)
        silence += self._notes["silence"]
        if reached == ALWAYS:
            if not self._ahead.since:
                return now + max(silence, self._idle)
            self._advance(horizon if now >= horizon else ALWAYS)  # The clock must catch up first.
            return int(horizon)
        self._advance(max(reached, min(reached + silence, horizon)))
        due = min(
            time for time in (horizon, *(t.earliest() for t in self._due)) if time is not None
        )
        # Later steps hear of the time ever more rarely, until something is due here.
        return int(now + min(due - reached - silence, max(silence, self._idle)))

    def _furthest(self, partition: Partition) -> int:
        released = self._time_of(partition) if partition.timed else ALWAYS
        return max(ALWAYS, released, self._newest.get(partition.label, ALWAYS) - self._lateness)

    def _is_waiting(self) -> bool:
        known = self._ctx.event_time
        return bool(self._notes["horizon"] > (ALWAYS if known is None else known))

    def _tick_at(self, time: int | None) -> None:
        if self._notes["tick"] is not None:
            self._ticks.cancel(OWN, self._notes["tick"], TICK)
        self._notes["tick"] = time
        if time is not None:
            self._ticks.set(OWN, time, TICK)

    def on_checkpoint(self) -> None:
        self._notes["alive"] = self._ctx.now

    def on_start(self) -> None:
        """The time that the run was down is no silence, but that before it still counts."""
        notes = self._notes
        idle_from = max([notes["started"], *self._active.values()]) + (self._idle or 0)
        notes["silence"] += max(0, notes.get("alive", idle_from) - idle_from)
        notes["started"] = self._ctx.now
        if (time := notes.pop("go back to", None)) is not None:
            notes["horizon"] = time
            self._ctx.rewind(None if time == ALWAYS else time)
        self._active.clear()
        waits = self._idle is not None and self._is_waiting()
        self._tick_at(self._ctx.now + (self._idle or 0) if waits else None)

    def on_end(self) -> None:
        self._tick_at(None)
        self._newest.clear()
        self._active.clear()
        if self._ahead.on_end(reached := self._notes["horizon in time"]):
            self._notes["go back to"] = reached


def _behind(
    times: Sequence[int], newest: int, floor: int, lateness: int, limit: int
) -> dict[int, int]:
    """The rows that are behind event time as they come, and that time."""
    mark, behind = max(floor, newest - lateness), {}
    for index, time in enumerate(times):
        if time < mark:
            behind[index] = mark
        if newest < time <= limit:
            newest = time
            if time - lateness > mark:
                mark = time - lateness
    return behind
