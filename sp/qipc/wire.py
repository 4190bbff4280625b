"""Messages as bytes. No declared length is trusted: memory follows the bytes that have come."""

import struct
from typing import NamedTuple

import numpy as np

from sp.errors import DataError
from sp.qipc.compression import decompress
from sp.qipc.values import (
    DICT,
    DTYPES,
    ERROR,
    GUID,
    LIST,
    NIL,
    SYMBOL,
    TABLE,
    UNARY,
    WIDTHS,
    K,
    is_list,
    length,
    table,
)

ASYNC, SYNC, RESPONSE = range(3)
#: The protocol with timestamps and GUIDs, and messages below 2 GB.
CAPABILITY = 3
HEADER_SIZE, MAX_MESSAGE, MAX_DEPTH = 8, 2**31 - 1, 64
_SORTED_DICT = 127
_list_start = struct.Struct("<bxI").pack
_new = tuple.__new__  # Twice as quick as a named tuple's own constructor.


class Header(NamedTuple):
    little_endian: bool
    kind: int
    compressed: bool
    #: The bytes that follow the header.
    size: int

    @classmethod
    def read(cls, raw: bytes | bytearray) -> "Header":
        order, kind, compression, high = raw[:4]
        size = int.from_bytes(raw[4:8], "little" if order else "big") + (high << 32)
        if order > 1 or kind > RESPONSE or compression > 1 or size <= HEADER_SIZE:
            raise DataError("the bytes are not a q message")
        return cls(bool(order), kind, bool(compression), size - HEADER_SIZE)


def decode(header: Header, body: bytes, limit: int = MAX_MESSAGE, depth: int = MAX_DEPTH) -> K:
    if header.compressed:
        size = int.from_bytes(body[:4], "little" if header.little_endian else "big") - HEADER_SIZE
        if size > limit:
            raise too_large(size, limit)
        body = decompress(body[4:], size)
    try:
        value, end = _parse(body, 0, header.little_endian, depth)
    except IndexError:
        raise DataError("the message ends inside a value") from None
    if end != len(body):
        raise DataError("the message goes on after its value")
    return value


def first_value(raw: bytes, at: int) -> tuple[K, int] | None:
    """Of little-endian values in a row, one and where it ends. `None` if the bytes end first."""
    try:
        return _parse(raw, at, True, MAX_DEPTH)
    except IndexError:
        return None


def too_large(size: int, limit: int) -> DataError:
    return DataError(f"a message of {size:,} bytes is over the limit of {limit:,}")


def _parse(raw: bytes, at: int, little: bool, room: int) -> tuple[K, int]:
    """The value that starts here and where it ends, or an `IndexError` if the bytes end first."""
    code = raw[at]
    if code > 127:
        code, at = code - 256, at + 1
        if width := WIDTHS.get(-code):
            end = at + width
            data = raw[at:end] if little else _swapped(raw[at:end], -code)
        elif code in (-SYMBOL, ERROR):
            end = raw.find(0, at) + 1 or len(raw) + 1
            data = raw[at : end - 1]
        else:
            raise _unknown(code)
    elif code in WIDTHS or code in (LIST, SYMBOL):
        count, at = int.from_bytes(raw[at + 2 : at + 6], "little" if little else "big"), at + 6
        end = at + count * WIDTHS.get(code, 1)
        if end > len(raw):
            raise IndexError
        if code == LIST:
            return _parse_list(raw, at, count, little, _deeper(room))
        if code == SYMBOL:
            return _parse_symbols(raw, at, count)
        data = raw[at:end] if little else _swapped(raw[at:end], code)
    elif code in (DICT, _SORTED_DICT):
        return _parse_dict(raw, at + 1, little, _deeper(room))
    elif code == TABLE:
        inner, end = _parse(raw, at + 2, little, _deeper(room))
        if inner.type != DICT or (inner.data[0].type, inner.data[1].type) != (SYMBOL, LIST):
            raise DataError("a table is not made of names and columns")
        return table(inner.data[0].data, inner.data[1].data), end
    elif code == UNARY and raw[at + 1] == 0:
        return NIL, at + 2
    else:
        raise _unknown(code)
    if end > len(raw):
        raise IndexError
    return _new(K, (code, data)), end


def _parse_list(raw: bytes, at: int, count: int, little: bool, room: int) -> tuple[K, int]:
    found = []
    for _ in range(count):
        item, at = _parse(raw, at, little, room)
        found.append(item)
    return _new(K, (LIST, found)), at


def _parse_symbols(raw: bytes, at: int, count: int) -> tuple[K, int]:
    window = 16 * count + 64  # Splitting all the rest would copy it for every vector.
    while len(names := (text := raw[at : at + window]).split(b"\0", count)) <= count:
        if len(text) < window:
            raise IndexError
        window *= 4
    end = at + len(text) - len(names.pop())
    return _new(K, (SYMBOL, names)), end


def _parse_dict(raw: bytes, at: int, little: bool, room: int) -> tuple[K, int]:
    keys, at = _parse(raw, at, little, room)
    values, at = _parse(raw, at, little, room)
    if not (is_list(keys) and is_list(values) and length(keys) == length(values)):
        raise DataError("a dictionary's keys and values are not lists of one length")
    return K(DICT, (keys, values)), at


def _deeper(room: int) -> int:
    if not room:
        raise DataError(f"the value is nested more than {MAX_DEPTH} deep")
    return room - 1


def _swapped(data: bytes, code: int) -> bytes:
    if len(data) % WIDTHS[code]:
        raise IndexError
    return data if code == GUID else np.frombuffer(data, DTYPES[code]).byteswap().tobytes()


def _unknown(code: int) -> DataError:
    what = "a function" if 100 <= code <= 112 else f"a value of type {code}"
    return DataError(f"the message holds {what}, and only data is accepted")


def encode(kind: int, value: K) -> bytes:
    body = serialise(value)
    if (size := HEADER_SIZE + len(body)) > MAX_MESSAGE:
        raise too_large(size, MAX_MESSAGE)
    return struct.pack("<BBxxI", 1, kind, size) + body


def serialise(value: K) -> bytes:
    code, data = value
    if code in WIDTHS:
        return _list_start(code, len(data) // WIDTHS[code]) + bytes(data)
    if code == LIST:
        return b"".join([_list_start(LIST, len(data)), *map(serialise, data)])
    if code == SYMBOL:
        return _list_start(SYMBOL, len(data)) + b"\0".join([*data, b""])
    if code == DICT:
        return bytes([DICT]) + serialise(data[0]) + serialise(data[1])
    if code == TABLE:
        columns = K(DICT, (K(SYMBOL, data[0]), K(LIST, data[1])))
        return bytes([TABLE, 0]) + serialise(columns)
    return b"".join([bytes([code % 256]), data, b"\0" if code in (-SYMBOL, ERROR) else b""])
