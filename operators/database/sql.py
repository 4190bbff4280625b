"""Statements with their parameters kept apart, and the names of tables."""

from __future__ import annotations

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from sp.errors import PipelineError
from sp.operators.options import names_of

#: Where a parameter goes. No name or query may hold this character.
SLOT = "\0"
_PART = r'"(?:[^"\0]|"")+"|[^."\0][^.\0]*'
_Scalar = str | bytes | int | float | Decimal | date | time | timedelta | UUID | None


@dataclass(frozen=True)
class Sql:
    text: str = ""
    params: Sequence[Any] = ()

    def __add__(self, other: Sql | str) -> Sql:
        other = Sql(other) if isinstance(other, str) else other
        return Sql(self.text + other.text, (*self.params, *other.params))

    def __radd__(self, other: str) -> Sql:
        return Sql(other) + self


def value(given: Any) -> Sql:
    return Sql(SLOT, (given,))


def plain_parameter(name: str, given: Any) -> Any:
    """A value or a list of them. A driver would send anything else as its text or its bytes."""
    given = _unwrapped(sorted(given, key=repr) if isinstance(given, Set) else given)
    is_list = isinstance(given, list | tuple | range)
    values = list(map(_unwrapped, given)) if is_list else [given]
    if not values:
        raise PipelineError(f"the parameter {name!r} is an empty list, for which SQL has no IN")
    for each in values:
        if not isinstance(each, _Scalar):
            raise PipelineError(
                f"the parameter {name!r} is a {type(each).__name__}; give a number, text, bytes or "
                "a time, or a list of them"
            )
    return values if is_list else given


def _unwrapped(given: Any) -> Any:
    """NumPy's arrays and scalars, and a Series."""
    unwrap = getattr(given, "to_list", None) or getattr(given, "tolist", None)
    is_time = type(given).__module__ == "numpy" and given.dtype.kind in "mM"  # Would become an int.
    return unwrap() if unwrap and not is_time else given


class TableName(NamedTuple):
    """
    >>> TableName.parse('sales."2030.01 orders"')
    TableName(schema='sales', name='2030.01 orders')
    """

    schema: str | None
    name: str

    @classmethod
    def parse(cls, text: object) -> TableName:
        if not (
            isinstance(text, str) and (match := re.fullmatch(rf"(?:({_PART})\.)?({_PART})", text))
        ):
            raise PipelineError(
                f"table={text!r} must be a name or schema.name; a name with a dot in it goes in "
                "double quotes"
            )
        return cls(match[1] and _unquoted(match[1]), _unquoted(match[2]))

    def __str__(self) -> str:
        return ".".join(_quoted(part) for part in self if part is not None)


def _unquoted(part: str) -> str:
    return part[1:-1].replace('""', '"') if part.startswith('"') else part


def _quoted(part: str) -> str:
    return '"{}"'.format(part.replace('"', '""')) if "." in part or part[0] == '"' else part


def column_names(option: str, given: str | Sequence[str] | None) -> tuple[str, ...]:
    names = names_of(given, option, "column")
    if not all(names) or len({*names}) < len(names):
        raise PipelineError(f"{option}={given!r} must be a column's name, or a list of them")
    return tuple(names)
