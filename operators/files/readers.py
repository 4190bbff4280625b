"""`from_file`, `from_json` and `from_csv`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from sp.errors import PipelineError
from sp.operators.files.bounded import BoundedReader
from sp.operators.files.following.follower import Follower
from sp.operators.files.inputs import Inputs
from sp.operators.files.kinds import Binary, Json, Text
from sp.operators.files.paths import Paths
from sp.operators.formats.framing import MAX_RECORD_SIZE
from sp.operators.formats.json_framing import Layout
from sp.operators.formats.values import Extra, JsonValues
from sp.operators.options import check_choice
from sp.protocols import Reader
from sp.stores import Options
from sp.units import Duration, Size, byte_count, nanoseconds


def from_file(
    path: Paths,
    mode: Literal["binary", "text"] = "binary",
    *,
    follow: bool = False,
    batch_size: int | None = None,
    max_record_size: Size = MAX_RECORD_SIZE,
    storage_options: Options | None = None,
    connection: str | None = None,
    connect_timeout: Duration = "15s",
    list_every: Duration = "5s",
    name: str | None = None,
) -> Reader:
    """Read the lines of a file, a glob or a list of them. A name that ends in `.gz` is unpacked.

    `"binary"` gives bytes with their line endings, so nothing is lost on the way to `sp.decode.*`;
    a line longer than `max_record_size` comes in pieces. `"text"` gives `str` without endings.

    With `follow=True` the input never ends: files are read as they grow, rotate and appear.

    A path may be an `s3://`, `az://`, `gs://` or `sftp://` URL, with `storage_options` or the name
    of a `connection`. A store that is followed is listed once in `list_every`.
    """
    check_choice(mode, "mode", ("binary", "text"))
    max_size = byte_count(max_record_size, "max_record_size")
    files = Text(max_size) if mode == "text" else Binary(max_size)
    inputs = Inputs(path, storage_options, connection, connect_timeout, list_every)
    return (Follower if follow else BoundedReader)(inputs, files, batch_size, name)


def from_json(
    path: Paths,
    schema: Any = None,
    *,
    extra: Extra = "reject",
    layout: Layout = "auto",
    follow: bool = False,
    batch_size: int | None = None,
    max_record_size: Size = MAX_RECORD_SIZE,
    storage_options: Options | None = None,
    connection: str | None = None,
    connect_timeout: Duration = "15s",
    list_every: Duration = "5s",
    name: str | None = None,
) -> Reader:
    """Read JSON Lines, or a document whose top-level array holds the records.

    `schema` is a dataclass or `msgspec.Struct` for typed records, or a dict of column types for
    tables. A record with a field that it lacks is rejected, unless `extra="ignore"`.
    `follow=True` and URLs are as for `from_file`.

    >>> import pathlib, sp
    >>> _ = pathlib.Path("in.json").write_text('[{"a": 1}, {"a": 1.5, "b": "007"}]')
    >>> sp.run(sp.read.from_json("in.json") | sp.write.to_variable("out")).variables["out"]
    [{'a': 1}, {'a': 1.5, 'b': '007'}]
    """
    values = JsonValues(schema, extra)
    files = Json(values, layout, byte_count(max_record_size, "max_record_size"))
    inputs = Inputs(path, storage_options, connection, connect_timeout, list_every)
    reader = (Follower if follow else BoundedReader)(inputs, files, batch_size, name)
    reader.field_types = values.field_types
    return reader


def from_csv(
    path: Paths,
    schema: Mapping[str, Any] | None = None,
    delimiter: str | None = None,
    *,
    header: bool = True,
    columns: Sequence[str] | None = None,
    null_values: Sequence[str] = (),
    escape_formulas: bool = True,
    encoding: str = "utf-8",
    skip_rows: int | None = None,
    keep_empty_rows: bool | None = None,
    totals_row: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    dayfirst: bool | None = None,
    follow: bool = False,
    infer_rows: int = 100,
    infer_wait: Duration = "5s",
    batch_size: int | None = None,
    max_record_size: Size = MAX_RECORD_SIZE,
    storage_options: Options | None = None,
    connection: str | None = None,
    connect_timeout: Duration = "15s",
    list_every: Duration = "5s",
    name: str | None = None,
) -> Reader:
    """Read CSV as tables. Columns that `schema` does not type are typed from all rows of all files.

    `NA` and the like are nulls among numbers, and `null_values` are nulls in text too. `columns`
    names the columns when `header=False`. `escape_formulas` undoes what `to_csv` does.

    The delimiter, UTF-16, a title above the header and the decimal mark are found where they are
    certain. Elsewhere the error names the option that settles it.

    A file's last row is passed over if it has a label such as Total and the sum of a column.
    `totals_row=True` passes over it whatever it holds, and `False` reads it as data.

    With `follow=True`, columns are typed from the first `infer_rows` rows, or
    those that come within `infer_wait`, and a later row that does not fit is rejected.
    """
    from sp.operators.files.csv_reader import BoundedCsv, Csv
    from sp.operators.files.following.csv_follower import CsvFollower
    from sp.operators.formats import csv_sums
    from sp.operators.formats.csv_tables import CsvTables

    tables = CsvTables(
        schema,
        delimiter,
        header,
        columns,
        null_values,
        escape_formulas,
        encoding=encoding,
        skip_rows=skip_rows,
        keep_empty_rows=keep_empty_rows,
        decimal=decimal,
        dayfirst=dayfirst,
    )
    if totals_row and follow:
        raise PipelineError("totals_row=True needs a last row, which follow=True never reaches")
    files = Csv(
        tables, byte_count(max_record_size, "max_record_size"), csv_sums.checked(totals_row)
    )
    inputs = Inputs(path, storage_options, connection, connect_timeout, list_every)
    if follow:
        wait = nanoseconds(infer_wait, "infer_wait")
        return CsvFollower(inputs, files, batch_size, name, infer_rows, wait)
    return BoundedCsv(inputs, files, batch_size, name)
