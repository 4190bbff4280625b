"""The ports of `sp run`, all served by one event loop on a thread of its own."""

import asyncio
import logging
import socket
import threading
from collections.abc import Awaitable, Callable
from importlib.util import find_spec

from sp.errors import ConnectorError, PipelineError
from sp.runs import registry
from sp.secrecy import is_loopback
from sp.service.access import Access

log = logging.getLogger("sp")
#: Serves a listening socket until the event is set.
Server = Callable[[socket.socket, Access, asyncio.Event], Awaitable[None]]


class Ports:
    def __init__(self, host: str, access: Access) -> None:
        refuse_exposure(host, access)
        self._host, self._access = host, access
        self._servers: list[tuple[Server, socket.socket]] = []
        self._closing = asyncio.Event()
        self._loop = _new_loop()
        self._thread = threading.Thread(target=self._run, name="sp-ports", daemon=True)
        self.error: Exception | None = None
        self.console: str | None = None

    def add(self, protocol: str, port: int, server: Server) -> None:
        """Listens at once, so that a port in use is refused before the script does anything."""
        listener = listen(self._host, port)
        self._servers.append((server, listener))
        log.info("serving %s on %s port %d", protocol, self._host, listener.getsockname()[1])
        if protocol == "HTTP":
            self.console = console_url(listener)
            log.info("the console is at %s", self.console)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._serve())
        except Exception as error:
            self.error = error
            registry.request_stops()

    async def _serve(self) -> None:
        await asyncio.gather(
            *(serve(listener, self._access, self._closing) for serve, listener in self._servers)
        )


def refuse_exposure(host: str, access: Access) -> None:
    if access.token is None and not is_loopback(host):
        raise PipelineError(
            f"other machines can reach {host or 'every address'}, so it needs a token; set "
            "SP_TOKEN to a long random text, or leave --host out to serve only this machine"
        )


def console_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/console/"


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=2048, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        raise ConnectorError(f"cannot listen on {host} port {port}: {error}") from None
    # Connections inherit it. Without it, an answer in two writes waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _new_loop() -> asyncio.AbstractEventLoop:
    if find_spec("uvloop") is None:  # It comes with the `service` extra, which q does not need.
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
