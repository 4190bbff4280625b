"""Damage to its logs that RocksDB does not report.

A record whose type says that the log is a reused file, which ours never are, makes it either loop
for ever (its issue 13333) or pass over the whole log.
"""

import struct
from contextlib import suppress
from functools import partial
from pathlib import Path

from sp.storage.disk import damaged

_BLOCK = 32 << 10
#: A checksum, then the record's length and its type.
_HEADER = struct.Struct("<4xHB")
_OF_REUSED_LOGS = frozenset({5, 6, 7, 8, 11})


def check_logs(store: Path) -> None:
    for path in (*store.glob("MANIFEST-*"), *store.glob("*.log")):
        with suppress(OSError), path.open("rb") as file:  # That it does report.
            if any(map(_seems_reused, iter(partial(file.read, _BLOCK), b""))):
                raise damaged(path, "a record has the wrong type")


def _seems_reused(block: bytes) -> bool:
    at = 0
    while at + _HEADER.size <= len(block):
        length, kind = _HEADER.unpack_from(block, at)
        if kind in _OF_REUSED_LOGS:
            return True
        at += _HEADER.size + length
    return False
