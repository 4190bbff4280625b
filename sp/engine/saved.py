"""A folder's last checkpoint, read from outside its run and without the pipeline's code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sp import portable
from sp.engine import manifest
from sp.engine.dead_letter_store import Stored
from sp.errors import CheckpointError, StateError
from sp.portable import stand_ins
from sp.storage import contents, journal
from sp.storage.disk import damaged
from sp.storage.folder import JOURNAL, PENDING, STATE
from sp.storage.snapshot import Snapshot, snapshot, state_files
from sp.storage.store import RocksStore, after
from sp.suggestions import nearest

if TYPE_CHECKING:
    from sp.stores import Address


class Scope(NamedTuple):
    name: str
    structure: contents.Structure
    prefix: bytes


class Saved:
    """Nothing here unpickles, or imports a user's class."""

    def __init__(self, source: Path, taken: Snapshot) -> None:
        self.source, self.snapshot, self.store = source, taken, taken.store
        self.manifest = manifest.load(self.store, stand_ins.always)
        self.checkpoint: int = self.manifest["checkpoint"]
        self.steps: dict[str, manifest.Entry] = self.manifest["steps"]
        if not self.steps:
            raise CheckpointError(f"there is no checkpoint in {source} yet")
        self._journal = journal.Journal(taken.path / JOURNAL, self.checkpoint)
        self._journal.close()

    def scope(self, step: str, name: str | None) -> Scope:
        """By default the user's own state, or else the first scope that holds anything."""
        self.refuse_unknown(step)
        found = {scope.name: scope for scope in scopes(self.steps[step])}
        if not found:
            raise StateError(f"{step!r} keeps no state")
        if name is None:
            filled = (each for each in found.values() if self._holds_anything(each))
            return found.get("state") or next(filled, next(iter(found.values())))
        if name not in found:
            raise StateError(f"{step!r} has no scope {name!r}{nearest(name, found)}")
        return found[name]

    def refuse_unknown(self, step: str) -> None:
        if step not in self.steps:
            raise StateError(f"{self.source} has no step {step!r}{nearest(step, self.steps)}")

    def _holds_anything(self, scope: Scope) -> bool:
        return bool(self.store.scan(scope.prefix, after(scope.prefix), 1))

    def items(self, scope: Scope) -> Iterator[contents.Item]:
        return contents.items(self.store, scope.prefix, scope.structure)

    def letters(self) -> Iterator[tuple[int, Stored]]:
        renames = self.manifest["dead_letters"]["renames"]
        for _, number, packed in contents.items(self.store, manifest.DEAD_LETTERS, "buffers"):
            assert number is not None
            yield number, Stored.of(number, portable.unpack(packed), renames)

    def journal(self) -> Iterator[journal.Entry]:
        """What came after the checkpoint. State shows none of it."""
        return self._journal.entries()

    def unpublished(self) -> dict[str, int]:
        """The size of each side file that the next start needs."""
        sizes = manifest.side_files(self.manifest)
        for name, size in sizes.items():
            if name not in self.snapshot.pending or self.snapshot.pending[name].size < size:
                raise damaged(self.source / PENDING / name, "unpublished output is missing or cut")
        return sizes


def scopes(entry: dict[str, Any]) -> list[Scope]:
    prefixes = manifest.scopes(entry).items()
    return [Scope(name, entry["structures"][name], prefix) for name, prefix in prefixes]


@contextmanager
def read(
    source: Path, backup: Address | Path | None = None, *, needs_state: bool = True
) -> Iterator[Saved]:
    """If it `needs_state`, that of any workers is fetched too, perhaps from the `backup`."""
    with snapshot(source) as taken:
        shards = manifest.load(taken.store, stand_ins.always).get("shards")
        is_apart = needs_state and shards and shards["indexes"]
        yield Saved(source, _gathered(source, taken, backup) if is_apart else taken)


def _gathered(source: Path, taken: Snapshot, backup: Address | Path | None) -> Snapshot:
    from sp.engine.shard_places import gather_from

    taken.store.close()  # Its next use opens it again.
    with closing(RocksStore(taken.path / STATE)) as private:
        gather_from(private, source, backup, stand_ins.always)
    return taken._replace(state_files=state_files(taken.path))
