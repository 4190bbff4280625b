"""Windows that go by the number of rows."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sp.context import OWN, StepContext
from sp.operators.time.intake import Rows
from sp.operators.windows.base import Window
from sp.operators.windows.contents import Group
from sp.operators.windows.grids import Grid
from sp.operators.windows.panes import Panes

if TYPE_CHECKING:
    import polars as pl


class Numbered(Window):
    """Bounds are plain numbers. What is left of each key is emitted when the input ends."""

    grouping: Grid

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self.panes = Panes(ctx, self.contents, self.spill, self.grouping)
        self.state, self._keys = ctx.slots("progress"), ctx.queues("keys")

    def bound(self, time: int) -> Any:
        return time

    def bounds(self, name: str, times: Sequence[int]) -> "pl.Series":
        import polars as pl

        return pl.Series(name, times, pl.Int64)

    def bounds_without_time(self) -> Any:
        return self.bounds("", []).dtype

    def remember(self, keys: list[Hashable]) -> None:
        self._keys.push_pages(OWN, keys)

    def _first(self, number: int) -> int:
        return max(self.grouping.first(number), self.grouping.duration)

    def admit(self, rows: Rows, full: list[tuple[Hashable, int]]) -> None:
        """Add rows whose times are their numbers, and close the windows of these keys and ends."""
        self.ctx.counts.held += len(rows.keys)
        if rows.keys:
            self.contents.add(rows, {})
            self.plan_early_results()
        if full:
            self.contents.settle()
            for key, end in full:
                self.panes.close(key, self.grouping.start(end), end)
            self.contents.send()

    def keep(self, groups: list[Group]) -> None:
        for key, number, _, _, partial in groups:
            self.panes.add(key, self._first(number), self.grouping.last(number), partial)
        if self.early is not None:
            self.mark_changed([(key, self._first(number)) for key, number, *_ in groups])

    def show(self, label: Any) -> None:
        key, end = label
        self.panes.show(key, end, end - self.grouping.period)

    def close_rest(self, key: Hashable) -> None:
        raise NotImplementedError

    def on_end(self) -> None:
        super().on_end()
        self.notes["ending"] = True
        self.ctx.call_again()

    def go_on(self) -> bool:
        if self.notes.get("ending"):
            for key in self._keys.pop(OWN) or ():
                self.close_rest(key)
            self.contents.send()
            self.notes["ending"] = self._keys.has(OWN)
        return bool(self.notes.get("ending"))


class Counted(Numbered):
    """A row's time is its number within its key."""

    kind = "window.count"

    def __init__(self, size: int, frequency: int, options: Mapping[str, Any]) -> None:
        super().__init__(None, options)
        self.grouping = Grid(frequency, size)

    def shape(self) -> Mapping[str, Any]:
        return {
            **super().shape(),
            "size": self.grouping.duration,
            "frequency": self.grouping.period,
        }

    def on_rows(self, rows: Rows) -> None:
        grid, touched = self.grouping, self.state.touched
        numbers, fresh, full, outside = [], [], [], set()
        for index, key in enumerate(rows.keys):
            slot, number = self.state.claim(key)
            if number is None:
                number = 0
                fresh.append(key)
            touched[slot] = number + 1
            numbers.append(number)
            if grid.last(number) <= number:
                outside.add(index)
            elif self._first(number) == number + 1:
                full.append((key, number + 1))
        self.remember(fresh)
        rows = rows._replace(times=numbers, earliest=0).without(outside)
        self.ctx.counts.filtered += len(outside)
        self.admit(rows, full)

    def close_rest(self, key: Hashable) -> None:
        """The next window is emitted short, if it has rows that no window has shown."""
        end = self._first(self.state.take(key))
        emit = self.panes.has_waiting(key, end)
        while self.panes.close(key, self.grouping.start(end), end, emit):
            end, emit = self.grouping.first(end), False
