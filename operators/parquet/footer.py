"""The little of a footer that Polars does not tell. It has accepted the footer by then."""

import io
import os
from typing import Any, BinaryIO

#: The numbers of the fields that are used, in Parquet's FileMetaData and RowGroup.
SCHEMA, ROW_GROUPS, COLUMNS, BYTE_SIZE, NUM_ROWS = 2, 4, 1, 2, 3
#: So much of a file's end holds most footers.
END = 1 << 16
#: What reading a footer that is damaged may raise.
DAMAGE = (LookupError, TypeError, RecursionError)
#: The types of Thrift's compact protocol.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)


def footer_start(file: io.BufferedIOBase) -> int:
    end = file.seek(-8, os.SEEK_END)
    return max(0, end - int.from_bytes(file.read(4), "little"))


def read_footer(file: io.BufferedIOBase, depth: int) -> Any:
    """Structs are dicts by field number."""
    file.seek(footer_start(file))
    return _value(io.BytesIO(file.read()), _STRUCT, depth)


def read_struct(data: bytes) -> tuple[Any, int]:
    """The integers of the struct that `data` begins with, and its length."""
    return _value(stream := io.BytesIO(data), _STRUCT, 1), stream.tell()


def _value(footer: BinaryIO, kind: int, depth: int) -> Any:
    """Integers, and lists and structs down to a `depth`. The rest is passed over."""
    if _I16 <= kind <= _I64:
        return _signed(footer)
    if kind == _STRUCT:
        fields, number = {}, 0
        while head := footer.read(1)[0]:
            number = number + (head >> 4) if head >> 4 else _signed(footer)
            if head & 15 > _FALSE:  # A field's truth is in its head.
                fields[number] = _value(footer, head & 15, depth - 1)
        return fields if depth > 0 else None
    if kind in (_LIST, _SET):
        head = footer.read(1)[0]
        count = _unsigned(footer) if head >> 4 == 15 else head >> 4
        items = [_value(footer, head & 15, depth - 1) for _ in range(count)]
        return items if depth > 0 else None
    footer.read(_unsigned(footer) if kind == _BINARY else 8 if kind == _DOUBLE else 1)
    return None


def _signed(footer: BinaryIO) -> int:
    folded = _unsigned(footer)
    return (folded >> 1) ^ -(folded & 1)


def _unsigned(footer: BinaryIO) -> int:
    number = shift = 0
    while (byte := footer.read(1)[0]) > 127:
        number, shift = number | (byte & 127) << shift, shift + 7
    return number | byte << shift
