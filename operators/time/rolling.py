"""`sp.rolling`: a result for each row, over the rows of its key that came just before."""

from collections import deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, Unpack

from sp import batches, tables
from sp.clock import NEVER
from sp.context import ABSENT, StepContext
from sp.errors import DataError, PipelineError
from sp.operators import fields
from sp.operators.bag_slider import slider_for
from sp.operators.functions.base import Function
from sp.operators.functions.inner import UsersFunction
from sp.operators.functions.keys import Key
from sp.operators.options import whole
from sp.operators.time.intake import Rows
from sp.operators.time.keyed import KeyedStep
from sp.operators.time.outbox import remember_columns, table_like
from sp.operators.time.timing import (
    TimeColumn,
    TimeOptions,
    Timing,
    optional_timing,
    positive,
)
from sp.sharing import Divide, by_value
from sp.units import Duration

_ROW, _EXPIRY = range(2)
_FULL = 8192


class RollingOptions(TimeOptions, total=False):
    pickle: bool
    values: Mapping[str, Any] | None


class Rolling(KeyedStep):
    """A row's place is its time or, in a range of so many rows, its number within its key."""

    kind = "rolling"

    def __init__(
        self,
        size: int,
        by_time: bool,
        key: Key | None,
        timing: Timing | None,
        options: RollingOptions,
    ) -> None:
        super().__init__(key, timing, options.get("name"))
        self.size, self.by_time, self.pickle = size, by_time, options.get("pickle", False)
        self.own_partition = timing is not None
        self.keys_by = "" if self.own_partition else None

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "duration in ns" if self.by_time else "rows": self.size}

    def dividers(self) -> Mapping[str, Divide]:
        return {"posted": by_value(itemgetter(1))}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        #: Each key's latest place and its history.
        self._recent = ctx.slots("recent", pickle=self.pickle)
        self._ordered, self._expiry = ctx.timers("event time"), ctx.timers("expiry")
        self._done: list[Any] = []
        self._md = self.own_md()

    def items(self, rows: Rows) -> tuple[Rows, list[Any]]:
        """The rows that can be used, and what `slide` needs of each."""
        raise NotImplementedError

    def slide(self, key: Hashable, history: Any, place: int, item: Any) -> tuple[Any, Any]:
        """The history with this row and without those out of range, and the row's result."""
        raise NotImplementedError

    def forget(self, key: Hashable, history: Any) -> None:
        """Delete what a history has outside its slot."""

    def send(self, results: list[Any]) -> None:
        raise NotImplementedError

    def on_rows(self, rows: Rows) -> None:
        remember_columns(self.ctx, "columns", rows.data)
        rows, items = self.items(rows if self.timing is None else self.in_time(rows))
        self.ctx.counts.held += len(items)
        if self.timing is None:
            self._md = rows.md
            for key, item in zip(rows.keys, items, strict=True):
                self._take(key, self.ctx.now, item)
            self.flush()
            return
        for key, time, item in zip(rows.keys, rows.times, items, strict=True):
            self._ordered.post(time, (_ROW, key, item), pickle=self.pickle)

    def due_by(self, time: int) -> int:
        return time + self.size * self.by_time

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        if tag != _EXPIRY:
            self._take(tag[1], time, tag[2])
        elif (due := self._recent.peek(key)[0] + self.size) > time:
            self._expiry.set(key, due, _EXPIRY)
        else:
            self.forget(key, self._recent.take(key)[1])

    def _take(self, key: Hashable, time: int, item: Any) -> None:
        place, history = self._recent.get(key) or (0, None)
        if self.by_time and history is None:
            self._expiry.set(key, time + self.size, _EXPIRY)
        place = time if self.by_time else place + 1
        history, result = self.slide(key, history, place, item)
        self._recent.set(key, (place, history))
        self.ctx.counts.held -= 1
        if result is not ABSENT:
            self._done.append(result)
            if len(self._done) >= _FULL and self.own_partition:  # Else one batch gives one.
                self.flush()

    def on_event_time(self, time: int) -> None:
        self.flush()

    def flush(self) -> None:
        done, self._done = self._done, []
        if done:
            self.send(done)


class RollingFunction(Rolling):
    function: UsersFunction
    keeps_key = False

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._call = self.function.opened(ctx).bound("data")

    def items(self, rows: Rows) -> tuple[Rows, list[Any]]:
        return rows, batches.snapshot(list(batches.records(rows.data)))

    def slide(self, key: Hashable, history: Any, place: int, item: Any) -> tuple[Any, Any]:
        history = history or (deque(), deque())
        places, records = history
        places.append(place)
        records.append(item)
        while places[0] + self.size <= place:
            places.popleft()
            records.popleft()
        try:
            return history, batches.snapshot(self._call(list(records)))
        except Exception as error:
            self.ctx.fail(error, [item], self._md, 0)
            places.pop()  # Or it might fail every range that it is in.
            records.pop()
            return history, ABSENT

    def send(self, results: list[Any]) -> None:
        self.ctx.emit(results, dict(self._md))


class RollingAggregates(Rolling):
    def use_aggregates(self, agg: Mapping[str, str], values: Mapping[str, Any] | None) -> None:
        from sp.operators.sql.aggregation import Aggregation
        from sp.operators.sql.tree import optional_paths

        self._names, self._aggregation = list(agg), Aggregation.of(agg, values)
        inputs = self._aggregation.inputs
        self.paths, self.optional_paths = inputs.paths, optional_paths(inputs.trees)

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._slider = slider_for(ctx, self._aggregation.merge, self._aggregation.bags)

    def forget(self, key: Hashable, history: Any) -> None:
        self._slider.evict(key, history, NEVER)

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "agg": self._aggregation.shape()}

    def items(self, rows: Rows) -> tuple[Rows, list[Any]]:
        from sp.operators.sql.grouping import group_rows

        places = range(len(rows.keys))
        inputs = (fields.values(rows.data, path) for path in self.paths)
        apart = [] if tables.is_polars(rows.data) else _ints_apart(inputs)
        partials = dict(
            group_rows(
                self.ctx, self._aggregation, rows.data, rows.md, places, None, rows.times, apart
            )
        )
        rows, found = rows.without(places - partials.keys()), map(partials.get, sorted(partials))
        records = map(fields.as_dict, batches.records(rows.data))
        return rows, list(zip(records, found, strict=True))

    def slide(self, key: Hashable, history: Any, place: int, item: Any) -> tuple[Any, Any]:
        record, own = item
        history = self._slider.push(key, history, place + self.size, own)
        self._slider.evict(key, history, place)
        return history, (record, self._aggregation.finish(self._slider.total(key, history)))

    def send(self, results: list[Any]) -> None:
        records, finished = map(list, zip(*results, strict=True))

        def extended(places: Sequence[int], start: int, stop: int) -> Iterable[tuple[int, Any]]:
            places = places[start:stop]
            found = self._aggregation.results(batches.take(finished, places), [])
            added = dict(zip(self._names, map(tables.values, found), strict=True))
            return zip(
                places, fields.with_fields(batches.take(records, places), added), strict=True
            )

        def fail(places: Sequence[int], index: int, error: DataError) -> None:
            self.ctx.reject(str(error), records, self._md, places[index])

        # The part for `first` or `last` is a tuple that ends with the value.
        parts = (
            [each[-1] if type(each) is tuple else each for each in part]
            for part in zip(*finished, strict=True)
        )
        done: dict[int, Any] = {}
        for places in _ints_apart(parts) or [range(len(records))]:
            attempt = partial(extended, places)
            for part in fields.in_parts(attempt, 0, len(places), partial(fail, places)):
                done.update(part)
        rows = [done[place] for place in sorted(done)]
        if rows:
            like = self.ctx.notes["columns"]
            like = None if like is None else like.drop(self._names, strict=False)
            self.ctx.emit(rows if like is None else table_like(rows, like), dict(self._md))


def _ints_apart(columns: Iterable[Sequence[Any]]) -> list[Sequence[int]]:
    """Places to evaluate together so that no 3 becomes 3.0 for its batch, or none if all may be."""
    mixed = [column for column in columns if {int, float} <= set(map(type, column))]
    alike: dict[tuple[type, ...], list[int]] = {}
    for place, values in enumerate(zip(*mixed, strict=True)):
        alike.setdefault(tuple(map(type, values)), []).append(place)
    return list(alike.values())


def rolling(
    size: int | Duration,
    function: Function | None = None,
    *,
    agg: Mapping[str, str] | None = None,
    key: Key | None = None,
    time_column: TimeColumn | None = None,
    **options: Unpack[RollingOptions],
) -> Rolling:
    """For each row, look at its key's last `size` rows, or those of the last `size` of event time.

    Emits `function(rows)`, or the row with the fields of `agg` added. The range ends with the row.

    >>> sums = sp.read.from_iterable([1, 2, 3, 4]) | sp.rolling(3, sum)
    >>> sp.run(sums | sp.write.to_variable("out")).variables["out"]
    [1, 3, 6, 9]
    """
    if (function is None) == (agg is None):
        raise PipelineError("sp.rolling takes either a function of the rows or agg=")
    by_time = not isinstance(size, int)
    if by_time and time_column is None:
        raise PipelineError(f"sp.rolling over {size!r} needs time_column=")
    length = whole(size, "size") if isinstance(size, int) else positive(size, "size")
    settings = length, by_time, key, optional_timing(time_column, options), options
    step: Rolling
    if function is not None:
        step = RollingFunction(*settings)
        step.function = UsersFunction("rolling", function, {})
    else:
        step = RollingAggregates(*settings)
        step.use_aggregates(agg or {}, options.get("values"))
        step.outputs = tuple({*step.outputs, "rejected"})
    step.subject = str(size)
    return step
