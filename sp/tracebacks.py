"""Tracebacks that show the user's code."""

import os
import site
import sysconfig
import traceback
from functools import cache
from pathlib import Path

_OURS = f"{Path(__file__).parent}/"


class OnWorker(Exception):
    """The cause of an exception that a worker raised: its traceback there."""


def of_users_code(error: BaseException) -> str:
    """All of it, if the error is raised in our own."""
    if isinstance(error.__cause__, OnWorker):
        return str(error.__cause__).lstrip()
    shown = traceback.TracebackException.from_exception(error)
    if shown.stack and not shown.stack[-1].filename.startswith(_OURS):
        shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(_OURS)]
    return "".join(shown.format()).rstrip("\n")


def frames_of(error: BaseException | None) -> list[traceback.FrameSummary]:
    return list(traceback.extract_tb(error.__traceback__ if error else None))


def is_users(filename: str) -> bool:
    return not filename.startswith(_libraries())


@cache
def _libraries() -> tuple[str, ...]:
    folders = sysconfig.get_path("stdlib"), *site.getsitepackages()
    return "<", _OURS, *(f"{folder}{os.sep}" for folder in folders)
