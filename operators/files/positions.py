"""Where each file is taken up again, after files have grown, been replaced or been rotated."""

import io
import os
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain, count
from logging import Logger
from typing import Any, NamedTuple, NotRequired, TypedDict
from zlib import crc32

from sp.errors import ConnectorError
from sp.operators.files.birth import born
from sp.operators.files.fingerprint import CHECKED, WINDOW, Mark, Trail, checksum_of, starts_with
from sp.operators.files.paths import explained
from sp.operators.files.volume import Status, Volume

#: What a file's name ends in while it is written, as in sales.csv.tmp. Rotation adds digits.
_UNFINISHED = re.compile(r"[._-]+(?!gz|old|bak)[A-Za-z_]+")


class Position(TypedDict):
    #: Stays with the content when it is renamed, and is never given to other content.
    number: int
    #: How many bytes have been cut into records, counted after decompression.
    offset: int
    #: The fingerprint of all that has been read.
    mark: Mark
    #: Of the bytes before `offset`, as far as they are checked whole.
    checksum: int
    #: The cutter's place.
    place: Sequence[Any] | None
    #: The file's `Stamp` before it was read this far.
    stamp: Sequence[int]
    #: Whether it was read to its end. While the stamp then holds, the file is not opened.
    done: bool
    #: Whether it is known to be added to, so that a last line with no newline is unfinished.
    growing: bool
    #: What a format has learnt from all the files, such as column types.
    learnt: Any
    #: What `follow=True` knows besides.
    followed: NotRequired[Mapping[str, Any]]


class Stamp(NamedTuple):
    inode: int = 0
    size: int = 0
    modified: int = 0
    changed: int = 0

    @classmethod
    def of(cls, status: Status) -> "Stamp":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def same_content(self, other: "Stamp") -> bool:
        """Renaming a file changes only `changed`."""
        return self[:3] == other[:3]


def is_done(volume: Volume, path: str, position: Position) -> bool:
    return position["done"] and position["stamp"] == Stamp.of(volume.status(path))


def locate(
    volume: Volume, paths: list[str], saved: Mapping[str, Position], log: Logger
) -> dict[str, Position]:
    """A position for each file: the furthest that fits its content, else its start."""
    kept = {
        path: saved[path] for path in paths if path in saved and _fits(volume, path, saved[path])
    }
    taken = {position["number"] for position in kept.values()}
    strays = Strays((entry for entry in saved.items() if entry[1]["number"] not in taken), volume)
    numbers = count(max((position["number"] for position in saved.values()), default=0) + 1)
    located = {}
    for path in paths:
        with explained("read", path):
            old_name, claimed = strays.claim(path, kept.get(path)) or (None, None)
        if old_name:
            log.warning("%s begins with what was read as %s; reading only the rest", path, old_name)
        elif path in saved and path not in kept:
            log.warning("%s is not the file that was read before; reading all of it", path)
        located[path] = claimed or kept.get(path) or start(next(numbers))
    # What is left of a rotated file comes before the file that took its name.
    return dict(sorted(located.items(), key=lambda entry: entry[1]["number"]))


class Strays:
    """Positions whose content has left its name, found by how that content begins."""

    def __init__(self, named: Iterable[tuple[str, Position]], volume: Volume) -> None:
        self._volume = volume
        self._taken: set[int] = set()
        self._by_head: dict[tuple[int, int], list[tuple[str, Position]]] = {}
        for name, position in named:
            size, head, _ = position["mark"]
            if size:
                self._by_head.setdefault((min(size, WINDOW), head), []).append((name, position))
        self._head_sizes = {size for size, _ in self._by_head}

    def claim(
        self, path: str, own: Position | None, likely: Container[str] = ()
    ) -> tuple[str, Position] | None:
        """The name under which most of this file was read, if it is another, and how far.

        For a `likely` name, content alone is proof.
        """
        volume = self._volume
        # An object cannot be renamed, and a copy of one is new input.
        if not self._by_head or volume.is_whole(path) or (own and is_done(volume, path, own)):
            return None
        with volume.content(path) as (file, status):
            head = file.read(WINDOW)
            alike = (self._by_head.get((size, crc32(head[:size])), ()) for size in self._head_sizes)
            for name, position in sorted(chain(*alike), key=lambda entry: -entry[1]["mark"][0]):
                number, mark = position["number"], position["mark"]
                free = (own is None or mark[0] > own["mark"][0]) and number not in self._taken
                fits = free and holds(file, position)
                if fits and (name in likely or was_renamed(name, position, path, status)):
                    self._taken.add(number)
                    return name, position
        return None


def was_renamed(old: str, position: Position, new: str, status: Status) -> bool:
    """Of a file that begins with all that was read: today's may well begin as yesterday's did."""
    now, before = Stamp.of(status), Stamp(*position["stamp"])
    same_inode = now.inode == before.inode
    if now.modified == before.modified or (same_inode and position["mark"][0] >= WINDOW):
        return True
    if same_inode and old.startswith(new) and _UNFINISHED.fullmatch(old, len(new)):
        return True
    if old != new and is_named_after(old, new):
        return True
    if same_inode and (made := born(new)) is not None:
        return made <= (before.changed or before.modified)
    if same_inode and old != new:
        raise ConnectorError(
            f"{new} has the inode of {old}, which has gone, and begins with the "
            f"{position['mark'][0]} bytes that were read of that. Its file system does not say "
            f"whether it is the same file. If it is, rename it to {old}.1 or back; if it is a new "
            "one, put a copy of it in its place"
        )
    return False


def is_named_after(old: str, new: str) -> bool:
    stem = os.path.splitext(os.path.basename(old).removesuffix(".gz"))[0]
    return re.match(rf"{re.escape(stem)}[\W_]", os.path.basename(new)) is not None


def start(number: int) -> Position:
    return Position(
        number=number,
        offset=0,
        mark=Trail().mark,
        checksum=0,
        place=None,
        stamp=tuple(Stamp()),
        done=False,
        growing=False,
        learnt=None,
    )


def _fits(volume: Volume, path: str, position: Position) -> bool:
    if position["stamp"] == Stamp.of(volume.status(path)) and (
        position["done"] or volume.is_remote
    ):
        return True
    with explained("read", path), volume.content(path) as (file, _):
        return holds(file, position, volume.checked(path))


def holds(file: io.BufferedIOBase, position: Position, checked: int = CHECKED) -> bool:
    """Whether a file begins with what was read."""
    return (
        starts_with(file, position["mark"])
        and checksum_of(file, position["offset"], checked) == position["checksum"]
    )
