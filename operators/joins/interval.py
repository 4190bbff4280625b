"""`sp.join.interval`."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain
from operator import itemgetter
from typing import Any, Unpack

from sp.context import StepContext
from sp.errors import PipelineError
from sp.operators.functions.keys import Key
from sp.operators.joins.asof import TimeJoinOptions, divide_posted
from sp.operators.joins.base import How, Join
from sp.operators.joins.layout import LEFT, RIGHT
from sp.operators.time.intake import Rows
from sp.operators.time.timing import TimeColumn, timing
from sp.pipeline import Chainable
from sp.sharing import Divide
from sp.units import Duration, nanoseconds

#: A row's subkey is its time, its number and a bit that says whether it has had a match.
NUMBER_BITS, _MATCHED = 56, 1
_PAGE = 256
#: A row's key, and its subkey without that bit.
Place = tuple[Hashable, int]


class Interval(Join):
    """A row is joined as it comes, and kept until no row that it could match can be in time."""

    kind = "join.interval"
    #: For each side, how far before and after its rows the other side's may be.
    reach: list[tuple[int, int]]

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "before and after in ns": list(self.reach[LEFT])}

    def dividers(self) -> Mapping[str, Divide]:
        return {"posted": divide_posted}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        #: For each side, by key: its rows.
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
        by_end: dict[int, list[Place]] = {}
        found = zip(rows.keys, rows.times, self.records(rows, side), strict=True)
        for key, time, record in found:
            is_matched = False
            for other in self._matches(1 - side, key, time - before, time + after):
                self.pair(*((record, other) if side == LEFT else (other, record)))
                is_matched = True
            notes["rows"] = number = notes.get("rows", 0) + 1
            subkey = (time << NUMBER_BITS) + 2 * number
            self._rows[side].put(key, subkey + is_matched, record, self.pickle)
            by_end.setdefault(time + after + 1, []).append((key, subkey))
            self.ctx.counts.held += not is_matched
        self._resize(side, chain.from_iterable(by_end.values()), 1)
        for end, places in by_end.items():
            for first in range(0, len(places), _PAGE):
                self._ends.post(end, (side, places[first : first + _PAGE]))
        self.flush()

    def _resize(self, side: int, places: Iterable[Place], sign: int) -> None:
        sizes = self._sizes[side]
        for key, count in Counter(map(itemgetter(0), places)).items():
            if size := sizes.get(key) + sign * count:
                sizes.set(key, size)
            else:
                sizes.delete(key)

    def _matches(self, side: int, key: Hashable, low: int, high: int) -> Iterator[Any]:
        if not (self.matchable(key) and self._sizes[side].get(key)):
            return
        kept, start, stop = self._rows[side], low << NUMBER_BITS, (high + 1) << NUMBER_BITS
        while True:
            page = kept.scan(key, start, stop, _PAGE)
            for subkey, record in page:
                if not subkey & _MATCHED:
                    kept.delete(key, subkey)
                    kept.put(key, subkey | _MATCHED, record, self.pickle)
                    self.ctx.counts.held -= 1
                yield record
            if len(page) < _PAGE:
                return
            start = (page[-1][0] | _MATCHED) + 1

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        side, ended = tag
        kept = self._rows[side]
        self._resize(side, ended, -1)
        for (key, subkey), is_unmatched in zip(ended, kept.have(ended), strict=True):
            record = kept.get(key, subkey) if is_unmatched and self.is_outer[side] else None
            kept.delete(key, subkey if is_unmatched else subkey | _MATCHED)
            if is_unmatched:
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
