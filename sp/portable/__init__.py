"""Values as bytes that any later version can read, and that come back equal and of the same type.

The bytes are msgpack. A value that msgpack has no exact type for is an array whose first item is an
empty extension, the tag, followed by its parts. A datetime in no zone or in UTC, which most rows
have, is an extension that holds its ISO text. Only for our own files: never unpack outside data.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from importlib import import_module
from itertools import chain
from typing import Any

import msgpack

from sp.errors import StateError

#: Makes a value from the code of its type and its parts.
Build = Callable[[int, Sequence[Any]], Any]
MAX_DEPTH = 256
#: Input may nest less, which leaves room for the state that holds it.
MAX_INPUT_DEPTH = 200
#: The types that hold no other value and cannot be changed in place.
ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_all_atoms = ATOMS.issuperset
_TAGS = [msgpack.ExtType(code, b"") for code in range(128)]
_TUPLE, _PAIRS, _BIG_INTEGER = _TAGS[:3]
_ISO_TIME = 22
_extension = partial(tuple.__new__, msgpack.ExtType)  # Its constructor's checks are slow.
_PICKLED = b"\xc1"  # The one byte that starts no msgpack value.
_pack_plain = msgpack.Packer().pack  # Calls no Python code, so threads can share it.
#: By the first byte of a short array, the start of a tuple of as many items.
_TUPLE_STARTS: dict[int, bytes] = {
    0x90 + size: bytes([0x91 + size]) + _pack_plain(_TUPLE) for size in range(15)
}


def pack(value: Any, limit: int = MAX_DEPTH) -> bytes:
    """Encode a value, or raise a `StateError` that names the type that has no portable form."""
    kind = type(value)
    if kind is tuple and _all_atoms(map(type, value)):
        try:  # Packing the tag would take longer than all the rest.
            packed: bytes = _pack_plain(value)
            return _TUPLE_STARTS[packed[0]] + packed[1:]
        except (OverflowError, UnicodeEncodeError, KeyError):
            lowered = [_TUPLE, *value]
    elif kind in ATOMS or (kind is dict and _all_atoms(map(type, (*value, *value.values())))):
        lowered = value
    else:
        lowered = _lower(value, 0, limit)
    try:
        return _pack_plain(lowered)  # type: ignore[no-any-return]
    except (OverflowError, UnicodeEncodeError):
        return msgpack.packb(lowered, default=_lower_integer, unicode_errors="surrogatepass")  # type: ignore[no-any-return]


def pack_all(values: Collection[Any]) -> list[bytes]:
    """`pack` for each value, quicker when they are all atoms or all tuples of atoms."""
    kinds = set(map(type, values))
    try:
        if kinds <= ATOMS:
            return list(map(_pack_plain, values))
        if kinds == {tuple} and _all_atoms(map(type, chain.from_iterable(values))):
            return [_TUPLE_STARTS[packed[0]] + packed[1:] for packed in map(_pack_plain, values)]
    except (OverflowError, UnicodeEncodeError, KeyError):
        pass
    return list(map(pack, values))


def pack_pickled(value: Any) -> bytes:
    import cloudpickle

    try:
        return _PICKLED + cloudpickle.dumps(value)  # type: ignore[no-any-return]
    except Exception as error:
        raise StateError(f"a {type(value).__name__} cannot be pickled: {error}") from error


def pickle_in(packed: bytes) -> bytes | None:
    """The pickle inside what `pack_pickled` made, or `None` for what `pack` made."""
    return packed[1:] if packed[:1] == _PICKLED else None


def unpack(packed: bytes, build: Build | None = None) -> Any:
    """Runs a pickle. `build` takes the place of `extensions.put_together`."""
    if (pickled := pickle_in(packed)) is not None:
        import pickle

        return pickle.loads(pickled)
    return msgpack.unpackb(
        packed,
        list_hook=_raise if build is None else partial(_raise, build=build),
        ext_hook=_raise_extension,
        strict_map_key=False,
        unicode_errors="surrogatepass",
    )


def _lower(value: Any, depth: int, limit: int) -> Any:
    """The value in msgpack's own types. Its packer alone would turn a bytearray into bytes."""
    kind = type(value)
    if kind in ATOMS:
        return value
    if kind is datetime and (value.tzinfo is None or value.tzinfo is UTC) and not value.fold:
        return _extension((_ISO_TIME, value.isoformat().encode()))
    if depth >= limit:
        raise StateError(f"the value contains itself, or is nested more than {limit} deep")
    if kind is tuple:
        tag, parts = _TUPLE, value
    elif kind is list:
        tag, parts = None, value
    elif kind is not dict:
        code, parts = _extensions().take_apart(value)
        tag = _TAGS[code]
    elif not _all_atoms(map(type, value)):
        tag, parts = _PAIRS, [part for pair in value.items() for part in pair]
    elif _all_atoms(map(type, value.values())):
        return value
    else:
        lowered = value.copy()
        for key, item in value.items():
            if type(item) not in ATOMS:
                lowered[key] = _lower(item, depth + 1, limit)
        return lowered
    if not _all_atoms(map(type, parts)):
        parts = [p if type(p) in ATOMS else _lower(p, depth + 1, limit) for p in parts]
    return parts if tag is None else [tag, *parts]


def _lower_integer(value: int) -> list[Any]:
    return [_BIG_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True)]


def _raise_extension(code: int, data: bytes) -> Any:
    return datetime.fromisoformat(data.decode()) if code == _ISO_TIME else _TAGS[code]


def _raise(items: list[Any], build: Build | None = None) -> Any:
    if not items or type(tag := items[0]) is not msgpack.ExtType or tag is not _TAGS[tag.code]:
        return items
    parts = items[1:]
    if tag is _TUPLE:
        return tuple(parts)
    if tag is _PAIRS:
        return dict(zip(parts[::2], parts[1::2], strict=True))
    if tag is _BIG_INTEGER:
        return int.from_bytes(parts[0], signed=True)
    return (build or _extensions().put_together)(tag.code, parts)


@cache  # An import statement for each value would cost more than most values do.
def _extensions() -> Any:
    return import_module("sp.portable.extensions")
