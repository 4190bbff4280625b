"""The checkpoint folder: its entries, its format version and its identity."""

import os
import re
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from sp.disk import sync_file, sync_folder
from sp.errors import CheckpointError
from sp.storage.disk import damaged, unwritable
from sp.storage.lock import Lock
from sp.storage.store import RocksStore, ScratchStore, Store

FORMAT = 1
# Names of our own, so that `fresh` cannot remove a file that a user keeps in the same folder.
LABEL, STATE, JOURNAL, PENDING, INBOX = (
    "sp-label",
    "sp-state",
    "sp-journal",
    "sp-pending",
    "sp-inbox",
)
SUBFOLDERS = STATE, JOURNAL, PENDING, INBOX
#: What the workers have uploaded, unless there is a backup for that.
WORKERS = "sp-workers"
#: A backup that has been unpacked and verified. Its entries are to take the place of the others.
RESTORED = "sp-restored"


class Folder:
    store: Store
    #: The identity that `fresh` put an end to.
    discarded_identity: str | None = None

    def __init__(self, path: Path, fresh: bool) -> None:
        self.path = path
        self.journal, self._pending = path / JOURNAL, path / PENDING
        if path.is_file():
            raise CheckpointError(f"checkpoint= must name a folder, and {path} is a file")
        try:
            with ExitStack() as on_failure:
                path.mkdir(0o700, parents=True, exist_ok=True)
                self._lock = Lock(
                    path, "stop that run, or give this one its own name= or checkpoint="
                )
                on_failure.callback(self._lock.release)
                finish_restore(path)
                if fresh:
                    self._erase()
                self.identity = self._open() if (path / LABEL).exists() else self._create()
                on_failure.pop_all()
        except OSError as error:
            raise unwritable(path, error) from error

    def _erase(self) -> None:
        with suppress(OSError, CheckpointError):
            self.discarded_identity = self.label()
        for name in (INBOX, STATE, JOURNAL, PENDING, WORKERS):
            if (self.path / name).exists():
                shutil.rmtree(self.path / name)
        (self.path / LABEL).unlink(missing_ok=True)

    def _open(self) -> str:
        identity = self.label()
        refuse_missing_parts(self.path)
        (self.path / INBOX).mkdir(exist_ok=True)
        self.store = RocksStore(self.path / STATE, create=False)
        return identity

    def label(self) -> str:
        """The identity that is on disk now."""
        return read_label(self.path)

    def _create(self) -> str:
        """The label comes last, so a folder without one is either half made or damaged."""
        store = RocksStore(self.path / STATE, create=True)
        try:
            if store.scan(b"", b"\xff", 1):
                raise damaged(self.path / LABEL, "it is missing")
            for name in SUBFOLDERS:
                (self.path / name).mkdir(exist_ok=True)
            identity = os.urandom(16).hex()
            draft = self.path / f"{LABEL}.new"
            with draft.open("w") as file:
                file.write(f"format {FORMAT}\nidentity {identity}\n")
                sync_file(file)
            draft.rename(self.path / LABEL)
            sync_folder(self.path)
            sync_folder(self.path.parent)
        except BaseException:
            store.close()
            raise
        self.store = store
        return identity

    def pending(self) -> Path:
        return self._pending

    def state_size(self) -> int:
        return size_of_state(self.path)

    def close(self) -> None:
        self.store.close()
        self._lock.release()


class Scratch:
    """What stands in for the folder of a run that keeps nothing."""

    discarded_identity = None

    def __init__(self) -> None:
        self.identity = os.urandom(16).hex()
        self.store: Store = ScratchStore()
        self._pending: Path | None = None

    def label(self) -> str:
        return self.identity

    def pending(self) -> Path:
        if self._pending is None:
            import tempfile

            self._pending = Path(tempfile.mkdtemp(prefix="sp-pending-"))
        return self._pending

    def close(self) -> None:
        if self._pending is not None:
            shutil.rmtree(self._pending, ignore_errors=True)


def size_of_state(folder: Path) -> int:
    size = 0
    for path in (folder / STATE).iterdir():
        with suppress(FileNotFoundError):  # Compacted away just now.
            size += path.stat().st_size
    return size


def read_label(path: Path) -> str:
    """The identity of a folder whose format we can read."""
    text = (path / LABEL).read_text(errors="replace")
    version = re.search(r"^format (\d+)$", text, re.MULTILINE)
    if version and int(version[1]) != FORMAT:
        raise CheckpointError(
            f"the checkpoint folder {path} has format {version[1]}, and this version of "
            f"sp reads format {FORMAT}; upgrade sp"
        )
    identity = re.search(r"^identity ([0-9a-f]{32})$", text, re.MULTILINE)
    if not (version and identity):
        raise damaged(path / LABEL, "it cannot be read")
    return identity[1]


def refuse_missing_parts(path: Path) -> None:
    for name in (STATE, JOURNAL, PENDING):
        if not (path / name).is_dir():
            raise damaged(path / name, "it is missing")


def finish_restore(path: Path) -> None:
    """Move a restored backup into place. After a crash, the next owner takes up where this was."""
    if not (restored := path / RESTORED).exists():
        return
    for name in (*SUBFOLDERS, LABEL):
        if (restored / name).exists():
            if (path / name).is_dir():
                shutil.rmtree(path / name)
            (restored / name).replace(path / name)
    sync_folder(path)
    restored.rmdir()
    sync_folder(path)


def has_state(folder: Path | None) -> bool:
    return folder is not None and (folder / LABEL).exists()
