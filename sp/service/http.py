"""The HTTP service, as an ASGI app."""

import asyncio
import socket
from collections import Counter
from collections.abc import Mapping
from typing import Any

from sp.console import logs
from sp.console.app import Console
from sp.console.live import Live
from sp.engine.publishing import inlets
from sp.engine.requests import KEEP_KEYS, KeyReused
from sp.errors import DataError, Error, Overloaded, RunError
from sp.runs import registry
from sp.service import guard, lookups, media, metrics
from sp.service.access import Access
from sp.service.exchange import (
    Bodies,
    Message,
    Reads,
    Receive,
    Refusal,
    Response,
    Send,
    expect,
    try_later,
)
from sp.service.served import has_started, inlet_for, is_ready
from sp.units import SECOND

_MAX_KEY = 255
_LOOKUPS = {"state": lookups.read_state, "variables": lookups.read_variable}
_PATHS = "/console/, /publish/NAME, /state/STEP, /variables/NAME, /metrics, /healthz and /readyz"
_REPEATED = [(b"idempotent-replayed", b"true")]


class App:
    def __init__(self, access: Access) -> None:
        self._access, self._bodies = access, Bodies(access.max_body)
        self._responses: Counter[int] = Counter()
        # Apart, since look-ups wait for a run that is stuck, and metrics must not.
        self._lookups, self._scrapes = Reads("sp-lookups"), Reads("sp-metrics")
        self._console = Console(access, Live())
        logs.kept()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        kind, _, name = scope["path"].removeprefix(scope.get("root_path", ""))[1:].partition("/")
        if kind == "console":
            await self._console(scope, receive, send)
            return
        headers = dict(scope["headers"])
        wanted = media.wanted(headers.get(b"accept", b""))
        try:
            response = await self._route(scope, kind, name, headers, receive, wanted)
        except Refusal as refusal:
            response = _refused(refusal, wanted)
        except RunError as error:
            status = 429 if isinstance(error, Overloaded) else 503
            response = _refused(try_later(status, error), wanted)
        except Error as error:
            response = _refused(Refusal(500, error), wanted)
        self._responses[response.status] += 1
        await response.send_by(send)

    async def _route(
        self,
        scope: Message,
        kind: str,
        name: str,
        headers: Mapping[bytes, bytes],
        receive: Receive,
        wanted: bytes,
    ) -> Response:
        guard.refuse_pages(headers)
        if kind in ("healthz", "readyz"):  # Probes have no token, and learn nothing else.
            expect(scope, "GET")
            return _probe(_is_healthy() if kind == "healthz" else is_ready())
        guard.refuse_strangers(self._access, scope, headers)
        if kind == "publish":
            expect(scope, "POST")
            return await self._publish(name, headers, receive, wanted)
        if kind == "metrics":
            expect(scope, "GET")
            responses = dict(self._responses)
            return await self._scrapes.run(lambda: Response(200, *metrics.render(responses)))
        if kind in _LOOKUPS:
            expect(scope, "GET")
            if not has_started():
                raise RunError("the run is not ready yet")
            look, query = _LOOKUPS[kind], scope["query_string"]
            return await self._lookups.run(lambda: _encoded(look(name, query), wanted))
        raise Refusal(404, f"there is no such path; there are {_PATHS}")

    async def _publish(
        self, callback: str, headers: Mapping[bytes, bytes], receive: Receive, wanted: bytes
    ) -> Response:
        inlet, (key, keep) = inlet_for(callback), _idempotency(headers)
        decode = media.decoder_for(headers.get(b"content-type", b""))
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise Refusal(415, "a body cannot be compressed")
        body = await self._bodies.read(receive, headers.get(b"content-length", b""))
        try:
            answer = await inlet.engine.requests.ask(inlet, decode(body), key, keep)
        except DataError as error:
            raise Refusal(409 if isinstance(error, KeyReused) else 400, error) from None
        extra = _REPEATED if answer.repeated else ()
        if answer.failure is not None:
            raise Refusal(422, answer.failure, extra, journaled=True, answer=answer.value)
        response = _encoded(answer.value, wanted, journaled=True)
        return response._replace(headers=extra) if extra else response


async def serve(
    listener: socket.socket, access: Access, closing: asyncio.Event, app: Console | None = None
) -> None:
    import uvicorn

    server = uvicorn.Server(
        uvicorn.Config(
            app or App(access),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # Longer than clients and proxies keep theirs.
            timeout_graceful_shutdown=5,
        )
    )
    closed = asyncio.ensure_future(closing.wait())
    closed.add_done_callback(lambda _: setattr(server, "should_exit", True))
    await server.serve([listener])


def _is_healthy() -> bool:
    """Also during a long recovery or an outage, which a restart would not mend."""
    engines = [inlet.engine for inlet in tuple(inlets.values())]
    engines += [run.engine for run in (*registry.live, registry.latest) if run]
    return all(engine.error is None or engine.bounded for engine in engines)


def _probe(is_well: bool) -> Response:
    return Response(200 if is_well else 503, b"text/plain", b"ok\n" if is_well else b"no\n")


def _idempotency(headers: Mapping[bytes, bytes]) -> tuple[str | None, int]:
    if (key := headers.get(b"idempotency-key")) is None:
        return None, KEEP_KEYS
    if not 0 < len(key) <= _MAX_KEY:
        raise Refusal(400, f"Idempotency-Key must have from 1 to {_MAX_KEY} characters")
    keep = headers.get(b"idempotency-keep", b"%d" % (KEEP_KEYS // SECOND))
    if not (keep.isdigit() and len(keep) < 10 and 0 < int(keep) * SECOND <= KEEP_KEYS):
        raise Refusal(400, f"Idempotency-Keep must be from 1 to {KEEP_KEYS // SECOND} seconds")
    return key.decode("latin-1"), int(keep) * SECOND


def _encoded(value: Any, wanted: bytes, **details: Any) -> Response:
    try:
        return Response(200, wanted, media.ENCODERS[wanted](value))
    except DataError as error:
        advice = "; Accept: application/msgpack allows more" if wanted == media.JSON else ""
        raise Refusal(406, f"the answer cannot be sent: {error}{advice}", **details) from None


def _refused(refusal: Refusal, wanted: bytes) -> Response:
    encode = media.ENCODERS[wanted]
    try:
        body = encode(refusal.body)
    except DataError:  # A user's value, or text with a lone surrogate.
        reason = refusal.body["error"].encode(errors="backslashreplace").decode()
        body = encode({"error": reason, **{k: v for k, v in refusal.body.items() if v is True}})
    return Response(refusal.status, wanted, body, refusal.headers)
