"""What a schedule must know after a restart, in one file that is replaced whole."""

from __future__ import annotations

import json
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from sp.disk import replacing
from sp.errors import CheckpointError

#: A file's size, the time of its last write, and its inode or a number for its version.
Stamp = tuple[int, int, int]
FILE = "schedule.json"


class Turn(msgspec.Struct):
    """One scheduled run."""

    time: datetime
    #: The calendar's time before it.
    previous: datetime | None = None
    #: The files that were complete when it began.
    files: dict[str, Stamp] = {}


class Attempt(msgspec.Struct):
    turn: Turn
    number: int
    started: datetime
    #: Saved before the run is told to stop, so that whoever sees it end knows why.
    stopped_for: Literal["timeout", "shutdown"] | None = None


class Notice(msgspec.Struct):
    time: datetime
    #: What the schedule's name goes on with, as in "failed".
    event: str
    reason: str = ""


class Memory(msgspec.Struct):
    #: The calendar or the patterns that `reached` and `files` are for.
    trigger: str = ""
    #: No time up to this is still to be run.
    reached: datetime | None = None
    #: As the last run that succeeded found them.
    files: dict[str, Stamp] = {}
    running: Attempt | None = None
    last: Notice | None = None
    unsent: list[Notice] = []

    def save(self, folder: Path) -> None:
        with replacing(folder / FILE) as file:
            # Unlike msgspec's JSON, Python's takes a file name that is not UTF-8.
            file.write(json.dumps(msgspec.to_builtins(self)).encode())


def load(folder: Path) -> Memory:
    try:
        return msgspec.convert(json.loads((folder / FILE).read_bytes()), Memory)
    except FileNotFoundError:
        return Memory()
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise CheckpointError(
            f"{folder / FILE} is damaged ({error}); without it, the schedule starts from now"
        ) from None
