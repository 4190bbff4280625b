"""The options that every step on event time takes."""

from typing import Any, NamedTuple, TypedDict
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sp.errors import PipelineError
from sp.operators.functions.base import Function
from sp.operators.functions.inner import UsersFunction
from sp.operators.options import check_choice
from sp.units import Duration, nanoseconds

#: A field's name or position, or a function of the record.
TimeColumn = str | int | Function


class TimeOptions(TypedDict, total=False):
    name: str | None
    time_unit: str | None
    timezone: str | ZoneInfo | None
    lateness: Duration | None
    idle: Duration | None
    ahead: Duration | None


class Timing(NamedTuple):
    column: TimeColumn | UsersFunction
    #: In nanoseconds, as are the durations.
    unit: int | None
    zone: ZoneInfo | None
    lateness: int | None
    idle: int | None
    ahead: int | None

    @property
    def described(self) -> str:
        is_field = isinstance(self.column, str | int)
        return str(self.column) if is_field else "a function"


def timing(column: Any, options: TimeOptions) -> Timing:
    if not (isinstance(column, str | int | UsersFunction) or callable(column)):
        raise PipelineError(f"time_column={column!r} must be a field's name or a function")
    unit = options.get("time_unit")
    return Timing(
        column,
        None if unit is None else _unit(unit),
        _zone(options.get("timezone")),
        optional_duration(options.get("lateness"), "lateness"),
        positive(idle, "idle") if (idle := options.get("idle", "5s")) is not None else None,
        optional_duration(options.get("ahead", "1m"), "ahead"),
    )


def optional_timing(column: TimeColumn | None, options: TimeOptions) -> Timing | None:
    if column is not None:
        return timing(column, options)
    for option in options.keys() & TimeOptions.__optional_keys__ - {"name"}:
        raise PipelineError(f"{option}= is for event time; give time_column= too")
    return None


def optional_duration(duration: Duration | None, option: str) -> int | None:
    return None if duration is None else nanoseconds(duration, option)


def positive(duration: Duration, option: str) -> int:
    if not 0 < (length := nanoseconds(duration, option)) < 1 << 62:
        raise PipelineError(f"{option}={duration!r} must be more than nothing, and under 146 years")
    return length


def _unit(name: str) -> int:
    check_choice(name, "time_unit", ("ns", "us", "ms", "s", "m", "h", "d"))
    return nanoseconds((1, name))


def _zone(zone: str | ZoneInfo | None) -> ZoneInfo | None:
    try:
        return zone if zone is None or isinstance(zone, ZoneInfo) else ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise PipelineError(f'timezone={zone!r} is not a zone such as "America/New_York"') from None
