"""The q port. It publishes to callbacks and reads variables, and evaluates nothing."""

import asyncio
import copy
import logging
import re
import socket
from collections import deque
from contextlib import suppress
from typing import Any

from sp.batches import SINGLES
from sp.engine.requests import Answer
from sp.errors import DataError, Error, Overloaded, RunError
from sp.params import hide
from sp.qipc import wire
from sp.qipc.incoming import to_python
from sp.qipc.outgoing import from_python
from sp.qipc.values import ERROR, LIST, SYMBOL, K, items, text_of
from sp.runs import registry
from sp.service.access import Access
from sp.service.exchange import Refusal
from sp.service.served import has_started, inlet_for

log = logging.getLogger("sp")
#: `user:password`, a version and a NUL. Whatever a browser sends has a control character earlier.
_LOGIN = re.compile(rb"([^\x00-\x1f]*)([\x01-\x06])\x00")
_LOGIN_SECONDS, _BODY_SECONDS, _PAUSE = 10, 30, 0.01
#: Messages beyond this size take turns, and are decoded off the event loop.
_SMALL, _MOST_LARGE = 16 << 10, 16
_MOST_UNANSWERED, _GROWTH = 512, 16
_USAGE = "this port evaluates no q: send (callback; data), or the name of a variable"
Call = tuple[str, list[Any]]


async def serve(listener: socket.socket, access: Access, closing: asyncio.Event) -> None:
    large, sessions = asyncio.Semaphore(_MOST_LARGE), set[asyncio.Task[None]]()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        sessions.add(task := asyncio.create_task(_Session(reader, writer, access, large).run()))
        task.add_done_callback(sessions.discard)

    server = await asyncio.start_server(accept, sock=listener, backlog=2048)
    await closing.wait()
    server.close()
    await asyncio.sleep(_PAUSE)  # The runs have ended, and their last answers are on the way.
    for task in sessions:
        task.cancel()


class _Session:
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        access: Access,
        large: asyncio.Semaphore,
    ) -> None:
        self._reader, self._writer, self._access, self._large = reader, writer, access, large
        self._unanswered: deque[asyncio.Future[Answer]] = deque()
        #: How many async messages have failed since the last flush, and why the first did.
        self._failures, self._first_failure = 0, ""

    async def run(self) -> None:
        try:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError, RunError):
                if await self._log_in():
                    await self._converse()
        finally:
            self._writer.close()

    async def _log_in(self) -> bool:
        async with asyncio.timeout(_LOGIN_SECONDS):
            login = _LOGIN.fullmatch(await self._reader.readuntil(b"\0"))
        if not (login and self._access.accepts(login[1].partition(b":")[2])):
            return False  # The protocol has no other way to refuse.
        self._writer.write(bytes([min(login[2][0], wire.CAPABILITY)]))
        return True

    async def _converse(self) -> None:
        while not has_started():
            await asyncio.sleep(_PAUSE)
        while True:
            try:
                header = wire.Header.read(await self._reader.readexactly(wire.HEADER_SIZE))
            except DataError as error:  # Nothing tells where the next message starts.
                self._writer.write(_error(str(error)))
                return
            if header.kind == wire.SYNC:
                self._writer.write(await self._answer(header))
                await self._writer.drain()
            else:
                await self._take(header)

    async def _answer(self, header: wire.Header) -> bytes:
        try:
            name, arguments = await self._receive(header)
            await self._settle(0)
            if arguments:
                return await _reply(await (await _publish(name, arguments)))
            return await asyncio.to_thread(_read, name) if name else await self._flush()
        except (Error, Refusal) as error:
            return _error(_reason(error))

    async def _take(self, header: wire.Header) -> None:
        """A `RunError` ends the connection, which is all that such a sender would notice."""
        try:
            name, arguments = await self._receive(header)
            if arguments:
                self._unanswered.append(future := await _publish(name, arguments))
                future.add_done_callback(self._note_outcome)
            elif name:
                raise DataError(_USAGE)
        except (DataError, Refusal) as error:
            self._note_failure(_reason(error))
        await self._settle(_MOST_UNANSWERED)

    async def _settle(self, most: int) -> None:
        while len(self._unanswered) > most:
            await self._unanswered.popleft()

    def _note_outcome(self, future: asyncio.Future[Answer]) -> None:
        if not future.cancelled() and (failure := future.exception() or future.result().failure):
            self._note_failure(str(failure))

    def _note_failure(self, reason: str) -> None:
        self._failures += 1
        if self._failures == 1:
            self._first_failure = reason
        if self._failures.bit_count() == 1:  # Ever more rarely.
            log.warning("async q messages have failed, %d so far: %.500s", self._failures, reason)

    async def _flush(self) -> bytes:
        await asyncio.sleep(0)  # A future is done before its callbacks have run.
        failures, self._failures = self._failures, 0
        if failures:
            raise DataError(f"{failures} async messages failed; the first: {self._first_failure}")
        return _response(None)

    async def _receive(self, header: wire.Header) -> Call:
        limit = self._access.max_body
        if header.size > limit:
            async with asyncio.timeout(_BODY_SECONDS):  # A client reads nothing until it has sent.
                for start in range(0, header.size, _SMALL):
                    await self._reader.readexactly(min(_SMALL, header.size - start))
            raise DataError(f"{wire.too_large(header.size, limit)}; send less, or raise --max-body")
        if header.size <= _SMALL and not header.compressed:
            return _call(header, await self._body(header), limit)
        async with self._large:
            return await asyncio.to_thread(_call, header, await self._body(header), limit)

    async def _body(self, header: wire.Header) -> bytes:
        async with asyncio.timeout(_BODY_SECONDS):
            return await self._reader.readexactly(header.size)


def _call(header: wire.Header, body: bytes, limit: int) -> Call:
    message = wire.decode(header, body, limit)
    parts = items(message) if message.type in (LIST, SYMBOL) else [message]
    if not parts or (name := text_of(parts[0])) is None:
        raise DataError(_USAGE)
    if "_pykx_ctx_marker" in name:  # Unless told not to, pykx explores q's namespaces at once.
        raise DataError("this port evaluates no q, so connect with no_ctx=True")
    return name, to_python(K(LIST, parts[1:]), _GROWTH * limit)


async def _publish(callback: str, arguments: list[Any]) -> asyncio.Future[Answer]:
    """Under overload this waits, and so the sender does: q's clients do not try again."""
    inlet, data = inlet_for(callback), arguments[0] if len(arguments) == 1 else tuple(arguments)
    while True:
        with suppress(Overloaded):
            return inlet.engine.requests.ask(inlet, data)
        await asyncio.sleep(5 * _PAUSE)


async def _reply(answer: Answer) -> bytes:
    if answer.failure is not None:
        return _error(answer.failure)
    try:
        if type(answer.value) in SINGLES:
            return _response(answer.value)
        return await asyncio.to_thread(_response, answer.value)
    except DataError as error:
        return _error(f"the input was taken, but its answer cannot be sent: {error}")


def _read(variable: str) -> bytes:
    if variable not in (known := sorted(registry.variables)):
        return _error(f"{_USAGE}; {variable!r:.60} is none of {known}")
    value = registry.variables[variable]
    return _response(copy.copy(value) if type(value) is list else value)  # The run appends to it.


def _response(value: Any) -> bytes:
    return wire.encode(wire.RESPONSE, from_python(value))


def _reason(error: Error | Refusal) -> str:
    return str(error.body["error"] if isinstance(error, Refusal) else error)


def _error(reason: str) -> bytes:
    text = hide(reason)[:1000].replace("\0", " ").encode("ascii", "backslashreplace")
    return wire.encode(wire.RESPONSE, K(ERROR, text))
