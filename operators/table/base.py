"""What every table operator shares, and those that need only the rows at hand."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, Literal

import polars as pl

from sp import batches, tables
from sp.context import Metadata, StepContext, without_offsets
from sp.errors import DataError, PipelineError
from sp.operators import fields
from sp.operators.options import names_of
from sp.operators.table.intake import POLARS_ERRORS, Intake, as_data_error, with_nulls
from sp.operators.table.late_types import LateTypes
from sp.operators.table.lookahead import Lookahead
from sp.pipeline import Schema
from sp.protocols import Step
from sp.sharing import Feed, Sharing

#: A table for the main output, or one for each of some outputs, where `None` is the main one.
Result = pl.DataFrame | Mapping[str | None, pl.DataFrame]


class TableStep(Step):
    #: The columns that the options name. Each must be in the input, unless it is `optional`.
    uses: Sequence[fields.Path] = ()
    optional: Collection[fields.Path] = ()
    #: More columns to read, which the input is not expected to have.
    looks_for: Sequence[str] = ()
    #: What becomes of the other columns. "read" ones may change the result, or are renamed.
    others: Literal["dropped", "carried", "read"] = "read"
    #: Whether rows that do not reach the main output count as filtered.
    filters = False

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self.intake = Intake(ctx, "input", self.uses, self.optional)
        self.intake.takes_only_used = self.others == "dropped"
        self.intake.looks_for = self.looks_for

    def on_end(self) -> None:
        self.intake.check_at_end()

    def send(self, output: str | None, data: Any, md: Metadata) -> None:
        if emit := self.ctx.output(output) if output else self.ctx.emit:
            emit(data, dict(md))

    def needs(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        used = frozenset(str(path[0]) for path in self.uses).union(self.looks_for)
        if self.others == "dropped":
            return used
        return None if self.others == "read" or wanted is None else used | wanted

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        if any(schema is None for schema in inputs):
            return None
        main, *sides = (pl.DataFrame(schema=schema) for schema in inputs)
        try:
            result = self.outline(having(main, self.uses, self.optional), *sides)
        except (DataError, *POLARS_ERRORS) as error:
            raise PipelineError(f"{self!r}: {as_data_error(error)}") from None
        table = by_output(result).get(output) if result is not None else None
        return None if table is None else table.schema

    def outline(self, *empty: pl.DataFrame) -> Result | None:
        """The outputs for inputs with no rows, or `None` if the data decides their columns.

        It is called with no run, so it cannot use `ctx`.
        """
        raise NotImplementedError


class RowStep(TableStep):
    #: Whether the type of a column decides what becomes of its nulls. See `depend_on_types`.
    _types_decide = False
    _lookahead: Lookahead | None = None
    _late_types: LateTypes | None = None

    def depend_on_types(self) -> None:
        """Say that a null's type matters, so that a row's result may depend on later rows."""
        self._types_decide, self.one_for_one = True, False

    def sharing(self, feed: Feed) -> Sharing | str:
        if self.stateful or self._types_decide:
            return super().sharing(feed)
        return Sharing() if feed.is_typed() else "its columns depend on the rows before"

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        if self._types_decide:
            self._lookahead, self._late_types = Lookahead(ctx), LateTypes(ctx.notes, self.tried)

    def tried(self, table: pl.DataFrame) -> pl.DataFrame:
        """The main output for these rows alone, with no change to any state."""
        return by_output(self.transform(table))[None]

    def transform(self, table: pl.DataFrame) -> Result:
        """Must change no state before it is sure not to raise: see `Intake.each`."""
        raise NotImplementedError

    def outline(self, *empty: pl.DataFrame) -> Result | None:
        return self.transform(empty[0])

    def on_batch(self, data: Any, md: Metadata) -> None:
        for batch in self._lookahead.ready(data, md) if self._lookahead else [(data, md)]:
            self._pass_on(*batch)

    def on_end(self) -> None:
        for batch in self._lookahead.released() if self._lookahead else ():
            self._pass_on(*batch)
        super().on_end()

    def _pass_on(self, data: Any, md: Metadata) -> None:
        results = self.intake.each(data, md, self._counted)
        md = md if len(results) == 1 else without_offsets(md)
        md = {name: value for name, value in md.items() if name != "sparse"} | (
            {"sparse": True} if self.others != "dropped" and is_sparse(data, md) else {}
        )
        is_header = not batches.count(data)
        for output in (*self.outputs, None):
            parts = [r[output] for r in results if output in r and (is_header or len(r[output]))]
            for batch in as_batches(parts, md):
                self.send(output, batch, md)

    def _counted(self, table: pl.DataFrame) -> Mapping[str | None, pl.DataFrame]:
        if self._lookahead and self._late_types:
            result = by_output(
                self._late_types.checked(self._lookahead.typed(table), self.transform)
            )
        else:
            result = by_output(self.transform(table))
        if self.filters:
            self.ctx.counts.filtered += len(table) - len(result.get(None, ()))
        return result


def by_output(result: Result) -> Mapping[str | None, pl.DataFrame]:
    return {None: result} if isinstance(result, pl.DataFrame) else result


def as_batches(parts: Sequence[pl.DataFrame], md: Metadata) -> Iterable[Any]:
    """A window stays one batch. Any other is cut where its columns change."""
    if "window" in md:
        return [batches.join_losslessly(parts)] if parts else []
    return [pl.concat(run) for _, run in groupby(parts, lambda part: part.schema)]


def is_sparse(data: Any, md: Metadata) -> bool:
    """Whether a column that is missing now may still come, as a field of dicts may."""
    if tables.is_table(data):
        return bool(md.get("sparse"))
    return any(isinstance(row, Mapping) for row in fields.tidy(data)[:1])


def having(
    table: pl.DataFrame, paths: Iterable[fields.Path], optional: Collection[fields.Path] = ()
) -> pl.DataFrame:
    """The table with nulls for missing `optional` columns. Raises if any other is missing."""
    for path in paths:
        if path not in optional and (why := fields.why_missing(table, 0, path)):
            raise DataError(why)
    return with_nulls(table, {str(p[0]): pl.Null for p in optional if str(p[0]) not in table})


def names(given: str | Iterable[str] | None, option: str) -> list[str]:
    """An option that is one column's name or several, each taken once."""
    return list(dict.fromkeys(names_of(given, option, "column")))


def in_given_order(given: str | Iterable[str] | None, option: str) -> list[str]:
    """As `names`, where each one's place has a meaning. A name may come twice."""
    if isinstance(given, set | frozenset | Mapping):
        raise PipelineError(
            f"{option}= takes a name or a list of them, not a {type(given).__name__}"
        )
    return names_of(given, option, "column")
