"""Where each file is taken up again, after files have grown, been replaced or been rotated."""

import os
from collections.abc import Mapping, Sequence
from logging import Logger
from typing import Any, TypedDict

from sp.operators.files.fingerprint import Mark, Trail, starts_with
from sp.operators.files.paths import explained, is_gzip, open_content


class Position(TypedDict):
    #: Stays with the content when it is renamed, and is never given to other content.
    number: int
    #: How many bytes have been cut into records, counted after decompression.
    offset: int
    #: The fingerprint of all that has been read.
    mark: Mark
    #: The cutter's place.
    place: Sequence[Any] | None
    #: For a file read to its end, its `stamp` before that. While it holds, the file is not opened.
    stamp: Sequence[int] | None
    #: What a format has learnt from all the files, such as column types.
    learnt: Any


def stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_done(path: str, position: Position) -> bool:
    return position["stamp"] == stamp(os.stat(path))


def locate(paths: list[str], saved: Mapping[str, Position], log: Logger) -> dict[str, Position]:
    """A position for each file: the furthest that fits its content, else its start."""
    kept = {path: saved[path] for path in paths if path in saved and _fits(path, saved[path])}
    numbers = {position["number"] for position in kept.values()}
    # Positions whose content has left its name, furthest first. A renamed file leaves an old one.
    strays = [item for item in saved.items() if item[1]["number"] not in numbers]
    strays.sort(key=lambda item: -item[1]["mark"][0])
    unused = max((position["number"] for position in saved.values()), default=0) + 1
    located = {}
    for path in paths:
        position = kept.get(path)
        if stray := _furthest_stray(path, position, strays):
            log.warning("%s begins with what was read as %s; reading only the rest", path, stray[0])
            position = stray[1]
            strays = [item for item in strays if item[1]["number"] != position["number"]]
        elif position is None:
            if path in saved:
                log.warning("%s is not the file that was read before; reading all of it", path)
            position = Position(
                number=unused, offset=0, mark=Trail().mark, place=None, stamp=None, learnt=None
            )
            unused += 1
        located[path] = position
    return located


def _furthest_stray(
    path: str, own: Position | None, strays: list[tuple[str, Position]]
) -> tuple[str, Position] | None:
    if own and is_done(path, own):
        return None
    reached = own["mark"][0] if own else 0
    further = [item for item in strays if item[1]["mark"][0] > reached]
    if not further:
        return None
    with explained("read", path), open_content(path, is_gzip(path)) as file:
        return next((item for item in further if starts_with(file, item[1]["mark"])), None)


def _fits(path: str, position: Position) -> bool:
    with explained("read", path):
        if is_done(path, position):
            return True
        with open_content(path, is_gzip(path)) as file:
            return starts_with(file, position["mark"])
