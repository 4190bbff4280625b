"""`from_paths`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sp.context import ReaderContext
from sp.errors import StateError
from sp.operators.files.paths import Paths, as_text, find
from sp.operators.workflows.fingerprint import digest
from sp.protocols import Batch, Reader


class PathsReader(Reader):
    """The position stands for all the files, so that a change to one gives them all anew."""

    withdraws = True
    kind = "from_paths"
    can_reread = True

    def __init__(self, patterns: list[str], name: str | None) -> None:
        super().__init__(name=name)
        self._patterns, self.subject = patterns, ", ".join(patterns)

    def open(self, ctx: ReaderContext) -> None:
        super().open(ctx)
        names = (name for pattern in self._patterns for name in find([pattern], False))
        self._paths = [Path(name).absolute() for name in dict.fromkeys(names)]
        # A SQLite file's latest changes may be only in its log.
        files = (Path(f"{path}{suffix}") for path in self._paths for suffix in ("", "-wal"))
        found = ((str(each), each.stat()) for each in files if each.exists())
        stamps = [(name, s.st_size, s.st_mtime_ns) for name, s in found if s.st_size]
        self._version = digest(repr((self._paths, stamps)))

    def partitions(self) -> Iterable[str]:
        return ["paths"]

    def assign(self, partition: str, position: Any) -> None:
        self._is_new = position != self._version
        if self._is_new and position is not None:
            try:
                self.ctx.withdraw()
            except StateError as error:
                raise StateError(
                    f"the files have changed, so all come again, but {error}, and would get some "
                    "twice. To take only what is new, read them with a reader such as from_csv; to "
                    "start over, give fresh=True"
                ) from None

    def read(self) -> Batch:
        data = list(self._paths) if self._is_new else None
        return Batch("paths", data, self._version, {"offset": 0}, last=True)

    def version(self, partition: str) -> str:
        return self._version


def from_paths(paths: Paths, *, name: str | None = None) -> Reader:
    """The files of a path, a glob or a list of them, as `pathlib.Path` records, unread.

    A continued run gives them again only if one was added, removed or changed.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    return PathsReader(list(map(as_text, given)), name)
