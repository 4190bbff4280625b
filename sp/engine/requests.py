"""Input from other processes. Requests run in groups, which share a sync of the journal."""

from __future__ import annotations

import threading
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from sp import batches, portable
from sp.engine.dead_letter_store import pack_anyhow
from sp.engine.receipts import Receipt, Receipts, digest_of
from sp.errors import DataError, Overloaded, RunError
from sp.storage.journal import REQUEST, Append
from sp.units import SECOND

if TYPE_CHECKING:
    import asyncio

    from sp.engine.core import Engine
    from sp.engine.publishing import Inlet
    from sp.engine.reader_node import ReaderNode

KEEP_KEYS = 24 * 3600 * SECOND
MOST_WAITING, MOST_WAITING_BYTES = 4096, 32 << 20
_GROUP = 256
#: A group holds the lock, and none of it is answered before all of it has run.
_GROUP_TIME = SECOND // 10


class KeyReused(DataError):
    """An idempotency key came again with other data."""


class Answer(NamedTuple):
    #: What went to `to_caller`.
    value: Any
    #: Why some or all of the input was set aside. The rest of it has had its effect.
    failure: str | None
    #: Whether an earlier request with this idempotency key gave the answer.
    repeated: bool


class _Request(NamedTuple):
    inlet: Inlet
    data: Any
    packed: bytes
    key: str | None
    keep: int
    future: asyncio.Future[Answer]


class Requests:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._appenders: dict[str, Append | None] = {}
        self._queue: deque[_Request] = deque()
        self._queued_bytes = 0
        self._lock = threading.Lock()
        self._change = threading.Condition(self._lock)
        self._worker: threading.Thread | None = None

    def load(self) -> None:
        self.receipts = Receipts(self._engine.cache, self._engine.checkpoint)

    def ask(
        self, inlet: Inlet, data: Any, key: str | None = None, keep: int = KEEP_KEYS
    ) -> asyncio.Future[Answer]:
        """Publish from an event loop. The answer comes once the input survives a power cut.

        Nothing has happened after a `DataError` or `Overloaded`. After another `RunError` the input
        may be in the journal, and only an idempotency `key` makes a retry safe.
        """
        packed, future = inlet.pack(data), _future_class()()
        with self._lock:
            self._engine.raise_if_closed()
            if len(self._queue) >= MOST_WAITING or self._queued_bytes >= MOST_WAITING_BYTES:
                raise Overloaded(f"{len(self._queue):,} requests are already waiting")
            self._queue.append(_Request(inlet, data, packed, key, keep, future))
            self._queued_bytes += len(packed)
            if self._worker is None:
                self._worker = threading.Thread(target=self._work, name="sp-requests", daemon=True)
                self._worker.start()
            if len(self._queue) == 1:
                self._change.notify()
        return future

    def close(self) -> None:
        if self._worker is not None:
            with self._change:
                self._change.notify()

    def _work(self) -> None:
        while group := self._next_group():
            outcomes: list[Answer | Exception] = []
            try:
                self._sync(self._engine.visit(partial(self._run_group, group, outcomes)))
            except BaseException:
                outcomes = [self._closed() for _ in group]
            _hand_back(group, outcomes)

    def _next_group(self) -> list[_Request]:
        with self._change:
            self._change.wait_for(lambda: self._queue or self._engine.closed)
            group = [self._queue.popleft() for _ in range(min(_GROUP, len(self._queue)))]
            self._queued_bytes -= sum(len(request.packed) for request in group)
        return group

    def _closed(self) -> Exception:
        how = "failed" if self._engine.error else "ended"
        return RunError(f"the run {self._engine.options.name!r} has {how}")

    def _run_group(
        self, group: list[_Request], outcomes: list[Answer | Exception]
    ) -> Callable[[], None] | None:
        engine = self._engine
        until = engine.clock.wall() + _GROUP_TIME
        for request in group:
            if (now := engine.clock.wall()) > until and outcomes:
                self._put_back(group[len(outcomes) :])
                del group[len(outcomes) :]
                break
            engine.catch_up(now)
            outcomes.append(self._outcome(request))
        engine.back_up()
        return None if engine.journal is None else engine.journal.syncer()

    def _put_back(self, requests: list[_Request]) -> None:
        with self._lock:
            self._queue.extendleft(reversed(requests))
            self._queued_bytes += sum(len(request.packed) for request in requests)

    def _sync(self, sync: Callable[[], None] | None) -> None:
        try:
            if sync is not None:
                sync()
        except Exception as error:
            self._engine.abort(error)
            raise

    def _outcome(self, request: _Request) -> Answer | Exception:
        reader, packed = request.inlet.reader, request.packed
        callback = str(reader.operator.callback)
        filed_as = self._engine.filed_as.get(callback, callback)
        key = None if request.key is None else f"{filed_as}\0{request.key}"
        if key is not None and (receipt := self.receipts.get(key)):
            if receipt.digest != digest_of(request.data):
                return KeyReused(f"the idempotency key {request.key!r} was used for other data")
            return _repeat(receipt)
        if callback not in self._appenders:
            self._appenders[callback] = self._engine.appender(REQUEST, callback)
        return self._run(reader, request.data, packed, key, request.keep, self._appenders[callback])

    def replay(self, reader: ReaderNode, entry: bytes) -> None:
        packed, key, keep = portable.unpack(entry)
        self._run(reader, portable.unpack(packed), packed, key, keep, None)

    def _run(
        self,
        reader: ReaderNode,
        data: Any,
        packed: bytes,
        key: str | None,
        keep: int,
        append: Append | None,
    ) -> Answer:
        engine = self._engine
        digest = b"" if key is None else digest_of(data)  # Before a step can change it.
        engine.changed = engine.publishing = engine.answering = True
        reader.take_published(data)
        engine.answering = False
        engine.raise_if_failed()
        if append is not None:
            append(engine.now, portable.pack((packed, key, keep)))
        answer = self._answer()
        if key is not None:  # Before `settle`, which may commit.
            self.receipts.add(key, _receipt(digest, answer), keep)
        if engine.attention:
            so_far = len(engine.replies), engine.raised
            engine.settle()
            if (len(engine.replies), engine.raised) != so_far:
                answer, engine.changed = self._answer(), True
                if key is not None:
                    self.receipts.amend(key, _receipt(digest, answer))
        engine.end_publish()
        return answer

    def _answer(self) -> Answer:
        replies, error = self._engine.replies, self._engine.raised
        failure = None
        if error is not None:
            notes = getattr(error, "__notes__", ())
            failure = "; ".join([f"{type(error).__name__}: {error}", *notes])
        return Answer(batches.join_losslessly(replies) if replies else None, failure, False)


@cache
def _future_class() -> type[asyncio.Future[Answer]]:
    import asyncio

    return asyncio.Future


def _receipt(digest: bytes, answer: Answer) -> Receipt:
    return Receipt(digest, pack_anyhow(answer.value), answer.failure)


def _repeat(receipt: Receipt) -> Answer:
    try:
        return Answer(portable.unpack(receipt.packed_answer), receipt.failure, True)
    except Exception as error:  # An upgrade may have taken its class away.
        return Answer(None, f"it has been run, but its answer no longer loads: {error}", True)


def _hand_back(group: list[_Request], outcomes: list[Answer | Exception]) -> None:
    """Each event loop is woken once for the whole group."""
    by_loop = defaultdict(list)
    for request, outcome in zip(group, outcomes, strict=True):
        by_loop[request.future.get_loop()].append((request.future, outcome))
    for loop, results in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(_resolve, results)


def _resolve(results: list[tuple[asyncio.Future[Answer], Answer | Exception]]) -> None:
    for future, outcome in results:
        if future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
