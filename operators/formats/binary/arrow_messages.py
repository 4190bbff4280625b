"""The messages of Arrow's IPC format, as far as cutting a stream and weighing it need.

pyarrow tells neither which dictionary a message holds, nor what it would unpack to.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sp.errors import DataError
from sp.operators.formats.binary.steps import BinaryFraming, Joined
from sp.operators.formats.framing import Ending, Frames

FILE_MAGIC, END = b"ARROW1", b"\xff\xff\xff\xff\0\0\0\0"
_SCHEMA, _DICTIONARY, _BATCH = 1, 2, 3
_NOT_ARROW = "it is not an Arrow IPC stream or file"
_WHOLE_FILE = "file"


class _Table(NamedTuple):
    """A FlatBuffers table, whose fields go by number."""

    data: bytes
    at: int

    def _unpack(self, code: str, at: int) -> int:
        return int(struct.unpack_from(f"<{code}", self.data, at)[0])

    def find(self, field: int) -> int:
        index = self.at - self._unpack("i", self.at)
        is_listed = 4 + 2 * field < self._unpack("H", index)
        offset = self._unpack("H", index + 4 + 2 * field) if is_listed else 0
        return offset and self.at + offset

    def number(self, field: int, code: str) -> int:
        return self._unpack(code, at) if (at := self.find(field)) else 0

    def table(self, field: int) -> "_Table":
        return _root(self.data, self.find(field))

    def rows(self, field: int, layout: str) -> Iterator[tuple[int, ...]]:
        if self.find(field):
            start = self.table(field).at + 4
            size = self._unpack("I", start - 4) * struct.calcsize(layout)
            yield from struct.iter_unpack(layout, self.data[start : start + size])


def _root(data: bytes, at: int) -> _Table:
    return _Table(data, at + struct.unpack_from("<I", data, at)[0])


class _Message(NamedTuple):
    #: 0 for the end of a stream.
    kind: int
    header: _Table
    body: int
    end: int


def _message(data: bytes, at: int) -> _Message:
    """Raises `EOFError` if it is cut short."""
    if not END.startswith(data[at : at + 4]):
        raise DataError(_NOT_ARROW)
    body = at + 8 + int.from_bytes(data[at + 4 : at + 8], "little")
    if body > len(data):
        raise EOFError
    if body == at + 8:
        return _Message(0, _Table(b"", 0), body, body)
    root = _root(data, at + 8)
    if (end := body + root.number(3, "Q")) > len(data):
        raise EOFError
    return _Message(root.number(1, "B"), root.table(2), body, end)


def unpacked_size(data: bytes) -> int:
    """Of a whole stream or file. A value counts as at least a byte."""
    try:
        with _as_arrow():
            return sum(_size_of(data, message) for message in _messages(data))
    except EOFError:
        raise DataError("it is cut short") from None


@contextmanager
def _as_arrow() -> Iterator[None]:
    try:
        yield
    except (struct.error, OverflowError):
        raise DataError(_NOT_ARROW) from None


def _messages(data: bytes) -> Iterator[_Message]:
    if data.startswith(FILE_MAGIC):
        if not data.endswith(FILE_MAGIC, 8):
            raise EOFError
        footer = _root(data, len(data) - 10 - int.from_bytes(data[-10:-6], "little"))
        for field in (2, 3):
            yield from (_message(data, at) for at, _, _ in footer.rows(field, "<QQQ"))
        return
    message = _message(data, 0)
    while message.kind and message.end < len(data):
        yield (message := _message(data, message.end))
    if message.end < len(data):
        raise DataError("it has more bytes after the end of its stream")


def _size_of(data: bytes, message: _Message) -> int:
    if message.kind not in (_DICTIONARY, _BATCH):
        return 0
    batch = message.header.table(1) if message.kind == _DICTIONARY else message.header
    values = max(batch.number(0, "Q"), sum(length for length, _ in batch.rows(1, "<QQ")))
    buffers = list(batch.rows(2, "<QQ"))
    if not batch.find(3):
        return max(values, sum(size for _, size in buffers))
    # A compressed buffer begins with its full size.
    return max(
        values,
        sum(
            max(size, *struct.unpack_from("<q", data, message.body + at))
            for at, size in buffers
            if size
        ),
    )


class Batches(BinaryFraming):
    """The state has the messages that a batch needs: the schema, and each dictionary's.

    The file format has its index at the end, so such a file is one record.
    """

    unit = "batch"

    def split(self, data: bytes, line: int, state: Any, limit: int | None, ended: bool) -> Frames:
        if state == _WHOLE_FILE or (state is None and data[:1] == FILE_MAGIC[:1]):
            return Frames([], (), 0, line, _WHOLE_FILE)
        records, used, needed = Joined(), 0, dict(state or {})
        with self.while_whole(records, line), _as_arrow():
            while len(records) != limit:
                message = _message(data, used)
                if message.kind == _BATCH:
                    records.add(*needed.values(), data[used : message.end])
                else:
                    needed = _after(needed, message, data[used : message.end])
                used = message.end
        after = line + len(records)
        return Frames(records, range(line, after), used, after, needed if used else state)

    def ending(self, tail: bytes, line: int, state: Any) -> Ending:
        is_whole = state == _WHOLE_FILE and tail.endswith(FILE_MAGIC, 8)
        return "whole" if is_whole else super().ending(tail, line, state)

    def is_cut_short(self, frames: Frames) -> bool:
        return frames.state != _WHOLE_FILE and not frames.used


def _after(needed: dict[Any, bytes], message: _Message, stored: bytes) -> dict[Any, bytes]:
    if message.kind != _DICTIONARY:
        return {"schema": stored} if message.kind == _SCHEMA else {}
    number, is_delta = message.header.number(0, "q"), message.header.number(2, "B")
    return needed | {number: (needed.get(number, b"") if is_delta else b"") + stored}
