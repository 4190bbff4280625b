"""The latest log records, each with the node that it came from."""

import logging
import sys
import time
from collections import deque
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from sp.console.source import Json
from sp.engine.stopwatch import LINGER
from sp.engine.whereabouts import node_at
from sp.runs.history import error_text
from sp.secrecy import scrubbed
from sp.terminal import cut

_KEPT, _SENT, _LONGEST = 1000, 200, 2000
#: While watched, the records that are looked at between two readings, besides our own.
_MOST_OTHERS = 50


class Line(NamedTuple):
    time: float
    level: str
    run: str | None
    node: str | None
    text: str


class Logs:
    """Hears of records as they are made. A handler would change where a program's logs go."""

    def __init__(self) -> None:
        self._lines: deque[Line] = deque(maxlen=_KEPT)
        self._make = logging.getLogRecordFactory()
        self._room, self._until = 0, 0.0
        logging.setLogRecordFactory(self._record)

    def listen(self, seconds: float = LINGER) -> None:
        """For a while, also keep what users' own loggers say from inside a step."""
        self._room, self._until = _MOST_OTHERS, time.time() + seconds

    def latest(self, run: str | None, node: str | None) -> list[Json]:
        lines = [each for each in self._lines.copy() if each.run in (None, run)]
        chosen = [each for each in lines if node in (None, each.node)][-_SENT:]
        return [each._asdict() for each in chosen]

    def _record(self, *arguments: object, **options: object) -> logging.LogRecord:
        record = self._make(*arguments, **options)
        is_ours = str(record.name).partition(".")[0] == "sp"
        if is_ours or (self._room > 0 and record.created < self._until):
            self._room -= 1
            with suppress(Exception):  # A bad format is for the handlers to report.
                self._keep(record, is_ours)
        return record

    def _keep(self, record: logging.LogRecord, is_ours: bool) -> None:
        if (node := node_at(sys._getframe())) is None and not is_ours:
            return
        text = cut(scrubbed(record.getMessage()[: 2 * _LONGEST]), _LONGEST)
        if record.exc_info and record.exc_info[1]:
            text += f"\n{error_text(record.exc_info[1])}"
        run, name = (node.run_name, node.name) if node else (None, None)
        self._lines.append(Line(record.created, record.levelname.lower(), run, name, text))


@cache
def kept() -> Logs:
    return Logs()
