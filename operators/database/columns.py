"""A database's column, in the terms that reading and writing need."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import polars as pl

from sp.errors import DataError
from sp.suggestions import nearest
from sp.tables.columns import DECIMAL_DIGITS

#: "json" and "array" go as JSON text, "parsed" as text that only the database understands, "number"
#: is a decimal with any number of places, "any" holds values as they come, and "thirds" counts
#: time in three-hundredths of a second.
Form = Literal["", "json", "array", "parsed", "number", "any", "thirds"]
#: Stands for JSON among Polars' types.
JSON: Any = pl.Object
UTC_TIME = pl.Datetime("us", "UTC")


class Survey(NamedTuple):
    """For a column whose type to read depends on its values."""

    #: SQL, with `{0}` for the column.
    aggregates: Sequence[str]
    #: Given the column and those results.
    decide: Callable[..., Column]


@dataclass(frozen=True)
class Column:
    name: str
    #: The database's name for its type.
    declared: str
    dtype: Any
    #: What to select, with `{0}` for the column. Times and decimals must come as text.
    select: str = "{0}"
    form: Form = ""
    #: The most characters, or the bytes that every value is padded to.
    length: int | None = None
    #: The places after the point, of a float that has a fixed number of them.
    places: int | None = None
    #: The nanoseconds between one time that it can hold and the next.
    step: int = 1
    survey: Survey | None = None
    #: What an array holds.
    item: Column | None = None
    #: Python's name for the code page, of text that is not Unicode.
    encoding: str | None = None
    #: All that an enum or a set may hold.
    members: Sequence[str] | None = None

    @property
    def is_zoned(self) -> bool:
        return getattr(self.dtype, "time_zone", None) is not None


def type_parts(declared: str) -> tuple[str, list[int]]:
    """
    >>> type_parts("DECIMAL(10, 2) UNSIGNED")
    ('decimal unsigned', [10, 2])
    """
    numbers = re.search(r"\(([-\d, ]+)\)", declared)
    name = " ".join(re.sub(r"\(.*\)", " ", declared).lower().split())
    return name, list(map(int, numbers[1].split(","))) if numbers else []


def step_of(places: int) -> int:
    return int(10 ** (9 - places))


def decimal_type(whole: int, places: int) -> Any:
    """Text, if no decimal type has so many digits."""
    return pl.Decimal(DECIMAL_DIGITS, places) if whole + places <= DECIMAL_DIGITS else pl.String


def finest_unit(nanoseconds: str) -> Survey:
    """Nanoseconds reach only from 1678 to 2262, so they are used only if a value has any."""

    def decide(column: Column, finest: Any) -> Column:
        dtype = pl.Datetime("ns" if finest else "us", column.dtype.time_zone)
        return Column(column.name, column.declared, dtype, column.select)

    return Survey([f"MAX({nanoseconds} % 1000)"], decide)


def find(name: str, columns: Iterable[Column], holder: object) -> Column:
    """The column of this name or, failing that, the only one that differs from it in case."""
    known = {column.name: column for column in columns}
    alike = [name] if name in known else [each for each in known if each.lower() == name.lower()]
    if len(alike) != 1:
        raise DataError(f"{holder} has no column {name!r}{nearest(name, known)}")
    return known[alike[0]]
