"""One value for each key, in a write-back cache."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from sp import portable
from sp.errors import StateError, Unstorable
from sp.portable import ATOMS
from sp.sizes import live_size
from sp.storage import keys
from sp.storage.cache import Cache, weight
from sp.storage.sheets import MARK, WORTH_A_SHEET, Sheets
from sp.storage.store import Changes, after

if TYPE_CHECKING:
    from sp.storage.expiry import Expiry

#: In `Slots.touched`, a slot that was deleted.
ABSENT: Any = object()
_SAMPLE, _WITNESSES = 4, 32


class Slots:
    """Use `get`, `set` and `delete`, or in a tight loop `touched` with `claim` and `stamp`.

    Such a loop may also take a value from `settled`, if it calls `note_growth` afterwards.
    """

    def __init__(
        self, cache: Cache, prefix: bytes, owner: str, initial: Any = None, pickle: bool = False
    ) -> None:
        self._cache, self._prefix, self._owner = cache, prefix, owner
        self._initial = _copier(initial)
        self._pickle_all = pickle
        #: The slots that may have changed since the last checkpoint. Always the same dict.
        self.touched: dict[Hashable, Any] = {}
        #: How many of them the last checkpoint left there, and the values that a few had then.
        self._left, self._witnesses = 0, dict[Hashable, Any]()
        #: The cached keys whose values are stored as pickles.
        self.pickled: set[Hashable] = set()
        self.expiry: Expiry | None = None
        self._young: dict[Hashable, Any] = {}
        self._old: dict[Hashable, Any] = {}
        #: While everything stored is also cached, a miss needs no read.
        self._all_cached = not cache.store.scan(prefix, after(prefix), 1)
        self._sheets = Sheets(cache.store, prefix)
        self._sheets.load()
        #: Some of the values that are not in `touched`. Always the same dict.
        self.settled = self._sheets.values
        self._has_aged = self._was_cleared = False
        self._entry_weight = weight(1, 16)
        #: How many times larger a live value is than its packed form.
        self._swelling = 4.0
        self._sampled_at = 0
        self._next_report = 1
        cache.members.append(self)

    def get(self, key: Hashable) -> Any:
        """The slot's value or a new initial one. Changing it in place changes the slot."""
        key, value = self._find(key)
        stored = value is not ABSENT
        if not stored:
            value = self._initial()
        if type(value) not in ATOMS:
            self._touch(key, value)
            if self.expiry:
                self.expiry.watch(key, value, stored)
        return value

    def peek(self, key: Hashable) -> Any:
        """The slot's value or `ABSENT`, for a caller who will not change it."""
        return self._find(key)[1]

    def set(self, key: Hashable, value: Any, pickle: bool = False) -> None:
        key = keys.canonical(key)
        self._touch(key, value)
        if pickle:
            self.pickled.add(key)
        else:
            self.pickled.discard(key)
        if self.expiry:
            self.expiry.stamp(key, value is not ABSENT)

    def delete(self, key: Hashable) -> None:
        self.set(key, ABSENT)

    def take(self, key: Hashable) -> Any:
        """Delete the slot, and return its value or `ABSENT`."""
        key, value = self._find(key)
        if value is not ABSENT:
            self.set(key, ABSENT)
        return value

    def claim(self, key: Hashable) -> tuple[Hashable, Any]:
        """Bring a slot into `touched`; return its key there and its value or a new initial one."""
        if type(key) not in keys.PLAIN:
            key = keys.canonical(key)
        touched = self.touched
        if key in touched:
            value = touched[key]
        else:
            value = self._young.pop(key, ABSENT)
            if value is ABSENT and (self._old or self.settled or not self._all_cached):
                value = self._take_cold(key)
            if len(touched) >= self._next_report:
                self._report_growth()
        if value is ABSENT:
            value = self._initial()
        touched[key] = value
        return key, value

    def note_growth(self) -> None:
        if len(self.touched) >= self._next_report:
            self._report_growth()

    def release(self, key: Hashable) -> None:
        """After `claim`, when nothing was written, so that a new slot does not stay for ever."""
        if key not in self.touched:
            return
        if self.touched[key] is None:
            self.touched[key] = ABSENT
        elif self.expiry and not self.expiry.knows(key):
            self.expiry.stamp(key, True)

    def stamp(self, key: Hashable) -> None:
        """After writing to `touched` directly, restart the slot's time to live."""
        if self.expiry:
            self.expiry.stamp(key, self.touched[key] is not ABSENT)

    def initial(self) -> Any:
        return self._initial()

    def stored_keys(self, start: bytes, limit: int) -> tuple[list[Hashable], bytes | None]:
        """A page of the last checkpoint's keys, from `b""` on, and where the next page starts."""
        skip = len(self._prefix)
        page = self._cache.store.scan(self._prefix + start, self._prefix + MARK, limit)
        found = [keys.decode(address[skip + keys.GROUP_BYTES :]) for address, _ in page]
        found += () if start else chain(self.settled, islice(self.touched, self._left))
        return found, page[-1][0][skip:] + b"\0" if len(page) == limit else None

    def some_keys(self, limit: int) -> list[Hashable]:
        """A few, as examples. Those in memory come first."""
        cached = chain(
            *(each.items() for each in (self.touched, self.settled, self._young, self._old))
        )
        found = [key for key, value in islice(cached, limit) if value is not ABSENT]
        return found or self.stored_keys(b"", limit)[0][:limit]

    def packed(self, key: Hashable) -> bytes | None:
        """The slot as a checkpoint would hold it now. Runs no pickle."""
        key = keys.canonical(key)
        if self._was_cleared:
            self._was_cleared = False
            self._sheets.load()
        for cached in (self.touched, self.settled, self._young, self._old):
            if key in cached:
                return self.pack(key, cached[key])
        return self._cache.store.get(keys.address(self._prefix, key))

    def pack(self, key: Hashable, value: Any) -> bytes | None:
        return None if value is ABSENT else self.pack_value(value, key in self.pickled)

    def pack_value(self, value: Any, pickle: bool) -> bytes:
        return pack_for(self._owner, value, pickle or self._pickle_all)

    def _find(self, key: Hashable) -> tuple[Hashable, Any]:
        key = keys.canonical(key)
        if key in self.touched:
            return key, self.touched[key]
        if key in self.settled:
            return key, self.settled[key]
        if key in self._young:
            return key, self._young[key]
        if (value := self._take_cold(key)) is not ABSENT:
            self._young[key] = value
            self._cache.young_weight += self._entry_weight
            if self._cache.young_weight > self._cache.share:
                self._cache.on_growth(self)
        return key, value

    def _take_cold(self, key: Hashable) -> Any:
        value = self.settled[key] if key in self.settled else self._old.pop(key, ABSENT)
        if value is not ABSENT or self._all_cached:
            return value
        packed = self._cache.store.get(keys.address(self._prefix, key))
        if packed is None:
            return ABSENT
        if portable.pickle_in(packed) is not None and not self._pickle_all:
            self.pickled.add(key)
        self._entry_weight += (weight(1, len(packed), self._swelling) - self._entry_weight) // 8
        return portable.unpack(packed)

    def _touch(self, key: Hashable, value: Any) -> None:
        if key not in self.touched:
            self._young.pop(key, None)
            self._old.pop(key, None)
            if len(self.touched) >= self._next_report:
                self._report_growth()
        self.touched[key] = value

    def _report_growth(self) -> None:
        self._next_report = len(self.touched) * 9 // 8 + 1
        self._cache.on_growth(self)

    def touched_weight(self) -> int:
        count = len(self.touched)
        if count > max(_SAMPLE * 2, self._sampled_at * 2):
            self._sampled_at = count
            self._entry_weight = max(self._entry_weight, self._sample())
        return count * self._entry_weight

    def _sample(self) -> int:
        """The weight of the entries that were touched last."""
        newest = list(islice(reversed(self.touched.items()), _SAMPLE))
        size = sum(len(self.pack(key, value) or b"") for key, value in newest)
        if size > 16 * len(newest):  # Less is covered by the weight of any entry.
            self._swelling = max(2, sum(live_size(value) for _, value in newest) / size)
        return weight(1, size // len(newest), self._swelling)

    def flush(self, changes: Changes) -> None:
        touched = self.touched
        if not touched or (self._left and self._cache.is_amending):
            return
        may_use_sheets = self._may_use_sheets()
        # To move each slot out of `touched` and back costs as much as a small step's own work.
        stays = may_use_sheets and self._cache.is_roomy and self._is_busy()
        if stays:
            self._dissolve_sheets(changes)
        if not (may_use_sheets and self._sheets.add(touched, changes)):
            self._dissolve_sheets(changes)
            self._add_entries(changes)
            self._has_aged = stays = False
        elif not stays:
            self._settle()
        if not stays:
            touched.clear()
        self._left, self._sampled_at, self._next_report = len(touched), 0, 1
        self._witnesses = dict(islice(touched.items(), 0, None, len(touched) // _WITNESSES + 1))

    def _is_busy(self) -> bool:
        """Whether about half of the slots in memory, or more, changed since the last checkpoint."""
        touched, witnesses = self.touched, self._witnesses
        same = sum(touched[key] is value for key, value in witnesses.items())
        changed = len(touched) - self._left * same // max(len(witnesses), 1)
        return changed >= max(WORTH_A_SHEET, len(touched) // 2, len(self.settled) // 2)

    def _may_use_sheets(self) -> bool:
        """Not while memory is short, since what is on sheets cannot be evicted."""
        cache = self._cache
        is_short = self._has_aged or cache.young_weight + self.touched_weight() > cache.share
        return not (is_short or self._pickle_all or self.pickled)

    def _settle(self) -> None:
        before = len(self.settled)
        self.settled.update(self.touched)
        self._cache.young_weight += (len(self.settled) - before) * self._entry_weight

    def _dissolve_sheets(self, changes: Changes) -> None:
        cache = self._cache
        cache.young_weight = max(0, cache.young_weight - len(self.settled) * self._entry_weight)
        self._sheets.dissolve(self.touched, changes)

    def _add_entries(self, changes: Changes) -> None:
        touched = self.touched
        addresses = keys.addresses(self._prefix, touched)
        values = self._pack_touched()
        changes.update(zip(addresses, values, strict=True))
        size = sum(map(len, filter(None, values)))
        total = weight(len(touched), size, self._swelling) + 4 * sum(map(len, addresses))
        self._entry_weight = total // len(touched)
        self._cache.young_weight += total
        if None in values:
            self._young.update(entry for entry in touched.items() if entry[1] is not ABSENT)
        else:
            self._young.update(touched)

    def _pack_touched(self) -> list[bytes] | list[bytes | None]:
        if not (self._pickle_all or self.pickled):
            try:
                return portable.pack_all(self.touched.values())
            except StateError:
                pass  # A deleted slot, or a value for which `pack` has the full message.
        return [self.pack(key, value) for key, value in self.touched.items()]

    def age(self) -> None:
        if self._old:
            self._all_cached = False
            self.pickled.difference_update(self._old)
        self._old, self._young, self._has_aged = self._young, {}, True

    def clear(self) -> None:
        self.touched.clear()
        self._left, self._witnesses = 0, {}
        self.pickled.clear()
        self.settled.clear()
        self._was_cleared = True
        self._young, self._old, self._all_cached = {}, {}, False


def pack_for(owner: str, value: Any, pickle: bool) -> bytes:
    try:
        return portable.pack_pickled(value) if pickle else portable.pack(value)
    except StateError as error:
        advice = "" if pickle else "; give the step pickle=True to store any object"
        raise Unstorable(f"cannot save the state of {owner!r}: {error}{advice}") from None


def _copier(initial: Any) -> Callable[[], Any]:
    kind = type(initial)
    if kind in ATOMS or (kind is tuple and ATOMS.issuperset(map(type, initial))):
        return lambda: initial
    initial = copy.deepcopy(initial)
    if kind in (list, set, dict):
        items = initial.values() if kind is dict else initial
        if ATOMS.issuperset(map(type, items)):
            return initial.copy  # type: ignore[no-any-return]
    return lambda: copy.deepcopy(initial)
