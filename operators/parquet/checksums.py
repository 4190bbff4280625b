"""The checksums that Spark and some other writers give each page, and that Polars ignores."""

import os
from contextlib import suppress
from typing import Any
from zlib import crc32

from sp.operators.parquet.footer import DAMAGE, read_struct
from sp.operators.parquet.layout import Span

#: The numbers of fields in PageHeader.
_STORED_SIZE, _CRC = 3, 4
FIRST_PAGE = 4
#: A header is short, unless its statistics hold long values.
_HEADER_SIZES = (1 << 10, 16 << 20)


def has_checksum(descriptor: int, at: int) -> bool:
    """A writer gives all pages one, or none."""
    return _CRC in _header(descriptor, at)[0]


def damaged_page(descriptor: int, span: Span) -> int | None:
    """Where the first page of a column chunk begins that is not as it was written."""
    at, end = span
    if not has_checksum(descriptor, at):
        return None
    while at < end:
        header, length = _header(descriptor, at)
        size = header.get(_STORED_SIZE)
        if type(size) is not int or not 0 <= size <= end - at:
            return at
        written = header.get(_CRC)
        if (
            written is not None
            and crc32(os.pread(descriptor, size, at + length)) != written % 2**32
        ):
            return at
        at += length + size
    return None


def _header(descriptor: int, at: int) -> tuple[Any, int]:
    for size in _HEADER_SIZES:
        with suppress(*DAMAGE, OverflowError):
            return read_struct(os.pread(descriptor, size, at))
    return {}, 0
