"""The one owner of a checkpoint folder."""

import fcntl
import os
import time
import weakref
from pathlib import Path

from sp.errors import CheckpointError

_NAME = "sp-lock"
_held: weakref.WeakSet["Lock"] = weakref.WeakSet()


class Lock:
    """An owner's `flock` is exclusive. A shared one is only somebody asking for a moment."""

    def __init__(self, folder: Path, advice: str, name: str = _NAME) -> None:
        self.path = folder / name
        self._descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            while not _try(self._descriptor, fcntl.LOCK_EX):
                if _has_owner(self._descriptor):
                    owner = os.read(self._descriptor, 20).decode(errors="replace").strip()
                    raise CheckpointError(
                        f"the checkpoint folder {folder} is locked by another run, in process "
                        f"{owner}; {advice}"
                    )
                time.sleep(0.001)
            _held.add(self)
            os.pwrite(self._descriptor, f"{os.getpid():<20}".encode(), 0)
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1


def is_owned(folder: Path, name: str = _NAME) -> bool:
    """Whether a run is live in the folder. Asking does not keep one from starting."""
    try:
        with (folder / name).open("rb") as file:
            return _has_owner(file.fileno())
    except FileNotFoundError:
        return False


def _has_owner(descriptor: int) -> bool:
    if not _try(descriptor, fcntl.LOCK_SH):
        return True
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return False


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _drop_inherited() -> None:
    """A forked worker that outlives a killed run must not keep its folder locked."""
    for lock in _held:
        lock.release()


os.register_at_fork(after_in_child=_drop_inherited)
