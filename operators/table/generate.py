"""`sp.table.generate`, a reader of evenly spaced numbers or times."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

import polars as pl

from sp import tables
from sp.errors import PipelineError
from sp.operators.options import whole
from sp.operators.table.columnwise import column_name, evaluated
from sp.pipeline import Schema
from sp.protocols import Batch, Reader
from sp.units import Duration, nanoseconds

_DAY = 86_400 * 10**9
_CALENDAR = {"d": (1, "d"), "w": (7, "d"), "mo": (1, "mo"), "y": (12, "mo")}


class _Numbers:
    """Counted in whole units of a common fraction, so that errors do not add up."""

    def __init__(self, start: Any, stop: Any, step: Any, inclusive: bool) -> None:
        first, last, size = map(_fraction, (start, stop, step))
        if not size:
            raise PipelineError("step must not be 0")
        steps = (last - first) / size
        self.count = max(0, math.floor(steps) + 1 if inclusive else math.ceil(steps))
        self._dtype: Any = pl.Float64()
        self._below, limit = math.lcm(first.denominator, size.denominator), 10**37
        if hasattr(start, "__index__") and hasattr(step, "__index__"):
            self._dtype, limit = pl.Int64(), 2**63
        elif Decimal in (type(start), type(step)):
            places = max(0, *(-int(Decimal(str(n)).as_tuple().exponent) for n in (start, step)))
            self._dtype, self._below = pl.Decimal(38, min(places, 38)), 10**places
        if max(abs(first), abs(last), abs(size), Fraction(1)) * self._below >= limit:
            raise PipelineError(f"start, stop and step have too many digits for {self._dtype}")
        self._first, self._step = int(first * self._below), int(size * self._below)

    def at(self, places: pl.Series) -> pl.Series:
        units = evaluated(places.cast(pl.Int128), lambda place: place * self._step + self._first)
        if self._dtype == pl.Int64:
            return units.cast(pl.Int64)
        if self._dtype == pl.Float64:  # Polars would multiply by a constant's rounded inverse.
            return units.cast(pl.Float64) / pl.Series(
                [float(self._below)] * len(units), dtype=pl.Float64
            )
        return (units.cast(pl.String) + f"e-{self._dtype.scale}").cast(self._dtype)


def _fraction(number: Any) -> Fraction:
    """A float stands for the simple fraction that gives it, such as 1/3, or else for its digits."""
    try:
        digits = Fraction(str(+number))
    except (TypeError, ValueError):
        raise PipelineError(
            f"start, stop and step must be finite numbers, or else times, not {number!r}"
        ) from None
    simple = digits.limit_denominator(10**6)
    return simple if isinstance(number, float) and float(simple) == number else digits


class _Times:
    """Each is so many steps from the start, so the 31st comes back after a short month."""

    def __init__(self, start: Any, stop: Any, step: Any, inclusive: bool) -> None:
        self._size, self._unit = _time_step(step)
        ends = [_time(start), _time(stop)]
        if self._unit == "us" or any(isinstance(each, datetime) for each in ends):
            ends = [
                e if isinstance(e, datetime) else datetime(e.year, e.month, e.day) for e in ends
            ]
        self._first, last = (tables.to_table([each])["value"] for each in ends)
        if len({getattr(each, "tzinfo", None) is None for each in ends}) > 1:
            raise PipelineError("start and stop must both have a time zone, or neither")
        shortest = {"us": timedelta(microseconds=1), "d": timedelta(1), "mo": timedelta(28)}[
            self._unit
        ]
        # Changes of the clocks move a time by a day at most, so no more rows than this can come.
        low, high = 0, (ends[1] - ends[0] + timedelta(1)) // shortest // self._size + 2
        while low < high:
            middle = (low + high) // 2
            past = (self.at(pl.Series([middle])).to_physical() - last.to_physical()).item()
            low, high = (middle + 1, high) if past < inclusive else (low, middle)
        self.count = low

    def at(self, places: pl.Series) -> pl.Series:
        firsts = self._first.new_from_index(0, len(places))
        if self._unit == "us":
            return firsts + (places * self._size).cast(pl.Duration("us"))
        return firsts.dt.offset_by((places * self._size).cast(pl.String) + self._unit)


def _time(given: Any) -> Any:
    if isinstance(given, date):
        return given
    try:
        return (date if len(given) <= 10 else datetime).fromisoformat(given)
    except (TypeError, ValueError):
        raise PipelineError(f"{given!r} is not a date, a datetime or ISO 8601 text") from None


def _time_step(step: Any) -> tuple[int, str]:
    if found := re.fullmatch(r"([1-9][0-9]{0,5})\s*(d|w|mo|y)", str(step)):
        size, unit = _CALENDAR[found[2]]
        return int(found[1]) * size, unit
    length = nanoseconds(step, "step")
    if not length or length % 1000:
        raise PipelineError(f"step={step!r} must be a whole number of microseconds, from 1 up")
    return (length // 1000, "us") if length % _DAY else (length // _DAY, "d")


class Generate(Reader):
    """A position is the number of rows given."""

    kind = "generate"
    can_reread = True
    external = False

    def __init__(
        self, column: str, values: _Numbers | _Times, batch_size: int, name: str | None
    ) -> None:
        super().__init__(name=name)
        self.subject, self._values, self._batch_size = column, values, batch_size
        self._done = 0

    def shape(self) -> Mapping[str, Any]:
        return {"first values": list(map(str, self._rows(0, 3).to_series()))}

    def output_schema(self, inputs: Any, output: str | None) -> Schema:
        return self._rows(0, 0).schema

    def partitions(self) -> Iterable[str]:
        return ["rows"]

    def assign(self, partition: str, position: Any) -> None:
        self._done = position or 0

    def read(self) -> Batch:
        start = self._done
        self._done = max(start, min(start + self._batch_size, self._values.count))
        where = {"offset": start, "offsets": range(start, self._done)}
        is_last = self._done >= self._values.count
        return Batch("rows", self._rows(start, self._done), self._done, where, last=is_last)

    def progress(self) -> float:
        return min(1, self._done / max(1, self._values.count))

    def _rows(self, start: int, stop: int) -> pl.DataFrame:
        return self._values.at(pl.int_range(start, stop, eager=True)).to_frame(self.subject)


def generate(
    column: str,
    start: float | Decimal | date | str,
    stop: float | Decimal | date | str,
    step: float | Decimal | Duration | None = None,
    *,
    inclusive: bool = False,
    batch_size: int = 65_536,
    name: str | None = None,
) -> Reader:
    """Read one column of numbers or times, from `start` up to `stop`, and to it if `inclusive`.

    `step` is 1 or "1d" by default. Days, "1w", "1mo" and "1y" go by the calendar.

    >>> months = sp.table.generate("day", "2024-01-31", "2024-04-01", "1mo")
    >>> list(map(str, sp.run(months | sp.write.to_variable("t")).variables["t"]["day"]))
    ['2024-01-31', '2024-02-29', '2024-03-31']
    """
    whole(batch_size, "batch_size")
    kind, usual = (_Times, "1d") if isinstance(start, date | str) else (_Numbers, 1)
    values = kind(start, stop, usual if step is None else step, inclusive)
    return Generate(column_name("sp.table.generate", column), values, batch_size, name)
