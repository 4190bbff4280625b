"""`sp.filter` with a SQL condition."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import polars as pl

from sp import batches
from sp.context import Metadata, StepContext
from sp.errors import DataError, PipelineError
from sp.operators import fields
from sp.operators.functions.filters import route
from sp.operators.sql.parser import Values, parse_expression
from sp.operators.sql.program import Program
from sp.operators.sql.tree import Call, Tree, optional_paths
from sp.operators.sql.typed import family
from sp.pipeline import Schema
from sp.protocols import Step
from sp.sharing import Feed, Sharing
from sp.tables.widening import Widening


class Evaluator:
    """Runs a program on batches. A row that it cannot be run on fails alone."""

    def __init__(
        self, ctx: StepContext, program: Program, spelling: fields.Spelling, scope: str
    ) -> None:
        self._widening = Widening.of_step(ctx, scope)
        self._ctx, self._program, self._spelling = ctx, program, spelling

    def run(self, data: Any, md: Metadata, tests: int) -> list[tuple[list[int], list[pl.Series]]]:
        """For runs of rows, their places and results. The first `tests` must be conditions."""
        rows = fields.tidy(data)
        failures = self._spelling.objections(rows, md) if len(rows) else {}
        places: Any = (
            [at for at in range(len(rows)) if at not in failures] if failures else range(len(rows))
        )
        usable = batches.take(rows, places) if failures else rows

        def attempt(start: int, stop: int) -> tuple[list[int], list[pl.Series]]:
            inputs = self._program.inputs(usable[start:stop], self._widening)
            results = self._program.run(inputs, stop - start)
            for tree, series in zip(self._program.trees[:tests], results, strict=False):
                check_condition(tree, series)
            return places[start:stop], results

        def fail(index: int, error: DataError) -> None:
            failures[places[index]] = error

        found = list(fields.in_parts(attempt, 0, len(places), fail)) if places else []
        for index in sorted(failures):
            self._ctx.fail(failures[index], data, md, index)
        return found


def check_condition(tree: Tree, series: pl.Series) -> None:
    if series.dtype not in (pl.Boolean, pl.Null):
        raise DataError(f"{tree} is {family(series.dtype)}, not a condition")


def _conjuncts(tree: Tree) -> list[Tree]:
    if isinstance(tree, Call) and tree.name == "and":
        return [part for argument in tree.arguments for part in _conjuncts(argument)]
    return [tree]


class Condition(Step):
    kind = "filter"
    outputs = ("rejected",)
    keeps_order = True

    def __init__(self, text: str, values: Values, name: str | None) -> None:
        super().__init__(name=name)
        self._program, self.subject = Program([parse_expression(text, values)]), text

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        if (schema := inputs[0]) is not None:
            program = self._program
            empty = fields.outline(self, schema, program.paths, optional_paths(program.trees))
            try:
                check_condition(program.trees[0], program.run(program.inputs(empty, None), 0)[0])
            except DataError as error:
                raise PipelineError(f"{self!r}: {error}") from None
        return schema

    def needs(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        used = fields.columns_of(self._program.paths)
        return None if wanted is None or used is None else wanted | used

    def drops(self, known: pl.DataFrame, schema: Schema) -> bool | None:
        """`AND` stops at its first false operand, so those after that one may be anything."""
        empty, has_null = pl.DataFrame(schema=schema), False
        if any(fields.why_missing(empty, 0, path) for path in self._program.paths):
            return None
        for part in self._parts:
            try:
                if all(path[0] in known for path in part.paths):
                    if (passes := part.run(part.inputs(known, None), 1)[0][0]) is False:
                        return True
                    has_null |= passes is None
                elif not part.cannot_fail(tuple(s.dtype for s in part.inputs(empty, None))):
                    return None
            except DataError:
                return None
        return has_null

    @cached_property
    def _parts(self) -> list[Program]:
        return [Program([tree]) for tree in _conjuncts(self._program.trees[0])]

    def sharing(self, feed: Feed) -> Sharing | str:
        return Sharing(keeps_fields=True)

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        trees, paths = self._program.trees, self._program.paths
        self._spelling = fields.Spelling(ctx, "fields", paths, optional_paths(trees))
        self.evaluator = Evaluator(ctx, self._program, self._spelling, "where")

    def on_batch(self, data: Any, md: Metadata) -> None:
        parts = self.evaluator.run(data, md, 1)
        if isinstance(data, pl.DataFrame) and len(parts) == 1 and len(parts[0][0]) == len(data):
            self._route_table(data, md, parts[0][1][0].cast(pl.Boolean).fill_null(False))
            return
        places = [at for run, _ in parts for at in run]
        route(self, data, md, places, [passes for _, (mask,) in parts for passes in mask.to_list()])

    def _route_table(self, table: pl.DataFrame, md: Metadata, mask: pl.Series) -> None:
        passed = table.filter(mask)
        self.ctx.counts.filtered += len(table) - len(passed)
        if len(passed) < len(table) and (rejected := self.ctx.output("rejected")):
            rejected(table.filter(~mask), dict(md))
        if len(passed):
            self.ctx.emit(passed, md)

    def on_end(self) -> None:
        self._spelling.check_at_end()
