"""Where a backup is kept, and what its objects are called there."""

from contextlib import suppress
from pathlib import Path

from sp.errors import CheckpointError
from sp.storage.kept.index import Index
from sp.stores import Address, Changed, Entry, Missing
from sp.stores.uploads import FolderUploads, Source, Uploads, uploads_to

_INDEX = "sp-index-"
#: How often to try again when a live run moves on meanwhile.
TRIES = 10


class Place:
    def __init__(self, where: Address | Path, pieces: str = "sp-pieces") -> None:
        self._pieces = pieces
        self._uploads: Uploads
        if isinstance(where, Path):
            self._uploads, self._prefix = FolderUploads(where), ""
        else:
            location = where.locate()
            self._uploads = uploads_to(location.store)
            self._prefix = location.key and location.key.rstrip("/") + "/"
        self.name = self._uploads.store.name_of(self._prefix).rstrip("/")

    def numbers(self) -> list[int]:
        return sorted(self._indexes())

    def current(self) -> Index:
        """Number 0 if there is none. Only a listing that worked can say so."""
        for _ in range(TRIES):
            if not (indexes := self._indexes()):
                return Index()
            entry = indexes[max(indexes)]
            with suppress(Missing, Changed):
                data = self._uploads.read(entry).whole()
                return Index.decode(data, self._uploads.store.name_of(entry.key))
        raise self.is_busy()

    def add_index(self, index: Index) -> None:
        """Raises `Exists` if its number is taken."""
        content = Source.of(index.encode())
        self._uploads.put(self._index_key(index.number), content, replace=False, private=True)

    def remove_index(self, number: int) -> None:
        self._uploads.remove(self._index_key(number))

    def pieces(self) -> set[str]:
        start = self._piece_key("")
        names = (entry.key.removeprefix(start) for entry in self._uploads.listed(start))
        return {name for name in names if name.replace("-", "").isdigit()}

    def add_piece(self, name: str, content: Source) -> None:
        self._uploads.put(self._piece_key(name), content, replace=True, private=True)

    def has_piece(self, name: str) -> bool:
        return self._uploads.find(self._piece_key(name)) is not None

    def piece(self, name: str) -> Source:
        if (entry := self._uploads.find(self._piece_key(name))) is None:
            raise Missing(f"the piece {name} of {self.name} is missing")
        return self._uploads.read(entry)

    def remove_piece(self, name: str) -> None:
        self._uploads.remove(self._piece_key(name))

    def tidy(self) -> None:
        for start in (self._prefix + _INDEX, self._piece_key("")):
            self._uploads.tidy(start, bool)

    def is_busy(self) -> CheckpointError:
        return CheckpointError(f"a live run keeps changing the backup {self.name}; stop it first")

    def close(self) -> None:
        self._uploads.close()

    def _indexes(self) -> dict[int, Entry]:
        start = self._prefix + _INDEX
        found = {entry.key.removeprefix(start): entry for entry in self._uploads.listed(start)}
        return {int(number): entry for number, entry in found.items() if number.isdecimal()}

    def _index_key(self, number: int) -> str:
        return f"{self._prefix}{_INDEX}{number:012}"

    def _piece_key(self, name: str) -> str:
        return f"{self._prefix}{self._pieces}/{name}"
