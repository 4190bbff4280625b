"""`from_datapackage`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from sp.errors import DataError, PipelineError
from sp.operators.files import paths
from sp.operators.files.csv_reader import BoundedCsv, Csv
from sp.operators.files.readers import from_csv
from sp.operators.formats import columns
from sp.operators.formats.csv_sums import checked
from sp.operators.formats.framing import MAX_RECORD_SIZE, Frames
from sp.operators.workflows.datapackage.descriptor import Descriptor
from sp.operators.workflows.datapackage.fields import Field, fields_of
from sp.pipeline import Schema
from sp.protocols import Reader
from sp.suggestions import nearest
from sp.units import byte_count

#: What a dialect may say that `from_csv` has no option for, and the value that needs none.
_USUAL = {"quoteChar": '"', "doubleQuote": True, "escapeChar": None, "commentChar": None}


class TypedCsv(Csv):
    """Cells are read as text, and then as their fields say."""

    reader = "from_datapackage"
    fields: Sequence[Field] = ()

    def decode(self, frames: Frames, known: Any) -> tuple[Any, dict[int, str]]:
        table, failures = super().decode(frames, known)
        misfits: dict[int, str] = {}
        for name, type, *conversions in (each for each in self.fields if each.name in table):
            text = table[name].alias("cells").to_frame()
            cells, values = (text.select(each).to_series() for each in conversions)
            for row in (cells.is_not_null() & values.is_null()).arg_true():
                misfits.setdefault(row, f"{cells[row]!r:.80} in column {name!r} is no {type}")
            table = table.with_columns(values.alias(name))
        return columns.without(table, misfits, failures)


class PackageReader(BoundedCsv):
    types: Schema

    def glance(self) -> Schema | None:
        found = super().glance()
        return found and {name: self.types.get(name, dtype) for name, dtype in found.items()}


def from_datapackage(
    path: paths.Path,
    resource: str | None = None,
    *,
    totals_row: bool | None = None,
    batch_size: int | None = None,
    name: str | None = None,
) -> Reader:
    """Read a CSV resource of a `datapackage.json`, or of its folder, with the types of its schema.

    `resource` may be left out if there is only one. The descriptor is read at once.
    `totals_row` is as for `from_csv`.
    """
    package = Descriptor(Path(paths.as_text(path)).expanduser())
    if resource is None and len(tables := package.tables()) != 1:
        raise PipelineError(f"{package.path} has the tables {tables}; pick one with resource=")
    resource = package.tables()[0] if resource is None else resource
    if resource not in package.resources:
        hint = nearest(resource, package.resources)
        raise PipelineError(f"{package.path} has no resource {resource!r}{hint}")
    if resource not in package.tables():
        raise package.error(f"the resource {resource!r} is not a CSV file")
    try:
        reader = _reader(package, package.resources[resource], totals_row, batch_size, name)
    except (TypeError, AttributeError, KeyError, pl.exceptions.PolarsError) as error:
        raise package.error(f"the resource {resource!r} is described wrongly: {error}") from None
    reader.subject = f"{package.path}, {resource}"
    return reader


def _reader(
    package: Descriptor,
    resource: dict[str, Any],
    totals_row: bool | None,
    batch_size: int | None,
    name: str | None,
) -> PackageReader:
    names = resource["path"] if isinstance(resource["path"], list) else [resource["path"]]
    if (files := list(map(package.file, names))) != sorted(files, key=str):
        raise package.error(f"the parts {names} must be in the order of their names")
    try:
        fields = fields_of(package.part(resource, "schema"))
        options = _options(package.part(resource, "dialect"))
    except DataError as error:
        raise package.error(str(error)) from None
    as_text = {field.name: pl.String for field in fields}
    encoding = resource.get("encoding", "utf-8")
    plain = from_csv(files, as_text, escape_formulas=False, encoding=encoding, **options)
    assert isinstance(plain, BoundedCsv)
    kind = TypedCsv(
        plain.files.tables, byte_count(MAX_RECORD_SIZE, "max_record_size"), checked(totals_row)
    )
    kind.fields, reader = fields, PackageReader(plain.inputs, kind, batch_size, name)
    empty = pl.DataFrame(schema={"cells": pl.String})
    reader.types = {field.name: empty.select(field.values).dtypes[0] for field in fields}
    return reader


def _options(given: dict[str, Any]) -> dict[str, Any]:
    dialect = {**given, **given.get("csv", {})}
    for option, usual in _USUAL.items():
        if dialect.get(option, usual) != usual:
            raise DataError(f"a dialect with {option}={dialect[option]!r} cannot be read")
    if len(rows := dialect.get("headerRows", [1])) != 1 or dialect.get("commentRows"):
        raise DataError("a dialect with several headerRows, or with commentRows, cannot be read")
    return {
        "delimiter": dialect.get("delimiter"),
        "header": dialect.get("header", True),
        "skip_rows": rows[0] - 1 or None,
        "null_values": [dialect["nullSequence"]] if "nullSequence" in dialect else [],
        "keep_empty_rows": False if dialect.get("skipBlankRows") else None,
    }
