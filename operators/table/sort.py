"""`sp.table.sort`."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import polars as pl

from sp.errors import PipelineError
from sp.operators.options import check_choice
from sp.operators.table.base import in_given_order
from sp.operators.table.merging import Order, in_order
from sp.operators.table.pages import Pages
from sp.operators.table.whole import WholeStep
from sp.protocols import Step


class Sort(WholeStep):
    kind = "sort"
    others = "carried"

    def __init__(self, order: list[Order], name: str | None) -> None:
        super().__init__(name=name)
        self._order, self.uses = order, [(each.column,) for each in order]
        self.subject = ", ".join(each.column for each in order)

    def shape(self) -> Mapping[str, Any]:
        return {"order": list(map(list, self._order))}

    def results(self, gathered: Pages) -> Iterable[pl.DataFrame]:
        return in_order(gathered, self._order)


def sort(
    by: str | Iterable[str],
    *,
    descending: bool | Iterable[bool] = False,
    nulls: Literal["first", "last"] = "last",
    name: str | None = None,
) -> Step:
    """Order all rows by these columns. Rows that tie keep their order.

    `descending` is for all of the columns, or a list with one for each.

    >>> rows = sp.read.from_iterable([{"n": 2}, {"n": None}, {"n": 3}])
    >>> ordered = rows | sp.table.sort("n", descending=True)
    >>> sp.run(ordered | sp.write.to_variable("out")).variables["out"]["n"].to_list()
    [3, 2, None]
    """
    columns = in_given_order(by, "by")
    each = list(descending) if isinstance(descending, Iterable) else [descending] * len(columns)
    if not columns:
        raise PipelineError("sp.table.sort needs a column to sort by")
    if len(each) != len(columns) or not all(isinstance(flag, bool) for flag in each):
        raise PipelineError(f"descending= must be True or False, or one for each of {columns}")
    check_choice(nulls, "nulls", ("first", "last"))
    order = [Order(c, each[columns.index(c)], nulls == "last") for c in dict.fromkeys(columns)]
    return Sort(order, name)
