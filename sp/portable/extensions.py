"""The portable form of each type. A code is part of the stored format: never change one."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from sp.errors import StateError
from sp.portable import arrays, classes
from sp.tables.nanoseconds import FineTime


class Form(NamedTuple):
    #: The exact type, its `package.Name`, or a test of the type.
    applies: Any
    take_apart: Callable[[Any], Sequence[Any]]
    put_together: Callable[..., Any]


_FACTORIES = {kind.__name__: kind for kind in (int, float, str, list, set, dict, deque, Counter)}


def _defaultdict_parts(value: defaultdict[Any, Any]) -> Sequence[Any]:
    factory: Any = value.default_factory
    if factory is not None and factory not in _FACTORIES.values():
        raise StateError(f"a defaultdict of {factory!r} has no portable form")
    return factory and factory.__name__, dict(value)


def _clock_parts(value: time | datetime) -> Sequence[Any]:
    return value.fold, value.hour, value.minute, value.second, value.microsecond, value.tzinfo


def _zone_parts(zone: ZoneInfo) -> Sequence[Any]:
    if zone.key is None:
        raise StateError("a ZoneInfo read from a file has no portable form")
    return (zone.key,)


FORMS = {
    3: Form(set, list, lambda *items: set(items)),
    4: Form(frozenset, list, lambda *items: frozenset(items)),
    5: Form(deque, lambda v: (list(v), v.maxlen), deque),
    6: Form(range, lambda v: (v.start, v.stop, v.step), range),
    7: Form(bytearray, lambda v: (bytes(v),), bytearray),
    8: Form(complex, lambda v: (v.real, v.imag), complex),
    9: Form(Decimal, lambda v: (str(v),), Decimal),
    10: Form(Fraction, lambda v: (v.numerator, v.denominator), Fraction),
    11: Form(UUID, lambda v: (v.bytes,), lambda raw: UUID(bytes=raw)),
    12: Form(date, lambda v: (v.year, v.month, v.day), date),
    13: Form(time, _clock_parts, lambda fold, *parts: time(*parts).replace(fold=fold)),
    14: Form(
        datetime,
        lambda v: (v.year, v.month, v.day, *_clock_parts(v)),
        lambda y, m, d, fold, *parts: datetime(y, m, d, *parts).replace(fold=fold),
    ),
    15: Form(timedelta, lambda v: (v.days, v.seconds, v.microseconds), timedelta),
    16: Form(timezone, lambda v: v.__getinitargs__(), timezone),
    17: Form(ZoneInfo, _zone_parts, ZoneInfo),
    18: Form(Counter, lambda v: (dict(v),), Counter),
    19: Form(OrderedDict, lambda v: (dict(v),), OrderedDict),
    20: Form(defaultdict, _defaultdict_parts, lambda of, v: defaultdict(_FACTORIES.get(of), v)),
    21: Form(FineTime, lambda v: (v.coarse, v.nanoseconds), FineTime),
    # 22 is the short form of a datetime, which has no parts.
    32: Form(classes.is_enum, classes.enum_parts, classes.enum_from),
    33: Form(classes.is_named_tuple, classes.named_tuple_parts, classes.by_keywords),
    34: Form(classes.is_struct, classes.struct_parts, classes.struct_from),
    35: Form(classes.is_dataclass, classes.dataclass_parts, classes.dataclass_from),
    48: Form("numpy.ndarray", arrays.array_parts, arrays.array_from),
    49: Form(arrays.is_scalar, arrays.array_parts, lambda *parts: arrays.array_from(*parts)[()]),
    50: Form("polars.DataFrame", arrays.polars_parts, arrays.polars_from),
    51: Form(
        "polars.Series",
        lambda v: arrays.polars_parts(v.to_frame()),
        lambda raw: arrays.polars_from(raw).to_series(),
    ),
    52: Form("pyarrow.Table", arrays.arrow_parts, lambda v: arrays.arrow_from(v).read_all()),
    53: Form("pyarrow.RecordBatch", arrays.arrow_parts, lambda v: next(arrays.arrow_from(v))),
    54: Form("pandas.DataFrame", arrays.pandas_parts, arrays.pandas_from),
    55: Form("pandas.Timestamp", lambda v: (v.to_datetime64(), v.tzinfo), arrays.timestamp_from),
    56: Form("pandas.Timedelta", lambda v: (v.to_timedelta64(),), arrays.timedelta_from),
    57: Form(arrays.is_pykx, arrays.pykx_parts, arrays.pykx_from),
}
_CODES: dict[type, int] = {}


def take_apart(value: Any) -> tuple[int, Sequence[Any]]:
    kind = type(value)
    if kind not in _CODES:
        _CODES[kind] = _code_for(kind)
    code = _CODES[kind]
    return code, FORMS[code].take_apart(value)


def put_together(code: int, parts: Sequence[Any]) -> Any:
    return FORMS[code].put_together(*parts)


def _code_for(kind: type) -> int:
    short_name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
    for code, (applies, _, _) in FORMS.items():
        if applies in (kind, short_name) if isinstance(applies, type | str) else applies(kind):
            return code
    raise StateError(f"a {kind.__qualname__} has no portable form")
