"""`from_excel`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from sp.errors import PipelineError, import_extra
from sp.operators.files.inputs import Inputs
from sp.operators.files.paths import Paths
from sp.operators.options import check_batch_size, check_choice
from sp.protocols import Reader
from sp.stores import Options
from sp.units import Duration, Size, byte_count


def from_excel(
    path: Paths,
    sheet: str | int | Sequence[str | int] | None = None,
    *,
    schema: Mapping[str, Any] | None = None,
    cells: str | None = None,
    skip_rows: int | None = None,
    header: bool = True,
    columns: Sequence[str] | None = None,
    null_values: Sequence[str] = (),
    decimal: Literal[".", ","] | None = None,
    dayfirst: bool | None = None,
    merged: Literal["repeat", "first"] | None = None,
    follow: bool = False,
    batch_size: int | None = None,
    max_size: Size = "256MB",
    storage_options: Options | None = None,
    connection: str | None = None,
    connect_timeout: Duration = "15s",
    list_every: Duration = "5s",
    name: str | None = None,
) -> Reader:
    """Read a sheet of an `.xlsx` workbook, or of each of a glob or list, as tables.

    `sheet` is a name, a position from 0, a list of those, or `"*"` for all that are visible.
    `cells` is the table's range, as `"B3:F20"`. `max_size` bounds what a workbook unpacks to.
    `merged` says whether a cell that spans rows has its value in each, or only in the first.
    With `follow=True` the input never ends: each new workbook is read once it is whole.
    The other options are those of `from_csv`.

    >>> import sp
    >>> run = sp.run(sp.read.from_iterable([{"zip": "00501"}]) | sp.write.to_excel("zips.xlsx"))
    >>> run = sp.run(sp.read.from_excel("zips.xlsx") | sp.write.to_variable("out"))
    >>> run.variables["out"].rows()
    [('00501',)]
    """
    import_extra("openpyxl", "excel")
    from sp.operators.excel.bounded import ExcelReader
    from sp.operators.excel.follower import ExcelFollower
    from sp.operators.excel.sheet import Layout
    from sp.operators.formats import spellings
    from sp.operators.formats.columns import declared_for_text

    wanted = [] if sheet is None else list(sheet) if isinstance(sheet, list | tuple) else [sheet]
    if sheet is not None and not (wanted and {str, int}.issuperset(map(type, wanted))):
        raise PipelineError(f'sheet={sheet!r} must be a name, a position, a list of those, or "*"')
    check_choice(merged, "merged", ("repeat", "first", None))
    check_batch_size(batch_size)
    spellings.check_options(decimal, dayfirst)
    reader = (ExcelFollower if follow else ExcelReader)(name=name)
    reader.inputs = Inputs(path, storage_options, connection, connect_timeout, list_every)
    reader.wanted = wanted
    reader.subject = ", ".join([reader.inputs.subject, *map(str, wanted), *filter(None, [cells])])
    reader.types, names = declared_for_text(schema, header, columns)
    nulls = frozenset([null_values] if isinstance(null_values, str) else null_values)
    reader.layout = Layout(
        *Layout.bounds(cells, skip_rows), names, reader.types, nulls, merged, decimal
    )
    reader.dayfirst, reader.batch_size = dayfirst, batch_size
    reader.max_size = byte_count(max_size, "max_size")
    return reader
