"""Timers in time order. The store holds them all, and memory the earliest and the unsaved."""

import heapq
from collections.abc import Callable, Hashable
from typing import Any

from sp import portable
from sp.storage import keys
from sp.storage.cache import Cache
from sp.storage.slots import pack_for
from sp.storage.store import Changes, after

#: A key, a time and a tag.
Timer = tuple[Hashable, int, Any]
_PAGE, _ENTRY_BYTES = 1024, 240
#: Sorts after every key and tag, but for -1 and -1, which it begins with.
_POSTED = b"\xff\xff"


def is_posted(address: bytes) -> bool:
    """For an address without its scope's prefix."""
    return len(address) == 21 and address[10:12] == _POSTED


def renumbered(posted: bytes, number: int) -> bytes:
    return posted[:-8] + number.to_bytes(8)


class Timers:
    """A timer is its key, time and tag: setting the same one twice makes one."""

    def __init__(
        self,
        cache: Cache,
        prefix: bytes,
        on_set: Callable[[int], None],
        count: Callable[[], int],
        owner: str = "",
    ) -> None:
        self._cache, self._prefix, self._on_set = cache, prefix, on_set
        self._count, self._owner = count, owner
        self._changes: Changes = {}
        self._bytes = 0
        self._known: dict[bytes, bytes] = {}
        self._heap: list[bytes] = []
        #: Stored timers from this address on are not in `_known`; `None` when there are none.
        self._unread: bytes | None = prefix
        cache.members.append(self)

    def set(self, key: Hashable, time: int, tag: Hashable = None) -> None:
        payload = portable.pack([tag] if key is keys.OWN else [tag, key])
        self._add(self._address(key, time, tag), time, payload)

    def post(self, time: int, value: Any, rank: int = 0, pickle: bool = False) -> None:
        """A timer of the step's own key whose tag is any value, which sorts rows by their time.

        Those of one time fire after the others, by `rank` and then in the order posted.
        """
        address = (
            self._prefix + keys.ordered(time) + _POSTED + (rank << 64 | self._count()).to_bytes(9)
        )
        self._add(address, time, pack_for(self._owner, [value], pickle))

    def _add(self, address: bytes, time: int, payload: bytes) -> None:
        self._change(address, payload)
        if address not in self._known:
            heapq.heappush(self._heap, address)
        self._known[address] = payload
        self._on_set(time)

    def cancel(self, key: Hashable, time: int, tag: Hashable = None) -> None:
        address = self._address(key, time, tag)
        self._change(address, None)
        self._known.pop(address, None)

    def earliest(self) -> int | None:
        """The time of the first timer."""
        heap = self._heap
        while True:
            while heap and heap[0] not in self._known:
                heapq.heappop(heap)
            if self._unread is None or (heap and heap[0] < self._unread):
                return keys.from_ordered(heap[0][len(self._prefix) :]) if heap else None
            self._read_page(self._unread)

    def pop(self, until: int) -> Timer | None:
        """Take out the first timer, if its time is no later than `until`."""
        time = self.earliest()
        if time is None or time > until:
            return None
        address = heapq.heappop(self._heap)
        tag, *key = portable.unpack(self._known.pop(address))
        self._change(address, None)
        return key[0] if key else keys.OWN, time, tag

    def _address(self, key: Hashable, time: int, tag: Hashable) -> bytes:
        return self._prefix + keys.ordered(time) + keys.encode(key) + keys.encode(tag)

    def _change(self, address: bytes, payload: bytes | None) -> None:
        self._changes[address] = payload
        before, self._bytes = self._bytes, self._bytes + _ENTRY_BYTES + len(payload or b"")
        if before >> 18 != self._bytes >> 18:
            self._cache.on_growth(self)

    def _read_page(self, start: bytes) -> None:
        page = self._cache.store.scan(start, after(self._prefix), _PAGE)
        self._unread = page[-1][0] + b"\0" if len(page) == _PAGE else None
        for address, payload in page:
            if address not in self._changes:
                self._known[address] = payload
                heapq.heappush(self._heap, address)

    def touched_weight(self) -> int:
        return self._bytes

    def flush(self, changes: Changes) -> None:
        changes.update(self._changes)
        self._changes, self._bytes = {}, 0
        if len(self._heap) > 2 * _PAGE:
            self._heap = sorted(self._known)[: _PAGE + 1]
            if len(self._heap) > _PAGE:
                first_dropped = self._heap.pop()
                self._unread = min(self._unread or first_dropped, first_dropped)
            self._known = {address: self._known[address] for address in self._heap}

    def age(self) -> None:
        """`flush` keeps the clean entries few."""

    def clear(self) -> None:
        self._changes, self._known, self._heap, self._unread = {}, {}, [], self._prefix
