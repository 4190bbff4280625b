"""An object that a writer writes. It is made in the writer's workspace, and then uploaded."""

import posixpath
import re
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from sp.errors import ConnectorError
from sp.operators.files.paths import is_gzip
from sp.operators.files.remote.volume import RemoteVolume
from sp.operators.files.target import IsSame, Target
from sp.operators.first_contact import FirstContact
from sp.stores import Location
from sp.stores.uploads import Exists, Source, Uploads, uploads_to

#: How each store tells someone whom it knows that they may not list, as in a drop box.
_MAY_NOT_LIST = re.compile(r"AccessDenied|this permission|storage\.objects\.list|Permission denied")


def _visible(uploads: Uploads, prefix: str) -> set[str]:
    try:
        return {entry.key for entry in uploads.listed(prefix)}
    except ConnectorError as error:
        if not _MAY_NOT_LIST.search(str(error)):
            raise
        return set()


def has_object(location: Location) -> bool:
    with closing(uploads_to(location.store)) as uploads:
        return location.key in _visible(uploads, location.key)


class RemoteTarget(Target):
    is_remote = True

    def __init__(self, uploads: Uploads, key: str, workspace: Path, contact: FirstContact) -> None:
        self._uploads, self._key, self._contact = uploads, key, contact
        self.name = self.place = uploads.store.name_of(key)
        self.folder, self.path = str(workspace), str(workspace / "object")
        self.compressed = is_gzip(key)
        self._found: set[str] = set()
        self._shown: set[str] = set()

    @classmethod
    def at(cls, location: Location, workspace: Path, contact: FirstContact) -> "RemoteTarget":
        return cls(uploads_to(location.store), location.key, workspace, contact)

    def inside(self, name: str) -> "RemoteTarget":
        key = posixpath.join(self._key, name)
        inner = RemoteTarget(self._uploads, key, Path(self.folder), self._contact)
        inner.name = self.name
        return inner

    def reach(self) -> None:
        prefix = self._key.rstrip("/") or "part-"
        with self._contact.attempt():
            self._found = _visible(self._uploads, prefix)
        self._uploads.tidy(prefix, self._key.__eq__)

    def is_folder(self) -> bool:
        return self.name.endswith("/") or f"{self._key}/" in self._found

    def is_file(self) -> bool:
        return self._key.rstrip("/") in self._found

    def aside(self, purpose: str) -> str:
        return self.folder if purpose == "parts" else f"{self.path}.{purpose}"

    def replace_with(self, aside: str) -> None:
        with open(aside, "rb") as file:
            self._uploads.put(self._key, Source.within(file), replace=True)

    def neighbours(self, start: str) -> list[str]:
        return [posixpath.basename(e.key) for e in self._uploads.listed(self._beside(start))]

    def volume(self, places: list[str]) -> RemoteVolume:
        store = self._uploads.store
        keys = (place.removeprefix(store.name_of("")) for place in places)
        return RemoteVolume([Location(store, key) for key in keys], self._contact)

    def tidy(self, start: str, is_ours: Callable[[str], object]) -> None:
        prefix, folder = self._beside(start), self._beside("")
        self._uploads.tidy(prefix, lambda key: bool(is_ours(key.removeprefix(folder))))

    def has_shown(self, hidden: str) -> bool:
        return hidden in self._shown

    def show(
        self, hidden: str, file: str, shown: str, replace: bool, is_same: IsSame | None
    ) -> None:
        key = self._beside(posixpath.basename(shown))
        try:
            with open(file, "rb") as content:
                self._uploads.put(key, Source.within(content), replace=replace)
        except Exists:
            if not (is_same and self._holds(key, file, is_same)):
                raise ConnectorError(
                    f"{shown} was written by something else, and is not overwritten; move it "
                    "away, and give each run a name or folder of its own to write to"
                ) from None
        self._shown.add(hidden)

    def after_showing(self) -> None:
        self._shown.clear()

    def withdraw(self, shown: str) -> None:
        self._uploads.remove(self._beside(posixpath.basename(shown)))

    def close(self) -> None:
        self._uploads.close()

    def _beside(self, name: str) -> str:
        return self._key[: self._key.rfind("/") + 1] + name

    def _holds(self, key: str, file: str, is_same: IsSame) -> bool:
        if (entry := self._uploads.find(key)) is None:
            return True  # A later job has just taken it.
        with tempfile.NamedTemporaryFile(dir=self.folder) as copy:
            copy.writelines(self._uploads.read(entry).blocks())
            copy.flush()
            return is_same(file, copy.name)
