"""Many values for each key, in subkey order. Adding one does not rewrite the others."""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable
from typing import Any

from sp import portable
from sp.storage import keys
from sp.storage.cache import Cache
from sp.storage.slots import pack_for
from sp.storage.store import Changes, after

_REPORT_EVERY = 1 << 16
#: A subkey has 128 bits, which hold a time and a number to tell rows of that time apart.
_ZERO = 1 << 127


def _ordered(subkey: int) -> bytes:
    return (subkey + _ZERO).to_bytes(16)


def split(address: bytes) -> tuple[bytes, int]:
    """An address as what comes before its subkey, and the subkey."""
    return address[:-16], int.from_bytes(address[-16:]) - _ZERO


def joined(start: bytes, subkey: int) -> bytes:
    return start + _ordered(subkey)


class Buffers:
    """Values are packed as they are put, so later changes to them are not saved."""

    def __init__(self, cache: Cache, prefix: bytes, owner: str = "") -> None:
        self._cache, self._prefix, self._owner = cache, prefix, owner
        self._changes: Changes = {}
        #: For each key's prefix, the sorted addresses of its unsaved values.
        self._added: dict[bytes, list[bytes]] = {}
        self._weight = 0
        cache.members.append(self)

    def put(self, key: Hashable, subkey: int, value: Any, pickle: bool = False) -> None:
        prefix = keys.address(self._prefix, key)
        address = prefix + _ordered(subkey)
        packed = pack_for(self._owner, value, pickle)
        if self._changes.get(address) is None:
            insort(self._added.setdefault(prefix, []), address)
        self._change(address, packed)

    def get(self, key: Hashable, subkey: int) -> Any:
        """A copy of the value, or `None`."""
        address = keys.address(self._prefix, key) + _ordered(subkey)
        packed = (
            self._changes[address] if address in self._changes else self._cache.store.get(address)
        )
        return None if packed is None else portable.unpack(packed)

    def have(self, places: Iterable[tuple[Hashable, int]]) -> list[bool]:
        """For each key and subkey, whether it has a value. Far quicker than `get` for each."""
        changes, prefix = self._changes, self._prefix
        addresses = [keys.address(prefix, key) + _ordered(subkey) for key, subkey in places]
        stored = iter(self._cache.store.get_all([at for at in addresses if at not in changes]))
        return [(changes[at] if at in changes else next(stored)) is not None for at in addresses]

    def delete(self, key: Hashable, subkey: int) -> None:
        prefix = keys.address(self._prefix, key)
        address = prefix + _ordered(subkey)
        if self._changes.get(address) is not None:
            added = self._added[prefix]
            del added[bisect_left(added, address)]
        self._change(address, None)

    def scan(
        self, key: Hashable, start: int | None = None, stop: int | None = None, limit: int = 1024
    ) -> list[tuple[int, Any]]:
        """The first `(subkey, value)` pairs from `start` up to but not including `stop`."""
        prefix = keys.address(self._prefix, key)
        low = prefix if start is None else prefix + _ordered(start)
        high = after(prefix) if stop is None else prefix + _ordered(stop)
        added = self._added.get(prefix, [])
        first = bisect_left(added, low)
        found = {at: self._changes[at] for at in added[first : first + limit] if at < high}
        wanted = len(found) + limit
        while len(found) < wanted:
            page = self._cache.store.scan(low, high, limit)
            found.update(entry for entry in page if entry[0] not in self._changes)
            if len(page) < limit:
                break
            low = page[-1][0] + b"\0"
        return [
            (split(address)[1], portable.unpack(packed))
            for address, packed in sorted(found.items())[:limit]
            if packed is not None
        ]

    def _change(self, address: bytes, packed: bytes | None) -> None:
        self._changes[address] = packed
        before = self._weight
        self._weight += 200 + len(packed or b"")
        if before // _REPORT_EVERY != self._weight // _REPORT_EVERY:
            self._cache.on_growth(self)

    def touched_weight(self) -> int:
        return self._weight

    def flush(self, changes: Changes) -> None:
        changes.update(self._changes)
        self.clear()

    def age(self) -> None:
        """Nothing clean is kept."""

    def clear(self) -> None:
        self._changes, self._added, self._weight = {}, {}, 0
