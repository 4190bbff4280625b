"""Windows on a grid of event time or of the clock: tumbling, sliding and timer."""

from collections.abc import Hashable, Mapping
from operator import itemgetter
from typing import Any

from sp import batches
from sp.clock import ALWAYS, NEVER
from sp.context import OWN, PAGE, StepContext
from sp.errors import PipelineError
from sp.operators.options import whole
from sp.operators.time.intake import Rows
from sp.operators.time.timing import Timing
from sp.operators.windows.base import TimeWindow
from sp.operators.windows.contents import Group, Pin
from sp.operators.windows.grids import Grid
from sp.operators.windows.panes import Panes
from sp.operators.windows.recent import ByLast, Recent
from sp.sharing import Feed, Sharing

_SETTLE = "settle"
_MOST_RECENT = 1 << 13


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
        self.trigger = None if trigger is None else whole(trigger, "count_trigger")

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

    def sharing(self, feed: Feed) -> Sharing | str:
        return "it emits empty windows" if self.emits_empty else super().sharing(feed)

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self.panes = Panes(ctx, self.contents, self.spill, self.grouping)
        self._recent = Recent(self.contents.merge)
        #: By window, its keys: those that had rows in the window before, and those with new panes.
        self._carried, self._fresh = ctx.queues("carried"), ctx.queues("fresh")
        self.ends = self.clock if self.timing is None else ctx.timers("event time")
        closed, due = self.notes.setdefault("closed", ALWAYS), self.ends.earliest()
        if due is not None and due <= closed and not self.emits_empty:
            self.notes["closed"] = due - 1  # The state is that of workers, of which one was behind.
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
        grid, add, changed = self.grouping, self._recent.add, []
        known = set(self._recent.windows)
        needs_state = self.early is not None or self.trigger is not None
        for key, time, _, pin, partial in groups:
            first, last = (grid.first(time), grid.last(time)) if pin is None else pin[:2]
            add(key, first, last, partial)
            if needs_state:
                changed.append((key, first))
        for end in self._recent.windows.keys() - known:
            self.ends.set(OWN, end)
        if needs_state or len(self._recent) > _MOST_RECENT:
            self._store(*self._recent.windows)
        if self.trigger is not None:
            for key, end in dict.fromkeys(changed):
                self._emit_full_parts(key, end, self.trigger)
        elif grid.duration > grid.period:  # Each key's newest is enough, and each costs a search.
            self.mark_changed(list(dict(sorted(changed, key=itemgetter(1))).items()))
        else:
            self.mark_changed(changed)
        self._plan_to_settle(NEVER)

    def _store(self, *ends: int) -> None:
        """Move these windows' recent panes to state."""
        add = self.panes.add
        for end in ends:
            fresh = [
                key
                for key, panes in self._recent.windows.pop(end, {}).values()
                for last, partial in panes.items()
                if add(key, end, last, partial)
            ]
            self._fresh.push_pages(end, fresh)

    def flush(self) -> None:
        super().flush()
        self._store(*self._recent.windows)
        if self._has_keys(end := self.notes["closed"]):
            self.ends.set(OWN, end)  # Other workers may be at other windows: see `open`.

    def _emit_full_parts(self, key: Hashable, end: int, size: int) -> None:
        panes = self.panes.own(key, end)
        if full := panes[end][0][1] // size:
            found, panes[end] = self.chunks.cut(key, panes[end], [size] * full)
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
            if not self._has_keys(time):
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
        taken, following = self._take_page(end), self.grouping.first(end)
        if going_on := self.panes.close_all(taken, self.grouping.start(end), end):
            self._carried.push(following, going_on)
            self.ends.set(OWN, following)
        return self._has_keys(end)

    def _take_page(self, end: int) -> list[tuple[Hashable, ByLast]]:
        """The next keys to close, each with the panes that wait under this window."""
        carried = self._carried.pop(end)
        if not self._fresh.has(end):
            recent = self._recent
            return recent.take(carried, end) if carried else recent.take_first(PAGE, end)
        self._store(end)
        taken = [(key, self.panes.take(key, end)) for key in carried or self._fresh.pop(end)]
        # A key that was carried too has no panes waiting any more.
        return taken if carried else [(key, panes) for key, panes in taken if panes]

    def _has_keys(self, end: int) -> bool:
        return self._carried.has(end) or self._fresh.has(end) or end in self._recent.windows

    def show(self, label: Any) -> None:
        self.panes.show(label[0], label[1], self.notes["closed"])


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
