"""Finding and opening files, and keeping a run's inputs apart from its outputs."""

import fnmatch
import glob
import io
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from sp.errors import ConnectorError, PipelineError
from sp.operators.files.walking import is_file, walk

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
_OF_A_CHECKPOINT = re.compile(
    r"(?:^|/)sp-(?:(?:label|lock|index-\d{12})$|(?:state|journal|pending|pieces|history)/)"
)
#: Whether a file has not wholly arrived. `sp schedule --files` sets it for its runs.
is_withheld: Callable[[str], bool] = lambda path: False  # noqa: E731


class Replaced(ConnectorError):
    """A file does not hold what was read from it."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} was replaced during the run; start the run again")


class Unreadable(ConnectorError):
    """What is wrong is the file's content, not the way to it."""


def has_gone(error: ConnectorError) -> bool:
    """Whether it only says that a file is no longer there as it was listed."""
    return isinstance(error, Replaced) or isinstance(error.__cause__, FileNotFoundError)


def as_text(path: Path) -> str:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not text or not isinstance(text, str) or not _can_name_a_file(text):
        raise PipelineError(f"{path!r} is not a path")
    if "://" in text:
        raise PipelineError(f"{text!r} is a URL, and only local paths are supported")
    return text


def _can_name_a_file(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        return False


def find(patterns: Sequence[str], may_be_empty: bool) -> list[str]:
    """The files that the patterns name, sorted, and each once however many names it has."""
    found: dict[str, str] = {}
    for path in sorted(path for pattern in patterns for path in _matches(pattern, may_be_empty)):
        found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def _matches(pattern: str, may_be_empty: bool) -> list[str]:
    pattern = os.path.expanduser(pattern)
    if os.path.isfile(pattern):  # Even if its name has [ or * in it.
        if is_withheld(pattern):
            raise ConnectorError(f"{pattern} is still being written")
        return [os.path.normpath(pattern)]
    if os.path.isdir(pattern):
        inside = os.path.join(pattern, "*")
        raise ConnectorError(f"{pattern} is a folder; to read the files in it, give {inside!r}")
    if os.path.exists(pattern) and not os.path.isfile(pattern):  # It may have just come.
        raise ConnectorError(f"{pattern} is not a regular file; read it with from_iterable")
    matches = files_among(expand(pattern))
    is_glob = glob.has_magic(pattern)
    if not (matches or (is_glob and may_be_empty)):
        problem = "no file matches" if is_glob else "there is no file"
        where = "" if os.path.isabs(pattern) else f" in {os.getcwd()}"
        raise ConnectorError(f"{problem} {pattern}{where}")
    return matches


def expand(pattern: str) -> Iterator[str]:
    """What a glob matches, except in checkpoint folders, which have a `*.log`, and backups."""
    try:
        found = (path for path in walk(pattern) if not is_of_a_checkpoint(path))
        yield from (os.path.normpath(path) for path in found if not is_withheld(path))
    except OSError as error:
        raise failure("read", error.filename or pattern, error) from error


def files_among(paths: Iterable[str]) -> list[str]:
    try:
        return list(filter(is_file, paths))
    except OSError as error:
        raise failure("read", error.filename, error) from error


def is_of_a_checkpoint(path: str) -> bool:
    return _OF_A_CHECKPOINT.search(path) is not None


def could_match(pattern: str, path: str) -> bool:
    """Whether the pattern reaches the real path `path`, now or once that exists."""
    if "://" in pattern or "://" in path:
        return parts_match(pattern.split("/"), path.split("/"))
    pattern = os.path.expanduser(pattern)
    if path in map(os.path.realpath, [pattern, *glob.glob(pattern, recursive=True)]):
        return True
    return parts_match(os.path.realpath(pattern).split(os.sep), path.split(os.sep))


def parts_match(pattern: list[str], parts: list[str]) -> bool:
    if not pattern or not parts:
        return pattern == parts
    hidden = parts[0].startswith(".") and not pattern[0].startswith(".")
    if pattern[0] == "**":
        deeper = not hidden and (len(parts) == len(pattern) == 1 or parts_match(pattern, parts[1:]))
        return deeper or parts_match(pattern[1:], parts)
    same = parts[0] == pattern[0] or (not hidden and fnmatch.fnmatchcase(parts[0], pattern[0]))
    return same and parts_match(pattern[1:], parts[1:])


def is_gzip(path: str) -> bool:
    if path.lower().endswith((".bz2", ".lz4", ".xz", ".zip", ".zst")):
        raise PipelineError(f"{path}: the only compression that is supported is gzip (.gz)")
    return path.lower().endswith(".gz")


def open_content(path: str, compressed: bool) -> io.BufferedIOBase:
    if compressed:
        import gzip

        return gzip.open(path)
    return cast(io.BufferedIOBase, open(path, "rb"))


@contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    """Turn the system's errors into one that names the file."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise failure(action, path, error) from error


def failure(action: str, path: str, error: Exception) -> ConnectorError:
    reason = "the gzip data is cut short" if isinstance(error, EOFError) else error
    return ConnectorError(f"cannot {action} {path}: {getattr(error, 'strerror', None) or reason}")
