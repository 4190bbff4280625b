"""Why a run failed, in words that may leave this machine."""

import os
import re
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import sp
from sp.params import values
from sp.secrecy import hidden, scrubbed
from sp.terminal import printable

_LONGEST = 2000
_SECRET_NAME = re.compile(r"PASS|SECRET|TOKEN|KEY|CREDENTIAL|AUTH|DSN|WEBHOOK", re.IGNORECASE)


def reason_of(error: BaseException) -> str:
    """Only our own errors are known to quote no credential. Others give their kind and place."""
    if isinstance(error, sp.Error) and not isinstance(error, sp.ToolError):
        lines = [str(error), *getattr(error, "__notes__", ())]
        return without_secrets("\n".join(lines))
    ours = f"{Path(sp.__file__).parent}{os.sep}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename[0] != "<"]
    frames = [each for each in frames if not each.filename.startswith(ours)]
    frames = [each for each in frames if "site-packages" not in each.filename] or frames
    place = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{place}; its message is in the log"


def without_secrets(text: str) -> str:
    lines = scrubbed(hidden(text[: 10 * _LONGEST], _known_secrets())).split("\n")
    return "\n".join(map(printable, lines))[:_LONGEST]


def _known_secrets() -> Iterator[str]:
    variables = (value for name, value in os.environ.items() if _SECRET_NAME.search(name))
    yield from (value for value in variables if len(value) > 3)  # Not a switch such as 1 or off.
    yield from values.secrets
    with suppress(sp.Error):  # A file that cannot be opened has given away nothing.
        for name in sp.connections.names():
            yield from sp.connections.get(name).secrets
