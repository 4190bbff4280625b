"""The step before `to_excel`, which keeps every sheet's rows until the input ends.

A workbook cannot be added to, and only a step has state that outlives a commit.
"""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from sp.context import Metadata, StepContext
from sp.errors import ConnectorError, PipelineError
from sp.operators.excel import limits, looks
from sp.operators.excel.foresight import header_of
from sp.operators.files.outlet import Outlet
from sp.operators.table.intake import Intake
from sp.operators.table.pages import Pages
from sp.operators.table.spool import Spool
from sp.pipeline import Operator, Pipeline
from sp.protocols import Step
from sp.suggestions import nearest


class Sheets(Step):
    kind = "sheets"
    stateful = own_partition = True
    _spools: Sequence[Spool] = ()
    _upstream: Pipeline

    def __init__(
        self,
        outlet: Outlet,
        names: list[str],
        sides: tuple[Pipeline, ...],
        formats: Mapping[str, str],
        name: str | None,
    ) -> None:
        super().__init__(name=name)
        self._outlet, self.subject = outlet, outlet.subject
        self._names, self.side_inputs, self._formats = names, sides, formats
        self._options = [names, formats]

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        placed = copy.copy(self)
        placed._upstream = upstream
        return upstream, placed

    def for_scenario(self, scenario: str) -> Operator:
        (step := copy.copy(self))._outlet = self._outlet.for_scenario(scenario)
        step.subject = step._outlet.subject
        return step

    def shape(self) -> Mapping[str, Any]:
        return {"sheets": sorted(self._names)}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        if not all(map(ctx.side_is_bounded, [None, *range(len(self._names) - 1)])):
            raise PipelineError(
                f"{self.subject} can only be written whole, and its input never ends; write CSV or "
                "Parquet, and make the workbook from that in a run of its own"
            )
        self._intakes = [Intake(ctx, f"sheet {name}", ()) for name in self._names]
        self._spools = [Spool(ctx, f"sheet {name}") for name in self._names]

    def on_batch(self, data: Any, md: Metadata) -> None:
        self.on_side_batch(-1, data, md)

    def on_side_batch(self, index: int, data: Any, md: Metadata) -> None:
        self._intakes[index + 1].each(data, md, partial(self._gather, index + 1))

    def _gather(self, number: int, table: pl.DataFrame) -> None:
        spool = self._spools[number]
        spool.add(limits.fitted(table))
        self.ctx.notes.pop("written", None)
        if spool.rows > limits.MOST_ROWS or len(spool.schema) > limits.MOST_COLUMNS:
            self._refuse(
                f"the sheet {self._names[number]!r} would have more than Excel's "
                f"{limits.MOST_ROWS:,} rows under a header, or {limits.MOST_COLUMNS:,} columns; "
                "summarize them, split them over sheets, or write CSV"
            )

    def _refuse(self, reason: str) -> None:
        self.ctx.halt(ConnectorError(f"cannot write {self.subject}: {reason}"))

    def on_checkpoint(self) -> None:
        for spool in self._spools:
            spool.seal()

    def on_end(self) -> None:
        """All is sent in one go, so no commit comes between the pages of a workbook."""
        if self.ctx.is_cut_short:
            return
        if self.ctx.notes.get("written") == self._options and self.ctx.insist(
            self._outlet.is_taken
        ):
            return
        known = [name for spool in self._spools for name in spool.schema]
        is_complete = all(spool.schema for spool in self._spools)
        if is_complete and (wrong := [name for name in self._formats if name not in known]):
            self._refuse(f"formats= has no column {wrong[0]!r}{nearest(wrong[0], known)}")
        sources = self._upstream, *self.side_inputs
        for name, spool, source in zip(self._names, self._spools, sources, strict=True):
            pages = spool.pages() if spool.schema else Pages.of(header_of(source))
            shown = looks.of_columns(pages, self._formats)
            for page in pages:
                md = {"partition": self.ctx.name, "offset": None, "sheet": name, "looks": shown}
                self.ctx.emit(page, md)
        self.ctx.emit(pl.DataFrame(), {"partition": self.ctx.name, "offset": None})
        self.ctx.notes["written"] = self._options

    def close(self) -> None:
        for spool in self._spools:
            spool.close()
