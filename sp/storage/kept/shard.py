"""One worker's state: a store on its own disk, and the objects that each checkpoint makes of it."""

import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from sp.errors import CheckpointError, Unavailable
from sp.storage import snapshot
from sp.storage.folder import LABEL, STATE, Scratch, size_of_state
from sp.storage.kept import fetching
from sp.storage.kept.index import Index
from sp.storage.kept.pieces import Pieces
from sp.storage.kept.place import Place
from sp.storage.lock import Lock, is_owned
from sp.storage.store import RocksStore
from sp.stores.uploads import Source

_PREFIX = "sp-worker-"
#: So long an object outlives its last checkpoint, for `sp state` and the like to fetch it.
_GRACE_SECONDS = 60


class Shard(Scratch):
    store: RocksStore

    def __init__(self, place: Place | None = None, index: Sequence[Any] | None = None) -> None:
        """`index` is what `Uploader.upload` gave. Without it, the shard is empty."""
        super().__init__()
        _remove_those_of_the_dead()
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        with ExitStack() as held:
            held.callback(shutil.rmtree, self.path, ignore_errors=True)
            held.callback(Lock(self.path, "").release)
            (self.path / LABEL).touch()
            self.index, self.came_from = Index(), index
            if place and index:
                self.index = _read(place, index)
                fetching.fetch(place, self.index, self.path)
            self.store = RocksStore(self.path / STATE, create=not index)
            held.callback(self.store.close)
            self.close = weakref.finalize(self, _release, held.pop_all(), os.getpid())  # type: ignore[method-assign]

    def state_size(self) -> int:
        return size_of_state(self.path)


class Uploader:
    def __init__(self, shard: Shard, place: Place, claim: str) -> None:
        stored = _names(shard.index, shard.came_from) if shard.came_from else set()
        self._shard, self._pieces = shard, Pieces(place, claim, stored, shard.index.files)
        self._latest = ""
        self._unneeded_since: dict[str, float] = {}
        snapshot.allow_many_files()

    def upload(self) -> list[Any]:
        """Send what is new, and then an index, whose name, size and checksum are returned."""
        with ExitStack() as stack:
            pinned = snapshot.pin(self._shard.path, stack).items()
            files = {str(n): Source.within(*each) for n, each in pinned if n.parts[0] == STATE}
            index = Index(files=self._pieces.store(files))
        piece = self._pieces.add(Source.of(index.encode()))
        self._latest = piece.name
        return [piece.name, piece.size, piece.sha256]

    def collect(self) -> None:
        """Once the last upload has been committed."""
        now, before = time.monotonic(), self._unneeded_since
        unneeded = self._pieces.unneeded() - {self._latest}
        self._unneeded_since = {name: before.get(name, now) for name in unneeded}
        with suppress(Unavailable):  # The next commit does the rest.
            for name, since in self._unneeded_since.items():
                if now > since + _GRACE_SECONDS:
                    self._pieces.remove(name)


def pieces_of(place: Place, index: Sequence[Any]) -> set[str]:
    return _names(_read(place, index), index)


def _names(index: Index, own: Sequence[Any]) -> set[str]:
    return {own[0], *(piece.name for file in index.files.values() for piece in file.pieces)}


def _read(place: Place, index: Sequence[Any]) -> Index:
    return Index.decode(place.piece(index[0]).whole(), f"the object {index[0]} of {place.name}")


def _release(held: ExitStack, owner: int) -> None:
    if os.getpid() == owner:
        held.close()


def _remove_those_of_the_dead() -> None:
    """A worker that was killed leaves its copy behind. The label comes after the lock."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError, CheckpointError):
            if (path / LABEL).exists() and not is_owned(path):
                shutil.rmtree(path)
