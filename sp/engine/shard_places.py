"""Where the workers' state is kept: beside the backup, or else in the checkpoint folder."""

from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sp import portable
from sp.engine import manifest
from sp.engine.gathering import gather
from sp.engine.options import Options
from sp.errors import CheckpointError, Unavailable
from sp.storage.folder import WORKERS
from sp.storage.kept.place import Place
from sp.storage.kept.shard import pieces_of
from sp.storage.store import RocksStore
from sp.stores import Address, Missing

#: The backup's name, or `None` for the folder, and the connection that reaches it.
Described = Mapping[str, Any]


def place_for(options: Options) -> Place:
    assert options.folder is not None
    return Place(options.backup or options.folder, WORKERS)


def described(options: Options) -> Described:
    """It has no credentials."""
    if isinstance(backup := options.backup, Address):
        return {"backup": backup.name, "connection": backup.connection, "is_url": True}
    return {"backup": backup and str(backup), "connection": None, "is_url": False}


def place_of(shards: Mapping[str, Any], folder: Path, backup: Address | Path | None) -> Place:
    """`backup` is the one that is given now. It may have moved, or have its own credentials."""
    kept = shards["place"]
    if kept["backup"] is None:
        return Place(folder, WORKERS)
    if backup is not None:
        given = Place(backup, WORKERS)
        if all(given.has_piece(index[0]) for index in shards["indexes"][:1]):
            return given
        given.close()
    where = Address(kept["backup"], None, kept["connection"]) if kept["is_url"] else None
    return Place(where or Path(kept["backup"]), WORKERS)


def gather_from(
    store: RocksStore,
    folder: Path,
    backup: Address | Path | None,
    build: portable.Build | None = None,
) -> None:
    shards = manifest.load(store, build)["shards"]
    with closing(place_of(shards, folder, backup)) as place:
        try:
            gather(store, place, build)
        except Missing as error:
            raise CheckpointError(f"part of the workers' state is not there: {error}") from error


def gather_unless(layout: Mapping[str, Any] | None, store: RocksStore, options: Options) -> None:
    """Before a start. Only one with the same workers, steps and place leaves the state there."""
    saved = manifest.load(store)
    if not ((shards := saved.get("shards")) and shards["indexes"]):
        return
    has_upgrades = options.upgrades.keys() - saved["upgrades"]
    if has_upgrades or (shards["layout"], shards["place"]) != (layout, described(options)):
        assert options.folder is not None
        gather_from(store, options.folder, options.backup)


def sweep(place: Place, indexes: list[Any], epoch: int, discarded: Collection[str] = ()) -> None:
    """After a commit, remove what it does not need. A later epoch is a later run's."""
    needed = {name for index in indexes for name in pieces_of(place, index)}
    for name in place.pieces() - needed:
        if name in discarded or int(name.partition("-")[0]) <= epoch:
            place.remove_piece(name)


def sweep_gathered(shards: Mapping[str, Any], options: Options, epoch: int) -> bool:
    """For a run without workers. Says whether it is done."""
    assert options.folder is not None
    if shards["place"]["backup"] is not None and shards["place"] != described(options):
        return True  # It is part of a backup that this run does not keep.
    with suppress(Unavailable), closing(place_of(shards, options.folder, options.backup)) as place:
        sweep(place, [], epoch)
        return True
    return False
