"""One batch's partial aggregates."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import count
from typing import Any

import polars as pl

from sp.context import Metadata, StepContext
from sp.errors import DataError
from sp.operators import fields
from sp.operators.partials import Partial
from sp.operators.sql.aggregation import Aggregation


def group_rows(
    ctx: StepContext,
    aggregation: Aggregation,
    rows: Any,
    md: Metadata,
    keys: Sequence[Hashable],
    times: Sequence[int] = (),
) -> Iterator[tuple[Any, Partial]]:
    """Keys and their partials, in the order first seen. A key may come more than once.

    Rows that cannot be aggregated are rejected.
    """
    numbers: defaultdict[Hashable, int] = defaultdict(count().__next__)
    numbered, first = list(map(numbers.__getitem__, keys)), ctx.notes.get("rows", 0)
    ctx.notes["rows"] = first + len(keys)
    known = list(numbers)

    def groups(start: int, stop: int) -> list[tuple[Any, Partial]]:
        inputs = aggregation.inputs.inputs(rows[start:stop])
        table = pl.DataFrame(aggregation.evaluate(inputs, stop - start, ctx.notes)).with_columns(
            key=pl.Series(numbered[start:stop]),
            time=pl.Series(times[start:stop], dtype=pl.Int64) if times else 0,
            row=pl.int_range(first + start, first + stop),
        )
        grouped, partials = aggregation.partials(table, ["key"])
        return list(zip(map(known.__getitem__, grouped["key"]), partials, strict=True))

    def reject(index: int, error: DataError) -> None:
        ctx.reject(str(error), rows, md, index)

    for part in fields.in_parts(groups, 0, len(keys), reject) if keys else ():
        yield from part
