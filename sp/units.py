"""Durations and sizes as people write them."""

import re
from datetime import timedelta

from sp.errors import PipelineError

Duration = timedelta | str | tuple[float, str]
Size = int | str

SECOND = 10**9
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s": SECOND,
    "m": 60 * SECOND,
    "h": 3600 * SECOND,
    "d": 86400 * SECOND,
    "w": 7 * 86400 * SECOND,
}
_BYTES = {"B": 1, "KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30}


def nanoseconds(duration: Duration, option: str = "duration") -> int:
    """Read a `timedelta`, `"5s"` or `(5, "s")`.

    >>> nanoseconds("1.5ms")
    1500000
    """
    if isinstance(duration, timedelta):
        duration = (duration // timedelta(microseconds=1), "us")
    text = "".join(map(_in_full, duration)) if isinstance(duration, tuple) else duration
    return _scaled(text, _NANOSECONDS, f'{option}={duration!r} is not a duration such as "5s"')


def seconds(duration: Duration, option: str) -> float:
    return nanoseconds(duration, option) / SECOND


def byte_count(size: Size, option: str = "size") -> int:
    """Read a number of bytes, or text such as `"64MB"`.

    >>> byte_count("2KB")
    2048
    """
    text = f"{size}B" if isinstance(size, int) else str(size).upper()
    return _scaled(text, _BYTES, f'{option}={size!r} is not a size such as "64MB"')


def _in_full(part: object) -> str:
    """Python writes a float such as 0.00001 with an exponent."""
    if isinstance(part, float):
        from decimal import Decimal

        return f"{Decimal(str(part)):f}"
    return str(part)


def _scaled(text: object, units: dict[str, int], complaint: str) -> int:
    match = re.fullmatch(r"\s*(\d{1,40})(?:\.(\d{1,40}))?\s*([A-Za-z]+)\s*", str(text))
    if not match or match[3] not in units:
        raise PipelineError(f"{complaint}; the units are {', '.join(units)}")
    decimals = match[2] or ""
    return int(int(match[1] + decimals) * units[match[3]] // 10 ** len(decimals))
