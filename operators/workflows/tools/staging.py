"""A tool's inputs as files: paths as they are, and rows written out."""

import os
import re
from pathlib import Path, PurePath
from typing import Any, Literal

from sp import batches, tables
from sp.errors import DataError
from sp.operators.formats.records import lines_encoder

Format = Literal["csv", "json", "parquet", "lines"]
_SUFFIXES = {"csv": "csv", "json": "jsonl", "parquet": "parquet", "lines": "txt"}


def paths_in(value: Any) -> list[Path] | None:
    """The files that a batch names, or `None` if it is rows. They are absolute, so no options."""
    records = value if isinstance(value, list) else [value]
    if not any(isinstance(record, PurePath) for record in records):
        return None if records else []
    for record in records:
        if not isinstance(record, PurePath):
            raise DataError(f"files and rows cannot share an input, and {record!r:.80} is no path")
        if not os.path.exists(record):
            raise DataError(f"there is no file {record}")
    return [Path(record).absolute() for record in records]


def staged(value: Any, name: str, folder: Path, format: Format | None) -> list[Path]:
    if (paths := paths_in(value)) or (paths is not None and format is None):
        return paths
    if format is None:
        is_text = not tables.is_table(value) and batches.kinds_of(batches.records(value)) <= {str}
        format = "lines" if is_text else "csv"
    folder.mkdir(0o700, exist_ok=True)
    (own := folder / str(len(os.listdir(folder)))).mkdir()
    path = (
        own
        / f"{re.sub(r'[^A-Za-z0-9]+', '_', name).strip('_')[:80] or 'input'}.{_SUFFIXES[format]}"
    )
    _write(value, path, format)
    return [path]


def _write(value: Any, path: Path, format: Format) -> None:
    if format == "json":
        path.write_bytes(lines_encoder()(batches.records(value)))
    elif format == "lines":
        with path.open("w", encoding="utf-8") as file:
            for line in batches.records(value):
                if not isinstance(line, str) or "\n" in line or "\r" in line:
                    raise DataError(f'{line!r:.80} is not one line of text; give format="json"')
                file.write(f"{line}\n")
    else:
        _write_table(tables.to_table(value), path, format)


def _write_table(table: Any, path: Path, format: Format) -> None:
    import polars as pl

    try:
        if format == "parquet":
            table.write_parquet(path)
        elif table.width:
            table.write_csv(path)
        else:
            path.touch()
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f'these rows cannot be written as {format} ({error}); give the tool format="json"'
        ) from None
