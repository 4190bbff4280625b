"""`from_tickerplant`."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from sp.context import ReaderContext
from sp.errors import DataError, PipelineError
from sp.operators.kdb.link import Process, checked_name
from sp.operators.kdb.log import Place
from sp.operators.kdb.subscription import Subscription, Update, Wanted
from sp.operators.options import OnDataLoss, check_choice
from sp.protocols import Batch, Reader, Rejection
from sp.qipc import wire
from sp.qipc.incoming import to_python
from sp.qipc.values import K, concat, layout, length
from sp.units import Duration

#: What a table with mixed columns may grow by as records, which keeps it within a journal entry.
_RECORD_BYTES = 512 << 20


class TickerplantReader(Reader):
    kind = "from_tickerplant"
    bounded = False
    journaled = True
    outputs = ("rejected",)

    def __init__(self, process: Process, wanted: Wanted, name: str | None) -> None:
        super().__init__(name=name)
        self.process, self.wanted, self.subject = process, wanted, wanted.table

    def open(self, ctx: ReaderContext) -> None:
        super().open(ctx)
        self.process = self.process.looked_up()
        self._subscription: Subscription | None = None
        self._ready: deque[Batch] = deque()

    def partitions(self) -> Iterable[str]:
        return [self.subject]

    def assign(self, partition: str, position: Any) -> None:
        rows, place = position or (0, None)
        self._rows: int = rows
        last = position and Update(None, place and Place(*place))
        self._subscription = Subscription(self.process, self.wanted, last, self.ctx)

    def read(self) -> Batch | None:
        assert self._subscription
        error = self._subscription.error  # Read first: what came before it is then taken below.
        if not self._ready:
            self._convert(self._subscription)
        if self._ready:
            return self._ready.popleft()
        if error is not None:
            raise error.with_traceback(None)
        return None

    def leftovers(self) -> Iterable[Batch]:
        if self._subscription is not None:
            self._subscription.close()
            self._convert(self._subscription)
        return self._ready

    def lag(self, partition: str) -> int | None:
        if self._subscription is None or not self._subscription.is_live:
            return None
        return self._subscription.waiting() + len(self._ready)

    def close(self) -> None:
        if self._subscription is not None:
            self._subscription.close()

    def _convert(self, subscription: Subscription) -> None:
        """Updates that waited together become one batch, and share its sync of the journal."""
        for columns, run in groupby(subscription.take(), _columns):
            alike = list(run)
            self._ready += self._batches(alike) if columns else [self._without_rows(alike)]

    def _batches(self, updates: list[Any]) -> Iterator[Batch]:
        whole, place = concat([update.content for update in updates]), updates[-1].place
        try:
            data = to_python(whole, _RECORD_BYTES)
        except DataError as error:
            if len(updates) == 1:
                rejection = Rejection(str(error), wire.serialise(whole), self._rows)
                yield self._without_rows([Update(rejection, place)])
            else:
                yield from self._batches(updates[: len(updates) // 2])
                yield from self._batches(updates[len(updates) // 2 :])
            return
        offsets = range(self._rows, self._rows + length(whole))
        self._rows = offsets.stop
        if offsets:
            where = {"offset": offsets.start, "offsets": offsets}
            yield Batch(self.subject, data, self._position(place), where)

    def _without_rows(self, updates: list[Update]) -> Batch:
        rejections = [content for content, _ in updates if isinstance(content, Rejection)]
        return Batch(self.subject, None, self._position(updates[-1].place), rejections=rejections)

    def _position(self, place: Place | None) -> Any:
        return self._rows, place and tuple(place)


def _columns(update: Update) -> Any:
    return isinstance(update.content, K) and layout(update.content)


def from_tickerplant(
    handle: str | None = None,
    table: str = "",
    *,
    connection: str | None = None,
    syms: str | Sequence[str] | None = None,
    on_data_loss: OnDataLoss = "stop",
    timeout: Duration = "30s",
    name: str | None = None,
) -> TickerplantReader:
    """Subscribe to a table with `.u.sub`, for all symbols or only `syms`, and read it as tables.

    What has been read is journaled. What is published while there is no subscription comes from
    the tickerplant's log; if it cannot, the run stops, unless `on_data_loss="skip"`. `handle` is
    `":host:port"` or `":host:port:user:password"`, unless there is a `connection`.
    """
    if syms is not None:
        syms = [syms] if isinstance(syms, str) else list(syms)
        if not (syms and all(isinstance(sym, str) and "\0" not in sym for sym in syms)):
            raise PipelineError(f"syms={syms!r} must be one symbol or more, or None for all")
    check_choice(on_data_loss, "on_data_loss", OnDataLoss)
    wanted = Wanted(checked_name(table, "from_tickerplant's table"), syms, on_data_loss == "skip")
    return TickerplantReader(Process(handle, timeout, connection), wanted, name)
