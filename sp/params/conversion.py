"""A parameter's value as its type, and as text again."""

import json
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import repeat
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from sp import units


def _duration(text: str) -> timedelta:
    return timedelta(microseconds=units.nanoseconds(text) // 1000)


# msgspec's own reading refuses the month 01, and takes 20240102 for a moment in 1970.
_READERS: dict[Any, tuple[Callable[[str], Any], str]] = {
    str: (str, "text"),
    int: (int, "a whole number"),
    float: (float, "a number"),
    date: (date.fromisoformat, "a date such as 2024-01-31"),
    datetime: (datetime.fromisoformat, "a time such as 2024-01-31T09:30"),
    time: (time.fromisoformat, "a time of day such as 09:30"),
    timedelta: (_duration, "a duration such as 5s"),
}
_MANY = (list, tuple, set, frozenset)


def converted(value: Any, kind: Any) -> Any:
    """Raises `ValueError`, or `TypeError` if the type is none that a parameter can have."""
    try:
        read = _from_text(value, kind) if isinstance(value, str) else value
        return msgspec.convert(read, kind, dec_hook=_path)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _from_text(text: str, kind: Any) -> Any:
    kind = _plain(kind)
    if kind in _READERS:
        read, expected = _READERS[kind]
        try:
            return read(text)
        except ValueError:
            raise ValueError(f"it is not {expected}") from None
    if kind is bool and text.lower() not in ("true", "false", "1", "0"):
        raise ValueError("it is not true or false")
    if (get_origin(kind) or kind) in _MANY and not text.lstrip().startswith("["):
        items = [item.strip() for item in text.split(",")] if text else []
        kinds = get_args(kind) or (str,)
        each = kinds if len(kinds) == len(items) and ... not in kinds else repeat(kinds[0])
        return list(map(_from_text, items, each))
    if text.lstrip().startswith(("[", "{")) and kind is not Path:
        return json.loads(text)
    return msgspec.convert(text, kind, strict=False, dec_hook=_path)


def _plain(kind: Any) -> Any:
    """Without limits, and without `| None`."""
    origin, parts = get_origin(kind), [part for part in get_args(kind) if part is not NoneType]
    is_wrapped = origin is Annotated or (origin in (Union, UnionType) and len(parts) == 1)
    return _plain(parts[0]) if is_wrapped else kind


def _path(kind: Any, value: Any) -> Any:
    if not issubclass(kind, PurePath):
        raise TypeError(f"a parameter cannot be a {kind.__name__}")
    if value == "":
        raise ValueError("it is not a path")  # `Path("")` is the working directory.
    return kind(value)


def as_text(value: Any) -> str:
    """As `--param` would take it."""
    if isinstance(value, timedelta):
        seconds = Decimal(f"{value // timedelta(microseconds=1)}e-6")
        return f"{seconds:f}".rstrip("0").rstrip(".") + "s"
    if isinstance(value, datetime | time):
        return value.isoformat()
    plain = msgspec.to_builtins(value, enc_hook=str, order="deterministic")
    if isinstance(plain, str | float):
        return str(plain)
    return json.dumps(plain, ensure_ascii=False, separators=(",", ":"))
