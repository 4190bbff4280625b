"""The files that a tool leaves."""

import glob
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sp import disk
from sp.errors import PipelineError, ToolError
from sp.operators.workflows.parcel import DATA

Pattern = str | os.PathLike[str]
Outputs = Pattern | Sequence[Pattern] | Mapping[str, Pattern | Sequence[Pattern]]
#: File times come from a clock that moves in steps of up to so many seconds.
_TICK = 0.011


def by_key(outputs: Any) -> dict[str, tuple[str, ...]]:
    found = {}
    for key, given in (outputs if isinstance(outputs, Mapping) else {DATA: outputs}).items():
        patterns = given if isinstance(given, list | tuple) else [given]
        if not (isinstance(key, str) and all(isinstance(p, str | os.PathLike) for p in patterns)):
            raise PipelineError(f"outputs={outputs!r} must be paths or globs, or a dict of them")
        found[key] = tuple(map(os.fspath, patterns))
    return found


def stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class Products:
    """Made before the tool starts, so that a glob can pass over what an earlier run left."""

    def __init__(self, patterns: Mapping[str, Sequence[str]], cwd: Path) -> None:
        self._patterns, self._cwd = patterns, cwd
        globs = (each for some in patterns.values() for each in some if glob.has_magic(each))
        self._before = {path: stamp(path) for each in globs for path in self._matches(each)}
        if any(abs(time.time() - each[2] / 1e9) < _TICK for each in self._before.values()):
            time.sleep(_TICK)

    def _matches(self, pattern: str) -> list[Path]:
        names = sorted(glob.glob(pattern, root_dir=self._cwd, recursive=True))
        return [path for name in names if (path := self._cwd / name).is_file()]

    def found(self, tool: str) -> dict[str, list[Path]]:
        return {
            key: list(dict.fromkeys(path for each in patterns for path in self._new(each, tool)))
            for key, patterns in self._patterns.items()
        }

    def _new(self, pattern: str, tool: str) -> list[Path]:
        if glob.has_magic(pattern):
            return [
                each for each in self._matches(pattern) if stamp(each) != self._before.get(each)
            ]
        if not (path := self._cwd / pattern).exists():
            raise ToolError(f"{tool} ended well, but did not write its output {path}", 0)
        return [path]


def sync(paths: Sequence[Path]) -> None:
    """The checkpoint will say that these were made, also after a power cut."""
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            disk.sync_file(file)
    for folder in {path.parent for path in paths}:
        disk.sync_folder(folder)
