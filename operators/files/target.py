"""The file that a writer writes, and the few things that are done to it."""

import os
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from sp.disk import if_supported, sync_file, sync_folder
from sp.errors import ConnectorError
from sp.mounts import missing_share
from sp.operators.files.fingerprint import Mark, Trail, starts_with
from sp.operators.files.paths import is_gzip, open_content
from sp.operators.files.volume import Volume

_BLOCK = 1 << 20

#: Whether two files hold the same records.
IsSame = Callable[[str, str], bool]


class Target:
    is_remote = False

    def __init__(self, path: str) -> None:
        self.name = path
        #: Writing to where a symbolic link leads keeps the link.
        self.path = os.path.realpath(os.path.expanduser(path))
        #: Where readers find it. Only for an object is that not `path`.
        self.place = self.path
        self.compressed = is_gzip(path)
        self.folder = os.path.dirname(self.path)

    def aside(self, purpose: str) -> str:
        """A name beside the file that globs miss. It is fixed, so a killed run's is reused."""
        return os.path.join(self.folder, f".{os.path.basename(self.path)}.sp-{purpose}")

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def reach(self) -> None:
        """Find out what is there. It may raise `Unavailable`."""
        if why := missing_share(self.path):
            raise ConnectorError(f"cannot write {self.name}: {why}")

    def is_folder(self) -> bool:
        return os.path.isdir(self.path) or self.name.endswith(os.sep)

    def is_file(self) -> bool:
        return os.path.isfile(self.path)

    @property
    def is_device(self) -> bool:
        special = self.exists() and not (self.is_file() or os.path.isdir(self.path))
        return special or self.descriptor is not None

    @property
    def descriptor(self) -> int | None:
        path = os.path.abspath(self.name)
        numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", path)
        return int(numbered[1]) if numbered else {"/dev/stdout": 1, "/dev/stderr": 2}.get(path)

    def inside(self, name: str) -> "Target":
        """Take this for a folder, and give a file in it."""
        return _InFolder(self.name, name)

    def trail(self) -> Trail:
        """The file as it is on disk. One that is missing is like an empty one."""
        with suppress(FileNotFoundError), open(self.path, "rb") as file:
            return Trail.read(file, os.fstat(file.fileno()).st_size) or Trail()
        return Trail()

    def starts_with(self, mark: Mark) -> bool:
        with suppress(FileNotFoundError), open(self.path, "rb") as file:
            return starts_with(file, mark)
        return mark[0] == 0

    def beginning(self, size: int) -> bytes:
        """The first bytes of the content, unpacked."""
        with suppress(FileNotFoundError), open_content(self.path, self.compressed) as file:
            return file.read(size)
        return b""

    def last_byte(self) -> bytes:
        """The last byte of the content, unpacked."""
        if not self.compressed:
            return self.trail().tail[-1:]
        last = b""
        with open_content(self.path, True) as file:
            while block := file.read(_BLOCK):
                last = block[-1:]
        return last

    def packed(self, data: bytes) -> bytes:
        """Bytes as the file holds them. A gzip file may be any number of gzip members."""
        return zlib.compress(data, wbits=31) if self.compressed else data

    @contextmanager
    def writing(self, path: str) -> Iterator[BinaryIO]:
        """Open the file or its aside at its end, and make what is written durable."""
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
            file.seek(0, os.SEEK_END)
            yield file
            sync_file(file)
        sync_folder(self.folder)

    def lend_permissions(self, aside: str) -> None:
        with suppress(FileNotFoundError), if_supported():
            shutil.copymode(self.path, aside)

    def replace_with(self, aside: str) -> None:
        self.lend_permissions(aside)
        os.replace(aside, self.path)
        sync_folder(self.folder)

    def neighbours(self, start: str) -> list[str]:
        """The names in the target's folder that begin so."""
        return [name for name in os.listdir(self.folder) if name.startswith(start)]

    def volume(self, places: list[str]) -> Volume:
        """For reading what is near the target."""
        return Volume(places)

    def tidy(self, start: str, is_ours: Callable[[str], object]) -> None:
        """Discard what a killed run left of its showing such neighbours."""

    def has_shown(self, hidden: str) -> bool:
        return not os.path.exists(hidden)

    def show(
        self, hidden: str, file: str, shown: str, replace: bool, is_same: IsSame | None
    ) -> None:
        """Show `file`, which is `hidden` or was made of it. With `is_same`, it may be there."""
        if file != hidden:
            os.replace(file, hidden)
        os.replace(hidden, shown)

    def after_showing(self) -> None:
        sync_folder(self.folder)

    def withdraw(self, shown: str) -> None:
        remove(shown)

    def close(self) -> None:
        pass


class _InFolder(Target):
    """What is unfinished is kept beside the folder, since Polars would read it if inside."""

    def __init__(self, folder: str, name: str) -> None:
        super().__init__(os.path.join(folder, name))
        self.name = folder

    def aside(self, purpose: str) -> str:
        if os.path.ismount(self.folder):  # Nothing can be renamed into it from outside.
            return super().aside(purpose)
        return Target(self.folder).aside(purpose)


class Packer:
    """Compresses, for a gzip target, all that comes between two calls of `finish` as one member."""

    def __init__(self, compressed: bool) -> None:
        self._compressed = compressed
        self._member: zlib._Compress | None = None

    def pack(self, data: bytes) -> bytes:
        if not self._compressed:
            return data
        self._member = self._member or zlib.compressobj(wbits=31)
        return self._member.compress(data)

    def finish(self) -> bytes:
        member, self._member = self._member, None
        return member.flush() if member else b""


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def copy_from(path: str | os.PathLike[str], start: int, file: BinaryIO) -> None:
    """Add what a file holds from `start` on. On Linux the bytes never leave the kernel."""
    file.flush()
    with open(path, "rb") as source:
        if sys.platform != "linux":
            source.seek(start)
            shutil.copyfileobj(source, file, _BLOCK)
            return
        while sent := os.sendfile(file.fileno(), source.fileno(), start, 1 << 30):
            start += sent


def holds_start_of(file: BinaryIO, path: str | os.PathLike[str]) -> bool:
    """Whether the rest of an open file is how the file at `path` begins."""
    with open(path, "rb") as source:
        while block := file.read(_BLOCK):
            if source.read(len(block)) != block:
                return False
    return True
