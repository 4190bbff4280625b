"""Lets a script go on only while it describes pipelines.

After a run that was passed over, it might otherwise archive the input that it takes for loaded.
"""

import builtins
import gc
import math
import sys
from collections.abc import Callable
from datetime import date, datetime, timedelta
from types import FrameType
from typing import Any

#: The modules whose functions the script's own code may call, and those of them that it may not.
_HARMLESS = (
    *("sp.", "polars.expr.", "polars.functions.", "importlib._bootstrap.", "logging."),
    *("dataclasses.", "pathlib.", "posixpath.", "typing."),
)
_ACTING = ("sp.connections.", "sp.engine.publishing.", "sp.runs.registry.", "sp.service.")
_PLAIN = (str, bytes, int, float, list, tuple, set, dict, date, timedelta)
#: What `pathlib` does, or a function that `map` calls, shows only as an audit event.
_EFFECTS = ("open", "os.", "shutil.", "socket.", "sqlite3.", "subprocess.")


class Fence:
    """Calls `stop`, which must not return, before the script does anything else."""

    def __init__(self, stop: Callable[[], object]) -> None:
        self._stop, self._is_up = stop, False
        sys.addaudithook(self._on_event)

    def put_up(self) -> None:
        self._is_up = True
        gc.disable()  # A finalizer would pass for a call of the script's.
        sys.setprofile(self._on_call)

    def take_down(self) -> None:
        self._is_up = False
        sys.setprofile(None)
        gc.enable()

    def _on_call(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call" and _is_own(frame) and not _is_plain(called):
            self._stop()
        elif event == "call" and frame.f_back and _is_own(frame.f_back) and not _is_own(frame):
            module = f"{_module(frame)}."
            if module.startswith(_ACTING) or not module.startswith(_HARMLESS):
                self._stop()

    def _on_event(self, event: str, _: object) -> None:
        if self._is_up and event.startswith(_EFFECTS):
            frame = sys._getframe(1)
            while frame.f_back and _module(frame).startswith("pathlib"):
                frame = frame.f_back
            if _is_own(frame):
                self._stop()


def _module(frame: FrameType) -> str:
    name = str(frame.f_globals.get("__name__"))
    return "typing" if name.startswith("namedtuple_") else name


def _is_own(frame: FrameType) -> bool:
    if (package := _module(frame).partition(".")[0]) == "__main__":
        return True
    is_installed = package == "sp" or "site-packages" in frame.f_code.co_filename
    return not (is_installed or package in sys.stdlib_module_names)


def _is_plain(function: Any) -> bool:
    owner = getattr(function, "__self__", None)
    return isinstance(owner, _PLAIN) or any(owner is o for o in (builtins, math, date, datetime))
