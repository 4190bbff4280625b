"""The files that a followed pattern reaches, and what their names say about rotation."""

import glob
import os
import re
import stat
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from sp.errors import ConnectorError
from sp.operators.files.paths import expand, failure
from sp.operators.files.walking import ABSENT

Found = dict[str, os.stat_result]
_SEPARATOR = re.compile(r"[._-]")
#: As in app.log.1, app.log-20300101 and app.log.2030-01-01_10.gz.
_ROTATION = re.compile(r"[._-]([0-9][0-9._T-]*?)(?:\.gz)?")


def matching(patterns: Sequence[str]) -> Found:
    return existing(path for pattern in patterns for path in expand(_as_glob(pattern)))


def rotations(patterns: Sequence[str]) -> Found:
    """Files that are named as rotations of what the patterns match."""
    globs = (f"{each}[._-][0-9]*" for each in map(_as_glob, patterns) if not each.endswith("*"))
    return existing(path for each in globs for path in expand(each) if any(_bases(path)))


def neighbours(lost: Mapping[str, int]) -> Found:
    """What files may have become within their folders, given their old paths and inodes."""
    inodes, paths = set(lost.values()), []
    for folder in set(map(os.path.dirname, lost)):
        try:
            with os.scandir(folder or ".") as entries:
                for entry in entries:
                    path = os.path.join(folder, entry.name)
                    if entry.inode() in inodes or _is_made_from(path, lost):
                        paths.append(path)
        except OSError as error:
            _raise_if_there(folder, error)
    return existing(paths)


def existing(paths: Iterable[str]) -> Found:
    found = {}
    for path in paths:
        try:
            if stat.S_ISREG((status := os.stat(path)).st_mode):
                found[path] = status
        except OSError as error:
            _raise_if_there(path, error)
    return found


def rotated_from(path: str, known: Container[str]) -> str | None:
    return next((base for base in _bases(path) if base in known), None)


def generation(path: str) -> int:
    """How many rotations ago, for names that count them."""
    counted = re.search(r"\.([0-9]{1,3})(?:\.gz)?$", path)
    return int(counted[1]) if counted else 0


def originals(path: str) -> list[str]:
    """The paths that this one could be a copy of: app.log for app.log.1 or app-1.log.gz."""
    extension = os.path.splitext(path.removesuffix(".gz"))[1]
    starts = (path[:at] for at in _separators(path))
    return [each for start in starts for each in (start, start + extension) if each != path]


def _raise_if_there(path: str, error: OSError) -> None:
    if error.errno not in ABSENT:
        raise failure("read", path, error) from error


def _is_made_from(path: str, lost: Container[str]) -> bool:
    """Outside the patterns, app-1.log could well be someone else's file."""
    return any(
        old in lost and (path.startswith(old) or path.endswith(".gz")) for old in originals(path)
    )


def _bases(path: str) -> Iterator[str]:
    return (path[:at] for at in _separators(path) if _ROTATION.fullmatch(path, at))


def _separators(path: str) -> Iterator[int]:
    return (found.start() for found in _SEPARATOR.finditer(path, path.rfind(os.sep) + 2))


def _as_glob(pattern: str) -> str:
    pattern = os.path.expanduser(pattern)
    try:
        mode = os.stat(pattern).st_mode  # Only once, since rotation may come between two looks.
    except OSError:
        return pattern
    if stat.S_ISDIR(mode):
        return os.path.join(glob.escape(pattern), "*")
    if not stat.S_ISREG(mode):
        raise ConnectorError(f"{pattern} is not a regular file; read it with from_iterable")
    return glob.escape(pattern)  # Even if its name has [ or * in it.
