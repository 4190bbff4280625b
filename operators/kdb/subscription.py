"""Holds a subscription on a thread of its own. If it is lost, renews it and fills the gap."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from sp.context import ReaderContext
from sp.errors import ConnectorError, DataError, Unavailable
from sp.operators.kdb import log, updates
from sp.operators.kdb.link import MAX_MESSAGE, Link, Process, Signalled, raise_if_error, request
from sp.protocols import Rejection
from sp.qipc import casts, values, wire
from sp.qipc.values import LIST, K, symbol

_MOST_WAITING_BYTES = 8 << 20
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_END_OF_DAY = ".u.end"
#: A table, or a message that could not be read. `None` only moves the place.
Content = K | Rejection | None


class Update(NamedTuple):
    content: Content
    #: Where it ends in the tickerplant's log, if there is one.
    place: log.Place | None


class Wanted(NamedTuple):
    table: str
    syms: Sequence[str] | None
    skips_losses: bool


class Subscription:
    def __init__(
        self, process: Process, wanted: Wanted, last: Update | None, ctx: ReaderContext
    ) -> None:
        """`last` is the last update of an earlier start, if that subscribed."""
        self._process, self._wanted, self._ctx = process, wanted, ctx
        self._syms = tuple(sym.encode() for sym in wanted.syms) if wanted.syms else None
        self._link, self._log_link = Link(process, ctx.resumed), Link(process, known=True)
        self._has_gap, self._place = last is not None, last.place if last else None
        self._columns: list[bytes] | None = None
        self._waiting: deque[Update] = deque()
        self._waiting_bytes, self._closed = 0, False
        self._change = threading.Condition()
        self.is_live = False
        #: Why it is not live, once there has been a try.
        self.error: Exception | None = None
        threading.Thread(target=self._run, name="sp-tickerplant", daemon=True).start()

    def waiting(self) -> int:
        return len(self._waiting)

    def take(self) -> deque[Update]:
        with self._change:
            taken, self._waiting, self._waiting_bytes = self._waiting, deque(), 0
            self._change.notify()
        return taken

    def close(self) -> None:
        with self._change:
            self._closed = True
            self._change.notify()
        self._link.interrupt()
        self._log_link.interrupt()

    def _run(self) -> None:
        pause = _FIRST_PAUSE
        while not self._closed:
            try:
                self._subscribe()
                self._listen()
            except Exception as error:
                pause = _FIRST_PAUSE if self.is_live else min(2 * pause, _LONGEST_PAUSE)
                self.error, self.is_live = error, False
                self._ctx.wake()
                if not isinstance(error, Unavailable):
                    return
            finally:
                self._link.close()
            with self._change:
                self._change.wait_for(lambda: self._closed, pause)

    def _subscribe(self) -> None:
        self._link.open()
        syms = casts.symbols(list(self._syms)) if self._syms else symbol("")
        self._link.send(request(symbol(".u.sub"), symbol(self._wanted.table), syms) + log.WHERE_NOW)
        early: list[Content] = []
        early.append(self._subscribed(*self._answer(early)))
        now = log.place_in(*self._answer(early))
        self._link.wait_for_ever()
        self.error = None
        if not (self._has_gap and self._catch_up(now)):  # Else the log has given the early ones.
            for content in early:
                self._put(content, None, 0)
        self._put(None, now, 0)
        self._has_gap, self.is_live = True, True

    def _answer(self, early: list[Content]) -> tuple[wire.Header, bytes]:
        while (message := self._link.receive())[0].kind != wire.RESPONSE:
            early.append(self._content(*message))
        return message

    def _subscribed(self, header: wire.Header, body: bytes) -> K | None:
        """The answer is the table's name and its columns, with any rows that it starts with."""
        try:
            raise_if_error(header, body)
            answer = wire.decode(header, body, MAX_MESSAGE)
        except (Signalled, DataError) as error:
            raise ConnectorError(
                f"{self._process} refused .u.sub for the table {self._wanted.table}: {error}"
            ) from None
        table = values.unkeyed(answer.data[-1]) if answer.type == LIST and answer.data else None
        self._columns = table.data[0] if table else None
        return table

    def _catch_up(self, now: log.Place | None) -> bool:
        try:
            if self._place is None or now is None:
                raise log.Gap("it names no log in .u.L and .u.i")
            syms = frozenset(self._syms or ())
            for rows, place in log.missed(self._log_link, self._place, now, self._logged_rows):
                if values.length(rows := updates.of_symbols(rows, syms)):
                    self._put(rows, place, len(wire.serialise(rows)))
        except log.Gap as gap:
            loss = f"{self._process} may have published while there was no subscription, and {gap}"
            if not self._wanted.skips_losses:
                raise ConnectorError(
                    f'{loss}. To carry on from now, pass on_data_loss="skip" to from_tickerplant'
                ) from None
            self._ctx.log.error("%s: %s; carrying on from now", self._ctx.name, loss)
            return False
        finally:
            self._log_link.close()
        return True

    def _logged_rows(self, call: K) -> K | None:
        if self._closed:
            raise Unavailable("the run has ended")
        return updates.rows_in(call, self._wanted.table, self._columns)

    def _listen(self) -> None:
        while not self._closed:
            header, body = self._link.receive()
            if header.kind == wire.RESPONSE:
                self._put(None, log.place_in(header, body), 0)
            elif (content := self._content(header, body)) is not None:
                self._put(content, self._place_after(content), header.size)

    def _content(self, header: wire.Header, body: bytes) -> Content:
        try:
            call = wire.decode(header, body, MAX_MESSAGE)
            if call.type == LIST and call.data and values.text_of(call.data[0]) == _END_OF_DAY:
                self._link.send(log.WHERE_NOW)  # The old log may be deleted before it is needed.
            return updates.rows_in(call, self._wanted.table, self._columns)
        except DataError as error:
            return Rejection(str(error), body, None)

    def _place_after(self, content: Content) -> log.Place | None:
        if not (self._place and isinstance(content, K)):
            return self._place
        return self._place._replace(rows=self._place.rows + values.length(content), syms=self._syms)

    def _put(self, content: Content, place: log.Place | None, size: int) -> None:
        self._place = place
        with self._change:
            self._waiting.append(Update(content, place))
            self._waiting_bytes += size
            if len(self._waiting) == 1:
                self._ctx.wake()
            self._change.wait_for(lambda: self._waiting_bytes < _MOST_WAITING_BYTES or self._closed)
