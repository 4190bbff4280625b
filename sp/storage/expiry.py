"""Time to live: slots are deleted before the first input that arrives after their time."""

from collections.abc import Callable, Hashable
from typing import Any

from sp.errors import StateError
from sp.storage.slots import ABSENT, Slots
from sp.storage.timers import Timers


class Expiry:
    """A slot has one timer, at a time it was written; if it was written since, the timer moves on.

    Nothing stored depends on the length of `ttl`, so that can change between starts.
    """

    def __init__(
        self,
        slots: Slots,
        ttl: int,
        written: Slots,
        timers: Timers,
        now: Callable[[], int],
        on_watch: Callable[[], None],
    ) -> None:
        self._slots, self._ttl, self._written, self._timers = slots, ttl, written, timers
        self._now, self._on_watch = now, on_watch
        self._watched: dict[Hashable, tuple[bytes | None, bool]] = {}

    def stamp(self, key: Hashable, alive: bool) -> None:
        self._watched.pop(key, None)
        if not alive:
            self._written.delete(key)
            return
        now = self._now()
        if not self.knows(key):
            self._timers.set(key, now)
        self._written.set(key, now)

    def knows(self, key: Hashable) -> bool:
        return self._written.peek(key) is not ABSENT

    def watch(self, key: Hashable, value: Any, stored: bool) -> None:
        """Remember a mutable value that was read, since a change in place counts as a write."""
        if key not in self._watched:
            self._watched[key] = self._imprint(key, value), stored
            self._on_watch()

    def _imprint(self, key: Hashable, value: Any) -> bytes | None:
        try:
            return self._slots.pack(key, value)
        except StateError:  # It may yet be stored with `pickle=True`.
            return self._slots.pack_value(value, pickle=True)

    def stamp_changed(self) -> None:
        watched, self._watched = self._watched, {}
        for key, (before, stored) in watched.items():
            if self._imprint(key, self._slots.peek(key)) != before:
                self.stamp(key, True)
            elif not stored:
                self._slots.delete(key)

    def adopt(self, start: bytes, limit: int) -> bytes | None:
        """Start the time of a page of slots that were stored before there was a `ttl`."""
        found, following = self._slots.stored_keys(start, limit)
        for key in found:
            self.stamp(key, self._slots.peek(key) is not ABSENT)
        return following

    def earliest(self) -> int | None:
        written = self._timers.earliest()
        return None if written is None else written + self._ttl

    def sweep(self, limit: int) -> bool:
        """Look at up to `limit` slots that may have expired, and say whether there were any."""
        cutoff = self._now() - self._ttl
        for done in range(limit):
            if (timer := self._timers.pop(cutoff)) is None:
                return done > 0
            written = self._written.peek(key := timer[0])
            if written is ABSENT:
                continue
            if written <= cutoff:
                self._slots.delete(key)
            else:
                self._timers.set(key, written)
        return True
