"""Parquet files as one table, from their footers alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import polars as pl

from sp.errors import ConnectorError, DataError
from sp.operators.files.paths import Unreadable
from sp.operators.files.positions import Stamp
from sp.operators.parquet.finding import find_files
from sp.operators.parquet.folders import folder_values
from sp.operators.parquet.footer import DAMAGE
from sp.operators.parquet.opening import Opener, Opens
from sp.operators.parquet.sizes import Sizes, of_row_groups
from sp.operators.parquet.times import in_microseconds
from sp.operators.table.schemas import common_type, conformed
from sp.pipeline import Schema
from sp.protocols import Demand

_SPARK = "org.apache.spark.version"


class File(NamedTuple):
    path: str
    stamp: Stamp
    rows: int
    stored: Schema
    #: Whether its times are read as microseconds, where Polars would take nanoseconds.
    is_coarsened: bool
    #: The values of its `key=value` folders, as one row.
    folders: pl.DataFrame

    @property
    def added(self) -> list[pl.Series]:
        """A column in the file itself is never replaced by a folder's."""
        return [series for series in self.folders if series.name not in self.stored]

    @contextmanager
    def scan(
        self, opener: Opens, names: Sequence[str], rows: range | None = None
    ) -> Iterator[pl.LazyFrame]:
        """By position, as Polars would take a name such as `^a$` for a pattern."""
        columns = list(map(list(self.stored).index, names))
        wanted = range(self.rows) if rows is None else rows
        with opener.open(self.path, self.stamp, columns, wanted) as file:
            schema = dict(self.stored) if self.is_coarsened else None
            casts = pl.ScanCastOptions(datetime_cast="nanosecond-downcast") if schema else None
            scan = pl.scan_parquet(file, schema=schema, cast_options=casts).select(pl.nth(columns))
            yield scan if rows is None else scan.slice(rows.start, len(rows))

    def sizes(self, opener: Opener) -> Sizes:
        with opener.open(self.path, self.stamp) as file, suppress(*DAMAGE):
            if (sizes := of_row_groups(file)).starts[-1] == self.rows:
                return sizes
        raise Unreadable(f"cannot read {self.path}: its footer is damaged")

    def has_values(self, opener: Opener, name: str) -> bool:
        """The first row tells for most columns, which spares fetching all of one."""
        if name not in self.stored:
            return not self.folders[name].has_nulls()
        for rows in (range(min(1, self.rows)), None):
            with self.scan(opener, [name], rows) as scan:
                if scan.select(pl.nth(0).count()).collect(engine="streaming").item():
                    return True
        return False

    def recast(self, schema: Schema) -> set[str]:
        """The columns whose type is another in this file, which a value may not survive."""
        types = {**self.folders.schema, **self.stored}
        return {name for name, dtype in types.items() if dtype not in (pl.Null, schema[name])}


class Options(NamedTuple):
    folder_types: Schema
    microseconds: bool


class Survey:
    """Keeps a dataset for as long as its files stay the same, since a plan asks for it often."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._last: Dataset | None = None

    def dataset(self, opener: Opener, may_be_empty: bool = False) -> "Dataset":
        volume = opener.volume
        stamps = {path: Stamp.of(volume.status(path)) for path in find_files(volume, may_be_empty)}
        if (last := self._last) is None or stamps != {file.path: file.stamp for file in last.files}:
            self._last = last = Dataset(opener, stamps, self.options)
        return last


class Dataset:
    """Has every column of any file, in a type that holds the values of all."""

    def __init__(self, opener: Opener, stamps: dict[str, Stamp], options: Options) -> None:
        folders = folder_values(list(stamps), options.folder_types)
        self.files: list[File] = []
        for at, (path, stamp) in enumerate(stamps.items()):
            rows, stored, is_coarsened = footer_of(opener, path, stamp, options.microseconds)
            if self.files and list(self.files[-1].stored.items()) == list(stored.items()):
                stored = self.files[-1].stored  # Many wide files then take little memory.
            self.files.append(File(path, stamp, rows, stored, is_coarsened, folders[at : at + 1]))
        names = dict.fromkeys(name for file in self.files for name in file.stored)
        #: The columns that are in files, and then those and the folders'.
        self.stored = {name: self._type_of(opener, name) for name in names}
        self.schema = self.stored | {n: t for n, t in folders.schema.items() if n not in names}
        self.rows = sum(file.rows for file in self.files)

    def _type_of(self, opener: Opener, name: str) -> pl.DataType:
        having = [file for file in self.files if name in file.stored]
        with suppress(ConnectorError):
            return _common_type(name, having)
        # A column of only nulls is saved as floats by pandas, and as integers by DuckDB.
        filled = [file for file in having if file.has_values(opener, name)]
        return _common_type(name, filled or having[:1])

    def skips(self, opener: Opener, file: File, demand: Demand) -> bool:
        """Whether the file's folders show that all its rows would be filtered out."""
        if not (demand.skips and file.folders.width and file.rows):
            return False
        known = file.folders
        if file.recast(self.schema) - set(known.columns):
            return False
        try:
            known = conformed(known, {name: self.schema[name] for name in known.columns})
        except DataError:
            return False
        if not demand.skips(known):
            return False
        if not (twice := [name for name in known.columns if name in file.stored]):
            return True
        with file.scan(opener, twice) as scan:
            found = scan.unique().head(2).collect(engine="streaming")
        return found.rows() == known[twice].rows()


def _common_type(name: str, files: list[File]) -> pl.DataType:
    dtype: pl.DataType = files[0].stored[name]
    for file in files:
        try:
            dtype = common_type(name, dtype, file.stored[name])
        except DataError as error:
            raise ConnectorError(
                f"{file.path} does not go with the files before it: {error}"
            ) from None
    return dtype


def footer_of(
    opener: Opener, path: str, stamp: Stamp, microseconds: bool
) -> tuple[int, Schema, bool]:
    with opener.open(path, stamp) as file:
        scan = pl.scan_parquet(file)
        rows, schema = scan.select(pl.len()).collect().item(), scan.collect_schema()
        coarse = {name: in_microseconds(dtype) for name, dtype in schema.items()}
        # Spark has no finer times, so nothing is lost.
        if coarse != dict(schema) and (microseconds or _SPARK in pl.read_parquet_metadata(file)):
            return rows, coarse, True
        return rows, schema, False
