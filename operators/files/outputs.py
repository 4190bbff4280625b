"""Output that keeps no checkpoint: a file that appears whole, and a device."""

import fcntl
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal, Protocol

from sp.context import WriterContext
from sp.disk import sync_file
from sp.errors import ConnectorError
from sp.operators.files.target import Packer, Target, copy_from, remove

Mode = Literal["append", "replace"] | None


class Content(Protocol):
    """What an output needs to know of the format."""

    #: Whether records are lines, which must not be joined to a last line with no newline.
    in_lines: bool

    def header(self) -> bytes:
        """What a file begins with."""

    def adopt(self, target: Target) -> None:
        """Fit in with a file that already has content, or raise."""

    def record_ends(self, encoded: bytes) -> Iterable[int]:
        """Where each record ends, in the batch that has just been encoded."""


def replaces(target: Target, mode: Mode, ctx: WriterContext) -> bool:
    """Whether content that the run finds at its first start is replaced, or else added to."""
    if mode == "append":
        return False
    if mode == "replace" or ctx.bounded or (ctx.durable and ctx.fresh):
        return True
    if ctx.durable:
        raise ConnectorError(
            f"{target.name} already has content that this run's checkpoint folder knows "
            'nothing of; give mode="append" to keep it or mode="replace" to discard it'
        )
    return False


class Output:
    """Where a writer's bytes go. The methods are those of a writer."""

    def __init__(self, target: Target, content: Content) -> None:
        self._target, self._content = target, content
        self._packer = Packer(target.compressed)
        self.ended = False

    def recover(self, token: Any) -> None:
        pass

    def start_over(self) -> bool | None:
        return False

    def write(self, data: bytes) -> None:
        raise NotImplementedError

    def prepare(self) -> dict[str, Any] | None:
        raise NotImplementedError

    def files_needed(self, token: Any, published: bool) -> dict[str, int]:
        return {}

    def publish(self, token: Any) -> None:
        pass

    def close(self) -> None:
        pass

    def _opening(self, alone: bool) -> bytes:
        """What comes first in a new file. With nothing after it, a gzip still needs a member."""
        header = self._content.header()
        return self._target.packed(header) if header or alone else b""

    def _joint(self) -> bytes:
        """What must come between the content of someone else's file and ours."""
        self._content.adopt(self._target)
        unterminated = self._content.in_lines and self._target.last_byte() != b"\n"
        return self._target.packed(b"\n") if unterminated else b""


class WholeFile(Output):
    """A bounded run with no folder: the target changes only once all has gone well."""

    def __init__(self, target: Target, content: Content, mode: Mode) -> None:
        super().__init__(target, content)
        self._appending = mode == "append" and bool(target.beginning(1))
        if self._appending:
            content.adopt(target)
        self._aside = target.aside("partial")
        self._file = open(self._aside, "wb", opener=_without_truncating)  # noqa: SIM115
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The run that held the lock may have made this file its target meanwhile.
            ours = os.path.samestat(os.fstat(self._file.fileno()), os.stat(self._aside))
        except (BlockingIOError, FileNotFoundError):
            ours = False
        if not ours:
            self._file.close()
            raise ConnectorError(f"another run is writing {target.name}")
        self._file.truncate(0)
        target.lend_permissions(self._aside)
        self._started = self._appending

    def write(self, data: bytes) -> None:
        if not self._started:
            self._started = True
            self._file.write(self._opening(False))
        self._file.write(self._packer.pack(data))

    def prepare(self) -> dict[str, Any] | None:
        if not self.ended or self._file.closed:
            return None
        self._file.write(self._packer.finish() if self._started else self._opening(True))
        sync_file(self._file)
        return {}

    def publish(self, token: Any) -> None:
        if self._file.closed:
            return
        if self._appending:
            self._append()
            self.close()
        else:
            self._target.replace_with(self._aside)
            self._file.close()

    def close(self) -> None:
        if not self._file.closed:
            remove(self._aside)
            with suppress(OSError):  # A full disk, which has been reported, refuses the flush too.
                self._file.close()

    def _append(self) -> None:
        joint, size = self._joint(), os.path.getsize(self._target.path)
        try:
            with self._target.writing(self._target.path) as file:
                file.write(joint)
                copy_from(self._aside, 0, file)
        except OSError:
            os.truncate(self._target.path, size)
            raise


class Device(Output):
    """A terminal, pipe or device. Nothing can be checked, so a restart may repeat output."""

    def __init__(self, target: Target, content: Content) -> None:
        super().__init__(target, content)
        number = target.descriptor
        # Sharing the descriptor keeps our place in a file that the shell opened.
        self._file = open(target.path if number is None else os.dup(number), "wb")  # noqa: SIM115
        self._started = False

    def start_over(self) -> None:
        pass

    def write(self, data: bytes) -> None:
        opening, self._started = b"" if self._started else self._opening(False), True
        self._file.write(opening + self._packer.pack(data))
        self._file.flush()

    def prepare(self) -> None:
        self._file.write(self._packer.finish())
        self._file.flush()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


def _without_truncating(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_TRUNC, 0o666)
