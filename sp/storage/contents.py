"""All that a checkpoint holds in one scope, still packed, one entry at a time."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from sp import portable
from sp.storage import buffers, keys
from sp.storage.sheets import MARK, Sheets
from sp.storage.store import RocksStore, Store, after

Structure = Literal["slots", "buffers", "timers"]


class Item(NamedTuple):
    #: For `keys.decode`. A timer's key is inside its value.
    key: bytes | None
    #: A buffer's subkey, or a timer's time.
    place: int | None
    packed: bytes


class StoredSlots:
    """A scope's slots by their encoded keys, be they entries of their own or on sheets."""

    def __init__(self, store: Store, prefix: bytes) -> None:
        self._store, self._prefix = store, prefix
        sheets = Sheets(store, prefix)
        sheets.load()
        self._on_sheets = {keys.encode(key): value for key, value in sheets.values.items()}

    def get(self, key: bytes) -> bytes | None:
        if key in self._on_sheets:
            return portable.pack(self._on_sheets[key])
        return self._store.get(keys.address_of_encoded(self._prefix, key))

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        skip = len(self._prefix) + keys.GROUP_BYTES
        for address, packed in self._store.entries(self._prefix, self._prefix + MARK):
            if (key := address[skip:]) not in self._on_sheets:
                yield key, packed
        for key, value in self._on_sheets.items():
            yield key, portable.pack(value)


def items(store: RocksStore, prefix: bytes, structure: Structure) -> Iterator[Item]:
    if structure == "slots":
        yield from (Item(key, None, packed) for key, packed in StoredSlots(store, prefix))
        return
    for address, packed in store.entries(prefix, after(prefix)):
        rest = address[len(prefix) :]
        if structure == "timers":
            yield Item(None, keys.from_ordered(rest), packed)
        else:
            yield Item(*buffers.split(rest[keys.GROUP_BYTES :]), packed)
