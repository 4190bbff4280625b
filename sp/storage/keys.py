"""How state is addressed: (step, scope, key group, key, subkey), so that ranges scan in order."""

import math
import sys
from collections.abc import Callable, Collection, Hashable, Sequence
from datetime import UTC, datetime, time, timedelta, timezone
from enum import Enum
from typing import Any
from zlib import crc32

from sp import portable
from sp.errors import StateError
from sp.tables.nanoseconds import FineTime, exact, parts

#: Workers share state by group, so this is part of the stored format.
KEY_GROUPS = 1024
GROUP_BYTES = 2
_GROUPS = [group.to_bytes(GROUP_BYTES) for group in range(KEY_GROUPS)]
#: Keys of these types are their own canonical form.
PLAIN = frozenset({str, int, bytes, type(None)})
#: Makes a key from the name of its class and its fields.
BuildKey = Callable[[str, Sequence[Any]], Any]


class _Own(Enum):
    OWN = "the step's own slot"

    __hash__ = object.__hash__  # Enum's is written in Python, and this is on the hot path.


#: The key of a step's own slot. It differs from every user's key, `None` included.
OWN: Hashable = _Own.OWN


def canonical(key: Any) -> Any:
    """One value for all keys that are equal in Python. Every NaN is one key too."""
    if type(key) in PLAIN or key is OWN:
        return key
    if isinstance(key, tuple):
        plain = type(key) is tuple and PLAIN.issuperset(map(type, key))
        return key if plain else tuple(map(canonical, key))
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, bytes):
        return bytes(key)
    if isinstance(key, int):
        return int(key)
    if isinstance(key, datetime | timedelta | FineTime):
        return _canonical_time(*parts(key))
    if "numpy" in sys.modules and isinstance(key, sys.modules["numpy"].generic):
        return _canonical_numpy(key)
    if hasattr(key, "as_integer_ratio"):
        return _canonical_number(key)
    if isinstance(key, complex):
        return complex(key.real + 0, key.imag) if key.imag else _canonical_number(key.real)
    if isinstance(key, range):
        return (
            range(key[0], key[-1] + (step := key.step if key[1:] else 1), step) if key else range(0)
        )
    if isinstance(key, time):
        return _canonical_time_of_day(key)
    hash_method: object = type(key).__hash__
    if hash_method is None or hash_method is object.__hash__:
        raise _not_a_key(key)
    _identity(key)
    return key


def encode(key: Any) -> bytes:
    """Bytes that are equal for equal keys, and never the start of another key's."""
    if type(key) in PLAIN or (type(key) is tuple and PLAIN.issuperset(map(type, key))):
        return portable.pack(key)
    return b"\xc1" if key is OWN else portable.pack(_identity(canonical(key)))


def decode(encoded: bytes, build: BuildKey | None = None) -> Any:
    """A key equal to the one that was encoded. `build` makes those of users' classes otherwise."""
    return OWN if encoded == b"\xc1" else _from_identity(portable.unpack(encoded), build)


def from_json(value: Any) -> Any:
    """The key that a JSON value stands for: its arrays are tuples."""
    return tuple(map(from_json, value)) if isinstance(value, list) else value


def group_of(key: Any) -> int:
    return crc32(encode(key)) % KEY_GROUPS


def address(prefix: bytes, key: Any) -> bytes:
    return address_of_encoded(prefix, encode(key))


def address_of_encoded(prefix: bytes, encoded: bytes) -> bytes:
    return prefix + _GROUPS[crc32(encoded) % KEY_GROUPS] + encoded


def addresses(prefix: bytes, keys: Collection[Any]) -> list[bytes]:
    plain = PLAIN.issuperset(map(type, keys))
    encoded = portable.pack_all(keys) if plain else map(encode, keys)
    return [prefix + _GROUPS[crc32(key) % KEY_GROUPS] + key for key in encoded]


def ordered(number: int) -> bytes:
    """An integer as bytes that sort as it does. Wide enough for any datetime in nanoseconds."""
    return (number + (1 << 79)).to_bytes(10)


def from_ordered(raw: bytes) -> int:
    return int.from_bytes(raw[:10]) - (1 << 79)


def _canonical_number(number: Any) -> Any:
    if number != number:
        return math.nan
    if number in (math.inf, -math.inf):
        return float(number)
    if hasattr(number, "adjusted") and abs(number.adjusted()) > 4000:
        raise StateError(f"the key {number} has more than 4,000 digits")
    numerator, denominator = number.as_integer_ratio()
    if denominator == 1:
        return numerator
    if abs(numerator) < 1 << 53 and float(number) == number:
        return float(number)
    from fractions import Fraction

    return Fraction(numerator, denominator)


def _canonical_numpy(scalar: Any) -> Any:
    if scalar.dtype.kind not in "Mm":
        return canonical(scalar.item())
    coarse = scalar.astype(f"{scalar.dtype.kind}8[us]")
    if coarse == scalar or scalar != scalar:
        return coarse.item()
    return exact(scalar) if scalar.dtype.name.endswith("[ns]") else scalar


def _canonical_time(moment: Any, nanoseconds: int) -> Any:
    if moment != moment:
        return None  # The null time of pandas.
    if isinstance(moment, timedelta):
        moment = timedelta(moment.days, moment.seconds, moment.microseconds)
    elif isinstance(moment, datetime):
        try:
            at = moment if moment.tzinfo is None else moment.astimezone(UTC)
        except OverflowError:
            raise StateError(f"the key {moment} is outside the years 1 to 9999 in UTC") from None
        moment = datetime(*at.timetuple()[:6], at.microsecond, at.tzinfo)
    return FineTime.of(moment, nanoseconds)


def _canonical_time_of_day(key: time) -> time:
    """In UTC, or as near to it as keeps the day, since Python compares them without wrapping."""
    if (offset := key.utcoffset()) is None:
        return key.replace(tzinfo=None, fold=0)
    in_utc = (key.hour * 60 + key.minute) * 60 + key.second - offset // timedelta(seconds=1)
    seconds = min(max(in_utc, 0), 86399)
    zone = timezone(timedelta(seconds=seconds - in_utc))
    return time(seconds // 3600, seconds // 60 % 60, seconds % 60, key.microsecond, zone)


def _identity(key: Any) -> Any:
    """A canonical key with its sets in a fixed order and its fields canonical.

    No key is a list or a dict, so those stand for the sets and records.
    """
    if type(key) is tuple:
        return tuple(map(_identity, key))
    if isinstance(key, frozenset):
        return sorted(map(encode, key))
    if (fields := _compared_fields(key)) is not None:
        return {type(key).__qualname__: [encode(getattr(key, field)) for field in fields]}
    if type(key) not in PLAIN:
        try:
            portable.pack(key)
        except StateError:
            raise _not_a_key(key) from None
    return key


def _from_identity(identity: Any, build: BuildKey | None) -> Any:
    if type(identity) is tuple:
        return tuple(_from_identity(part, build) for part in identity)
    if type(identity) is list:
        return frozenset(decode(member, build) for member in identity)
    if type(identity) is dict:
        from sp.portable.classes import key_from

        ((name, fields),) = identity.items()
        return (build or key_from)(name, [decode(field, build) for field in fields])
    return identity if identity == identity else math.nan


def _compared_fields(key: Any) -> Collection[str] | None:
    if isinstance(key, Enum):
        return ["name"]
    if (fields := getattr(key, "__dataclass_fields__", None)) is not None:
        return [name for name, field in fields.items() if field.compare]
    return getattr(key, "__struct_fields__", None)


def _not_a_key(key: object) -> StateError:
    return StateError(
        f"a {type(key).__qualname__} cannot be a key; use text, a number, a time, None, "
        "or a tuple of those"
    )
