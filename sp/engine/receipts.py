"""The answers kept for idempotency keys, so that a request that comes again is not run again."""

from collections import defaultdict
from itertools import count
from typing import Any, NamedTuple

from sp.engine import manifest
from sp.engine.dead_letter_store import pack_anyhow
from sp.storage.cache import Cache
from sp.storage.slots import ABSENT, Slots
from sp.storage.timers import Timers

_PAGE, _LEAST_SWEEP = 1000, 10_000


class Receipt(NamedTuple):
    #: Tells a retry from another request under the same key.
    digest: bytes
    packed_answer: bytes
    failure: str | None


def digest_of(data: Any) -> bytes:
    """The same for equal data, though a set or a dict has another order in another process."""
    from hashlib import blake2b

    from msgspec.msgpack import encode

    try:
        encoded = encode(data, order="deterministic")
    except Exception:  # Such as keys that cannot be compared, or a big integer.
        encoded = _in_order(data)
    return blake2b(encoded, digest_size=8).digest()


def _in_order(value: Any) -> bytes:
    if isinstance(value, dict):
        return pack_anyhow({"dict": sorted(map(_in_order, value.items()))})
    if isinstance(value, set | frozenset):
        return pack_anyhow({"set": sorted(map(_in_order, value))})
    return pack_anyhow(list(map(_in_order, value)) if isinstance(value, list | tuple) else value)


class Receipts:
    def __init__(self, cache: Cache, checkpoint: int) -> None:
        self._slots = Slots(cache, manifest.RECEIPTS, "idempotency keys")
        numbers = count(checkpoint << 24)  # Unlike those of any earlier start.
        self._expiry = Timers(cache, manifest.RECEIPT_EXPIRY, lambda _: None, numbers.__next__)
        #: The keys since the last checkpoint, by how long they are kept. They share timers.
        self._new: defaultdict[int, list[str]] = defaultdict(list)

    def get(self, key: str) -> Receipt | None:
        found = self._slots.peek(key)
        return None if found is ABSENT else Receipt(*found)

    def add(self, key: str, receipt: Receipt, keep: int) -> None:
        self._new[keep].append(key)
        self.amend(key, receipt)

    def amend(self, key: str, receipt: Receipt) -> None:
        self._slots.set(key, tuple(receipt))

    def expire(self, now: int) -> None:
        """Before a checkpoint. Drops more than came, but a long backlog only bit by bit."""
        self._slots.age()  # Few are asked for again, so they would only fill the cache.
        allowance = _LEAST_SWEEP + 2 * sum(map(len, self._new.values()))
        while allowance > 0 and (timer := self._expiry.pop(now)):
            allowance -= len(timer[2])
            for key in timer[2]:
                self._slots.delete(key)
        for keep, keys in self._new.items():
            for start in range(0, len(keys), _PAGE):
                self._expiry.post(now + keep, keys[start : start + _PAGE])
        self._new.clear()
