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


class Excerpt:
    def __init__(self, remote: Opened) -> None:
        self._remote, self._size = remote, remote.status().st_size
        self._start = footer_start(remote)
        self._tail = remote.pread(self._size, self._start)
        self._held: set[Span] = set()
        self.file = self._new_file()

    def cover(self, wanted: set[Span]) -> None:
        """What else it had is dropped, to bound the disk."""
        if wanted <= self._held:
            return
        # Another file, since tables may still point into this one.
        with self.file as before:
            self.file, kept, self._held = self._new_file(), wanted & self._held, set()
            for start, end in _requests(kept, 0):
                self._put(os.pread(before.fileno(), end - start, start), start)
        for start, end in _requests(wanted - kept, _GAP):
            self._put(self._remote.pread(end - start, start), start)
        self._held = wanted

    def close(self) -> None:
        self.file.close()
        self._remote.close()

    def _new_file(self) -> Any:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._put(b"PAR1", 0)
        self._put(self._tail, self._start)
        return self.file

    def _put(self, data: bytes, start: int) -> None:
        with open(self.file.fileno(), "wb", closefd=False) as buffered:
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
