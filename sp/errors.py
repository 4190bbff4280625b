"""What `sp` raises. An exception from a user's function is passed on as itself."""

import importlib
from types import ModuleType


class Error(Exception):
    """The base of every error that `sp` raises."""


class PipelineError(Error, ValueError):
    """A pipeline or an option is wrong. Raised before any data moves."""


class DataError(Error, ValueError):
    """A record cannot be decoded, encoded or converted without loss."""


class StateError(Error):
    """A value or key cannot be stored, or stored state does not fit the pipeline."""


class Unstorable(StateError):
    """What a step must keep cannot be stored. The step is left half-way, so the run stops."""


class CheckpointError(Error):
    """The checkpoint folder is locked, damaged, full or of another format."""


class VersionError(Error):
    """A version cannot be recorded, found, verified, promoted or started."""


class RunError(Error, RuntimeError):
    """A run was asked for something it cannot do now."""


class EndOfTest(RunError):
    """A test run was asked for its result, or given more input after its end."""


class Overloaded(RunError):
    """Too many requests are waiting. This one was not taken, and can be sent again."""


class ConnectorError(Error):
    """A file or an outside system cannot be used, and trying again will not help."""


class Unavailable(ConnectorError):
    """An outside system is down. The engine logs this and calls the same method again."""


class ToolError(Error):
    """An outside program failed. `code` is its exit code, or `None` after a timeout."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class MissingExtra(Error, ImportError):
    """An optional package is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{module} is not installed; it comes with the {extra!r} extra: "
            f'pip install "sp-stream[{extra}]"'
        ) from error
