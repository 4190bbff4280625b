"""A connection to a q process."""

import copy
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from sp import units
from sp.errors import ConnectorError, DataError, PipelineError, Unavailable
from sp.operators import logins
from sp.qipc import wire
from sp.qipc.values import ERROR, LIST, K

_HANDLE = re.compile(r"`?:?(\[[^\]]+\]|[\w.-]*):(\d{1,5})(?::([^\x00-\x1f]*))?")
_NAME = re.compile(r"\.?[A-Za-z]\w*(\.\w+)*", re.ASCII)
#: The most that is read at once, well within what the journal takes.
MAX_MESSAGE = 256 << 20
_CONNECT_SECONDS, _CHUNK = 5, 1 << 20


class Signalled(Exception):
    """The process answered with a q error."""


def checked_name(name: object, what: str) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise PipelineError(f"{what} must be a q name such as trade or .u.upd, not {name!r}")
    return name


class Process:
    """Where a process is. Its text has no credentials."""

    def __init__(
        self, handle: str | None, timeout: units.Duration, connection: str | None = None
    ) -> None:
        self._connection = connection
        if not logins.uses_connection(connection, {"handle": handle}):
            self._set(handle)
        self.seconds = units.seconds(timeout, "timeout")

    def looked_up(self) -> Self:
        if self._connection is None:
            return self
        found = copy.copy(self)
        with logins.saved(self._connection, ["kdb"], ()) as saved:
            login = [saved.user or "", saved.password] if saved.password else [saved.user or ""]
            found._set(":".join([logins.bare_url(saved).partition("://")[2], *login]))
        return found

    def _set(self, handle: object) -> None:
        found = _HANDLE.fullmatch(handle) if isinstance(handle, str) else None
        if not found or not 0 < int(found[2]) < 65536:
            raise PipelineError('a q handle is ":host:port" or ":host:port:user:password"')
        self.address = found[1].strip("[]") or "localhost", int(found[2])
        self.login = (found[3] or "").encode() + bytes([wire.CAPABILITY, 0])

    @property
    def public(self) -> str:
        return self._connection or "{}:{}".format(*self.address)

    def __str__(self) -> str:
        return "the q process at {}:{}".format(*self.address)


class Link:
    """A failure closes it and raises `Unavailable`.

    A process that has never been reached is more likely a mistake than an outage, so unless it is
    `known` from an earlier start, a refused login or a whole timeout raises `ConnectorError`.
    """

    def __init__(self, process: Process, known: bool) -> None:
        self._process = process
        self._give_up_at = None if known else time.monotonic() + process.seconds
        self._socket: socket.socket | None = None

    @property
    def is_open(self) -> bool:
        return self._socket is not None

    def open(self) -> None:
        with self._outages():
            self._socket = link = socket.create_connection(self._process.address, _CONNECT_SECONDS)
            self._incoming = link.makefile("rb")
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _notice_dead_peers(link)
            link.settimeout(self._process.seconds)
            link.sendall(self._process.login)
            if not self._incoming.read(1):
                raise PermissionError("it refused the login; check the user and password")
        self._give_up_at = None

    def send(self, message: bytes) -> None:
        assert self._socket
        with self._outages():
            for start in range(0, len(message), _CHUNK):  # The timeout is for a whole `sendall`.
                self._socket.sendall(message[start : start + _CHUNK])

    def receive(self) -> tuple[wire.Header, bytes]:
        with self._outages():
            header = wire.Header.read(self._read(wire.HEADER_SIZE))
            if header.size > MAX_MESSAGE:
                raise wire.too_large(header.size, MAX_MESSAGE)
            sizes = (min(_CHUNK, header.size - at) for at in range(0, header.size, _CHUNK))
            return header, b"".join(map(self._read, sizes))

    def call(self, message: bytes) -> tuple[wire.Header, bytes]:
        """The answer stays encoded, since it may be a function, or large and of no interest."""
        self.send(message)
        while (answer := self.receive())[0].kind != wire.RESPONSE:
            pass
        raise_if_error(*answer)
        return answer

    def wait_for_ever(self) -> None:
        assert self._socket
        self._socket.settimeout(None)

    def interrupt(self) -> None:
        """End a `receive` on another thread."""
        if (link := self._socket) is not None:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self._socket is not None:
            self._incoming.close()
            self._socket.close()
            self._socket = None

    def _read(self, size: int) -> bytes:
        if len(data := self._incoming.read(size)) < size:
            raise ConnectionError("it closed the connection")
        return data

    @contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except (OSError, DataError) as error:
            self.close()
            is_mistake = self._give_up_at is not None and (
                isinstance(error, PermissionError) or time.monotonic() > self._give_up_at
            )
            kind = ConnectorError if is_mistake else Unavailable
            raise kind(f"cannot use {self._process}: {error}") from None


def request(*parts: K) -> bytes:
    """A call of the first part with the others. q evaluates only the first."""
    return wire.encode(wire.SYNC, K(LIST, list(parts)))


def raise_if_error(header: wire.Header, body: bytes) -> None:
    if not header.compressed and body[0] == ERROR % 256:
        raise Signalled(f"'{body[1:-1].decode(errors='replace'):.500}")


def _notice_dead_peers(link: socket.socket) -> None:
    """Within a minute. A subscriber sends nothing, so it would otherwise wait for ever."""
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}.items():
        if hasattr(socket, option):
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
