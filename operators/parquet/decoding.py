"""A range of one file's rows, with the columns and types of its dataset."""

import polars as pl

from sp.context import Metadata
from sp.errors import DataError
from sp.operators.parquet.dataset import File
from sp.operators.parquet.opening import Opens
from sp.operators.parquet.times import is_out_of_reach
from sp.operators.table.schemas import exactly
from sp.pipeline import Schema


def needed(file: File, schema: Schema, wanted: frozenset[str] | None) -> set[str]:
    """A column that is not wanted is still read if its values may not fit their common type."""
    return {name for name in schema if wanted is None or name in wanted} | file.recast(schema)


def decode(
    opener: Opens, file: File, schema: Schema, wanted: frozenset[str] | None, rows: range
) -> pl.DataFrame:
    columns = [name for name in schema if wanted is None or name in wanted]
    names, height = needed(file, schema, wanted), len(rows)
    found = [series.new_from_index(0, height) for series in file.added if series.name in names]
    if stored := [name for name in file.stored if name in names]:
        with file.scan(opener, stored, rows) as scan:
            found += scan.collect().get_columns()
    for series in filter(is_out_of_reach, found):
        raise DataError(
            f"{file.path} has a time in {series.name!r} that is not between the years 1678 and "
            "2262; read it with microseconds=True"
        )
    try:
        typed = {series.name: exactly(series, schema[series.name]) for series in found}
    except DataError as error:
        raise DataError(f"{file.path} does not go with the other files: {error}") from None
    for name in set(columns) - typed.keys():
        typed[name] = pl.Series(name, dtype=schema[name]).clear(height)
    return pl.DataFrame([typed[name] for name in columns] or None, height=height)


def located(rows: range) -> Metadata:
    return {"offset": rows.start, "offsets": rows}
