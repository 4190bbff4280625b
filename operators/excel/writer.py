"""`to_excel`."""

import os
import re
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any

from sp.context import Metadata, WriterContext
from sp.errors import ConnectorError, PipelineError, import_extra
from sp.operators.files import overlap
from sp.operators.files.outlet import Outlet
from sp.operators.files.outputs import WholeFile
from sp.operators.files.paths import Path, explained
from sp.operators.files.writer import FileWriter, OutletWriter
from sp.pipeline import Chainable, Pipeline
from sp.stores import Options
from sp.units import Duration

if TYPE_CHECKING:
    from sp.operators.excel.report import Report

_BLOCK = 1 << 20
_is_sheet_name = re.compile(r"(?!'|(?i:history)\Z)[^][:*?/\\\x00-\x1f]{1,31}(?<!')").fullmatch


def to_excel(
    path: Path,
    sheet: str | Mapping[str, Chainable] = "Sheet1",
    *,
    formats: Mapping[str, str] | None = None,
    storage_options: Options | None = None,
    connection: str | None = None,
    connect_timeout: Duration = "15s",
    name: str | None = None,
) -> Pipeline:
    """Write a bounded input as a formatted `.xlsx` workbook, which appears whole at the end.

    `sheet` is the sheet's name. For several, give a dict of names and pipelines and put nothing
    before the writer. `formats` gives columns Excel's number formats, such as `"0.0%"`.
    A value that Excel would change fails its row, and text never becomes a formula.

    >>> import sp
    >>> sales = sp.read.from_iterable([{"shop": "a", "share": 0.25}], name="sales")
    >>> notes = sp.read.from_iterable([{"note": "=1+1"}], name="notes")
    >>> sheets = {"Sales": sales, "Notes": notes}
    >>> run = sp.run(sp.write.to_excel("report.xlsx", sheets, formats={"share": "0%"}))
    """
    import_extra("xlsxwriter", "excel")
    from sp.operators.excel.gathering import Sheets

    outlet = Outlet(path, storage_options, connection, connect_timeout)
    writer = ExcelWriter(outlet, name)
    names = list(sheet) if isinstance(sheet, Mapping) else [sheet]
    _check(names, formats or {})
    inputs = list(sheet.values()) if isinstance(sheet, Mapping) else []
    if not all(isinstance(each, Chainable) for each in inputs):
        raise PipelineError("each sheet takes a pipeline, such as sp.read.from_iterable(table)")
    sides = tuple(each.as_pipeline for each in inputs[1:])
    sheets = Sheets(outlet, names, sides, dict(formats or {}), name and f"sheets of {name}")
    sheets.per_scenario = writer.per_scenario
    return (inputs[0] | sheets if inputs else sheets) | writer


def _check(names: list[str], formats: Mapping[str, str]) -> None:
    is_valid = all(isinstance(name, str) and _is_sheet_name(name) for name in names)
    if not (names and is_valid and len(set(map(str.lower, names))) == len(names)):
        raise PipelineError(
            f"Excel takes no sheets named {names}: each needs its own name, of 1 to 31 characters, "
            "none of which is one of []:*?/\\"
        )
    if not (isinstance(formats, Mapping) and all(isinstance(f, str) for f in formats.values())):
        raise PipelineError(f'formats={formats!r} must be a dict such as {{"share": "0.0%"}}')


class ExcelWriter(OutletWriter):
    """It gets all the pages of all sheets in one go, and then a batch that is of no sheet."""

    kind = "to_excel"
    _report: "Report | None" = None

    def __init__(self, outlet: Outlet, name: str | None) -> None:
        super().__init__(name=name)
        if not outlet.subject.lower().endswith(".xlsx"):
            raise PipelineError(f"{outlet.subject}: the name of a workbook must end in .xlsx")
        self._aim_at(outlet)

    def open(self, ctx: WriterContext) -> None:
        super().open(ctx)
        self._target = self._outlet.target(ctx)
        overlap.claim_output(self, ctx.identity, self._target.place)

    def recover(self, token: Any) -> None:
        (target := self._target).reach()
        with explained("write", target.name):
            os.makedirs(target.folder, exist_ok=True)
        places = [target.folder, *[target.path] * target.exists()]
        if target.is_folder() or not all(os.access(each, os.W_OK) for each in places):
            raise ConnectorError(f"cannot write {target.name}: it is a folder, or read-only")

    def write(self, data: Any, md: Metadata) -> None:
        from sp.operators.excel.report import Report

        with explained("write", self.subject):
            self._report = self._report or Report()
            if "sheet" in md:
                self._report.add(md["sheet"], md["looks"], data)
                return
            with closing(self._report), open(self._report.finish(), "rb") as file:
                while block := file.read(_BLOCK):
                    self.ctx.pending.append(block)

    def prepare(self, checkpoint: int) -> Any:
        return self.ctx.pending.size or None

    def publish(self, token: Any) -> None:
        plain = FileWriter(self._outlet, None, None, None)
        with (
            explained("write", self.subject),
            closing(WholeFile(self._target, plain, None)) as output,
            open(self.ctx.pending.path, "rb") as file,
        ):
            while block := file.read(_BLOCK):
                output.write(block)
            output.ended = True
            output.publish(output.prepare())

    def close(self) -> None:
        overlap.release(self)
        self._target.close()
        if self._report:
            self._report.close()
