"""`sp.stats.describe`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import polars as pl

from sp.context import ABSENT, Metadata, StepContext
from sp.errors import DataError, PipelineError
from sp.operators.fields import in_parts
from sp.operators.functions.keys import Key
from sp.operators.partials import Partial, absorb
from sp.operators.sql.aggregation import Aggregation
from sp.operators.sql.grouping import group_rows
from sp.operators.time.intake import key_names
from sp.operators.time.keyed import KeyedStep
from sp.operators.time.timing import optional_duration
from sp.operators.windows.totals import key_columns
from sp.sharing import Feed, Sharing
from sp.suggestions import nearest
from sp.tables.widening import Widening
from sp.units import Duration

Statistic = str | tuple[str, Sequence[float]]
Groups = Iterable[tuple[Hashable, Partial]]
_STATISTICS = {
    "minimum": "min({0})",
    "maximum": "max({0})",
    "range": "max({0}) - min({0})",
    "length": "count(*)",
    "total": "sum({0})",
    "average": "avg({0})",
    "numDistinct": "count(DISTINCT {0})",
    "numNull": "count(*) - count({0})",
    "numInfinity": "count(*) FILTER (WHERE isinf({0}))",
    "median": "median({0})",
    "frequency": "histogram({0})",
    "mode": "mode({0})",
    "sampleVar": "var_samp({0})",
    "sampleStd": "stddev_samp({0})",
    "populationVar": "var_pop({0})",
    "populationStd": "stddev_pop({0})",
    "standardError": "stddev_samp({0}) / sqrt(count({0}))",
    "skew": "skew_pop({0})",
}
_USUAL = ("length", "numNull", "minimum", "maximum", "average", "sampleStd")


class Describe(KeyedStep):
    kind = "stats.describe"
    outputs = ("rejected",)
    needs_all_rows = True

    def __init__(
        self, agg: dict[str, str], key: Key | None, ttl: int | None, name: str | None
    ) -> None:
        super().__init__(key, None, name)
        self._names, self._aggregation, self._ttl = list(agg), Aggregation.of(agg, None), ttl
        self.paths = self._aggregation.inputs.paths
        self.subject = ", ".join(str(name) for (name,) in self.paths)

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "stats": self._aggregation.shape()}

    def sharing(self, feed: Feed) -> Sharing | str:
        return "it answers each batch as a whole"

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._totals = ctx.slots("totals", ttl=self._ttl)
        #: By the key and start of a window that comes in parts, the totals of each key in it.
        self._windows = ctx.slots("windows", ttl=self._ttl)
        self._arguments, self._results = (Widening(ctx.notes, s) for s in ("arguments", "results"))

    def on_batch(self, data: Any, md: Metadata) -> None:
        rows = self.intake.read(data, md)
        groups = group_rows(
            self.ctx, self._aggregation, rows.data, rows.md, rows.keys, self._arguments
        )
        if "window" in md:
            self._send(self._of_window(groups, md), rows.md, None)
            return
        # The rows before a field's first float are reported apart, as in a batch of their own.
        for _, part in groupby(groups, lambda _: len(self._arguments.floats)):
            self._send(self._so_far(part), rows.md, self._results)

    def _send(
        self, found: dict[Hashable, Partial], md: Metadata, widening: Widening | None
    ) -> None:
        keys, finished = list(found), list(map(self._aggregation.finish, found.values()))

        def table(start: int, stop: int) -> pl.DataFrame:
            results = self._aggregation.results(finished[start:stop], [], widening)
            named = map(pl.Series.alias, results, self._names)
            return pl.DataFrame([*key_columns(key_names(self.key), keys[start:stop]), *named])

        def reject(index: int, error: DataError) -> None:
            self.ctx.reject(str(error), [{"key": keys[index], "partial": finished[index]}], md, 0)

        for each in in_parts(table, 0, len(keys), reject) if keys else ():
            self.ctx.emit(each, dict(md))

    def _so_far(self, groups: Groups) -> dict[Hashable, Partial]:
        found = {}
        for key, partial in groups:
            found[key] = self._added(self._totals.get(key), partial)
            self._totals.set(key, found[key])
        return found

    def _of_window(self, groups: Groups, md: Metadata) -> dict[Hashable, Partial]:
        """The close gives all of the window's keys, even if it has no rows of its own."""
        window = md.get("key"), md["window"]
        totals = {} if (before := self._windows.take(window)) is ABSENT else before
        found = {}
        for key, partial in groups:
            found[key] = totals[key] = self._added(totals.get(key), partial)
        if not md.get("partial"):
            return totals
        self._windows.set(window, totals)
        return found

    def _added(self, before: Partial | None, more: Partial) -> Partial:
        return absorb(self._aggregation.merge, before, more) if before else more


def describe(
    fields: str | Sequence[str],
    stats: Statistic | Sequence[Statistic] = _USUAL,
    *,
    key: Key | None = None,
    ttl: Duration | None = None,
    name: str | None = None,
) -> Describe:
    """On each batch, emit a table of each of its keys' statistics so far, or those of its window.

    A column is named `<statistic>_<field>`.

    >>> numbers = sp.read.from_iterable([1, 5, 3], batch_size=2)
    >>> so_far = numbers | sp.stats.describe("value", "median")
    >>> sp.run(so_far | sp.write.to_variable("out")).variables["out"]["median_value"].to_list()
    [3.0, 3.0]
    """
    is_one = isinstance(stats, str) or (len(stats) == 2 and stats[0] == "percentiles")
    wanted: Any = [stats] if is_one else stats
    agg = {
        f"{label}_{field}": template.format('"' + field.replace('"', '""') + '"')
        for statistic in wanted
        for label, template in _templates(statistic)
        for field in ([fields] if isinstance(fields, str) else fields)
    }
    return Describe(agg, key, optional_duration(ttl, "ttl"), name)


def _templates(statistic: Any) -> list[tuple[str, str]]:
    if statistic == "quartiles":
        return [(f"quartile{n}", f"quantile({{0}}, {n / 4})") for n in (1, 2, 3)]
    if (
        isinstance(statistic, tuple | list)
        and len(statistic) == 2
        and statistic[0] == "percentiles"
    ):
        return [
            (f"percentile{share * 100:g}", f"quantile({{0}}, {float(share)})")
            for share in statistic[1]
        ]
    if not isinstance(statistic, str) or statistic not in _STATISTICS:
        advice = nearest(str(statistic), [*_STATISTICS, "quartiles"])
        raise PipelineError(
            f"there is no statistic {statistic!r}"
            + (advice or '; percentiles are given as ("percentiles", [0.5, 0.99])')
        )
    return [(statistic, _STATISTICS[statistic])]
