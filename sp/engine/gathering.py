"""Bringing the workers' state into the checkpoint folder. It needs neither Ray nor the pipeline."""

from contextlib import ExitStack, closing
from typing import Any

from sp import portable
from sp.engine import manifest, migration
from sp.engine.moving import Mover, renumbered, slots_of
from sp.storage import buffers
from sp.storage.kept.place import Place
from sp.storage.kept.shard import Shard
from sp.storage.queues import ends_of
from sp.storage.store import RocksStore, after

#: The parts of an entry that each member has its own of.
_MERGED = ("notes", "event_time", "posts", "parked")
#: Those that hold only as far as the slowest member has got.
_LEAST = ("announced", "released")


def gather(store: RocksStore, place: Place, build: portable.Build | None = None) -> None:
    """Afterwards the folder is as one process would have left it. A crash changes nothing."""
    migration.sweep(store)
    saved = manifest.load(store, build)
    entries, shards = saved["steps"], saved["shards"]
    #: The driver has all of the others' state.
    whole = {n for n, step in shards["layout"]["steps"].items() if step["one home"]}
    divided = {n: step for n, step in shards["layout"]["steps"].items() if n not in whole}
    before = {name: dict(entries[name]) for name in divided}
    renumbered(store, [entries[name] for name in divided], ())
    for name in divided:
        _add(store, before[name], store, entries[name])
    with ExitStack() as stack:
        # All at first, since a live run soon removes the objects of an earlier checkpoint.
        for shard in [stack.enter_context(closing(Shard(place, at))) for at in shards["indexes"]]:
            for name, theirs in manifest.load(shard.store, build)["steps"].items():
                if name in divided:
                    _add(shard.store, theirs, store, entries[name], divided[name]["copied"])
                if name in entries and name not in whole:
                    ours = entries[name]
                    ours |= {n: _merged(ours.get(n), theirs[n]) for n in _MERGED if n in theirs}
                    if "announced" in theirs:  # Or it runs on the driver alone.
                        ours |= {n: _least(ours.get(n), theirs[n]) for n in _LEAST}
                    ours["adopted"] = _least_adopted(ours, theirs)
    saved["shards"] = shards | {"indexes": []}
    store.write({manifest.ADDRESS: portable.pack(saved)})
    migration.sweep(store)


def _add(
    source: RocksStore,
    theirs: manifest.Entry,
    target: RocksStore,
    ours: manifest.Entry,
    is_copy: bool = False,
) -> None:
    """Members have different keys, or else copies. Only queues have one address and other items."""
    mover, queues = Mover(target), theirs.get("queues", ())
    old = manifest.scopes(theirs)
    new = {scope: manifest.prefix(ours, scope, theirs["structures"][scope]) for scope in old}
    for scope in () if is_copy else old.keys() - {*queues, *map(ends_of, queues)}:
        if theirs["structures"][scope] == "slots":
            for address, packed in slots_of(source, old[scope]):
                mover.put(new[scope] + address, packed)
        else:
            for address, packed in source.entries(old[scope], after(old[scope])):
                mover.put(new[scope] + address[len(old[scope]) :], packed)
    for scope in queues:
        for label, _ in slots_of(source, old[ends_of(scope)]):
            ends = target.get(new[ends_of(scope)] + label)
            front, back = portable.unpack(ends) if ends else (0, 0)
            for _, packed in source.entries(old[scope] + label, after(old[scope] + label)):
                mover.put(buffers.joined(new[scope] + label, back), packed)
                back += 1
            mover.put(new[ends_of(scope)] + label, portable.pack((front, back)))
    mover.flush()


def _merged(ours: Any, theirs: Any) -> Any:
    """Counters and times only grow, and the rest is learnt from rows by whoever sees them."""
    if ours is None or type(ours) is not type(theirs):
        return theirs if ours is None else ours
    if isinstance(ours, dict):
        return {name: _merged(ours.get(name), theirs.get(name)) for name in ours | theirs}
    if isinstance(ours, list):
        is_paired = len(ours) == len(theirs) and None in ours
        return list(map(_merged, ours, theirs)) if is_paired else max(ours, theirs, key=len)
    if isinstance(ours, set):
        return ours | theirs
    return max(ours, theirs) if isinstance(ours, int) else ours


def _least(ours: int | None, theirs: int | None) -> int | None:
    return None if ours is None or theirs is None else min(ours, theirs)


def _least_adopted(ours: manifest.Entry, theirs: manifest.Entry) -> dict[str, bytes | None]:
    """A scope in which any member has yet to give its older slots a time is gone through again."""
    both = [*ours.get("adopted", {}).items(), *theirs.get("adopted", {}).items()]
    unfinished = {scope for scope, start in both if start is not None}
    return {scope: b"" if scope in unfinished else None for scope, _ in both}
