"""Tables, and the one conversion to them. Polars is imported only when a table is made."""

from __future__ import annotations

import functools
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sp.errors import DataError
from sp.portable import arrays
from sp.tables.nanoseconds import FineTime

if TYPE_CHECKING:
    import polars as pl


_TABLES = {"polars": ("DataFrame",), "pandas": ("DataFrame",), "pyarrow": ("Table", "RecordBatch")}
_TABLES["pykx"] = ("Table", "KeyedTable")


@functools.lru_cache(1024)
def _library_of(kind: Any) -> str | None:
    for library, names in _TABLES.items():
        if any(issubclass(kind, getattr(sys.modules.get(library), name, ())) for name in names):
            return library
    return None


def is_polars(value: Any) -> bool:
    return _library_of(value.__class__) == "polars"


def is_pandas(value: Any) -> bool:
    return _library_of(value.__class__) == "pandas"


def is_arrow(value: Any) -> bool:
    return _library_of(value.__class__) == "pyarrow"


def is_pykx(value: Any) -> bool:
    """Whether it is any pykx value, not only a table."""
    return "pykx" in sys.modules and arrays.is_pykx(type(value))


def without_pykx(value: Any) -> Any:
    """A pykx value as Python's or Polars', and any other as it is."""
    if not is_pykx(value):
        return value
    from sp.qipc.pykx_values import plain

    return plain(value)


def is_table(value: Any) -> bool:
    return _library_of(value.__class__) is not None


def to_table(data: Any) -> pl.DataFrame:
    """Records, pandas, Arrow or pykx as a table, or a `DataError` if a value would change.

    Records without fields become the column `value`. What pandas takes as missing is null.
    """
    import polars as pl

    from sp import batches
    from sp.tables import columns

    data = without_pykx(data)
    if isinstance(data, pl.DataFrame):
        return data
    if is_arrow(data):
        _refuse_twin_names(data.schema.names)
        return pl.DataFrame(data)
    if is_pandas(data):
        frame = _with_index_as_columns(data)
        return pl.DataFrame(
            columns.column(str(name), _python_values(series))
            if series.dtype == object
            else _with_its_order(pl.Series(str(name), series, nan_to_null=True), series.dtype)
            for name, series in frame.items()
        )
    rows = batches.records(data)
    if (typed := columns.table_of_structs(rows)) is not None:
        return typed
    if "pykx" in sys.modules:
        rows = list(map(without_pykx, rows))
    fields = [batches.fields_of(row) for row in rows]
    with_fields = [row for row in fields if row is not None]
    if len(with_fields) < len(fields):
        return columns.column("value", rows).to_frame()
    return columns.table(with_fields)


def rows(table: Any) -> list[dict[str, Any]]:
    """Each row as a dict of Python values, where a time with nanoseconds is a `FineTime`."""
    if isinstance(table := without_pykx(table), list):
        return table
    if is_arrow(table):
        _refuse_twin_names(table.schema.names)
        return list(table.to_pylist())
    if is_pandas(table):
        frame = _with_index_as_columns(table)
        found = [_python_values(series) for _, series in frame.items()]
        return [{n: v[row] for n, v in zip(frame, found, strict=True)} for row in range(len(frame))]
    if not any(map(_has_nanoseconds, table)):
        with suppress(*_conversion_errors()):  # `values` names the column.
            return list(table.to_dicts())
    names = table.columns
    return [dict(zip(names, row, strict=True)) for row in zip(*map(values, table), strict=True)]


def values(series: pl.Series) -> list[Any]:
    """A column's values, where a time with nanoseconds is a `FineTime`."""
    if not _has_nanoseconds(series):
        try:
            return series.to_list()
        except _conversion_errors() as error:
            raise DataError(
                f"the column {series.name!r} has a value that Python cannot hold, such as a date "
                f"outside the years 1 to 9999 ({error})"
            ) from None
    if not series.dtype.is_nested():
        series = series.alias("")  # Polars would take a name like ^a$ for a pattern.
        rest = series.to_physical() % 1000
        coarse = (series.to_physical() - rest).cast(series.dtype)
        return list(map(FineTime.of, coarse.to_list(), rest.to_list()))
    if hasattr(series.dtype, "fields"):
        found = zip(rows(series.struct.unnest()), series.is_null(), strict=True)
        return [None if is_null else row for row, is_null in found]
    return [None if inner is None else values(inner) for inner in series]


def with_types(table: pl.DataFrame, schema: Mapping[str, Any]) -> pl.DataFrame:
    """The table with these column types, wherever they hold its values."""
    import polars as pl

    def typed(series: pl.Series) -> pl.Series:
        dtype = schema.get(series.name, series.dtype)
        is_text = isinstance(dtype, pl.Categorical | pl.Enum) and series.dtype == pl.String
        is_alike = dtype.base_type() == series.dtype.base_type() or (
            (dtype.is_integer() and series.dtype.is_integer())
            or (dtype.is_float() and series.dtype.is_float())
        )
        if dtype == series.dtype or not (is_text or is_alike or series.dtype == pl.Null):
            return series
        try:
            cast = series.cast(dtype)
        except pl.exceptions.PolarsError:
            return series
        return cast if series.dtype == pl.Null or cast.cast(series.dtype).equals(series) else series

    return table.with_columns(map(typed, table))


def take(table: Any, indices: Sequence[int]) -> Any:
    """The rows at these positions, as a table of the same library, though not of pykx."""
    if isinstance(table := without_pykx(table), list):
        return [table[index] for index in indices]
    return table[list(indices)] if is_polars(table) else table.take(list(indices))


def concat(parts: Sequence[Any]) -> pl.DataFrame:
    """Tables one after another, with every column that any has, in a type that holds its values."""
    import polars as pl

    from sp.tables import columns

    frames = [to_table(part) for part in parts]
    dtypes: dict[str, set[pl.DataType]] = {}
    for frame in frames:
        for name, dtype in frame.schema.items():
            dtypes.setdefault(name, set()).update({dtype} - {pl.Null()})
    for name in [name for name, found in dtypes.items() if len(found) > 1]:
        having = [index for index, frame in enumerate(frames) if name in frame]
        whole = columns.column(name, [v for i in having for v in values(frames[i][name])])
        for index in having:
            part, whole = whole.head(len(frames[index])), whole.slice(len(frames[index]))
            frames[index] = frames[index].with_columns(part)
    if dtypes:  # Polars would leave out the rows of a table with no columns.
        null = pl.lit(None).alias(next(iter(dtypes)))
        frames = [frame if frame.width else frame.with_columns(null) for frame in frames]
    return pl.concat(frames, how="diagonal_relaxed" if dtypes else "vertical")


def _with_its_order(series: pl.Series, pandas_type: Any) -> pl.Series:
    """Polars would sort an ordered categorical by its text."""
    import polars as pl

    if series.dtype == pl.Categorical and getattr(pandas_type, "ordered", False):
        return series.cast(pl.Enum(list(pandas_type.categories)))
    return series


def _with_index_as_columns(frame: Any) -> Any:
    """An index of unnamed integers only numbers the rows. Any other is data."""
    if frame.index.names != [None] or frame.index.dtype.kind not in "iu":
        kept = [name for name in frame.index.names if name is None or name not in frame]
        frame = frame.reset_index(allow_duplicates=True) if kept else frame
    _refuse_twin_names(list(map(str, frame.columns)))
    return frame


def _python_values(series: Any) -> list[Any]:
    values = zip(series.tolist(), series.isna().tolist(), strict=True)
    return [None if missing else value for value, missing in values]


def _refuse_twin_names(names: Sequence[str]) -> None:
    if twins := [name for name, uses in Counter(names).items() if uses > 1]:
        raise DataError(f"the table has more than one column named {twins[0]!r}; rename one")


@functools.cache
def _conversion_errors() -> tuple[type[BaseException], ...]:
    import polars as pl

    return ValueError, OverflowError, pl.exceptions.PanicException


def _has_nanoseconds(series: pl.Series) -> bool:
    import polars as pl

    dtype = series.dtype
    if isinstance(dtype, pl.List | pl.Array):
        return _has_nanoseconds(series.explode())
    if isinstance(dtype, pl.Struct):
        return any(map(_has_nanoseconds, series.struct.unnest()))
    counts_them = isinstance(dtype, pl.Time) or getattr(dtype, "time_unit", None) == "ns"
    return counts_them and bool((series.alias("").to_physical() % 1000).max())
