"""Windows on a grid of event time or of the clock: tumbling, sliding and timer."""

from collections.abc import Hashable, Mapping
from operator import itemgetter
from typing import Any

from sp import batches
from sp.clock import ALWAYS, NEVER
from sp.context import OWN, StepContext
from sp.errors import PipelineError
from sp.operators.queues import Queues
from sp.operators.time.intake import Rows
from sp.operators.time.timing import Timing, row_count
from sp.operators.windows.base import TimeWindow
from sp.operators.windows.contents import Group, Pin
from sp.operators.windows.grids import Grid
from sp.operators.windows.panes import Panes

_SETTLE = "settle"


class Periodic(TimeWindow):
    """There is one timer for each end. Its keys are closed a page at a time, in the order seen."""

    grouping: Grid

    def __init__(
        self, kind: str, grid: Grid, timing: Timing | None, options: Mapping[str, Any]
    ) -> None:
        self._kind, self.grouping = kind, grid
        self.emits_empty = not options.get("skip_empty_windows", True)
        super().__init__(timing, options)
        trigger = options.get("count_trigger")
        self.trigger = None if trigger is None else row_count(trigger, "count_trigger")

    @property
    def kind(self) -> str:
        return f"window.{self._kind}"

    def use_key(self, key: Any) -> None:
        super().use_key(key)
        if self.emits_empty and key is not None:
            raise PipelineError(
                "skip_empty_windows=False cannot go with a key, as keys may never stop coming; "
                "sp.silence reports a key that has gone quiet"
            )

    def shape(self) -> Mapping[str, Any]:
        lengths = {"period in ns": self.grouping.period, "duration in ns": self.grouping.duration}
        return {**super().shape(), **lengths, "count_trigger is set": self.trigger is not None}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self.panes = Panes(ctx, self.contents)
        #: By window, its keys: those that had rows in the window before, and those with new panes.
        self._carried, self._fresh = Queues(ctx, "carried"), Queues(ctx, "fresh")
        self.ends = self.clock if self.timing is None else ctx.timers("event time")
        self.notes.setdefault("closed", ALWAYS)
        self._planned = NEVER

    def admit(self, rows: Rows, pins: dict[int, Pin], dropped: set[int]) -> None:
        grid = self.grouping
        if grid.has_gaps:
            outside = {at for at, time in enumerate(rows.times) if grid.last(time) <= time}
            self.ctx.counts.filtered += len(outside)
            dropped |= outside
        if dropped:
            kept = (at for at in range(len(rows.keys)) if at not in dropped)
            pins = {place: pins[at] for place, at in enumerate(kept) if at in pins}
            rows = rows.without(dropped)
            if not rows.keys:
                return
        self.ctx.counts.held += len(rows.keys) - len(pins)
        if self.trigger is not None:
            self.contents.add(*self._in_each_window(rows, pins))
            self.contents.settle()
            return
        end = grid.first(rows.earliest)
        if pins:
            end = min(
                pins[at].first if at in pins else grid.first(t) for at, t in enumerate(rows.times)
            )
        if end < self._planned:
            self._plan_to_settle(end)
        self.contents.add(rows, pins)
        self.plan_early_results()

    def _plan_to_settle(self, end: int) -> None:
        """Rows may still be in memory when their first window ends."""
        if self._planned != NEVER:
            self.ends.cancel(OWN, self._planned, _SETTLE)
        self._planned = end
        if end != NEVER:
            self.ends.set(OWN, end, _SETTLE)

    def _in_each_window(self, rows: Rows, pins: dict[int, Pin]) -> tuple[Rows, dict[int, Pin]]:
        """Each window gives up its rows at its own pace, so it needs a copy of its own."""
        grid, sources, own = self.grouping, list[int](), dict[int, Pin]()
        for index, time in enumerate(rows.times):
            end, last, held = pins.get(index) or (grid.first(time), grid.last(time), True)
            while end <= last:
                own[len(sources)] = Pin(end, end, held and end == last)
                sources.append(index)
                end = grid.first(end)
        keys, times = [rows.keys[at] for at in sources], [rows.times[at] for at in sources]
        return rows._replace(data=batches.take(rows.data, sources), keys=keys, times=times), own

    def keep(self, groups: list[Group]) -> None:
        grid, add = self.grouping, self.panes.add
        fresh: dict[int, list[Hashable]] = {}
        changed = []
        for key, time, _, pin, partial in groups:
            first, last = (grid.first(time), grid.last(time)) if pin is None else pin[:2]
            if add(key, first, last, partial):
                fresh.setdefault(first, []).append(key)
            if self.early is not None or self.trigger is not None:
                changed.append((key, first))
        for end, keys in fresh.items():
            self._fresh.push_pages(end, keys)
            self.ends.set(OWN, end)
        if self.trigger is not None:
            for key, end in dict.fromkeys(changed):
                self._emit_full_parts(key, end, self.trigger)
        elif grid.duration > grid.period:  # Each key's newest is enough, and each costs a search.
            self.mark_changed(list(dict(sorted(changed, key=itemgetter(1))).items()))
        else:
            self.mark_changed(changed)
        self._plan_to_settle(NEVER)

    def _emit_full_parts(self, key: Hashable, end: int, size: int) -> None:
        panes = self.panes.own(key, end)
        if full := panes[end][0][1] // size:
            found, panes[end] = self.chunks.cut(panes[end], [size] * full)
            for batch in found:
                self.ctx.emit(
                    batch, {**self.describe(key, self.grouping.start(end)), "partial": True}
                )

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        if self._planned <= time:
            self.contents.settle()
        if tag == _SETTLE or time <= self.notes["closed"]:
            return
        self.notes["closed"] = time
        if self.emits_empty:
            if not (self._carried.has(time) or self._fresh.has(time)):
                self.contents.emit(None, self.grouping.start(time), time, None, True)
            self.plan_empty(self.grouping.first(time))
        if self._close_page():
            self.ctx.call_again()

    def plan_empty(self, end: int) -> None:
        raise NotImplementedError

    def go_on(self) -> bool:
        return self._close_page()

    def _close_page(self) -> bool:
        if (end := self.notes["closed"]) == ALWAYS:
            return False
        start, following, panes = self.grouping.start(end), self.grouping.first(end), self.panes
        keys = self._carried.pop(end)
        if keys is None:  # A key that was carried too has no panes waiting any more.
            keys = [key for key in self._fresh.pop(end) or () if panes.has_waiting(key, end)]
        if going_on := [key for key in keys if panes.close(key, start, end)]:
            self._carried.push(following, going_on)
            self.ends.set(OWN, following)
        return self._carried.has(end) or self._fresh.has(end)

    def show(self, label: Any) -> None:
        self.panes.show(label[0], label[1], self.grouping, self.notes["closed"])


class OnEventTime(Periodic):
    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self.progress.next_edge = self.grouping.first
        self._empty_ends = ctx.timers("expiry")

    def on_rows(self, rows: Rows) -> None:
        grid, late = self.grouping, []
        pins: dict[int, Pin] = {}
        dropped: set[int] = set()
        for index, mark in sorted(self.progress.observe(rows, grid.first).items()):
            time = rows.times[index]
            if grid.first(time) <= min(mark, last := grid.last(time)):
                late.append(index)
                if mark >= last:
                    dropped.add(index)
                else:
                    pins[index] = Pin(grid.first(mark), last, False)
        self.send_late(rows, late)
        self.admit(rows, pins, dropped)

    def plan_empty(self, end: int) -> None:
        # At the end of the input, one row from a wrong clock must not cost years of empty windows.
        ahead = self.timing and self.timing.ahead
        if self.ctx.bounded or ahead is None or self.grouping.start(end) <= self.ctx.now + ahead:
            self._empty_ends.set(OWN, end)
            self.notes["empty"] = end

    def due_by(self, time: int) -> int:
        return self.grouping.last(time)

    def on_start(self) -> None:
        super().on_start()
        time = self.ctx.event_time
        self.notes["closed"] = min(self.notes["closed"], ALWAYS if time is None else time)

    def output_time(self, time: int) -> int:
        return self.grouping.start(self.grouping.first(time))

    def on_end(self) -> None:
        super().on_end()
        if (end := self.notes.pop("empty", None)) is not None:
            self._empty_ends.cancel(OWN, end)


class OnClock(Periodic):
    """A row's time is when it arrived."""

    def on_start(self) -> None:
        self.notes["ending"] = False
        if self.emits_empty:
            self.plan_empty(self.grouping.first(self._now()))

    def _now(self) -> int:
        return max(self.ctx.now, int(self.notes["closed"]))  # The clock may be set back.

    def on_rows(self, rows: Rows) -> None:
        now = self._now()
        self.admit(rows._replace(times=[now] * len(rows.keys), earliest=now, latest=now), {}, set())

    def plan_empty(self, end: int) -> None:
        if not self.notes.get("ending"):
            self.ends.set(OWN, end)

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        super().on_due(key, time, tag)
        self.contents.send()

    def go_on(self) -> bool:
        more = super().go_on()
        self.contents.send()
        if not more and self.notes.get("ending") and (timer := self.ends.pop(NEVER)):
            self.on_due(*timer)
            return True
        return more

    def on_end(self) -> None:
        super().on_end()
        self.notes["ending"] = True
        self.ctx.call_again()
