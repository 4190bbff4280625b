"""A plain folder in the place of a store. It may be a mounted share, which has no hard links."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sp.disk import sync_file, sync_folder
from sp.errors import ConnectorError, Unavailable
from sp.mounts import mount_point
from sp.stores.store import Entry, Store
from sp.stores.uploads.base import ByRenaming, Source
from sp.stores.url import Url


class _Folder(Store):
    def __init__(self, root: Path) -> None:
        super().__init__(Url("file", "", ""), {}, ())
        self.root, self._mount = root, mount_point(str(root))

    def check_mounted(self) -> None:
        """What is under a mount point would pass for the share, emptied."""
        if not os.path.ismount(self._mount):
            raise Unavailable(f"{self._mount} is no longer mounted")

    def name_of(self, key: str) -> str:
        return self.path_of(key)

    def path_of(self, key: str) -> str:
        return str(self.root / key)

    def diagnose(self, error: BaseException) -> tuple[type[ConnectorError], str] | None:
        return None

    def entries(self, prefix: str, deep: bool) -> Iterator[Entry]:
        self.check_mounted()
        if not self.root.parent.is_dir():  # As when a share is not mounted.
            raise ConnectorError(f"there is no folder {self.root.parent}")
        folder = prefix[: prefix.rfind("/") + 1]
        for name in os.listdir(self.root / folder) if (self.root / folder).exists() else ():
            if (folder + name).startswith(prefix):
                with suppress(FileNotFoundError):
                    yield self.entry(folder + name)

    def entry(self, key: str) -> Entry:
        return Entry(key, (self.root / key).stat().st_size)

    def fetch(self, entry: Entry, start: int, end: int) -> bytes:
        with (self.root / entry.key).open("rb") as file:
            file.seek(start)
            return file.read(end - start)


class FolderUploads(ByRenaming):
    """Keys are at most one folder deep in `root`, whose parent must exist."""

    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, _Folder(root)
        super().__init__(self._folder)

    def send(self, key: str, source: Source, replace: bool, private: bool) -> None:
        self._folder.check_mounted()
        path, draft = self._root / key, self._root / self.draft_of(key)
        for folder in (self._root, path.parent):
            if not folder.exists():
                folder.mkdir(0o700 if private else 0o777, exist_ok=True)
                sync_folder(folder.parent)
        flags, mode = os.O_WRONLY | os.O_CREAT, 0o600 if private else 0o666
        try:
            with open(os.open(draft, flags, mode), "wb") as file:
                file.writelines(source.blocks())
                sync_file(file)
            with open(os.open(self._root / ".sp-lock", flags, mode), "wb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not replace and path.exists():
                    raise self.taken(key)
                draft.replace(path)
            sync_folder(path.parent)
        finally:
            draft.unlink(missing_ok=True)

    def delete(self, key: str) -> None:
        (self._root / key).unlink()
