"""The console's paths, as an ASGI app."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from sp.console import assets
from sp.console.source import Query, Source
from sp.errors import Error, RunError
from sp.secrecy import scrubbed
from sp.service import guard
from sp.service.access import Access
from sp.service.exchange import Message, Reads, Receive, Refusal, Response, Send, expect

_QUICK = ("status", "graph", "history")
_WAITING = ("state", "letters")
_ACTIONS = ("replay", "test")
_PATIENCE = 5
_BUSY = "this has to wait for a run that is busy in a step, or for a large folder"


class Console:
    def __init__(self, access: Access, source: Source) -> None:
        self._access, self._source = access, source
        # Apart, since some wait for a run that is stuck, and the others must not.
        self._quick, self._waiting = Reads("sp-console"), Reads("sp-console-lookups")

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        try:
            response = await self._route(scope)
        except Refusal as refusal:
            response = _json({"error": refusal.body["error"]}, refusal.status)
            response = response._replace(headers=refusal.headers)
        except (Error, OSError) as error:
            status = 503 if isinstance(error, RunError) else 500
            response = _json({"error": scrubbed(str(error))}, status)
        await response._replace(headers=[*response.headers, *assets.HEADERS]).send_by(send)

    async def _route(self, scope: Message) -> Response:
        headers = dict(scope["headers"])
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        name = path.removeprefix("/console/api/")
        is_data = name != path
        guard.refuse_other_sites(headers, may_follow_link=not is_data)
        if is_data or self._access.token is None:  # The page has to load to ask for the token.
            guard.refuse_strangers(self._access, scope, headers)
        expect(scope, "POST" if name in _ACTIONS else "GET")
        if path in ("/", "/console"):
            return Response(307, b"text/plain", b"", [(b"location", b"console/")])
        if not is_data:
            return assets.file(path.removeprefix("/console/"))
        if name not in (*_QUICK, *_WAITING, *_ACTIONS):
            raise Refusal(404, "there is no such path")
        if name in _ACTIONS and b"sp-console" not in headers:  # Which no form can send.
            raise Refusal(403, "this needs the header Sp-Console")
        query = Query(parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True))
        answer = partial(_answer, getattr(self._source, name), query)
        if name in _QUICK:
            return await self._quick.run(answer)
        try:
            return await asyncio.wait_for(self._waiting.run(answer), _PATIENCE)
        except TimeoutError:
            later = "; the replay may yet happen" * (name == "replay")
            raise Refusal(503, _BUSY + later) from None


def _answer(ask: Callable[[Query], Any], query: Query) -> Response:
    return _json(ask(query))


def _json(value: Any, status: int = 200) -> Response:
    return Response(status, b"application/json", json.dumps(value, separators=(",", ":")).encode())
