"""`sp.join.interval`."""

from collections.abc import Hashable, Iterator, Mapping
from operator import itemgetter
from typing import Any, Unpack

from sp.context import StepContext
from sp.errors import PipelineError
from sp.operators.functions.keys import Key
from sp.operators.joins.asof import TimeJoinOptions
from sp.operators.joins.base import How, Join
from sp.operators.joins.layout import LEFT, RIGHT
from sp.operators.time.intake import Rows
from sp.operators.time.timing import TimeColumn, timing
from sp.pipeline import Chainable
from sp.sharing import Divide, by_value
from sp.units import Duration, nanoseconds

#: A row's subkey is its time, then its number.
NUMBER_BITS = 56
_PAGE = 256


class Interval(Join):
    """A row is joined as it comes, and kept until no row that it could match can be in time."""

    kind = "join.interval"
    #: For each side, how far before and after its rows the other side's may be.
    reach: list[tuple[int, int]]

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "before and after in ns": list(self.reach[LEFT])}

    def dividers(self) -> Mapping[str, Divide]:
        return {"posted": by_value(itemgetter(1))}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        #: For each side, by key: each row, and whether it is still owed an unmatched output.
        self._rows = ctx.buffers("left"), ctx.buffers("right")
        #: How many rows each side has for a key, which saves most searches of the store.
        self._sizes = ctx.slots("left sizes", initial=0), ctx.slots("right sizes", initial=0)
        self._ends = ctx.timers("event time")

    def on_rows(self, rows: Rows) -> None:
        self._take(rows, LEFT)

    def on_right_rows(self, rows: Rows) -> None:
        self._take(rows, RIGHT)

    def _take(self, rows: Rows, side: int) -> None:
        rows, (before, after), notes = self.in_time(rows), self.reach[side], self.ctx.notes
        for key, time, record in zip(rows.keys, rows.times, self.records(rows, side), strict=True):
            unmatched = True
            for other in self._matches(1 - side, key, time - before, time + after):
                self.pair(*((record, other) if side == LEFT else (other, record)))
                unmatched = False
            notes["rows"] = number = notes.get("rows", 0) + 1
            subkey = (time << NUMBER_BITS) + number
            self._rows[side].put(key, subkey, (record, unmatched), self.pickle)
            self._sizes[side].set(key, self._sizes[side].get(key) + 1)
            self._ends.post(time + after + 1, (side, key, subkey))
            self.ctx.counts.held += unmatched
        self.flush()

    def _matches(self, side: int, key: Hashable, low: int, high: int) -> Iterator[Any]:
        if not (self.matchable(key) and self._sizes[side].get(key)):
            return
        start, stop = low << NUMBER_BITS, (high + 1) << NUMBER_BITS
        while True:
            page = self._rows[side].scan(key, start, stop, _PAGE)
            for subkey, (record, unmatched) in page:
                if unmatched:
                    self._rows[side].put(key, subkey, (record, False), self.pickle)
                    self.ctx.counts.held -= 1
                yield record
            if len(page) < _PAGE:
                return
            start = page[-1][0] + 1

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        side, key, subkey = tag
        record, unmatched = self._rows[side].get(key, subkey)
        self._rows[side].delete(key, subkey)
        if left := self._sizes[side].get(key) - 1:
            self._sizes[side].set(key, left)
        else:
            self._sizes[side].delete(key)
        if unmatched:
            self.ctx.counts.held -= 1
            self.pair_with_nothing(record, side)

    def due_by(self, time: int) -> int:
        return time + max(self.reach[LEFT]) + 1

    def output_time(self, time: int) -> int:
        return time - max(self.reach[LEFT])


def interval(
    right: Chainable,
    time_column: TimeColumn,
    within: Duration | None = None,
    *,
    before: Duration | None = None,
    after: Duration | None = None,
    key: Key | None = None,
    how: How = "inner",
    **options: Unpack[TimeJoinOptions],
) -> Interval:
    """Join each record to every `right` row of its key from `before` it to `after` it, inclusive.

    `within` sets both. An outer join emits a row without a match once event time has ruled one out.
    """
    if (within is None) == (before is None and after is None):
        raise PipelineError("sp.join.interval takes either within, or before= and after=")
    back, forward = (
        nanoseconds(next(each for each in (own, within, "0s") if each is not None), option)
        for own, option in ((before, "before"), (after, "after"))
    )
    step = Interval(right, key, how, timing(time_column, options), options)
    step.reach, step.subject = [(back, forward), (forward, back)], step.key_described or ""
    return step
