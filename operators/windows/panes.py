"""The state of windows on a grid. A row is kept once, however many windows it is in."""

from collections.abc import Hashable, Iterable
from typing import Any

from sp.context import ABSENT, StepContext
from sp.operators.bag_slider import slider_for
from sp.operators.partials import Partial, absorb, total_of
from sp.operators.spill import Spill
from sp.operators.windows.contents import Contents
from sp.operators.windows.grids import Grid
from sp.operators.windows.recent import ByLast


class Panes:
    """A pane is a key's rows that have the same first and last window.

    It waits under its first window. When that closes, it joins its key's run, until its last does.
    """

    def __init__(self, ctx: StepContext, contents: Contents, spill: Spill, grid: Grid) -> None:
        self._spill = spill
        self._grid, self._overlaps = grid, grid.duration > grid.period
        self._contents, self._merge = contents, contents.merge
        #: By key and first window, a partial for each last window.
        self._waiting = ctx.slots("panes")
        self._runs = ctx.slots("runs")
        self._slider = slider_for(ctx, contents.merge, contents.bags)

    def add(self, key: Hashable, first: int, last: int, partial: Partial) -> bool:
        """Says whether this is the key's first pane to wait under that window."""
        slot, panes = self._waiting.claim((key, first))
        if panes is None:
            self._waiting.touched[slot] = {last: self._spill.shed(key, partial)}
            return True
        before = panes.get(last)  # Also `None` if `count_trigger` has emitted all of its rows.
        total = partial if before is None else absorb(self._merge, before, partial)
        panes[last] = self._spill.shed(key, total)
        return False

    def has_waiting(self, key: Hashable, end: int) -> bool:
        return self._waiting.peek((key, end)) is not ABSENT

    def own(self, key: Hashable, end: int) -> dict[int, Any]:
        """The panes that wait under a window, to be changed in place."""
        panes: dict[int, Any] = self._waiting.get((key, end))
        return panes

    def take(self, key: Hashable, end: int) -> ByLast:
        """Remove the panes that wait under a window."""
        if (panes := self._waiting.take((key, end))) is ABSENT:
            return {}
        return {
            last: each and self._spill.whole(key, each, remove=True) for last, each in panes.items()
        }

    def close(self, key: Hashable, start: int, end: int, emit: bool = True) -> bool:
        """Emit a key's window, if it has rows. Says whether some are in the next window too."""
        return bool(self.close_all([(key, self.take(key, end))], start, end, emit))

    def close_all(
        self, taken: Iterable[tuple[Hashable, ByLast]], start: int, end: int, emit: bool = True
    ) -> list[Hashable]:
        """As `close`, given the keys' waiting panes. Returns the keys that go on."""
        contents, slider, runs, going_on = self._contents, self._slider, self._runs, []
        for key, panes in taken:
            run = runs.get(key) if self._overlaps else None
            if run is None and len(panes) == 1 and end in panes:
                if emit:
                    contents.emit(key, start, end, panes[end], True)
                if panes[end] is not None:
                    contents.release(panes[end])
                continue
            is_new = run is None
            if fill := contents.fill:
                panes = {last: (fill(small), bags) for last, (small, bags) in panes.items()}
                if run is not None:
                    slider.fill(key, run, fill)
            for last in sorted(panes):
                run = slider.push(key, run, last, panes[last])
            if run is None:
                continue
            if emit:
                contents.emit(key, start, end, slider.total(key, run), True)
            for partial in slider.evict(key, run, end):
                contents.release(partial)
            if slider.is_empty(run):
                runs.delete(key)
                continue
            going_on.append(key)
            if is_new:
                runs.set(key, run)
        return going_on

    def show(self, key: Hashable, end: int, closed: int) -> None:
        """Emit what an open window has so far."""
        if not self.has_waiting(key, end):
            return
        grid = self._grid
        run, start = self._runs.peek(key), grid.start(end)
        first, partials = max(start, closed), []
        while (first := grid.first(first)) <= end:
            if (panes := self._waiting.peek((key, first))) is not ABSENT:
                lasting = (partial for last, partial in panes.items() if last >= end)
                partials += [self._spill.whole(key, each, remove=False) for each in lasting]

        def emit(total: Partial | None) -> None:
            self._contents.emit(key, start, end, total, False)

        if run is ABSENT:
            emit(total_of(self._merge, partials))
        else:
            self._slider.look_ahead(key, run, end, partials, emit)
