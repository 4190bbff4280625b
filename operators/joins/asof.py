"""`sp.join.asof`."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal, Unpack

from sp.context import ABSENT, StepContext
from sp.operators.functions.keys import Key
from sp.operators.joins.base import LEFT, RIGHT, Join, JoinOptions
from sp.operators.time.intake import Rows
from sp.operators.time.keyed import refuse_unknown
from sp.operators.time.timing import TimeColumn, TimeOptions, optional_duration, timing
from sp.pipeline import Chainable
from sp.units import Duration


class TimeJoinOptions(JoinOptions, TimeOptions, total=False):
    right_time_column: TimeColumn | None


class AsOf(Join):
    """Rows of both sides wait until event time has passed them, and are then taken in order."""

    kind = "join.asof"
    tolerance: int | None

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "tolerance in ns": self.tolerance}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        #: Each key's latest right row, after its time.
        self._latest = ctx.slots("latest", pickle=self.pickle)
        self._ordered, self._expiry = ctx.timers("event time"), ctx.timers("expiry")

    def on_rows(self, rows: Rows) -> None:
        self._hold(rows, LEFT)

    def on_right_rows(self, rows: Rows) -> None:
        self._hold(rows, RIGHT)

    def _hold(self, rows: Rows, side: int) -> None:
        rows = self.in_time(rows)
        by_time: dict[int, list[Any]] = {}
        for key, time, record in zip(rows.keys, rows.times, self.records(rows, side), strict=True):
            by_time.setdefault(time, []).append((key, record))
        for time, found in by_time.items():
            # Of rows with one time, the right ones come first.
            self._ordered.post(time + 1, (side, found), rank=side == LEFT, pickle=self.pickle)
        self.ctx.counts.held += len(rows.keys)
        self.progress.expect(self._useless_from(rows.latest) - (self.tolerance is None))

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        if tag is None:
            self._expire(key, time)
            return
        side, found = tag
        self.ctx.counts.held -= len(found)
        for key, record in found:
            (self._match if side == LEFT else self._keep)(key, time - 1, record)

    def _match(self, key: Hashable, time: int, left: Any) -> None:
        latest = self._latest.peek(key)
        if latest is not ABSENT and (self.tolerance is None or time - latest[0] <= self.tolerance):
            self.pair(left, latest[1])
        elif self.how == "left":
            self.pair(left, None)
        else:
            self.ctx.counts.filtered += 1

    def _keep(self, key: Hashable, time: int, right: Any) -> None:
        if not self.matchable(key):
            self.ctx.counts.filtered += 1
            return
        if self.tolerance is not None and self._latest.peek(key) is ABSENT:
            self._expiry.set(key, self._useless_from(time))
        self._latest.set(key, (time, right))

    def _useless_from(self, time: int) -> int:
        """A left row is taken just after its own time."""
        return time + (self.tolerance or 0) + 2

    def _expire(self, key: Hashable, time: int) -> None:
        if (due := self._useless_from(self._latest.peek(key)[0])) > time:
            self._expiry.set(key, due)
        else:
            self._latest.delete(key)


def asof(
    right: Chainable,
    time_column: TimeColumn,
    *,
    key: Key | None = None,
    tolerance: Duration | None = None,
    how: Literal["left", "inner"] = "left",
    **options: Unpack[TimeJoinOptions],
) -> AsOf:
    """Join each record to the last `right` row of its key that is no later than it.

    With `tolerance`, a row that is older than that does not match, and is forgotten.

    >>> quotes = sp.read.from_iterable([{"t": 1, "bid": 5}, {"t": 4, "bid": 6}], name="quotes")
    >>> priced = sp.read.from_iterable([{"t": 3}]) | sp.join.asof(quotes, "t", time_unit="s")
    >>> sp.run(priced | sp.write.to_variable("out")).variables["out"]
    [{'t': 3, 't_right': 1, 'bid': 5}]
    """
    refuse_unknown("join.asof", options, TimeJoinOptions)
    step = AsOf(right, key, how, ("left", "inner"), timing(time_column, options), options)
    step.tolerance, step.subject = (
        optional_duration(tolerance, "tolerance"),
        step.key_described or "",
    )
    return step
