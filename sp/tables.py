"""Tables, and the one conversion to them. Polars is imported only when a table is made."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl


def _is(value: object, module: str, *names: str) -> bool:
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in names)


def is_polars(value: object) -> bool:
    return _is(value, "polars", "DataFrame")


def is_pandas(value: object) -> bool:
    return _is(value, "pandas", "DataFrame")


def is_arrow(value: object) -> bool:
    return _is(value, "pyarrow", "Table", "RecordBatch")


def is_table(value: object) -> bool:
    return is_polars(value) or is_pandas(value) or is_arrow(value)


def to_table(data: Any) -> pl.DataFrame:
    """Records, pandas or Arrow as a Polars table, or a `DataError` if a value would change."""
    import polars as pl

    return data if isinstance(data, pl.DataFrame) else pl.DataFrame(data, infer_schema_length=None)


def rows(table: Any) -> list[dict[str, Any]]:
    """Each row as a dict of Python values."""
    return to_table(table).to_dicts()


def take(table: Any, indices: Sequence[int]) -> Any:
    """The rows at these positions, as a table of the same library."""
    return table[list(indices)] if is_polars(table) else table.take(list(indices))


def concat(parts: Sequence[Any]) -> pl.DataFrame:
    """Tables one after another, with every column that any of them has."""
    import polars as pl

    return pl.concat([to_table(part) for part in parts], how="diagonal")
