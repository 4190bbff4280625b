"""One pipeline's versions on disk. Replacing its index is the only step that changes anything."""

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from sp.disk import replacing, sync_file, sync_folder
from sp.errors import VersionError
from sp.suggestions import nearest
from sp.versions.records import FORMAT, STAGES, Index, Version

INDEX, RECORD, FILES = "index.json", "version.json", "files"
NAME = r"\w[\w.-]*"
T = TypeVar("T")


class _Head(msgspec.Struct):
    format: int


def home() -> Path:
    return Path(os.environ.get("SP_VERSIONS") or ".sp/versions").expanduser().resolve()


def names() -> list[str]:
    return sorted(index.parent.name for index in home().glob(f"*/{INDEX}"))


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Registry:
    def __init__(self, name: str) -> None:
        if not re.fullmatch(NAME, name):
            raise VersionError(f"{name!r} cannot name a pipeline: use letters, digits, _ . and -")
        self.name, self.path, self.directory = name, home() / name, Path.cwd()

    def stored(self, path: str | Path | None) -> str | None:
        """Relative within the project, so that a copy of that never reaches back to this one."""
        if path is None:
            return None
        is_within = all(Path(each).is_relative_to(self.directory) for each in (path, self.path))
        return os.path.relpath(path, self.path) if is_within else str(path)

    def located(self, stored: str | None) -> Path | None:
        return None if stored is None else (self.path / stored).resolve()

    def index(self) -> Index:
        path = self.path / INDEX
        if not self.exists():
            advice = nearest(self.name, names()) or "; `sp versions record SCRIPT` makes the first"
            raise VersionError(f"{self.path.parent} has no versions of {self.name!r}{advice}")
        content = _read(path)
        if (found := _decoded(content, _Head, path).format) != FORMAT:
            raise VersionError(
                f"{path} has format {found}, and this version of sp reads format {FORMAT}; "
                "upgrade sp"
            )
        return _decoded(content, Index, path)

    def exists(self) -> bool:
        return any(self.path.glob("[0-9]*")) or (self.path / INDEX).exists()

    @contextmanager
    def changing(self) -> Iterator[Index]:
        """The index, which is saved on leaving. Other commands wait meanwhile."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        with (self.path / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for draft in self.path.glob(f".{INDEX}.*"):
                draft.unlink()
            if not self.exists():
                self._save(Index(FORMAT, {}, [], {}, []))
                for parent in self.path.parents[:3]:
                    sync_folder(parent)
            yield (index := self.index())
            self._save(index)

    def _save(self, index: Index) -> None:
        with replacing(self.path / INDEX) as file:
            file.write(_encoded(index))

    def add(self, index: Index, version: Version, contents: Mapping[str, tuple[bytes, int]]) -> int:
        """Within `changing`. `contents` has each file's bytes and mode."""
        number = max(index.versions, default=0) + 1
        if (folder := self.path / str(number)).exists():  # Left by a command that was killed.
            shutil.rmtree(folder)
        for name, (content, mode) in contents.items():
            _write(folder / FILES / name, content, mode)
        for name in version.links:
            (link := folder / FILES / name).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(self.directory / name, link.parent))
        _write(folder / RECORD, record := _encoded(version), 0)
        for each, _, _ in os.walk(folder):
            sync_folder(each)
        sync_folder(self.path)
        index.versions[number] = digest(record)
        return number

    def number(self, index: Index, label: str) -> int:
        """Of `"3"`, `"latest"` or a stage."""
        if label in STAGES:
            if not (promoted := index.promoted(label)):
                raise VersionError(
                    f"no version of {self.name!r} is in {label}; "
                    f"`sp versions promote {self.name}@latest {label}` puts one there"
                )
            return promoted[-1].version
        known = {str(number): number for number in index.versions}
        latest = max(index.versions, default=0)
        if number := known.get(str(latest) if label == "latest" else label):
            return number
        advice = f"; the latest is {latest}" if label.isdigit() else ""
        advice = advice or nearest(label, [*STAGES, "latest"])
        raise VersionError(f"there is no version {self.name}@{label}{advice}")

    def version(self, index: Index, number: int) -> Version:
        path = self.path / str(number) / RECORD
        return _decoded(_read(path, index.versions.get(number, "")), Version, path)

    def folder(self, number: int) -> Path:
        return self.path / str(number) / FILES

    def verified(self, index: Index, number: int) -> Version:
        """Refuses a version whose files are not the ones that were recorded."""
        version, folder = self.version(index, number), self.folder(number)
        for name, expected in version.files.items():
            _read(folder / name, expected)
        for name in version.links:
            if not (folder / name).is_symlink():
                raise _damaged(folder / name, "it was a link to the working copy")
        recorded = {*version.files, *version.links}
        for path in (Path(at, name) for at, _, files in os.walk(folder) for name in files):
            is_module = path.suffix in (".py", ".pyc", ".so") and path.parent.name != "__pycache__"
            if is_module and str(path.relative_to(folder)) not in recorded:
                raise _damaged(path, "it was not recorded")
        return version


def _write(path: Path, content: bytes, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
        os.fchmod(file.fileno(), 0o444 | mode & 0o111)
        sync_file(file)


def _read(path: Path, expected: str | None = None) -> bytes:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise _damaged(path, "it is missing") from None
    if expected is not None and digest(content) != expected:
        raise _damaged(path, "it has changed since it was recorded")
    return content


def _encoded(record: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"


def _decoded(content: bytes, kind: type[T], path: Path) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise _damaged(path, str(error)) from None


def _damaged(path: Path, why: str) -> VersionError:
    return VersionError(f"the registry of versions is damaged at {path}: {why}")
