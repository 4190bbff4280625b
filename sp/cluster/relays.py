"""On a worker, what is the driver's business: dead letters, errors and the log."""

import logging
import sys
from typing import Any

from sp.cluster import parcels
from sp.context import Metadata, without_offsets
from sp.dead_letters import DeadLetter
from sp.engine.node import Node
from sp.engine.whereabouts import node_at
from sp.errors import RunError
from sp.tracebacks import OnWorker, of_users_code

_OF_ANY_RECORD = {*vars(logging.LogRecord("", 0, "", 0, "", (), None)), "message", "asctime"}


class Relay:
    """Takes the place of both the hooks and the store of dead letters."""

    marker = present = None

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
        _, *parts = _builtin_base(type(error)).__reduce__(error)
        try:
            self._packed = parcels.pack((type(error), *parts))
        except Exception:
            self._packed = b""

    def error(self) -> BaseException:
        """Not by its own `__init__`, whose parameters may differ from its `args`."""
        try:
            kind, arguments, *state = parcels.unpack(self._packed)
            error: BaseException = kind.__new__(kind, *arguments)
            _builtin_base(kind).__init__(error, *arguments)
            error.__setstate__(state[0] if state else None)
        except Exception:
            error = RunError(self._summary)
        error.__notes__, error.__cause__ = self._notes, OnWorker(f"\n{self._trace}")
        return error


def _builtin_base(kind: type) -> Any:
    """It knows the fields that are in neither `args` nor `vars`, such as a file's name."""
    return next(base for base in kind.__mro__ if base.__module__ == "builtins")


class Line:
    """A log record on its way to the driver's handlers."""

    def __init__(self, record: logging.LogRecord, node: str | None) -> None:
        #: The node that the worker was in.
        self.node = node
        self._text = record.getMessage()
        self._origin = record.name, record.levelno, record.pathname, record.lineno
        self._function, self._stack = record.funcName, record.stack_info
        error = record.exc_info[1] if record.exc_info else None
        self._failure = None if error is None else Failure(error)
        extra = {name: value for name, value in vars(record).items() if name not in _OF_ANY_RECORD}
        self._extra = extra and parcels.pack({name: _or_repr(extra[name]) for name in extra})

    def log(self, member: int) -> None:
        logger = logging.getLogger(self._origin[0])
        if not logger.isEnabledFor(self._origin[1]):
            return
        error = self._failure.error() if self._failure else None
        caught = None if error is None else (type(error), error, None)
        message = "worker %d: %s", (member, self._text)
        record = logger.makeRecord(
            *self._origin, *message, caught, self._function, None, self._stack
        )
        vars(record).update(parcels.unpack(self._extra) if self._extra else {})
        logger.handle(record)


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
            self._lines.append(Line(record, node.name if node else None))
        except Exception:  # As with any handler, a bad format must not fail the row.
            self.handleError(record)

    def take(self) -> list[Line]:
        with self.lock:  # type: ignore[union-attr]
            lines, self._lines = self._lines, []
        return lines


def _sendable(batch: Any) -> Any:
    sent = _or_repr(batch)
    return batch if sent is batch else [sent]


def _or_repr(value: Any) -> Any:
    try:
        parcels.pack(value)
    except Exception:
        return repr(value)
    return value
