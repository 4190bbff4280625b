"""`sp.table.replace`."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import polars as pl

from sp.errors import DataError, PipelineError
from sp.operators.options import check_choice
from sp.operators.table.choosing import Choice, Columns
from sp.operators.table.columnwise import ColumnStep, as_text
from sp.operators.table.converting import converted
from sp.protocols import Step
from sp.tables import columns as table_columns


class _Values:
    """Values of any types, as a column of one."""

    def __init__(self, values: list[Any]) -> None:
        places: dict[type, list[int]] = {}
        for at, value in enumerate(values):
            places.setdefault(type(value), []).append(at)
        self.given = values
        try:
            self._by_type = [
                (found, table_columns.column("", [values[at] for at in found]))
                for found in places.values()
            ]
        except DataError as error:
            raise PipelineError(f"sp.table.replace: {error}") from None

    def of_type(self, dtype: pl.DataType) -> pl.Series:
        """Null for those of another kind, and those that the type would change."""
        parts = [
            converted(part, dtype, "null")
            if _kind(part.dtype) == _kind(dtype)
            else pl.repeat(None, len(part), dtype=dtype, eager=True)
            for _, part in self._by_type
        ]
        return pl.concat(parts).gather(
            pl.Series([at for places, _ in self._by_type for at in places]).arg_sort()
        )


def _kind(dtype: pl.DataType) -> Any:
    return (
        "number" if dtype.is_numeric() else pl.Date if dtype == pl.Datetime else dtype.base_type()
    )


class ReplaceValues(ColumnStep):
    kind = "replace"

    def __init__(
        self, choice: Choice, pairs: Mapping[Any, Any], ignore_case: bool, name: str | None
    ) -> None:
        super().__init__(choice, name)
        self._old, self._new = _Values(list(pairs)), _Values(list(pairs.values()))
        self._ignore_case = ignore_case
        self._typed: dict[pl.DataType, tuple[pl.Series, pl.Series, pl.Series]] = {}

    def changed(self, values: pl.Series) -> pl.Series:
        dtype = pl.String() if values.dtype in (pl.Categorical, pl.Enum) else values.dtype
        old, places, new = self._for_type(dtype)
        if not len(old):
            return values
        values = values.cast(dtype)
        at = self._folded(values).replace_strict(old, places, default=None)
        replaced = new.gather(at)
        for place in at.filter(replaced.is_null()).drop_nulls().unique(maintain_order=True):
            if (misfit := self._new.given[place]) is not None:
                raise DataError(f"{misfit!r} does not fit {values.dtype}; cast the column first")
        return values.zip_with(at.is_null(), replaced)

    def _for_type(self, dtype: pl.DataType) -> tuple[pl.Series, pl.Series, pl.Series]:
        if dtype not in self._typed:
            old = self._folded(self._old.of_type(dtype))
            places = old.is_not_null().arg_true()
            self._typed[dtype] = old.gather(places), places, self._new.of_type(dtype)
        return self._typed[dtype]

    def _folded(self, values: pl.Series) -> pl.Series:
        is_folded = self._ignore_case and values.dtype == pl.String
        return values.str.to_lowercase() if is_folded else values


class ReplaceText(ColumnStep):
    kind = "replace"

    def __init__(
        self,
        choice: Choice,
        pairs: Mapping[str, str],
        words: bool,
        ignore_case: bool,
        name: str | None,
    ) -> None:
        super().__init__(choice, name)
        self._old = sorted(pairs, key=len, reverse=True)
        self._new = [pairs[old] for old in self._old]
        self._pattern = None
        if words or ignore_case:
            # The empty group tells which one matched. At the end, it costs a miss nothing.
            either = "|".join(f"{re.escape(old)}()" for old in self._old)
            pattern = rf"(?<!\w)(?:{either})(?!\w)" if words else either
            self._pattern = re.compile(pattern, re.IGNORECASE if ignore_case else 0)

    def changed(self, values: pl.Series) -> pl.Series:
        text = as_text(values)
        if self._pattern is None:
            return text.str.replace_many(self._old, self._new, leftmost=True)
        distinct = text.drop_nulls().unique()
        changed = [self._pattern.sub(self._replacement, each) for each in distinct.to_list()]
        return text.replace(distinct, pl.Series(changed, dtype=pl.String))

    def _replacement(self, found: re.Match[str]) -> str:
        assert found.lastindex
        return self._new[found.lastindex - 1]


def replace(
    replacements: Mapping[Any, Any],
    columns: Columns | None = None,
    *,
    match: Literal["value", "word", "part"] = "value",
    ignore_case: bool = False,
    name: str | None = None,
) -> Step:
    """Find and replace by `{old: new}`, in `columns` or else wherever the old could be.

    `match` is a whole "value" of any type, a "word" of text or any "part" of it. The longest match
    wins, and what was put in is not searched again.

    >>> rows = sp.read.from_iterable([{"street": "Stone St", "floor": -1}])
    >>> fixed = rows | sp.table.replace({"St": "Street"}, match="word") | sp.table.replace({-1: 0})
    >>> sp.run(fixed | sp.write.to_variable("t")).variables["t"].rows()
    [('Stone Street', 0)]
    """
    if not (isinstance(replacements, Mapping) and replacements):
        raise PipelineError(f"sp.table.replace takes a dict of old to new, not {replacements!r}")
    check_choice(match, "match", ("value", "word", "part"))
    if None in replacements:
        raise PipelineError("to replace nulls, use sp.table.fill")
    if any(isinstance(new, Mapping) for new in replacements.values()):
        raise PipelineError(
            'to replace in one column, write sp.table.replace({old: new}, "column")'
        )
    texts = [old.lower() for old in replacements if isinstance(old, str)]
    if ignore_case and len(set(texts)) < len(texts):
        raise PipelineError("with ignore_case=True, no two texts to find may differ only in case")
    if match == "value":
        return ReplaceValues(Choice("columns=", columns), replacements, ignore_case, name)
    pairs = replacements.items()
    if not all(isinstance(old, str) and old and isinstance(new, str) for old, new in pairs):
        raise PipelineError(f"match={match!r} replaces text that is not empty with text")
    choice = Choice("columns=", str if columns is None else columns)
    return ReplaceText(choice, replacements, match == "word", ignore_case, name)
