"""Records as JSON or msgpack. What a format cannot hold is refused, never changed."""

import functools
import math
import re
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any, Literal

import msgspec

from sp import batches, tables
from sp.context import Metadata, StepContext, WriterContext
from sp.errors import DataError
from sp.operators.options import check_choice
from sp.tables.nanoseconds import FineTime, exact

Nan = Literal["fail", "null"]

_BUILT_IN: tuple[type, ...] = (int, float, str, bytes)
_REFUSALS = (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError)
# A msgpack float whose exponent bits are all set: NaN or an infinity.
_PACKED_NON_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")


def encoder(format: Literal["json", "msgpack"], *, nan: Nan = "fail") -> Callable[[Any], bytes]:
    """A function that encodes one record, or raises `DataError`.

    >>> encoder("json")({"price": 1.5, "size": None})
    b'{"price":1.5,"size":null}'
    """
    check_choice(format, "format", ("json", "msgpack"))
    return _to_msgpack if format == "msgpack" else _json_encoder(_json.encode, nan)


def lines_encoder(nan: Nan = "fail") -> Callable[[Sequence[Any]], bytes]:
    """A function that encodes many records as JSON Lines, or raises `DataError`."""
    return _json_encoder(_json.encode_lines, nan)


def encode_each(
    encode: Callable[[Any], Any],
    records: Sequence[Any],
    ctx: StepContext | WriterContext,
    md: Metadata,
) -> tuple[list[Any], dict[int, DataError]]:
    """The records that can be encoded. Each of the others goes to `ctx.fail`."""
    encoded, failures = [], {}
    for index, record in enumerate(records):
        try:
            encoded.append(encode(record))
        except DataError as error:
            failures[index] = error
            ctx.fail(error, records, md, index)
    return encoded, failures


def plain(value: Any) -> Any:
    """The built-in equal of a NumPy or pandas value, or of a built-in type's subclass."""
    if tables.is_pykx(value):
        return msgspec.to_builtins(
            tables.without_pykx(value), enc_hook=plain, builtin_types=[bytes]
        )
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return _from_numpy(value)
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, datetime | FineTime):
        return value.isoformat()  # Keeps the nanoseconds of a pandas Timestamp.
    if isinstance(value, timedelta):
        span = timedelta(value.days, value.seconds, value.microseconds)
        rest = getattr(value, "nanoseconds", 0)
        return FineTime(span, rest).isoformat() if rest else span
    if isinstance(value, date):
        return date(value.year, value.month, value.day)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, deque):
        return list(value)
    for kind in _BUILT_IN:
        if isinstance(value, kind):
            return kind(value)
    if batches.is_many(value):
        return list(batches.records(value))
    raise TypeError(f"a {type(value).__name__} is not a value that the format has")


def _from_numpy(value: Any) -> Any:
    kind = value.dtype.kind
    if kind in "Mm" and value.ndim:
        return list(value)
    if kind in "Mm":  # `tolist` would turn nanosecond times into bare integers.
        if str(value) == "NaT":
            return None
        if kind == "M":
            return str(value)
        if (coarse := value.astype("timedelta64[us]")) == value:
            return coarse.item()
        if value.dtype == "timedelta64[ns]":
            return exact(value).isoformat()
    elif kind in "biuSUO" or (kind == "f" and value.dtype.itemsize <= 8):
        return value.tolist()
    raise TypeError(f"a NumPy {value.dtype} has no exact form")


_json = msgspec.json.Encoder(enc_hook=plain)
_msgpack = msgspec.msgpack.Encoder(enc_hook=plain)


def _to_msgpack(record: Any) -> bytes:
    try:
        return _msgpack.encode(record)
    except _REFUSALS as error:
        raise DataError(f"cannot encode as msgpack: {error}") from None


def _json_encoder(encode: Callable[[Any], bytes], nan: Nan) -> Callable[[Any], bytes]:
    check_choice(nan, "nan", Nan)
    strict = nan == "fail"

    def to_json(value: Any) -> bytes:
        try:
            encoded = encode(value)
            # msgspec writes NaN as null, so only output with a null needs a closer look.
            if strict and _has_null(encoded) and _may_hold_non_finite(value):
                _refuse_non_finite(msgspec.to_builtins(value, enc_hook=plain))
        except _REFUSALS as error:
            raise DataError(f"cannot encode as JSON: {error}") from None
        return encoded

    return to_json


def _has_null(text: bytes) -> bool:
    """C's search is three times as quick as Python's, and JSON has no zero byte to stop it."""
    return text.find(b"null") >= 0 if len(text) < 4096 else _strstr()(text, b"null") is not None


@functools.cache
def _strstr() -> Callable[[bytes, bytes], int | None]:
    import ctypes

    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)
    return signature(("strstr", ctypes.PyDLL(None)))


def _may_hold_non_finite(value: Any) -> bool:
    """msgpack keeps a float's bits, and searching those is far quicker than walking the value."""
    try:
        return _PACKED_NON_FINITE.search(_msgpack.encode(value)) is not None
    except OverflowError:
        return True


def _refuse_non_finite(value: Any, field: object = None) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        where = "" if field is None else f" (in {field!r})"
        raise ValueError(f'it has no {value}{where}; use None, or nan="null" to write null')
    if isinstance(value, dict):
        for key, item in value.items():
            _refuse_non_finite(item, key)
    elif isinstance(value, list | tuple):
        for item in value:
            _refuse_non_finite(item, field)
