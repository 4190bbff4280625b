"""`sp.join.asof`."""

from collections.abc import Hashable, Mapping
from operator import itemgetter
from typing import Any, Unpack

from sp.context import ABSENT, StepContext
from sp.operators.functions.keys import Key
from sp.operators.joins.base import How, Join, JoinOptions
from sp.operators.joins.layout import LEFT, RIGHT
from sp.operators.time.intake import Rows
from sp.operators.time.timing import TimeColumn, TimeOptions, optional_duration, timing
from sp.pipeline import Chainable
from sp.sharing import Divide, Home, by_item
from sp.units import Duration


class TimeJoinOptions(JoinOptions, TimeOptions, total=False):
    right_time_column: TimeColumn | None


class AsOf(Join):
    """Rows of both sides wait until event time has passed them, and are then taken in order."""

    kind = "join.asof"
    tolerance: int | None

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "tolerance in ns": self.tolerance}

    def dividers(self) -> Mapping[str, Divide]:
        return {"posted": divide_posted}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        #: Each key's latest right row, between its time and its ticket among the unmatched.
        self._latest = ctx.slots("latest", pickle=self.pickle)
        self._ordered, self._expiry = ctx.timers("event time"), ctx.timers("expiry")

    def on_rows(self, rows: Rows) -> None:
        self._hold(rows, LEFT)

    def on_right_rows(self, rows: Rows) -> None:
        self._hold(rows, RIGHT)

    def _hold(self, rows: Rows, side: int) -> None:
        late = self.progress.observe(rows, lambda time: time + 1)
        self.send_late(rows, sorted(late))
        by_turn: dict[int, list[Any]] = {}
        found = zip(rows.keys, rows.times, self.records(rows, side), strict=True)
        for index, (key, time, record) in enumerate(found):
            # A right row that is late for some left rows is still the latest for those to come.
            if side == RIGHT or index not in late:
                by_turn.setdefault(late.get(index, time), []).append(
                    (key, time, record, index not in late)
                )
        for turn, waiting in by_turn.items():
            # Of rows with one time, the right ones come first.
            self._ordered.post(turn + 1, (side, waiting), rank=side == LEFT, pickle=self.pickle)
            self.ctx.counts.held += sum(map(itemgetter(3), waiting))
            self.progress.expect(turn + 1)

    def due_by(self, time: int) -> int:
        return time + 1 if self.tolerance is None else self._useless_from(time)

    def output_time(self, time: int) -> int:
        """A right row without a match comes out only once it is too old."""
        waits = self.is_outer[RIGHT] and self.tolerance is not None
        return time - self._useless_from(0) if waits else time

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        if tag is None:
            self._expire(key, time)
            return
        side, waiting = tag
        for key, own_time, record, is_held in waiting:
            self.ctx.counts.held -= is_held
            if side == LEFT:
                self._match(key, own_time, record)
            elif self.matchable(key):
                self._keep(key, own_time, record, is_held)
            elif is_held:
                self.pair_with_nothing(record, RIGHT)

    def _match(self, key: Hashable, time: int, left: Any) -> None:
        latest = self._latest.peek(key)
        if latest is ABSENT or (self.tolerance is not None and time - latest[0] > self.tolerance):
            self.pair_with_nothing(left, LEFT)
            return
        own_time, right, ticket = latest
        if ticket:
            self.unmatched.withdraw(ticket)
            self._latest.set(key, (own_time, right, 0))
        self.pair(left, right)

    def _keep(self, key: Hashable, time: int, right: Any, in_time: bool) -> None:
        """A late row has been accounted for as that, so it is owed no output."""
        latest = self._latest.peek(key)
        if latest is ABSENT:
            if self.tolerance is not None:
                self._expiry.set(key, self._useless_from(time))
        elif time < latest[0]:
            return
        else:
            self.give_up(latest[2], latest[1])
        self._latest.set(key, (time, right, self.ticket_for(right) if in_time else 0))

    def _useless_from(self, time: int) -> int:
        """A left row is taken just after its own time."""
        return time + (self.tolerance or 0) + 2

    def _expire(self, key: Hashable, time: int) -> None:
        own_time, right, ticket = self._latest.peek(key)
        if (due := self._useless_from(own_time)) > time:
            self._expiry.set(key, due)
        else:
            self._latest.delete(key)
            self.give_up(ticket, right)


def divide_posted(label: Any, tag: Any, home: Home) -> Mapping[int, Any]:
    """For a side and a list of its rows, each with its key first."""
    side, waiting = tag
    parts = by_item(itemgetter(0))(label, waiting, home)
    return {member: (side, part) for member, part in parts.items()}


def asof(
    right: Chainable,
    time_column: TimeColumn,
    *,
    key: Key | None = None,
    tolerance: Duration | None = None,
    how: How = "left",
    **options: Unpack[TimeJoinOptions],
) -> AsOf:
    """Join each record to the last `right` row of its key that is no later than it.

    With `tolerance`, a row that is older than that does not match, and is forgotten. A right or
    full join emits a right row that never matched once it is replaced or too old, or at the end.

    >>> quotes = sp.read.from_iterable([{"t": 1, "bid": 5}, {"t": 4, "bid": 6}], name="quotes")
    >>> priced = sp.read.from_iterable([{"t": 3}]) | sp.join.asof(quotes, "t", time_unit="s")
    >>> sp.run(priced | sp.write.to_variable("out")).variables["out"]
    [{'t': 3, 't_right': 1, 'bid': 5}]
    """
    step = AsOf(right, key, how, timing(time_column, options), options)
    step.tolerance, step.subject = (
        optional_duration(tolerance, "tolerance"),
        step.key_described or "",
    )
    return step
