"""A batch is any value: a list, range, NumPy array or table is many records, anything else one."""

import copy
import dataclasses
import functools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from sp import portable, tables
from sp.errors import DataError
from sp.sizes import live_size

ATOMS = portable.ATOMS
#: The commonest types that are one record, for a quick test before `is_many`.
SINGLES = ATOMS | {dict, tuple}
_SEQUENCES = (list, range)
_DECLARATIONS = ("__struct_fields__", "__dataclass_fields__", "_fields")


def is_array(data: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(data, numpy.ndarray) and data.ndim > 0


def is_many(data: object) -> bool:
    if type(data) in SINGLES:
        return False
    if isinstance(data, _SEQUENCES) or is_array(data) or tables.is_table(data):
        return True
    return tables.is_pykx(data) and _is_q_list(data)


def _is_q_list(data: object) -> bool:
    pykx = sys.modules["pykx"]
    return isinstance(data, pykx.Vector) and not isinstance(data, pykx.CharVector | pykx.ByteVector)


def count(data: Any) -> int:
    """How many records a batch holds."""
    return len(data) if type(data) is list or is_many(data) else 1


def records(data: Any) -> Sequence[Any]:
    """A batch's records. A table's rows are dicts."""
    if isinstance(data, _SEQUENCES):
        return data
    if type(data) in SINGLES:
        return [data]
    if is_array(data):
        # `tolist` gives plain Python values, but would turn nanosecond times into integers.
        return data.tolist() if data.ndim == 1 and data.dtype.kind in "biufSUO" else list(data)
    if tables.is_pykx(data):
        return records(tables.without_pykx(data))
    return tables.rows(data) if tables.is_table(data) else [data]


def kinds_of(values: Iterable[Any]) -> set[type]:
    """The types of these values. Quickest when there is one."""
    kinds = list(map(type, values))
    return {kinds[0]} if kinds and kinds.count(kinds[0]) == len(kinds) else set(kinds)


def record_size(data: Any) -> int:
    """Roughly the bytes of memory that each record of a batch takes."""
    if tables.is_polars(data := tables.without_pykx(data)):
        return int(data.estimated_size()) // len(data) + 64
    return live_size(records(data)[0]) + 64


def take(data: Any, indices: Sequence[int]) -> Any:
    """The records at these positions, as a batch of the same type where there is one."""
    if isinstance(data, list | range):
        return [data[index] for index in indices]
    if is_array(data):
        return data[list(indices)]
    if tables.is_table(data):
        return tables.take(data, indices)
    if tables.is_pykx(data):
        return take(tables.without_pykx(data), indices)
    return data if indices else []


def shaped_like(data: Any, results: list[Any]) -> Any:
    """`results` as a batch: one record for one record, unless it would pass for many or none."""
    if len(results) != 1 or is_many(data) or results[0] is None or is_many(results[0]):
        return results
    return results[0]


def join(parts: Sequence[Any]) -> Any:
    """Several batches as one: a table if all are tables, else a list."""
    if len(parts) == 1:
        return parts[0]
    if parts and all(map(tables.is_table, parts)):
        return tables.concat(parts)
    return [record for part in parts for record in records(part)]


def join_losslessly(parts: Sequence[Any]) -> Any:
    """As `join`, but rows that no one table holds come as a list."""
    try:
        return join(parts)
    except DataError:
        return [record for part in parts for record in records(part)]


def field_getter(field: str | int, sample: object) -> Callable[[Any], Any]:
    """Read a field from records of the same type as `sample`: by item, or else by attribute."""
    has_named_items = hasattr(sample, "keys") or hasattr(sample, "dtype")
    if isinstance(field, int) or (has_named_items and hasattr(sample, "__getitem__")):
        return itemgetter(field)
    return attrgetter(field)


@functools.lru_cache(1024)
def _declaration(kind: type) -> str | None:
    """The attribute that lists its fields. Looking for one that a class lacks is slow."""
    return next((names for names in _DECLARATIONS if hasattr(kind, names)), None)


def declared_fields(record: Any) -> Iterable[str] | None:
    """The names of the fields of a named tuple, dataclass or Struct."""
    names = _declaration(record.__class__)
    return getattr(record, names) if names else None


def fields_of(record: Any) -> Mapping[Any, Any] | None:
    """A mapping itself, or the `declared_fields` in a new dict."""
    if type(record) is dict or isinstance(record, Mapping):
        return record
    if (names := _declaration(record.__class__)) == "__struct_fields__":
        return sys.modules["msgspec"].structs.asdict(record)  # type: ignore[no-any-return]
    return {name: getattr(record, name) for name in getattr(record, names)} if names else None


def get_field(record: Any, field: str | int) -> Any:
    """One field of a dict, tuple, dataclass, Struct or other object."""
    return record[field] if type(record) is dict else field_getter(field, record)(record)


def snapshot(value: Any) -> Any:
    """A copy that later changes to `value` do not reach.

    Tables, opaque objects and whatever is hashed by value are shared, not copied.
    """
    kind = type(value)
    if kind is dict:
        if ATOMS.issuperset(map(type, value.values())):
            return value.copy()
        return {key: snapshot(item) for key, item in value.items()}
    if kind is list:
        if ATOMS.issuperset(map(type, value)):
            return value.copy()
        return [snapshot(item) for item in value]
    try:
        hash(value)
    except TypeError:
        return _snapshot_other(value)
    hashed_by_identity = kind.__hash__ is object.__hash__ and kind not in ATOMS  # type: ignore[comparison-overlap]
    return _snapshot_other(value) if hashed_by_identity else value


def _snapshot_other(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [snapshot(item) for item in value])
    if isinstance(value, set | bytearray) or is_array(value):
        return copy.copy(value)
    if isinstance(value, dict | list | deque):
        copied: Any = copy.copy(value)
        if isinstance(value, dict):
            for key, item in value.items():
                copied[key] = snapshot(item)
        else:
            copied.clear()
            copied.extend(map(snapshot, value))
        return copied
    if (fields := getattr(type(value), "__struct_fields__", None)) is not None:
        return _with_copied_fields(value, fields, sys.modules["msgspec"].structs.force_setattr)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return _with_copied_fields(value, names, object.__setattr__)
    if tables.is_pandas(value):
        return value.copy(deep=False)  # Shares the data; a branch's new columns stay its own.
    return value


def _with_copied_fields(
    value: Any, names: Sequence[str], assign: Callable[[Any, str, Any], None]
) -> Any:
    copied = copy.copy(value)
    for name in names:
        if type(item := getattr(value, name, None)) not in ATOMS:
            assign(copied, name, snapshot(item))
    return copied
