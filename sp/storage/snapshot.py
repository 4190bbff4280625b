"""A checkpoint folder as it was at one moment, although a live run goes on changing it.

RocksDB cannot be opened beside its writer, which deletes files that the reader has yet to open. So
every file is opened first, and kept only if no write or compaction finished meanwhile. A private
folder then gets a copy of the files that grow, and links to the descriptors of those that do not.
Nothing is written to the run's folder, and the run is not held up.
"""

import os
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sp.errors import CheckpointError
from sp.storage import folder
from sp.storage.disk import damaged
from sp.storage.folder import JOURNAL, LABEL, PENDING, STATE
from sp.storage.lock import is_owned
from sp.storage.store import RocksStore

_PATIENCE, _PAUSE, _BLOCK = 60, 0.005, 1 << 20


class Pinned(NamedTuple):
    """An open file, which lives on if it is deleted, and its size at the snapshot's moment."""

    file: BinaryIO
    size: int

    def copy_to(self, target: BinaryIO) -> None:
        for start in range(0, self.size, _BLOCK):
            target.write(os.pread(self.file.fileno(), min(_BLOCK, self.size - start), start))


class Snapshot(NamedTuple):
    #: The private folder, which is laid out as the run's.
    path: Path
    identity: str
    store: RocksStore
    #: The names of the store's files, without those that opening it has added.
    state_files: list[str]
    #: Writers' side files by name. Only `size` counts: one may be a link to an output that grows.
    pending: dict[str, Pinned]
    #: Whether a run owned the folder.
    live: bool


@contextmanager
def snapshot(source: Path) -> Iterator[Snapshot]:
    _refuse_unless_whole(source)
    allow_many_files()
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sp-snapshot-")))
        pinned = pin(source, stack)
        _lay_out(pinned, path)
        try:
            store = RocksStore(path / STATE, writable=False)
            stack.callback(store.close)
            pending = {
                str(n.relative_to(PENDING)): p for n, p in pinned.items() if n.parts[0] == PENDING
            }
            files = [name.name for name in pinned if name.parts[0] == STATE]
            yield Snapshot(path, folder.read_label(path), store, files, pending, is_owned(source))
        except CheckpointError as error:
            raise CheckpointError(str(error).replace(str(path), str(source))) from None


def _refuse_unless_whole(source: Path) -> None:
    if (source / folder.RESTORED).exists():
        raise CheckpointError(
            f"a restore into {source} has not finished; restore again, or start the run"
        )
    if not (source / LABEL).exists():
        raise CheckpointError(f"there is no checkpoint in {source}")
    folder.read_label(source)
    folder.refuse_missing_parts(source)


def allow_many_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # Some systems take less than they say.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def pin(source: Path, keep: ExitStack) -> dict[Path, Pinned]:
    """All the files that a start reads, as they were at one moment."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with ExitStack() as attempt:
            try:
                before = _progress(source)
                pinned = {name: _pin(source / name, attempt) for name in _names(source)}
                if _progress(source) == before:
                    keep.push(attempt.pop_all())
                    return pinned
            except FileNotFoundError as error:
                if not is_owned(source) and error.filename == str(source / STATE / "CURRENT"):
                    raise damaged(error.filename, "it is missing") from None
        time.sleep(_PAUSE)
    raise CheckpointError(f"{source} did not hold still for a moment in {_PATIENCE} s; try again")


def _progress(source: Path) -> object:
    """What changes with every write to the store, and before RocksDB deletes a file it used."""
    state = source / STATE
    sizes = {name: (state / name).stat().st_size for name in os.listdir(state) if _grows(name)}
    return (state / "CURRENT").read_bytes(), sizes, (source / LABEL).read_bytes()


def _grows(name: str) -> bool:
    return name.endswith(".log") or name.startswith("MANIFEST-")


def state_files(source: Path) -> list[str]:
    names = os.listdir(source / STATE)
    return [name for name in names if _grows(name) or name.endswith(".sst") or name == "CURRENT"]


def _names(source: Path) -> Iterator[Path]:
    yield Path(LABEL)
    yield from (Path(STATE, name) for name in state_files(source))
    for subfolder in (JOURNAL, PENDING):
        for folder_there, _, names in os.walk(source / subfolder):
            yield from (Path(folder_there, name).relative_to(source) for name in names)


def _pin(path: Path, stack: ExitStack) -> Pinned:
    file = stack.enter_context(path.open("rb", buffering=0))
    return Pinned(file, os.fstat(file.fileno()).st_size)


def _lay_out(pinned: dict[Path, Pinned], path: Path) -> None:
    for subfolder in (STATE, JOURNAL):
        (path / subfolder).mkdir()
    for name, each in pinned.items():
        if name.suffix == ".sst":
            (path / name).symlink_to(f"/dev/fd/{each.file.fileno()}")
        elif name.parts[0] != PENDING:
            with (path / name).open("wb") as copy:
                (_written_part(each.file) if name.parts[0] == JOURNAL else each).copy_to(copy)


def _written_part(journal: BinaryIO) -> Pinned:
    """A journal fills from its start, so all before its last byte that is not zero is final."""
    size = 0
    while block := journal.read(_BLOCK):
        if written := len(block.rstrip(b"\0")):
            size = journal.tell() - len(block) + written
    return Pinned(journal, size)
