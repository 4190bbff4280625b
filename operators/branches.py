"""`union` and `split`."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from sp.context import Metadata
from sp.errors import PipelineError
from sp.pipeline import Chainable, Pipeline, Schema
from sp.protocols import Step
from sp.retrieval.methods import Retrievable
from sp.sharing import Feed, Sharing


class Split(Step):
    kind = "split"
    keeps_order = one_for_one = True

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        if None in inputs:
            return None
        import polars as pl

        from sp.tables.types import observed

        return reduce(observed, (pl.DataFrame(schema=each) for each in inputs), None)

    def needs(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        return wanted

    def sharing(self, feed: Feed) -> Sharing | str:
        return Sharing(keeps_fields=True)

    def on_batch(self, data: Any, md: Metadata) -> None:
        self.ctx.emit(data, md)


class Union(Split, Retrievable):
    kind = "union"
    merges_inputs = True
    one_for_one = False

    def __init__(self, others: tuple[Chainable, ...], name: str | None) -> None:
        super().__init__(name=name)
        if not others:
            raise PipelineError("sp.union needs a pipeline to join: first | sp.union(second)")
        for other in others:
            if not (isinstance(other, Chainable) and other.as_pipeline.operator.gives_output):
                raise PipelineError(f"sp.union takes pipelines that have no writer, not {other!r}")
        self.side_inputs: tuple[Pipeline, ...] = tuple(other.as_pipeline for other in others)

    def needs(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        return None  # One input may lack a column, and the message about that lists the others.

    def on_batch(self, data: Any, md: Metadata) -> None:
        self.on_side_batch(-1, data, md)

    def on_side_batch(self, index: int, data: Any, md: Metadata) -> None:
        # Two ways from one reader each keep its order, but not together.
        self.ctx.emit(data, {**md, "via": (index + 1, *md.get("via", ()))})


def union(*others: Chainable, name: str | None = None) -> Union:
    """Pass on the batches of several pipelines as they come: `a | sp.union(b)` or `sp.union(a, b)`.

    Each partition keeps its order; the order between them is not defined.
    """
    return Union(others, name)


def split(*, name: str | None = None) -> Split:
    """Mark a fan-out. Using any pipeline twice does the same."""
    return Split(name=name)
