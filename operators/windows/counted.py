"""Windows that go by the rows themselves: by their number, or by a function."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from sp import batches
from sp.context import OWN, StepContext
from sp.errors import DataError, PipelineError
from sp.operators.functions.inner import UsersFunction
from sp.operators.partials import absorb
from sp.operators.queues import Queues
from sp.operators.time.intake import Rows
from sp.operators.windows.base import Window
from sp.operators.windows.contents import Group
from sp.operators.windows.grids import Grid
from sp.operators.windows.panes import Panes

if TYPE_CHECKING:
    import polars as pl


class Numbered(Window):
    """Bounds are plain numbers. What is left of each key is emitted when the input ends."""

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self.state, self._keys = ctx.slots("progress"), Queues(ctx, "keys")

    def bound(self, time: int) -> Any:
        return time

    def bounds(self, name: str, times: Sequence[int]) -> "pl.Series":
        import polars as pl

        return pl.Series(name, times, pl.Int64)

    def remember(self, keys: list[Hashable]) -> None:
        self._keys.push_pages(OWN, keys)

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
    grouping: Grid

    def __init__(self, size: int, frequency: int, options: Mapping[str, Any]) -> None:
        super().__init__(None, options)
        self.grouping = Grid(frequency, size)

    def shape(self) -> Mapping[str, Any]:
        return {
            **super().shape(),
            "size": self.grouping.duration,
            "frequency": self.grouping.period,
        }

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._panes = Panes(ctx, self.contents)

    def _first(self, number: int) -> int:
        return max(self.grouping.first(number), self.grouping.duration)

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
        self.ctx.counts.held += len(rows.keys)
        if rows.keys:
            self.contents.add(rows, {})
            self.plan_early_results()
        if full:
            self.contents.settle()
            for key, end in full:
                self._panes.close(key, grid.start(end), end)
            self.contents.send()

    def keep(self, groups: list[Group]) -> None:
        for key, number, _, _, partial in groups:
            self._panes.add(key, self._first(number), self.grouping.last(number), partial)
        if self.early is not None:
            self.mark_changed([(key, self._first(number)) for key, number, *_ in groups])

    def show(self, label: Any) -> None:
        key, end = label
        self._panes.show(key, end, self.grouping, end - self.grouping.period)

    def close_rest(self, key: Hashable) -> None:
        """The next window is emitted short, if it has rows that no window has shown."""
        end = self._first(self.state.take(key))
        emit = self._panes.has_waiting(key, end)
        while self._panes.close(key, self.grouping.start(end), end, emit):
            end, emit = self.grouping.first(end), False


class Triggered(Numbered):
    kind = "window.global_window"
    grouping = Grid(1, 1)

    def __init__(self, trigger: Any, options: Mapping[str, Any]) -> None:
        own: Any = {name: options[name] for name in ("state", "params") if name in options}
        self._trigger = UsersFunction(self.kind, trigger, own, extra=("buffered", "offset"))
        super().__init__(None, options)
        self.subject = self._trigger.subject
        if self._trigger.is_async:
            raise PipelineError("a window's trigger is a plain function")

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._trigger = self._trigger.opened(ctx)

    def on_rows(self, rows: Rows) -> None:
        members: dict[Hashable, list[int]] = {}
        for index, key in enumerate(rows.keys):
            members.setdefault(key, []).append(index)
        for key, indices in members.items():
            data = batches.take(rows.data, indices)
            md = rows.md if self.key is None else {**rows.md, "key": key}
            number, before = self.state.get(key) or (0, None)
            try:
                cuts = self._cuts(data, md, before)
            except Exception as error:
                self.ctx.fail(error, data, md)
                continue
            self.ctx.counts.held += len(indices)
            self.contents.add(Rows(data, md, [key] * len(indices), [0] * len(indices), 0, 0), {})
            self.contents.settle()
            if cuts:
                sizes = [stop - start for start, stop in pairwise([0, *cuts])]
                found, rest = self.chunks.cut(self.state.get(key)[1], sizes)
                self.state.set(key, (number + len(found), rest))
                for step, batch in enumerate(found):
                    self.ctx.emit(batch, self.describe(key, number + step))

    def _cuts(self, data: Any, md: dict[str, Any], before: Any) -> list[int]:
        """Places among all of the key's waiting rows."""
        params, offset, buffered = self._trigger.params, before[0][1] if before else 0, None
        if "buffered" in params:
            buffered = batches.join([self.chunks.load(before)[3], data]) if before else data
        call = self._trigger.for_batch(md, "buffered", "offset", "data")
        answer = call(buffered, offset, batches.snapshot(data))
        shift = 0 if {"buffered", "offset"} & set(params) else offset
        places = [] if answer is None else list(answer)
        if not all(hasattr(at, "__index__") and type(at) is not bool for at in places):
            raise DataError(f"{self.subject} must return the places to cut at, not {answer!r:.60}")
        cuts = sorted({int(at) + shift for at in places} - {0})
        if cuts and not shift <= cuts[0] <= cuts[-1] <= offset + len(data):
            raise DataError(f"{self.subject} gave a place outside its rows: {places!r:.60}")
        return cuts

    def keep(self, groups: list[Group]) -> None:
        for key, _, _, _, partial in groups:
            if (entry := self.state.get(key)) is None:
                self.remember([key])
            number, before = entry or (0, None)
            self.state.set(
                key, (number, absorb(self.contents.merge, before, partial) if before else partial)
            )

    def close_rest(self, key: Hashable) -> None:
        number, partial = self.state.take(key)
        if partial is not None:
            self.contents.emit(key, number, number + 1, partial, True)
            self.contents.release(partial)
