"""On a worker, what is the driver's business: dead letters, errors and the log."""

import logging
import sys
from typing import Any, NamedTuple

from sp.cluster import parcels
from sp.context import Metadata, without_offsets
from sp.dead_letters import DeadLetter
from sp.engine.node import Node
from sp.engine.whereabouts import node_at
from sp.errors import RunError
from sp.tracebacks import OnWorker, of_users_code


class Relay:
    """Takes the place of both the hooks and the store of dead letters."""

    marker = None

    def __init__(self, wants_errors: bool) -> None:
        self._wants_errors = wants_errors
        self._letters: list[Any] = []
        self._errors: list[Any] = []

    def __len__(self) -> int:
        return 0

    def add(self, letter: DeadLetter, md: Metadata, side: int | None, is_batch: bool) -> bool:
        letter = DeadLetter(letter.step, letter.reason, _sendable(letter.data), letter.position)
        self._letters.append((letter, without_offsets(md), side, is_batch))
        return True

    def error(self, error: BaseException, node: Node[Any] | None, data: Any) -> None:
        if self._wants_errors:
            self._errors.append((Failure(error), node and node.name, _sendable(data)))

    def saved(self) -> dict[str, Any]:
        return {"first": 0, "next": 0, "count": 0, "size": 0, "renames": []}

    def take(self) -> tuple[list[Any], list[Any]]:
        taken, self._letters, self._errors = (self._letters, self._errors), [], []
        return taken


class Failure:
    """An exception on its way to the driver, where it is raised as itself."""

    def __init__(self, error: BaseException) -> None:
        self._trace = of_users_code(error)
        self._notes = list(getattr(error, "__notes__", ()))
        self._summary = f"{type(error).__name__}: {error}"
        try:
            self._packed = parcels.pack((type(error), error.args, vars(error)))
        except Exception:
            self._packed = b""
        self._error: BaseException | None = error if isinstance(error, OSError) else None

    def error(self) -> BaseException:
        """Not by its `__init__`, whose parameters may differ from its `args`."""
        try:
            kind, arguments, attributes = parcels.unpack(self._packed)
            error: BaseException = self._error or kind.__new__(kind, *arguments)
            vars(error).update(attributes)
        except Exception:
            error = RunError(self._summary)
        error.__notes__, error.__cause__ = self._notes, OnWorker(f"\n{self._trace}")
        return error


class Line(NamedTuple):
    logger: str
    level: int
    text: str
    #: The node that the worker was in.
    node: str | None


def log_levels() -> dict[str, int]:
    """Those that this process has set, by logger. Ray has its own way with its workers' logs."""
    loggers = [logging.root, *logging.root.manager.loggerDict.copy().values()]
    levels = {each.name: each.level for each in loggers if isinstance(each, logging.Logger)}
    return {name: level for name, level in levels.items() if level and not _is_rays(name)}


def _is_rays(logger: str) -> bool:
    return logger.partition(".")[0] == "ray"


class Journalist(logging.Handler):
    """Keeps what is logged, for the driver to log it in its own way."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[Line] = []
        self.addFilter(lambda record: not _is_rays(record.name))

    def emit(self, record: logging.LogRecord) -> None:
        node = node_at(sys._getframe())
        try:
            text = self.format(record)
        except Exception:  # As with any handler, a bad format must not fail the row.
            self.handleError(record)
        else:
            self._lines.append(Line(record.name, record.levelno, text, node.name if node else None))

    def take(self) -> list[Line]:
        with self.lock:  # type: ignore[union-attr]
            lines, self._lines = self._lines, []
        return lines


def _sendable(data: Any) -> Any:
    try:
        parcels.pack(data)
    except Exception:
        return [repr(data)]
    return data
