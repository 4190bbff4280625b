"""Many small slots saved as one value, which costs a checkpoint far less than a value for each.

A slot's value is that of the last sheet that has it, or else its own entry's. All that is on sheets
is also in memory, in `values` or among the touched slots. When they get too many or too large,
each slot is given its own entry again.
"""

from collections.abc import Hashable
from itertools import chain, islice
from typing import Any

import msgpack

from sp.portable import ATOMS
from sp.storage import keys
from sp.storage.store import Changes, Store, after

#: After every key group.
MARK = b"\xff"
WORTH_A_SHEET, _MOST_SHEETS = 4096, 16
_QUICKLY_DISSOLVED = 1 << 15
#: So many slots stay in the processor's cache while they are checked, packed and filed.
_PART = 512


class Sheets:
    def __init__(self, store: Store, prefix: bytes) -> None:
        self._store, self._prefix = store, prefix + MARK
        #: Atoms and tuples of them, which nobody can change in place. Always the same dict.
        self.values: dict[Hashable, Any] = {}
        self.count = 0

    def load(self) -> None:
        self.values.clear()
        found = self._store.scan(self._prefix, after(self._prefix), _MOST_SHEETS)
        for _, packed in found:
            parts = msgpack.unpackb(packed, use_list=False)
            for part in parts:
                self.values.update(zip(*msgpack.unpackb(part, use_list=False), strict=True))
        self.count = len(found)

    def add(self, touched: dict[Hashable, Any], changes: Changes) -> bool:
        """Save these slots as a sheet, if they can be and it pays. If not, call `dissolve`."""
        if self.count >= _MOST_SHEETS or not (self.count or len(touched) >= WORTH_A_SHEET):
            return False
        if len(self.values) > _QUICKLY_DISSOLVED and not self._are_repeated(touched):
            return False
        all_keys, all_values, parts = iter(touched), iter(touched.values()), []
        while part := list(islice(all_keys, _PART)):
            values = list(islice(all_values, _PART))
            kinds = set(map(type, values))
            if kinds == {tuple}:
                kinds = set(map(type, chain.from_iterable(values)))
            if not (kinds <= ATOMS and keys.PLAIN.issuperset(map(type, part))):
                return False
            try:
                parts.append(msgpack.packb([part, values]))
            except (OverflowError, UnicodeEncodeError):
                return False
        changes[self._address(self.count)] = msgpack.packb(parts)
        self.count += 1
        return True

    def _are_repeated(self, touched: dict[Hashable, Any]) -> bool:
        """For slots that are written only once, sheets just save up the work for one long pause."""
        sample = list(islice(reversed(touched), _PART))
        return 8 * sum(map(self.values.__contains__, sample)) >= len(sample)

    def dissolve(self, touched: dict[Hashable, Any], changes: Changes) -> None:
        """Delete the sheets, and add their slots to `touched`, which must then be saved."""
        changes.update((self._address(number), None) for number in range(self.count))
        if self.values:
            self.values.update(touched)
            touched.update(self.values)
            self.values.clear()
        self.count = 0

    def _address(self, number: int) -> bytes:
        return self._prefix + bytes([number])
