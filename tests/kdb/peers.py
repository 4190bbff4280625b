"""Other people's q clients and servers, on loopback."""

import asyncio
import os
import socket
import struct
import threading
from contextlib import contextmanager
from functools import partial
from unittest import mock

import aiokdb
import aiokdb.server

from sp.service import q
from sp.service.access import Access
from sp.service.ports import listen

os.environ["PYKX_UNLICENSED"] = "true"  # Else it asks for a licence.
with mock.patch.dict(os.environ):  # It sets variables of its own.
    import pykx as kx


def connect(port, **options):
    return kx.SyncQConnection("127.0.0.1", port, no_ctx=True, timeout=60, **options)


def raw(value):
    """As pykx serialises it, without the header."""
    return kx.serialize(value).copy()[8:]


def message(body, kind=1, compressed=False):
    return struct.pack("<BB?xI", 1, kind, compressed, len(body) + 8) + body


def k(body):
    """The pykx value of these bytes. Without a licence, many cannot be made another way."""
    return kx.deserialize(message(body, 0))


def vector(code, form, *items):
    return k(struct.pack(f"<bxI{len(items)}{form}", code, len(items), *items))


def symbols(*names):
    return k(struct.pack("<bxI", 11, len(names)) + b"".join(n.encode() + b"\0" for n in names))


def table(**columns):
    return k(b"\x62\0\x63" + raw(symbols(*columns)) + raw(list(columns.values())))


def trades(*omitted):
    """With nulls, symbols, strings and nanoseconds."""
    columns = {
        "time": vector(12, "q", 800_000_000_123_456_789, -(2**63), 1),
        "sym": symbols("a", "", "é"),
        "size": vector(7, "q", 2**53 + 1, -(2**63), 3),
        "price": vector(9, "d", 1.5, float("nan"), float("inf")),
        "lot": vector(6, "i", 1, -(2**31), 3),
        "day": vector(14, "i", 9000, -(2**31), -1),
        "wait": vector(16, "q", 1, -(2**63), 86_400_000_000_001),
        "venue": kx.toq(b"N T"),
        "note": kx.toq([b"one", b"", b"a\0"]),
        "ok": vector(1, "?", True, False, True),
    }
    return table(**{name: column for name, column in columns.items() if name not in omitted})


@contextmanager
def running(serve):
    """Runs `serve(closing)` on a thread, and yields its loop."""
    loop, closing = asyncio.new_event_loop(), asyncio.Event()

    def run():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(serve(closing))

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(closing.set)
        thread.join()


@contextmanager
def q_port(max_body="4MB"):
    listener = listen("127.0.0.1", 0)
    with running(partial(q.serve, listener, Access.of(None, max_body))):
        yield listener.getsockname()[1]


@contextmanager
def logged_in(port):
    with socket.create_connection(("127.0.0.1", port), 60) as link:
        link.sendall(b"user\3\0")
        assert link.recv(1) == b"\3"
        yield link


def answer(link):
    size = struct.unpack("<4xI", link.recv(8, socket.MSG_WAITALL))[0]
    with link.makefile("rb", 0) as file:
        body = b""
        while len(body) < size - 8:
            body += file.read(size - 8 - len(body))
    return body


class Process(aiokdb.server.ServerContext):
    """aiokdb's server in the place of a q process, with `.u.sub`, `upsert` and any function."""

    def __init__(self, password=None, **tables):
        super().__init__(password)
        self.tables, self.calls, self.subscribers = tables, [], []
        self.port = 0
        #: Given each call, it may raise a q error or close the connection.
        self.before = lambda call, writer: None

    @property
    def handle(self):
        return f":127.0.0.1:{self.port}"

    @contextmanager
    def up(self):
        listener = listen("127.0.0.1", self.port)
        self.port = listener.getsockname()[1]

        async def serve(closing):
            accept = partial(aiokdb.server.handle_connection, self)
            server = await asyncio.start_server(accept, sock=listener)
            await closing.wait()
            server.close()

        with running(serve) as self._loop:
            yield self
        self.subscribers.clear()

    async def on_sync_request(self, command, writer):
        if command.t == aiokdb.TypeEnum.KC:
            raise Exception(command.aS())
        call = [k(aiokdb.b9(part)[8:]) for part in command.kK()]
        head = call[0].py()
        if head in (b"{0#get x}", ".u.sub"):
            if (name := call[1].py()) not in self.tables:
                raise Exception(name)
            if head == ".u.sub":
                self.subscribers.append((writer, call[2].py()))
            found = [name, self.tables[name]] if head == ".u.sub" else self.tables[name]
            return aiokdb.d9(message(raw(found)))
        self.before(call, writer)
        self.calls.append(call)
        return aiokdb.kj(0)

    def send(self, *parts):
        self.send_bytes(raw(list(parts)))

    def send_bytes(self, body, compressed=False):
        for writer, _ in self.subscribers:
            self._loop.call_soon_threadsafe(writer.writer.write, message(body, 0, compressed))


class Tickerplant(Process):
    """It logs as kdb+tick does. Updates are of a row each, and are published by `flush`."""

    def __init__(self):
        super().__init__(quote=table(sym=symbols(), size=vector(7, "q")))
        self.logs, self._unsent = {}, []
        #: Called between the answers to `.u.sub` and to the question of how far the log has come.
        self.on_subscribing = lambda: None
        self.begin_day("2027.01.01")

    def begin_day(self, day):
        self.log, self.published = f":./sym{day}", 0
        self.logs[self.log] = bytearray(b"\xff\x01\0\0\0\0\0\0")
        self._to_all(lambda _: [".u.end", 1])

    def update(self, *rows, flush=True):
        for sym, size in rows:
            for name, row in ("trade", [1.5]), ("quote", [sym, size]):
                self.logs[self.log] += raw(["upd", name, row])
            self._unsent.append((sym, size))
        if flush:
            self.flush()

    def flush(self):
        rows, self._unsent = self._unsent, []
        self.published += 2 * len(rows)

        def update(syms):
            if not (mine := [row for row in rows if not syms or row[0] in syms]):
                return None
            names, sizes = zip(*mine, strict=True)
            return ["upd", "quote", table(sym=symbols(*names), size=vector(7, "q", *sizes))]

        self._to_all(update)

    def _to_all(self, call_for):
        for writer, syms in self.subscribers:
            if (call := call_for(syms)) and not writer.writer.is_closing():
                writer.writer.write(message(raw(call), 0))

    def do(self, action, *arguments, **options):
        """On its own thread, as one step."""

        async def act():
            action(*arguments, **options)

        asyncio.run_coroutine_threadsafe(act(), self._loop).result()

    async def on_sync_request(self, command, writer):
        call = k(aiokdb.b9(command)[8:]).py()
        if call == b".u`i`L":
            self.on_subscribing()
            return aiokdb.d9(message(raw([self.published, self.log])))
        if call[0] != b"read1":
            return await super().on_sync_request(command, writer)
        log, offset, size = call[1]
        if log not in self.logs:
            raise Exception(f"{log[1:]}. OS reports: No such file or directory")
        part = self.logs[log][offset : offset + size]
        return aiokdb.d9(message(struct.pack("<bxI", 4, len(part)) + part))
