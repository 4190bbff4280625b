"""`sp.collect`."""

import sys
from collections.abc import Iterable
from typing import Any, Literal, Unpack

import polars as pl

from sp.context import Metadata
from sp.operators.functions.base import Function, Options
from sp.operators.functions.batch import Map
from sp.operators.table.pages import Pages
from sp.operators.table.whole import WholeStep
from sp.pipeline import Pipeline
from sp.sharing import Feed, Sharing
from sp.tables.formats import converter


class Gather(WholeStep):
    """Emits all its rows as one batch."""

    kind = "collect.input"

    def __init__(self, format: str, subject: str, name: str | None) -> None:
        super().__init__(name=name)
        self._convert, self.subject = converter(format), subject

    def results(self, gathered: Pages) -> Iterable[pl.DataFrame]:
        return [gathered.whole()]

    def on_resume(self) -> None:
        """The table is not cut up, and is sent even if it is empty."""
        if sent := self.ctx.notes["sent"]:
            self.on_sent(sent[None])
            return
        sent[None] = len(table := self._spool.pages().whole())
        self.send(None, table, {"partition": self.ctx.name, "offset": None})
        self.ctx.call_again()

    def send(self, output: str | None, data: Any, md: Metadata) -> None:
        super().send(output, self._convert(data), md)


class Collect(Map):
    kind = "collect"

    def sharing(self, feed: Feed) -> Sharing | str:
        return "it needs all rows"

    def bound(self, *offered: str, wait: bool = True) -> Function:
        call = super().bound(*offered, wait=wait)
        return lambda *arguments: _as_batch(call(*arguments))


def _as_batch(result: Any) -> Any:
    """A script may end in a plan or a single column, each of which stands for a table."""
    if isinstance(result, pl.LazyFrame):
        return result.collect()
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(result, pandas.Series):
        return result.to_frame("value" if result.name is None else result.name)
    return result


def collect(
    function: Function,
    *,
    format: Literal["polars", "pandas", "arrow", "records"] = "polars",
    **options: Unpack[Options],
) -> Pipeline:
    """As `sp.map`, but `function` gets the whole of a bounded input, or of each window.

    >>> numbers = sp.read.from_iterable([{"n": 3}, {"n": 1}, {"n": 5}], batch_size=1)
    >>> spread = sp.collect(lambda table: table["n"].max() - table["n"].min())
    >>> sp.run(numbers | spread | sp.write.to_variable("out")).variables["out"]
    [4]
    """
    call, name = Collect(function, options), options.get("name")
    return Gather(format, call.subject, name and f"{name}.input") | call
