"""Session windows of rows with `count_trigger=`."""

from collections.abc import Hashable, Mapping
from typing import Any

from sp import batches
from sp.context import Metadata, StepContext
from sp.operators.options import whole
from sp.operators.time.intake import Rows
from sp.operators.time.outbox import remember_columns, table_like
from sp.operators.time.timing import Timing
from sp.operators.windows.sessions import Sessions


class SessionParts(Sessions):
    """A row joins its session only when event time has passed it.

    Until then an earlier row could move the session's start, which all of its parts must share.
    """

    def __init__(self, gap: int, timing: Timing, options: Mapping[str, Any]) -> None:
        super().__init__(gap, timing, options)
        self._size = whole(options["count_trigger"], "count_trigger")

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "count_trigger is set": True}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        #: For each key, its session's start and end, and how many of its rows wait.
        self._current, self._rows = ctx.slots("current"), ctx.queues("rows", self.pickle)

    def on_rows(self, rows: Rows) -> None:
        remember_columns(self.ctx, "columns", rows.data)
        rows = self.in_time(rows)
        self.ctx.counts.held += len(rows.keys)
        records = batches.records(rows.data)
        for key, time, record in zip(rows.keys, rows.times, records, strict=True):
            self._ends.post(time, (key, record), pickle=self.pickle)

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        if tag is not None:
            self._take(tag[0], time, tag[1])
            return
        start, end, waiting = self._current.peek(key)
        if time < end:
            self._ends.set(key, end)
        else:
            self._current.delete(key)
            self._emit(key, waiting, self.describe(key, start))

    def _take(self, key: Hashable, time: int, record: Any) -> None:
        if (session := self._current.get(key)) is None:
            self._ends.set(key, time + self.grouping)
        start, _, waiting = session or (time, time, 0)
        self._rows.push(key, record)
        waiting += 1
        if waiting >= self._size:
            self._emit(key, waiting, {**self.describe(key, start), "partial": True})
            waiting = 0
        self._current.set(key, (start, time + self.grouping, waiting))

    def _emit(self, key: Hashable, count: int, md: Metadata) -> None:
        records, like = [self._rows.pop(key) for _ in range(count)], self.notes["columns"]
        self.ctx.counts.held -= count
        if like is None:
            self.ctx.emit(records, md)
        else:
            self.ctx.emit(table_like(records, like) if records else like.clone(), md)
