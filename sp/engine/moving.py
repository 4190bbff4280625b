"""Copying a step's state to another number, which one save of the manifest then puts in place."""

from collections.abc import Iterable, Iterator
from itertools import count

from sp import portable
from sp.engine import manifest
from sp.storage import keys
from sp.storage.contents import StoredSlots
from sp.storage.store import Changes, RocksStore

_WRITE_BYTES = 8 << 20


class Mover:
    """Writes in batches."""

    def __init__(self, store: RocksStore) -> None:
        self._store, self._size = store, 0
        self._changes: Changes = {}

    def put(self, address: bytes, packed: bytes) -> None:
        self._changes[address] = packed
        self._size += 200 + len(address) + len(packed)
        if self._size > _WRITE_BYTES:
            self.flush()

    def flush(self) -> None:
        self._store.write(self._changes)
        self._changes, self._size = {}, 0


def slots_of(store: RocksStore, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each slot's address within its scope, and its packed value."""
    for key, packed in StoredSlots(store, prefix):
        yield keys.address_of_encoded(b"", key), packed


def renumbered(
    store: RocksStore, entries: list[manifest.Entry], in_use: Iterable[manifest.Entry]
) -> None:
    """Give these entries unused numbers, and list both theirs as loose: see `migration.sweep`."""
    loose = portable.unpack(store.get(manifest.LOOSE) or portable.pack([]))
    used = {entry["id"] for entry in (*in_use, *manifest.load(store)["steps"].values())}
    used.update(int.from_bytes(prefix[:2]) for prefix in loose)
    free = (number for number in count(1) if number not in used)
    for entry in entries:
        loose.append(manifest.own_prefix(entry))
        entry["id"] = next(free)
        loose.append(manifest.own_prefix(entry))
    store.write({manifest.LOOSE: portable.pack(loose)})
