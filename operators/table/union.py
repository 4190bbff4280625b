"""`sp.table.union`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import polars as pl

from sp.context import Metadata, StepContext, without_offsets
from sp.errors import DataError, PipelineError
from sp.operators.boundedness import is_bounded
from sp.operators.joins.waiting import side_input
from sp.operators.table.base import TableStep, as_batches
from sp.operators.table.intake import Intake
from sp.operators.table.pages import Pages
from sp.operators.table.schemas import conformed, unified
from sp.operators.table.sending import SendsAtEnd
from sp.operators.table.spool import Spool
from sp.operators.table.whole import follows_window
from sp.pipeline import Chainable, Operator, Pipeline
from sp.retrieval.methods import Retrievable


class Union(TableStep, Retrievable):
    kind = "table.union"
    merges_inputs = True

    def __init__(self, others: Sequence[Pipeline], by_position: bool, name: str | None) -> None:
        super().__init__(name=name)
        self.side_inputs, self._by_position = tuple(others), by_position
        self.others = "read" if by_position else "carried"

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        kind = _kind_for([upstream, *self.side_inputs])
        return upstream, self if kind is type(self) else kind(
            self.side_inputs, self._by_position, self.name
        )

    def outline(self, *empty: pl.DataFrame) -> pl.DataFrame:
        return next(self._stacked(list(map(Pages.of, empty))))

    def _stacked(self, inputs: Sequence[Pages]) -> Iterator[pl.DataFrame]:
        inputs = [each for each in inputs if each.schema] or inputs[:1]
        if self._by_position:
            inputs = [_renamed(each, list(inputs[0].schema)) for each in inputs]
        schema = reduce(unified, (each.schema for each in inputs))
        return (conformed(page, schema) for each in inputs for page in each)

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        sides = range(1, len(self.side_inputs) + 1)
        self._intakes = [self.intake, *(Intake(ctx, f"input {number}", ()) for number in sides)]

    def on_batch(self, data: Any, md: Metadata) -> None:
        self.on_side_batch(-1, data, md)


class InTurn(Union, SendsAtEnd):
    """Bounded inputs, one after another, in a schema that holds them all."""

    def shape(self) -> Mapping[str, Any]:
        return {"by": "position" if self._by_position else "name", "others": len(self.side_inputs)}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._spools = [Spool(ctx, f"input {number}") for number in range(len(self._intakes))]

    def on_side_batch(self, index: int, data: Any, md: Metadata) -> None:
        spool = self._spools[index + 1]
        before = spool.rows
        self._intakes[index + 1].each(data, md, spool.add)
        self.ctx.counts.held += spool.rows - before

    def on_end(self) -> None:
        super().on_end()
        is_first = "earlier columns" not in self.ctx.notes
        for spool, index in zip(self._spools, [None, *range(len(self.side_inputs))], strict=True):
            if is_first and not spool.schema:
                spool.add(pl.DataFrame(schema=self.ctx.planned_columns(index)))
        if any(spool.schema for spool in self._spools):
            self.start_sending()

    def all_results(self) -> Iterator[pl.DataFrame]:
        earlier = Pages.of(pl.DataFrame(schema=self.ctx.notes.get("earlier columns", [])))
        return self._stacked([earlier, *(spool.pages() for spool in self._spools)])

    def on_sent(self, rows: int) -> None:
        self.ctx.counts.held -= rows
        # A continued run may have no rows of some inputs.
        self.ctx.notes["earlier columns"] = next(self.all_results()).columns
        for spool in self._spools:
            spool.clear()

    def on_checkpoint(self) -> None:
        for spool in self._spools:
            spool.seal()

    def close(self) -> None:
        super().close()
        for spool in self._spools:
            spool.close()


class AsTheyCome(Union):
    """Endless inputs or windows. A batch has every column that any input has had so far."""

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        if self._by_position:
            raise PipelineError(
                f"{self!r} cannot go by position on windows or an endless input; give the "
                "columns the same names with sp.table.rename"
            )

    def on_side_batch(self, index: int, data: Any, md: Metadata) -> None:
        tables = self._intakes[index + 1].each(data, md, self._conformed)
        md = {**without_offsets(md), "via": (index + 1, *md.get("via", ())), "sparse": True}
        for batch in as_batches(tables, md):
            self.send(None, batch, md)

    def _conformed(self, table: pl.DataFrame) -> pl.DataFrame:
        known = self.ctx.notes.get("so far", pl.DataFrame()).schema
        table = conformed(table, unified(known, table.schema))
        self.ctx.notes["so far"] = pl.DataFrame(schema=table.schema)
        return table


def _renamed(pages: Pages, names: list[str]) -> Pages:
    if len(pages.schema) != len(names):
        raise DataError(
            f"a union by position needs as many columns in each input, and one has {names} and "
            f"another {list(pages.schema)}"
        )
    schema = dict(zip(names, pages.schema.values(), strict=True))

    def read() -> Iterator[pl.DataFrame]:
        return (pl.DataFrame(dict(zip(names, page, strict=True))) for page in pages)

    return Pages(read, schema, pages.rows, pages.size)


def _kind_for(inputs: Sequence[Pipeline]) -> type[Union]:
    waits = all(map(is_bounded, inputs)) and not all(map(follows_window, inputs))
    return InTurn if waits else AsTheyCome


def union(*others: Chainable, by_position: bool = False, name: str | None = None) -> Union:
    """The rows of each input in turn: `a | sp.table.union(b)` or `sp.table.union(a, b)`.

    A column that an input lacks is null in its rows. With `by_position`, the columns take the
    first input's names. Endless inputs are passed on as they come.

    >>> old = sp.read.from_iterable([{"a": 1}], name="old")
    >>> new = sp.read.from_iterable([{"b": "x", "a": 2}], name="new")
    >>> sp.run(sp.table.union(old, new) | sp.write.to_variable("out")).variables["out"].rows()
    [(1, None), (2, 'x')]
    """
    given = [p for each in others for p in (each if isinstance(each, list | tuple) else [each])]
    if not (inputs := [side_input("table.union", each) for each in given]):
        raise PipelineError("sp.table.union needs another input: first | sp.table.union(second)")
    return _kind_for(inputs)(inputs, by_position, name)
