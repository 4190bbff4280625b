"""One HTTP request and its response, in ASGI's terms."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from sp.errors import Overloaded
from sp.params import hide

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = Sequence[tuple[bytes, bytes]]

_BODY_SECONDS, _MOST_READS = 30, 64
#: Of all the bodies that are still arriving.
_MOST_ARRIVING = 64 << 20
_ALWAYS = (b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")


class Response(NamedTuple):
    status: int
    media_type: bytes
    body: bytes
    headers: Headers = ()

    async def send_by(self, send: Send) -> None:
        headers = [(b"content-type", self.media_type), (b"content-length", b"%d" % len(self.body))]
        headers += *_ALWAYS, *self.headers
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body})


class Refusal(Exception):
    """Becomes a response whose body holds `error` and the `details`."""

    def __init__(self, status: int, reason: object, headers: Headers = (), **details: Any) -> None:
        self.status, self.headers = status, headers
        self.body = {"error": hide(str(reason)), **details}


def try_later(status: int, reason: object) -> Refusal:
    return Refusal(status, reason, [(b"retry-after", b"1")])


class Bodies:
    """Reads bodies within a limit for each, and one for all together."""

    def __init__(self, limit: int) -> None:
        self._limit, self._arriving = limit, 0

    async def read(self, receive: Receive, declared: bytes) -> bytes:
        if declared.isdigit():
            self._check(int(declared[:20]))
        message = await receive()
        body: bytes = message.get("body", b"")
        if message.get("more_body"):
            message, body = await self._read_rest(receive, body)
        if message["type"] == "http.disconnect":
            raise Refusal(400, "the client left before the end of its body")
        self._check(len(body))
        return body

    async def _read_rest(self, receive: Receive, first: bytes) -> tuple[Message, bytes]:
        body, counted = bytearray(first), 0
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while True:
                    self._check(len(body))
                    self._arriving, counted = self._arriving + len(body) - counted, len(body)
                    if self._arriving > max(_MOST_ARRIVING, self._limit):
                        raise try_later(429, "too many large bodies are arriving at once")
                    message = await receive()
                    body += message.get("body", b"")
                    if not message.get("more_body"):
                        return message, bytes(body)
        except TimeoutError:
            raise Refusal(408, f"the body took more than {_BODY_SECONDS} s to arrive") from None
        finally:
            self._arriving -= counted

    def _check(self, size: int) -> None:
        # The connection stays open: to close it with a body unread can lose the refusal.
        if size > self._limit:
            raise Refusal(
                413,
                f"the body is larger than {self._limit:,} bytes; send less at a time, or raise "
                "max_body (--max-body)",
            )


class Reads:
    """Has its own threads: the event loop's may be those of the user's service."""

    def __init__(self, name: str) -> None:
        self._threads, self._waiting = ThreadPoolExecutor(4, name), 0

    async def run(self, read: Callable[[], Response]) -> Response:
        if self._waiting >= _MOST_READS:
            raise Overloaded(f"{self._waiting} reads are already waiting")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(read))
        finally:
            self._waiting -= 1


def expect(scope: Message, method: str) -> None:
    if scope["method"] != method and (scope["method"], method) != ("HEAD", "GET"):
        raise Refusal(405, f"this path takes {method}", [(b"allow", method.encode())])
