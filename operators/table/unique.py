"""`sp.table.unique`."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import polars as pl

from sp.context import StepContext
from sp.errors import DataError
from sp.operators.options import check_choice
from sp.operators.table import pages
from sp.operators.table.base import Result, RowStep, TableStep
from sp.operators.table.choosing import Choice, Columns
from sp.operators.table.intake import pick
from sp.operators.table.key_text import key_text
from sp.operators.table.merging import Order, in_groups, in_order
from sp.operators.table.pages import Pages
from sp.operators.table.seen import Seen
from sp.operators.table.whole import WholeStep, follows_window
from sp.pipeline import Operator, Pipeline
from sp.protocols import Step

Keep = Literal["first", "last", False]


class UniqueStep(TableStep):
    kind = "unique"
    outputs = ("duplicates",)
    stateful = filters = True

    def __init__(self, choice: Choice, keep: Keep, name: str | None) -> None:
        super().__init__(name=name)
        self.choice, self.keep, self.uses, self.subject = choice, keep, choice.uses, str(choice)
        self.others = "carried" if choice.is_fixed else "read"

    def shape(self) -> Mapping[str, Any]:
        return {"columns": self.subject, "keep": self.keep}

    def outline(self, *empty: pl.DataFrame) -> Result:
        return {None: empty[0], "duplicates": empty[0]}

    def compared(self, table: pl.DataFrame) -> pl.DataFrame:
        names = self.choice.of(table.schema)
        if len(table) and not names and self.subject:
            raise DataError(f"none of the columns is {self.subject}, so all rows would be alike")
        return pick(table, names)

    def keys(self, compared: pl.DataFrame) -> pl.Series:
        text = key_text(compared.schema, self.choice.is_fixed)
        return compared.with_columns(text.alias("\0key"))["\0key"]


class FirstOfEach(UniqueStep, RowStep):
    keeps_order = True

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        if follows_window(upstream):
            return OneOfEach(self.choice, "first", self.name).placed_after(upstream)
        return upstream, self

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._seen = Seen(ctx)

    def transform(self, table: pl.DataFrame) -> Result:
        compared = self.compared(table)
        if compared.width == 1 and not compared.dtypes[0].is_nested():  # Fewer to make text of.
            firsts = compared.to_series().alias("").arg_unique()
            keys = self.keys(compared[firsts])
        else:
            keys = self.keys(compared)
            keys = keys.gather(firsts := keys.arg_unique())
        places = firsts.gather(self._seen.add(keys))
        return _parted(table, places, self.ctx.output("duplicates") is not None)

    def on_checkpoint(self) -> None:
        self._seen.save()


class OneOfEach(UniqueStep, WholeStep):
    def results(self, gathered: Pages) -> Iterator[Result]:
        winners = in_order(self._winners(gathered), [Order("place")])
        places, start = pl.Series(dtype=pl.Int64), 0
        for page in gathered:
            stop = start + len(page)
            while (not len(places) or places[-1] < stop) and (
                more := next(winners, None)
            ) is not None:
                places = pl.concat([places, more["place"]])
                yield page.clear()
            count = places.search_sorted(stop)
            yield _parted(page, places[:count] - start, True)
            places, start = places[count:], stop

    def _winners(self, gathered: Pages) -> Iterator[pl.DataFrame]:
        """Only keys and places are sorted, and a key at most once for each page."""
        for table in in_groups(self._candidates(gathered), ["hash"]):
            found = self._reduced(table)
            yield (found if self.keep else found.filter(rows=1)).select("place")

    def _candidates(self, gathered: Pages) -> Iterator[pl.DataFrame]:
        start = 0
        for page in pages.gulps(gathered, pages.WORK_BYTES // 4):
            places = pl.int_range(start, start := start + len(page), eager=True)
            table = pl.DataFrame({"key": self.keys(self.compared(page)), "place": places})
            reduced = self._reduced(table.with_columns(rows=pl.lit(1, pl.Int64)))
            yield reduced.with_columns(hash=pl.col("key").hash())  # It sorts faster than text.

    def _reduced(self, table: pl.DataFrame) -> pl.DataFrame:
        place = pl.max("place") if self.keep == "last" else pl.min("place")
        return table.group_by("key").agg(place, pl.sum("rows"))


def _parted(table: pl.DataFrame, places: pl.Series, with_duplicates: bool) -> Result:
    if len(places) == len(table):
        return {None: table, "duplicates": table.clear()}
    if not with_duplicates:
        return table[places]
    is_kept = pl.repeat(False, len(table), eager=True).scatter(places, True)
    return {None: table.filter(is_kept), "duplicates": table.filter(~is_kept)}


def unique(
    columns: Columns | None = None, *, keep: Keep = "first", name: str | None = None
) -> Step:
    """Keep one of the rows that are equal in `columns`, or in all. The rest go to `["duplicates"]`.

    Nulls are equal, and rows stay in their order. `keep="first"` streams. "last" needs all rows, as
    does `False`, which keeps only the rows that have no twin.

    >>> rows = sp.read.from_iterable([{"k": "a", "n": 1}, {"k": "a", "n": 2}, {"k": "b", "n": 3}])
    >>> sp.run(rows | sp.table.unique("k") | sp.write.to_variable("t")).variables["t"].rows()
    [('a', 1), ('b', 3)]
    """
    check_choice(keep, "keep", ("first", "last", False))
    choice = Choice("sp.table.unique", columns)
    return (FirstOfEach if keep == "first" else OneOfEach)(choice, keep, name)
