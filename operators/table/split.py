"""`sp.table.split` and `explode`."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from sp.errors import DataError, PipelineError
from sp.operators.table.base import names
from sp.operators.table.choosing import Choice
from sp.operators.table.columnwise import ColumnStep, as_text, column, evaluated, one_column
from sp.operators.table.regex import Pattern, Regex
from sp.protocols import Step


class _Delimiter:
    def __init__(self, given: Pattern) -> None:
        regex = Regex(given) if isinstance(given, re.Pattern) else None
        if regex.matches_nothing if regex else not (isinstance(given, str) and given):
            raise PipelineError(
                f"a delimiter is text or a re.compile(pattern), and never empty, not {given!r}"
            )
        self._text, self._is_literal = regex.text if regex else str(given), regex is None

    def lists(self, text: pl.Series) -> pl.Series:
        return evaluated(text, lambda each: each.str.split(self._text, literal=self._is_literal))

    def parts(self, text: pl.Series, count: int) -> Iterator[pl.Series]:
        """The last part is all the rest."""
        if self._is_literal:
            yield from text.str.splitn(self._text, count).struct.unnest()
            return
        for _ in range(count - 1):
            first, *_, rest = text.str.extract_groups(
                rf"\A((?s:.*?))(?:{self._text})((?s:.*))"
            ).struct.unnest()
            yield first.fill_null(text)
            text = rest
        yield text


class Split(ColumnStep):
    kind = "split"

    def __init__(
        self, choice: Choice, delimiter: _Delimiter, into: list[str], name: str | None
    ) -> None:
        super().__init__(choice, name)
        self._delimiter, self._into = delimiter, into

    def transform(self, table: pl.DataFrame) -> pl.DataFrame:
        with column(table, self.subject) as values:
            parts = self._delimiter.parts(as_text(values), len(self._into))
            return table.with_columns(map(pl.Series.alias, parts, self._into))


class Explode(ColumnStep):
    kind = "explode"
    keeps_order = one_for_one = False

    def __init__(self, choice: Choice, delimiter: _Delimiter | None, name: str | None) -> None:
        super().__init__(choice, name)
        self._delimiter = delimiter

    def changed(self, values: pl.Series) -> pl.Series:
        if self._delimiter is not None:
            return self._delimiter.lists(as_text(values))
        if values.dtype not in (pl.List, pl.Array, pl.Null):
            raise DataError(f"the values are {values.dtype}, not lists; text needs a delimiter")
        return values.cast(pl.List(pl.Null)) if values.dtype == pl.Null else values

    def transform(self, table: pl.DataFrame) -> pl.DataFrame:
        lists = pl.selectors.by_index(table.get_column_index(self.subject))
        return super().transform(table).explode(lists, empty_as_null=True, keep_nulls=True)


def split(column: str, delimiter: Pattern, into: Iterable[str], *, name: str | None = None) -> Step:
    """Split text into the columns `into`. The last gets all the rest, and missing parts are null.

    The delimiter is plain text or a `re.compile(pattern)`. For rows, see `explode`.

    >>> rows = sp.read.from_iterable([{"path": "a/b/c"}, {"path": "d"}])
    >>> parts = rows | sp.table.split("path", "/", ["top", "rest"])
    >>> sp.run(parts | sp.write.to_variable("t")).variables["t"].rows()
    [('a/b/c', 'a', 'b/c'), ('d', 'd', None)]
    """
    if len(made := names(into, "into")) < 2:
        raise PipelineError("into= needs two names or more; for rows, use sp.table.explode")
    return Split(one_column("sp.table.split", column), _Delimiter(delimiter), made, name)


def explode(column: str, delimiter: Pattern | None = None, *, name: str | None = None) -> Step:
    """Give a row for each item of a list or, with a delimiter, for each part of a text.

    A null or an empty list gives one row, with a null.

    >>> rows = sp.read.from_iterable([{"id": 1, "tags": "a,b"}]) | sp.table.explode("tags", ",")
    >>> sp.run(rows | sp.write.to_variable("t")).variables["t"].rows()
    [(1, 'a'), (1, 'b')]
    """
    splitter = None if delimiter is None else _Delimiter(delimiter)
    return Explode(one_column("sp.table.explode", column), splitter, name)
