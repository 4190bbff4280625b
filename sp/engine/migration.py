"""Migrated state is written beside the old, and one save of the manifest puts it in its place.

What either side of that save leaves over is listed first, so that any later start can remove it.
"""

from __future__ import annotations

import logging
import reprlib
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sp import portable
from sp.engine import manifest
from sp.engine.moving import Mover
from sp.errors import StateError
from sp.portable import classes, stand_ins
from sp.storage import keys
from sp.storage.contents import StoredSlots
from sp.storage.store import RocksStore
from sp.upgrade import DELETE, Change

if TYPE_CHECKING:
    from sp.engine.upgrade_plan import Plan

log = logging.getLogger("sp")
#: The scope that `sp.state` and `state=` use.
SCOPE = "state"


def migrated(changes: Sequence[Change], key: Hashable, packed: bytes | None) -> bytes | None:
    """A slot's packed value after each migration in turn, or `None` if one deletes it."""
    for change in changes:
        if packed is None:
            break
        try:
            packed = _once(change, key, packed)
        except Exception as error:
            slot = "its own slot" if key is keys.OWN else f"the key {reprlib.repr(key)}"
            error.add_note(f"in the migration of {change.step!r}, at {slot}; nothing has changed")
            raise
    return packed


def _once(change: Change, key: Hashable, packed: bytes) -> bytes | None:
    assert change.function is not None
    old = portable.unpack(packed, stand_ins.where_needed)
    new = change.function(key, old)
    if new is DELETE:
        return None
    if new is None and old is not None:
        raise StateError("the function returned None; return the value, or sp.upgrade.DELETE")
    if portable.pickle_in(packed) is not None if change.pickle is None else change.pickle:
        return portable.pack_pickled(new)
    try:
        return portable.pack(new)
    except StateError as error:
        raise StateError(
            f"cannot save what the function returned: {error}. Make each stored object whose class "
            "has changed anew, or give sp.upgrade.migrate pickle=True to store any object"
        ) from None


def migrated_slots(
    store: RocksStore, prefix: bytes, changes: Sequence[Change]
) -> Iterator[tuple[bytes, bytes]]:
    """Each encoded key that stays, with its new packed value."""
    for key, packed in StoredSlots(store, prefix):
        if (new := migrated(changes, key_of(key), packed)) is not None:
            yield key, new


def key_of(encoded: bytes) -> Any:
    return keys.decode(encoded, _key_or_stand_in)


def _key_or_stand_in(name: str, fields: Sequence[Any]) -> Any:
    try:
        return classes.key_from(name, fields)
    except StateError:
        return stand_ins.key(name, fields)


def stage(plan: Plan, entries: dict[str, manifest.Entry], store: RocksStore) -> None:
    """Write the migrated slots to unused scopes, and point `entries` at those."""
    moves = {
        name: manifest.move_scope(entry, SCOPE)
        for name, entry in entries.items()
        if entry["id"] in plan.migrations
    }
    loose = [prefix for move in moves.values() for prefix in move]
    loose += [manifest.own_prefix(entry) for _, entry in plan.dropped]
    if loose:
        store.write({manifest.LOOSE: portable.pack(loose)})
    try:
        for name, (old, new) in moves.items():
            log.info("migrating the state of %r", name)
            _write(store, new, migrated_slots(store, old, plan.migrations[entries[name]["id"]]))
    except Exception:
        sweep(store)
        raise


def _write(store: RocksStore, prefix: bytes, slots: Iterator[tuple[bytes, bytes]]) -> None:
    mover = Mover(store)
    for key, packed in slots:
        mover.put(keys.address_of_encoded(prefix, key), packed)
    mover.flush()


def sweep(store: RocksStore) -> None:
    """Remove the listed state that the saved manifest does not use."""
    if (loose := store.get(manifest.LOOSE)) is None:
        return
    entries = manifest.load(store)["steps"].values()
    used = {manifest.own_prefix(entry) for entry in entries}
    used |= {prefix for entry in entries for prefix in manifest.scopes(entry).values()}
    for prefix in set(portable.unpack(loose)) - used:
        store.discard(prefix)
    store.write({manifest.LOOSE: None})
