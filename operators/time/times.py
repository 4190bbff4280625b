"""Users' times as nanoseconds since the epoch, and back in the form that they came in."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any

from sp.batches import kinds_of
from sp.clock import EPOCH
from sp.errors import DataError
from sp.tables.nanoseconds import FineTime, exact

if TYPE_CHECKING:
    import polars as pl

_MICROSECOND = timedelta(microseconds=1)
#: What 64 bits hold.
_LIMIT = 1 << 63
#: From so many rows on, making a Polars column costs less than it saves.
WORTH_A_COLUMN = 256
_FINER = re.compile(r"[.,]\d{6}(\d{1,3})").search
_SCALES = {"ms": 10**6, "us": 10**3, "ns": 1}


class UnitMissing(DataError):
    """A time is a number, and the step has no `time_unit`."""


class Scaled(Sequence[int]):
    """Times as counts of a unit. A step that only passes them to Polars need not multiply each."""

    def __init__(self, counts: Sequence[int], unit: int, column: pl.Series | None = None) -> None:
        self.counts, self.unit, self._column = counts, unit, column

    def column(self) -> pl.Series:
        """The counts, which must fit in 64 bits."""
        if self._column is None:
            import polars as pl

            self._column = pl.Series(self.counts, dtype=pl.Int64)
        return self._column

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, index: Any) -> Any:
        found = self.counts[index]
        return [each * self.unit for each in found] if type(index) is slice else found * self.unit

    def __iter__(self) -> Iterator[int]:
        return iter([each * self.unit for each in self.counts])


class Times:
    """`notes["style"]` is the form of the first time: "int", "float", "naive" or "aware"."""

    def __init__(self, unit: int | None, zone: tzinfo | None, notes: dict[str, Any]) -> None:
        self._unit, self._zone, self._notes = unit, zone, notes
        #: The least and the greatest of the times last read.
        self.extremes = 0, 0
        #: Whether the step will want the times as a column, which then finds the extremes too.
        self.wants_column = False

    @property
    def has_read_any(self) -> bool:
        return "style" in self._notes

    @property
    def style(self) -> str:
        return str(self._notes["style"])

    def adopt(self, style: str) -> None:
        self._notes.setdefault("style", style)

    def read(
        self, values: Sequence[Any], kind: type | None = None
    ) -> tuple[Sequence[int], dict[int, DataError]]:
        """The times, and what is wrong with those that are only zeros here.

        `kind` is the type of every value, if that is known.
        """
        unit = self._unit
        if unit is not None and self.has_read_any and (kind is int or kinds_of(values) == {int}):
            scaled = Scaled(values, unit)
            if self._has_room(scaled):
                return scaled, {}
        if self.has_read_any and (moments := self._of_datetimes(values, kind)):
            return moments, {}
        times, failures = [], {}
        last, time = object(), 0
        for index, value in enumerate(values):
            try:
                if type(value) is not str or value != last:
                    time, last = self.nanoseconds(value), value
                times.append(time)
            except DataError as error:
                times.append(0)
                failures[index] = error
        self.extremes = min(times), max(times)
        return times, failures

    def _of_datetimes(self, values: Sequence[Any], kind: type | None) -> list[int] | None:
        """The times, if all are datetimes that need no look at each."""
        if not (values and (kind or type(values[0])) is datetime):
            return None
        is_naive = values[0].tzinfo is None
        if (is_naive and self._zone is not None) or kinds_of(values) != {datetime}:
            return None
        epoch = EPOCH.replace(tzinfo=None) if is_naive else EPOCH
        try:
            times = [(value - epoch) // _MICROSECOND * 1000 for value in values]
        except TypeError:  # Some have a zone, and some none.
            return None
        self.extremes = earliest, latest = min(times), max(times)
        return times if earliest > -_LIMIT and latest < _LIMIT else None

    def _has_room(self, times: Scaled) -> bool:
        """Find the extremes, and say whether their nanoseconds fit in 64 bits."""
        counts = times.counts
        if self.wants_column and len(counts) >= WORTH_A_COLUMN:
            try:
                column: Any = times.column()
            except (OverflowError, TypeError):
                return False
            counts = column.min(), column.max()
        self.extremes = earliest, latest = min(counts) * times.unit, max(counts) * times.unit
        return earliest > -_LIMIT and latest < _LIMIT

    def read_column(self, column: pl.Series) -> Sequence[int] | None:
        """The times of a table's column, if that needs no look at each."""
        import polars as pl

        dtype, ticks = column.dtype, column.to_physical()
        if isinstance(dtype, pl.Datetime):
            is_local = self._zone is not None and dtype.time_zone is None
            scale = None if is_local else _SCALES[dtype.time_unit]
        else:
            scale = self._unit if dtype.is_integer() else None
        if scale is None or column.has_nulls() or not self.has_read_any:
            return None
        self.extremes = int(ticks.min()) * scale, int(ticks.max()) * scale  # type: ignore[arg-type]
        if max(map(abs, self.extremes)) >= _LIMIT:
            return None
        return Scaled(ticks.to_list(), scale, ticks if ticks.dtype == pl.Int64 else None)

    def nanoseconds(self, value: Any) -> int:
        time, style = self._convert(value)
        if not -_LIMIT < time < _LIMIT:
            advice = "; is time_unit= right?" if style in ("int", "float") else ""
            raise DataError(f"the time {value!r} is not between the years 1678 and 2262{advice}")
        self._notes.setdefault("style", style)
        return time

    def _convert(self, value: Any) -> tuple[int, str]:
        if isinstance(value, str):
            value = _parse(value)
        if value is None or value != value:
            raise DataError("the time is null")
        if isinstance(value, FineTime) and isinstance(value.coarse, datetime):
            time, style = self._convert(value.coarse)
            return time + value.nanoseconds, style
        if isinstance(value, datetime):
            naive = value.tzinfo is None
            moment = value.replace(tzinfo=self._zone or UTC) if naive else value
            time = (moment - EPOCH) // _MICROSECOND * 1000 + getattr(value, "nanosecond", 0)
            return time, "naive" if naive else "aware"
        if isinstance(value, date):
            return self._convert(datetime(value.year, value.month, value.day))
        if getattr(getattr(value, "dtype", None), "kind", "") == "M":
            return self._convert(exact(value))
        if isinstance(value, Real | Decimal) and not isinstance(value, bool):
            return self._from_number(value)
        raise DataError(f"{value!r:.60} is not a time")

    def _from_number(self, number: Any) -> tuple[int, str]:
        if self._unit is None:
            raise UnitMissing(
                f'the time {number} is a number; say what it counts, as in time_unit="ms"'
            )
        if hasattr(number, "__index__"):
            return int(number) * self._unit, "int"
        if not abs(number) < _LIMIT:
            return _LIMIT, "float"
        # By its digits: 1700000000.1 as a float is a little before the tenth of a second.
        return round(
            Decimal(str(number if isinstance(number, Decimal) else float(number))) * self._unit
        ), "float"

    def value(self, time: int) -> Any:
        """A number for numbers, else a datetime."""
        style = self._notes.get("style", "aware")
        if style in ("int", "float") and self._unit is not None:
            whole, rest = divmod(time, self._unit)
            return whole if style == "int" and not rest else time / self._unit
        moment = EPOCH + timedelta(microseconds=time // 1000)
        if self._zone is not None:
            return moment.astimezone(self._zone)
        return moment.replace(tzinfo=None) if style == "naive" else moment

    def column(self, name: str, times: Sequence[int]) -> pl.Series:
        from sp.tables import columns

        is_one = times.count(times[0]) == len(times)
        distinct = {
            time: at for at, time in enumerate(dict.fromkeys(times[:1] if is_one else times))
        }
        shown = [FineTime.of(self.value(time), time % 1000) for time in distinct]
        column = columns.column(name, shown)
        if is_one:
            return column.new_from_index(0, len(times))
        return column.gather(list(map(distinct.__getitem__, times)))


def _parse(text: str) -> Any:
    try:
        if not text.strip().isdigit():  # ISO 8601 would take some counts of seconds for dates.
            moment, finer = datetime.fromisoformat(text.strip()), len(text) > 26 and _FINER(text)
            return FineTime.of(moment, int(finer[1].ljust(3, "0"))) if finer else moment
    except ValueError:
        pass
    raise DataError(f"the time {text!r:.60} is not ISO 8601, such as 2030-01-31T09:30:00Z")
