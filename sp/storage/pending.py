"""A writer's side file: output that is durable but not yet visible."""

import os
from collections.abc import Callable
from pathlib import Path
from zlib import crc32

from sp.disk import sync_folder
from sp.storage.disk import damaged, unwritable, write_all

PENDING_CAP = 256 << 20


class Pending:
    """`append` in `write`, then read `size` bytes from `path` in `publish`.

    Each commit has a new file, which is unlinked afterwards, so `publish` may hard-link it.
    """

    def __init__(self, locate: Callable[[], Path], on_full: Callable[[], None]) -> None:
        self._locate, self._on_full = locate, on_full
        self._descriptor: int | None = None
        self.size = self.checksum = 0
        #: Set in each `prepare` that shows nothing yet: the same file then serves the next commit.
        self.is_kept = False
        self._at_commit = 0
        self._marks: bytearray | None = None

    @property
    def path(self) -> Path:
        return self._locate()

    def append(self, data: bytes) -> None:
        """Add bytes. Each call is a system call, so pass a batch at a time."""
        try:
            if self._descriptor is None:
                self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            write_all(self._descriptor, data)
        except OSError as error:
            raise unwritable(self.path, error) from error
        self.size += len(data)
        self.checksum = crc32(data, self.checksum)
        if self.size - self._at_commit >= PENDING_CAP:
            self._on_full()

    def sync(self) -> None:
        if self._descriptor is not None:
            try:
                os.fsync(self._descriptor)
                sync_folder(self.path.parent)
            except OSError as error:
                raise unwritable(self.path, error) from error

    def restore(self, size: int, checksum: int) -> None:
        """Take up the file that an earlier process prepared."""
        self.size, self.checksum = size, checksum
        if size and not (self.path.exists() and self.path.stat().st_size == size):
            raise damaged(self.path, f"{size} bytes of unpublished output are missing or cut")
        if size and _checksum_of(self.path) != checksum:
            raise damaged(self.path, "unpublished output fails its checksum")

    def mark_delivered(self, numbers: range, *, sync: bool = False) -> None:
        """Note which of this commit's records `publish` need not send again, in any process.

        The note survives `kill -9`, and with `sync` a power cut.
        """
        marks = self._read_marks()
        is_new, ones = not marks, b"\1" * len(numbers)  # A byte each, which no crash can tear.
        try:
            with open(os.open(self._mark, os.O_WRONLY | os.O_CREAT, 0o666), "wb", 0) as file:
                os.pwrite(file.fileno(), ones, numbers.start)
                if sync:
                    os.fsync(file.fileno())
            if sync and is_new:
                sync_folder(self.path.parent)
        except OSError as error:
            raise unwritable(self._mark, error) from error
        marks += bytes(max(numbers.stop - len(marks), 0))
        marks[numbers.start : numbers.stop] = ones

    def is_delivered(self, number: int) -> bool:
        marks = self._read_marks()
        return number < len(marks) and bool(marks[number])

    def _read_marks(self) -> bytearray:
        if self._marks is None:
            self._marks = bytearray(self._mark.read_bytes() if self._mark.exists() else b"")
        return self._marks

    @property
    def _mark(self) -> Path:
        return self.path.with_name(f"{self.path.name}.delivered")

    def resume(self, size: int, checksum: int) -> None:
        """Take up the file that an earlier process kept, without what no checkpoint decided."""
        if self.path.exists():
            try:
                self._descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND)
                os.ftruncate(self._descriptor, min(size, self.path.stat().st_size))
            except OSError as error:
                raise unwritable(self.path, error) from error
        self.restore(size, checksum)
        self.is_kept = True

    def forget(self) -> None:
        if not self.is_kept and (self.size or self._descriptor is not None):
            self.close()
            self._mark.unlink(missing_ok=True)
            self.path.unlink()
            self.size, self.checksum, self._marks = 0, 0, None
        self._at_commit = self.size

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def _checksum_of(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = crc32(block, checksum)
    return checksum
