"""Python values as q's."""

import math
import struct
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from enum import Enum
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np

from sp import tables
from sp.batches import fields_of
from sp.errors import DataError
from sp.qipc import casts, numbers, times, wire
from sp.qipc.numbers import Array
from sp.qipc.values import (
    BOOLEAN,
    BYTE,
    CHAR,
    DICT,
    FLOAT,
    GUID,
    INT,
    LIST,
    LONG,
    NIL,
    REAL,
    SHORT,
    SYMBOL,
    TABLE,
    K,
    items,
    list_of,
)
from sp.tables.nanoseconds import FineTime, parts

_NONE = type(None)
_LONG_NULL, _LONG_INFINITY = -(2**63), 2**63 - 1
_NUMPY = {
    **dict.fromkeys(["i1", "i2"], SHORT),
    **dict.fromkeys(["u2", "i4"], INT),
    **dict.fromkeys(["u4", "i8", "u8"], LONG),
    **dict.fromkeys(["f2", "f4"], REAL),
    "u1": BYTE,
    "f8": FLOAT,
}


def from_python(value: Any, room: int = wire.MAX_DEPTH) -> K:
    """The value in q's types, or a `DataError` if none holds it."""
    kind = type(value)
    if value is None:
        return NIL
    if kind in (bool, int, float, str):
        return items(_vector([value], room))[0]
    if kind in (bytes, bytearray):
        return K(CHAR if kind is bytes else BYTE, bytes(value))
    if room <= 0:
        raise DataError(f"the value is nested more than {wire.MAX_DEPTH} deep")
    if kind in (list, tuple, range, deque):
        return _vector(value, room - 1)
    if tables.is_pykx(value):
        from sp.qipc.pykx_values import from_pykx

        return from_pykx(value)
    if isinstance(value, np.ndarray) and value.ndim:
        return _from_array(value, room - 1)
    if isinstance(value, np.ndarray | np.generic):
        return items(_from_array(np.reshape(value, 1), room - 1))[0]
    if kind is FineTime:
        return items(_vector([value], room))[0]
    if isinstance(value, date | time | timedelta):
        return items(times.from_numpy(np.array([_numpy_time(value)])))[0]
    if isinstance(value, UUID):
        return K(-GUID, value.bytes)
    if isinstance(value, Enum):
        return from_python(value.value, room - 1)
    if tables.is_table(value) or kind.__module__.startswith("polars.series"):
        return _from_polars(value, room - 1)
    if (fields := fields_of(value)) is not None:
        keys, values = list(fields), [from_python(item, room - 1) for item in fields.values()]
        return K(DICT, (_vector(keys, room - 1) if keys else K(SYMBOL, []), list_of(values)))
    raise DataError(f"no q type holds the {kind.__name__} {value!r:.60}")


def from_records(records: Sequence[Any], room: int = wire.MAX_DEPTH) -> K:
    """A table with a column for every field that any record has."""
    rows = [fields for record in records if (fields := fields_of(record)) is not None]
    names = list(dict.fromkeys(name for row in rows for name in row))
    if len(rows) < len(records) or not names or not all(type(name) is str for name in names):
        raise DataError("a row of a q table needs named fields")
    columns = []
    for name in names:
        try:
            columns.append(_column([row.get(name) for row in rows], room))
        except DataError as error:
            raise DataError(f"the field {name!r}: {error}") from None
    return K(TABLE, (_symbols(names).data, columns))


def _column(values: list[Any], room: int) -> K:
    column = _vector(values, room)
    if column.type == LIST and {cell.type for cell in column.data} - {NIL.type} == {-LONG, -FLOAT}:
        with suppress(DataError):
            return casts.cast(column, FLOAT)
    return K(LIST, items(column)) if column.type == TABLE else column


def _vector(values: Sequence[Any], room: int) -> K:
    """A vector if one type holds them all, a table for alike records, and else a general list."""
    kinds = set(map(type, values))
    present = kinds - {_NONE}
    if kinds == {bool}:
        return K(BOOLEAN, bytes(values))
    if present == {str}:
        return _symbols(values)
    if present == {float}:
        return K(FLOAT, np.array(values, "<f8").tobytes())
    if present == {int} or (
        present == {int, float} and all(math.isinf(v) for v in values if type(v) is float)
    ):
        return _longs(values)
    if present == {datetime} and all(each is None or each.tzinfo is None for each in values):
        return times.from_numpy(np.array(values, "M8[us]"))
    if present == {timedelta} and all(each is None or abs(each.days) < 10**6 for each in values):
        return times.from_numpy(np.array(values, "m8[us]"))
    if FineTime in present and present <= {FineTime, datetime, timedelta, time}:
        coarse, rest = zip(*map(parts, values), strict=True)
        if (vector := _vector(coarse, room)).type != LIST:
            return _with_nanoseconds(vector, rest)
    if kinds == {dict} and room > 0 and _are_rows(values):
        return from_records(values, room - 1)
    return _mixed([from_python(value, room) for value in values])


def _with_nanoseconds(vector: K, rest: Sequence[int]) -> K:
    coarse = times.to_numpy(vector).view("i8")
    if (coarse >= _LONG_INFINITY - np.array(rest)).any():
        raise DataError("a time is too far off to count in nanoseconds")
    return K(vector.type, (numbers.raw(vector) + np.array(rest)).tobytes())


def _are_rows(records: Sequence[dict[Any, Any]]) -> bool:
    names = records[0].keys()
    return set(map(type, names)) == {str} and all(each.keys() == names for each in records)


def _mixed(cells: list[K]) -> K:
    codes = {cell.type for cell in cells}
    if len(codes) == 2 and NIL.type in codes and (code := min(codes)) < 0:
        with suppress(DataError):  # Booleans and bytes have no null.
            null = items(casts.nulls(-code, 1))[0]
            cells = [null if cell == NIL else cell for cell in cells]
    return list_of(cells)


def _symbols(names: Sequence[str | None]) -> K:
    try:
        return casts.symbols([(name or "").encode(errors="surrogateescape") for name in names])
    except UnicodeEncodeError:
        raise DataError("its text has half of a surrogate pair") from None


def _longs(values: Sequence[Any]) -> K:
    special = {None: _LONG_NULL, math.inf: _LONG_INFINITY, -math.inf: -_LONG_INFINITY}
    if _LONG_NULL not in values:
        with suppress(struct.error):
            return K(LONG, struct.pack(f"<{len(values)}q", *map(special.get, values, values)))
    misfit = next(value for value in values if type(value) is int and abs(value) > _LONG_INFINITY)
    what = misfit if misfit.bit_length() < 200 else "so large an integer"
    raise DataError(f"a q long cannot hold {what}")


def _from_array(array: Array, room: int) -> K:
    if array.ndim == 1 and not np.ma.isMaskedArray(array):
        if array.dtype.kind in "Mm":
            return times.from_numpy(np.ascontiguousarray(array, array.dtype.newbyteorder("=")))
        if code := _NUMPY.get(array.dtype.str[1:]):
            return numbers.assemble(code, array, array != array)
    return _vector(list(array) if array.ndim > 1 else array.tolist(), room)


def _numpy_time(value: Any) -> Any:
    if hasattr(value, "to_numpy"):  # pandas' times have nanoseconds.
        return value.to_numpy()
    if isinstance(value, time):
        if value.tzinfo is not None:
            raise DataError(f"no q type holds a time of day with a zone, as {value} has")
        value = datetime.combine(date.min, value) - datetime.min
    if isinstance(value, timedelta):
        if abs(value.days) > 10**6:
            raise DataError(f"a q timespan cannot hold {value}")
        return np.timedelta64(value)
    if isinstance(value, datetime) and value.tzinfo is not None:
        return np.datetime64(0, "us") + np.timedelta64(value - datetime.fromtimestamp(0, UTC))
    return np.datetime64(value)


def _from_polars(value: Any, room: int) -> K:
    from sp.qipc import frames

    column = partial(_column, room=room)
    if tables.is_table(value):
        return frames.from_polars(tables.to_table(value), column)
    return frames.from_series(value, column)
