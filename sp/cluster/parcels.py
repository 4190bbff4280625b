"""What one member has for the others in a round, packed as it grows."""

import pickle
from collections.abc import Hashable, Iterator
from functools import reduce
from operator import iadd
from typing import Any, Protocol

from msgspec.structs import astuple

from sp.batches import kinds_of
from sp.cluster import travel
from sp.cluster.homes import DRIVER
from sp.errors import RunError
from sp.portable.classes import is_struct

#: In place of a member's number.
EVERYONE = -1
#: What it is for, and the thing itself.
Item = tuple[Hashable, Any]
#: The most that waits in an outbox: rows that are not yet packed, and bytes of those that are.
_MOST_LOOSE_ROWS, _MOST_OPEN_BYTES = 50_000, 4 << 20
#: A smaller parcel goes with the driver's calls, which is quicker than the object store. The
#: second is for one that goes with only one call, and is the last, so that they cannot pile up.
_LEAST_STORED, _LEAST_STORED_AT_THE_END = 32 << 10, 4 << 20
#: So many rows are packed at once and unpacked last thing, while the processor's cache has them.
_LEAST_PACKED_ALONE = 200
#: Follows a pickle, whose own last byte is a full stop.
_BY_VALUE = b"v"


class Depot(Protocol):
    """Ray's object store, which spills to disk."""

    def put(self, data: bytes) -> Any: ...

    def get(self, ticket: Any) -> bytes: ...


class Outbox:
    def __init__(self, member: int, depot: Depot) -> None:
        self._member, self._depot = member, depot
        self._parcels: dict[int, list[Any]] = {}
        self._open: dict[int, list[Item | bytes]] = {}
        #: In this round, and of those, the ones that are not yet packed.
        self.rows = self._loose_rows = 0
        #: Of the items that were packed alone, and are not yet in a parcel.
        self._open_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._open or self._parcels)

    def will_pack(self, to: int, rows: int) -> bool:
        """A worker's own rows too: a round later, to unpack them is quicker than to find them."""
        return to != self._member or (to != DRIVER and rows >= _LEAST_PACKED_ALONE)

    def post(self, to: int, channel: Hashable, item: Any, rows: int) -> None:
        entry: Item | bytes = channel, item
        if rows >= _LEAST_PACKED_ALONE and self.will_pack(to, rows):
            entry = _pack_items([entry])
            self._open_bytes += len(entry)
        else:
            self._loose_rows += rows
        self._open.setdefault(to, []).append(entry)
        self.rows += rows
        if self._loose_rows >= _MOST_LOOSE_ROWS or self._open_bytes >= _MOST_OPEN_BYTES:
            self._seal(is_last=False)

    def take(self) -> dict[int, list[Any]]:
        """The parcels for each member. The last of its own is not packed at all."""
        own = self._open.pop(self._member, None)
        self._seal(is_last=True)
        parcels, self._parcels, self.rows = self._parcels, {}, 0
        if own:
            parcels.setdefault(self._member, []).append(own)
        return parcels

    def _seal(self, is_last: bool) -> None:
        unsealed, self._open, self._loose_rows, self._open_bytes = self._open, {}, 0, 0
        for to, items in unsealed.items():
            packed = _pack_items(items)
            least = _LEAST_STORED_AT_THE_END if is_last and to != EVERYONE else _LEAST_STORED
            parcel = packed if len(packed) < least else self._depot.put(packed)
            self._parcels.setdefault(to, []).append(parcel)


def opened(parcels: list[Any], depot: Depot) -> Iterator[Item]:
    for parcel in parcels:
        if type(parcel) is not list:
            parcel = unpack(parcel if type(parcel) is bytes else depot.get(parcel))
        for entry in parcel:
            yield unpack(entry)[0] if type(entry) is bytes else entry


def pack(value: Any) -> bytes:
    try:
        return pickle.dumps(value, 5)
    except Exception:
        return travel.dumps(value) + _BY_VALUE


def unpack(packed: bytes) -> Any:
    return travel.loads(packed) if packed.endswith(_BY_VALUE) else pickle.loads(packed)


def _pack_items(items: list[Item | bytes]) -> bytes:
    try:
        return pack(items)
    except Exception:
        for channel, item in (each for each in items if not isinstance(each, bytes)):
            try:
                pack(item)
            except Exception as error:
                step = channel[0]  # type: ignore[index]
                raise RunError(
                    f"a batch for {step!r} cannot be sent to another process: {error}. Emit plain "
                    "data, or name the steps that pass such values in on_driver="
                ) from error
        raise


class _Structs:
    """Pickled as one list of all fields. A tuple for each row would keep the collector busy."""

    def __init__(self, rows: list[Any]) -> None:
        self._rows = rows

    def __reduce__(self) -> Any:
        return _from_fields, (type(self._rows[0]), reduce(iadd, map(astuple, self._rows), []))


def _from_fields(kind: Any, fields: list[Any]) -> list[Any]:
    return list(map(kind, *[iter(fields)] * len(kind.__struct_fields__)))


def compact(data: Any) -> Any:
    """For a batch that is sure to be packed: what unpacks to an equal one most quickly."""
    if type(data) is not list or not data or not is_struct(kind := type(data[0])):
        return data
    is_plain = kind.__match_args__ == kind.__struct_fields__ and not (
        hasattr(kind, "__post_init__") or hasattr(data[0], "__dict__")
    )
    return (
        _Structs(data) if is_plain and kind.__struct_fields__ and len(kinds_of(data)) == 1 else data
    )
