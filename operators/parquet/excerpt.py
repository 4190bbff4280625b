"""The wanted parts of a remote file, each at its own place in a sparse local one.

Polars would fetch all of a file that it is given as an object, and cannot pin a URL to a version.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from sp.operators.files.volume import Opened
from sp.operators.parquet.footer import footer_start
from sp.operators.parquet.layout import Span

#: A gap up to so long costs less than another request, and a request is at most so long.
_GAP, _REQUEST = 1 << 16, 16 << 20
#: Bytes of a file, and where they begin.
Part = tuple[int, bytes]


class Excerpt:
    def __init__(self, remote: Opened) -> None:
        self._remote, self._size = remote, remote.status().st_size
        self._start = footer_start(remote)
        self._tail = remote.pread(self._size, self._start)
        self._held: set[Span] = set()
        self.file = sparse_file([(self._start, self._tail)])

    def cover(self, wanted: set[Span]) -> None:
        """What else it had is dropped, to bound the disk."""
        if wanted <= self._held:
            return
        # Another file, since tables may still point into this one.
        with self.file as before:
            self.file = sparse_file([(self._start, self._tail)])
            kept, self._held = wanted & self._held, set()
            _put(self.file, parts_of(before, kept))
        fetched = _requests(wanted - kept, _GAP)
        _put(self.file, ((start, self._remote.pread(end - start, start)) for start, end in fetched))
        self._held = wanted

    def close(self) -> None:
        self.file.close()
        self._remote.close()


def sparse_file(parts: Iterable[Part]) -> Any:
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    _put(file, [(0, b"PAR1"), *parts])
    file.seek(0)
    return file


def parts_of(file: Any, spans: Iterable[Span]) -> Iterator[Part]:
    for start, end in _requests(spans, 0):
        yield start, os.pread(file.fileno(), end - start, start)


def _put(file: Any, parts: Iterable[Part]) -> None:
    with open(file.fileno(), "wb", closefd=False) as buffered:
        for start, data in parts:
            buffered.seek(start)
            buffered.write(data)


def _requests(spans: Iterable[Span], gap: int) -> Iterator[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] <= gap:
            start, before = joined.pop()
            end = max(end, before)
        joined.append((start, end))
    for start, end in joined:
        yield from ((at, min(at + _REQUEST, end)) for at in range(start, end, _REQUEST))
