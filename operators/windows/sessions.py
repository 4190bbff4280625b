"""Session windows."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Mapping
from operator import itemgetter
from typing import Any

from sp.clock import NEVER
from sp.context import ABSENT, OWN, StepContext
from sp.operators.partials import Partial, absorb
from sp.operators.time.intake import Rows
from sp.operators.time.timing import Timing
from sp.operators.windows.base import TimeWindow
from sp.operators.windows.contents import Group
from sp.sharing import Divide, by_item, by_label

_START, _END = itemgetter(0), itemgetter(1)
_MOST_OPEN = 32


class Sessions(TimeWindow):
    """A key's timer stays where it is while its first session grows, and moves on when it fires."""

    kind = "window.session"
    grouping: int

    def __init__(self, gap: int, timing: Timing, options: Mapping[str, Any]) -> None:
        super().__init__(timing, options)
        self.grouping = gap

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "gap in ns": self.grouping}

    def dividers(self) -> Mapping[str, Divide]:
        marked = by_label(lambda key: key)
        return {**super().dividers(), "marked": marked, "changed": by_item(lambda key: key)}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        #: For each key, the key as it was given, its timer's time, and its sessions in order.
        self._open = ctx.slots("sessions")
        self._ends = ctx.timers("event time")
        self._planned = NEVER

    def on_rows(self, rows: Rows) -> None:
        rows = self.in_time(rows)
        if not rows.keys:
            return
        if (end := rows.earliest + self.grouping - 1) < self._planned:
            self._planned = end  # The rows must be in state before any session of theirs ends.
            self._ends.set(OWN, end)
        self.ctx.counts.held += len(rows.keys)
        self.contents.add(rows, {})
        self.plan_early_results()

    def due_by(self, time: int) -> int:
        return time + self.grouping

    def keep(self, groups: list[Group]) -> None:
        for key, start, latest, _, partial in groups:
            entry = self._open.get(key)
            if entry is not None and len(entry[2]) >= _MOST_OPEN:
                # As in an unsorted file. The rest wait in the store, which puts them in order.
                self._ends.post(start, (key, latest, partial))
            else:
                self._join(key, start, latest, partial)
        if self.early is not None:
            self.mark_changed([group[0] for group in groups])
        if self._planned != NEVER:
            self._ends.cancel(OWN, self._planned)
            self._planned = NEVER

    def _join(self, key: Hashable, start: int, latest: int, partial: Partial) -> None:
        entry = self._open.get(key) or [key, NEVER, []]
        sessions, end = entry[2], latest + self.grouping
        low, high = bisect_right(sessions, start, key=_END), bisect_left(sessions, end, key=_START)
        if touched := sessions[low:high]:
            start, end = min(start, touched[0][0]), max(end, touched[-1][1])
        for session in touched:
            partial = absorb(self.contents.merge, session[2], partial)
        sessions[low:high] = [(start, end, self.spill.shed(key, partial), True)]
        self._save(entry)

    def _save(self, entry: list[Any]) -> None:
        key, timer, sessions = entry
        if sessions and sessions[0][1] < timer:
            if timer != NEVER:
                self._ends.cancel(key, timer)
            entry[1] = sessions[0][1]
            self._ends.set(key, entry[1])
        self._open.set(key, entry if sessions else ABSENT)

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        if tag is not None:
            self._join(tag[0], time, tag[1], tag[2])
            return
        if key is OWN:
            self.contents.settle()
            return
        if self.contents.earliest < time:  # Its rows may make this session longer.
            self._ends.set(key, time)
            self.contents.settle()
            return
        if (entry := self._open.get(key)) is None or entry[1] != time:
            return
        entry[1] = NEVER
        if entry[2][0][1] <= time:
            start, end, partial, _ = entry[2].pop(0)
            self.contents.emit(
                entry[0], start, end, self.spill.whole(key, partial, remove=True), True
            )
            self.contents.release(partial)
        self._save(entry)

    def show(self, label: Any) -> None:
        key, _, sessions = self._open.get(label) or (None, None, list[Any]())
        for at, (start, end, partial, changed) in enumerate(sessions):
            if changed:
                sessions[at] = start, end, partial, False
                self.contents.emit(
                    key, start, end, self.spill.whole(key, partial, remove=False), False
                )

    def output_time(self, time: int) -> int:
        """True of each session's end and last row. Its start may be any time before."""
        return time - self.grouping
