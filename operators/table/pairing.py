"""What the steps share that put rows of a bounded right side beside those of the left."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Protocol

import polars as pl

from sp import batches
from sp.context import ABSENT, OWN, Metadata, StepContext, without_offsets
from sp.errors import DataError, PipelineError
from sp.operators import fields
from sp.operators.joins.origins import remembers_rows
from sp.operators.joins.waiting import side_input
from sp.operators.table import pages
from sp.operators.table.base import Result, TableStep, as_batches, having, is_sparse
from sp.operators.table.intake import pick
from sp.operators.table.joined import Layout, Settled
from sp.operators.table.matching import Pairs
from sp.operators.table.pages import Pages
from sp.operators.table.sending import Parts, unsent
from sp.operators.table.sides import Side
from sp.operators.table.spool import Spool
from sp.operators.table.whole import follows_window
from sp.pipeline import Chainable, Operator, Pipeline, Schema

HOWS = ("inner", "left", "right", "full", "outer")
#: In `WORK_BYTES`: the right side that is best kept in memory, and the most that ever is.
_FITS, _MOST = 4, 32
#: No output, but the places of the right rows that matched.
_MATCHED = "\0matched"
_ROUTES = (_MATCHED, "left", None)


class Matcher(Protocol):
    def pairs(self, left: Iterable[pl.DataFrame]) -> Iterator[Pairs]: ...


class Pairing(TableStep):
    """Left batches wait in a queue until the right side has ended. Each is then a job.

    A job with much to send is saved, and goes on between batches. The last job is the end of the
    input: the left rows that were set aside, if any, then the right rows without a match.
    """

    stateful = True
    loads_first = (0,)
    outputs: tuple[str, ...] = ("left", "right")
    others = "carried"
    #: Whether `spilled` can match a right side that is not in memory.
    spills = False
    _windowed = False

    def __init__(
        self, right: Chainable, keys: Sequence[str], how: str, layout: Layout, name: str | None
    ) -> None:
        """`keys` are the right columns to match by."""
        super().__init__(name=name)
        if not (isinstance(layout.suffix, str) and layout.suffix):
            raise PipelineError(f"suffix={layout.suffix!r} must be text that is not empty")
        self.side_inputs = (side_input(f"table.{self.kind}", right),)
        self._right_uses = list(dict.fromkeys([*keys, *(layout.columns or ())]))
        self._keeps_left, self._layout = how in ("left", "full", "outer"), layout
        self.waits_for_end = layout.keeps_right

    def matcher(self, right: pl.DataFrame) -> Matcher:
        raise NotImplementedError

    def spilled(self, left: Pages, right: Pages) -> Iterator[Pairs | None]:
        raise NotImplementedError

    def check(self, left: Schema, right: Schema) -> None:
        """Raise `DataError` if left keys of these types cannot be matched."""

    def kept(self, table: pl.DataFrame) -> pl.DataFrame:
        """Right rows as they are kept. If this raises `DataError`, a row fails alone."""
        return table if self._layout.columns is None else pick(table, self._right_uses)

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        if follows_window(upstream) == self._windowed:
            return upstream, self
        placed = copy.copy(self)
        placed._windowed = not self._windowed
        return upstream, placed

    def shape(self) -> Mapping[str, Any]:
        columns = self._layout.columns and self._right_uses
        return {"keeps": [self._keeps_left, self._layout.keeps_right], "columns": columns}

    def needs(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        """A left column that is not wanted may still be why a right one has the suffix."""
        found = set(wanted or ())
        for name in wanted or ():
            while name.endswith(self._layout.suffix):
                found.add(name := name.removesuffix(self._layout.suffix))
        return super().needs(None if wanted is None else frozenset(found))

    def outline(self, *empty: pl.DataFrame) -> Result | None:
        right = self.kept(having(empty[1], [(name,) for name in self._right_uses]))
        self.check(empty[0].schema, right.schema)
        return self._headers(empty[0], right)

    def _headers(self, left: pl.DataFrame, right: pl.DataFrame) -> dict[str | None, pl.DataFrame]:
        names = self._layout.names({}, left.columns, right.schema)
        pairs = self._layout.without_left(right, left.schema)._replace(left=left)
        return {None: self._layout.joined(pairs, names, right.schema), "left": left, "right": right}

    def only_looks_up(self, wired: Collection[str | None]) -> bool:
        gives_right = self._layout.keeps_right or "right" in wired
        return not (gives_right or remembers_rows(self.side_inputs[0]))

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        if not ctx.side_is_bounded(0):
            raise PipelineError(
                f"{self!r} needs all of its right side, which never ends; put the bounded input "
                "on the right, or for two streams use sp.join.lookup, sp.join.asof or "
                "sp.join.interval"
            )
        self._settled = Settled(ctx)
        self._right = Side(
            ctx, 0, self.side_inputs[0], self._right_uses, self.kept, self._settled.drop
        )
        self._waiting, self._aside = ctx.queues("waiting"), Spool(ctx, "set aside")
        #: A saved job's tables, or `None` for the last job, and their metadata.
        self._job = ctx.slots("job")
        self._sending: Parts | None = None
        self._matcher: Matcher | None = None
        self._loaded = False
        #: Every left column so far.
        self._left: dict[str, Any] = dict(ctx.notes.get("left", pl.DataFrame()).schema)

    def on_side_batch(self, index: int, data: Any, md: Metadata) -> None:
        self._matcher = None
        self._right.add(data, md)

    def on_side_end(self, index: int) -> None:
        self._right.on_end()
        can_spill = self.spills and self.ctx.side_is_bounded(None) and not self._windowed
        size = self._right.spool.size
        self._sets_aside = can_spill and size > _FITS * pages.WORK_BYTES
        if not can_spill and size > _MOST * pages.WORK_BYTES:
            raise DataError(
                f"this step keeps its right side in memory, up to {_MOST * pages.WORK_BYTES >> 20} "
                f"MB, and that has {size >> 20:,} MB; take less of it with columns=, or use "
                "sp.join.lookup, which keeps it on disk"
            )
        self._loaded, self._matcher = True, None
        self.ctx.call_again()

    def on_batch(self, data: Any, md: Metadata) -> None:
        if self._loaded and not (self._sending or self._waiting.has(OWN)):
            self._take(data, md)
        else:
            self._waiting.push(OWN, (fields.tidy(data), without_offsets(md)))
            self.ctx.counts.held += batches.count(data)

    def _take(self, data: Any, md: Metadata) -> None:
        sets_aside = self._sets_aside or bool(self._aside.rows)
        tables = self.intake.each(data, md, lambda table: self._admit(table, sets_aside))
        if sets_aside:
            return
        own = {name: value for name, value in without_offsets(md).items() if name != "sparse"}
        md = own | ({"sparse": True} if is_sparse(data, md) else {})
        sent: dict[str | None, int] = {}
        sending = unsent(self._results(tables), sent)
        parts, size = list(islice(sending, len(_ROUTES))), 0  # Most often, that is all.
        for part in sending:
            parts.append(part)
            if (size := size + pages.size_of(part[1])) > pages.WORK_BYTES and "window" not in md:
                self._sending, self.ctx.notes["sent"] = sending, sent
                self._job.set(OWN, (tables, md))
                self.ctx.call_again()
                break
        else:
            self._count(sum(map(len, tables)))
        for output in _ROUTES:
            for batch in as_batches([t for to, t in parts if to == output and len(t)], md):
                self._deliver(output, batch, md)

    def _admit(self, table: pl.DataFrame, sets_aside: bool) -> pl.DataFrame:
        notes, right = self.ctx.notes, self._right.schema
        seen = self._left
        left = seen | {n: t for n, t in table.schema.items() if t != pl.Null or n not in seen}
        names = self._layout.names(notes.get("names", {}), left, right)
        keys = (table.get_column(str(path[0])) for path in self.uses)
        self.check({key.name: key.dtype for key in keys if key.count()}, right)
        if self._layout.keeps_right:
            self._layout.widened(table, right)
        if sets_aside:
            self._aside.add(table)
            self.ctx.counts.held += len(table)
        notes["names"] = names
        if left != seen:
            self._left, notes["left"] = left, pl.DataFrame(schema=left)
        return table

    def _results(self, tables: Sequence[pl.DataFrame]) -> Iterator[Result]:
        self._matcher = matcher = self._matcher or self.matcher(self._right.pages().whole())
        return self._routed(matcher.pairs(tables))

    def _routed(self, found: Iterable[Pairs | None]) -> Iterator[Result]:
        names, right = self.ctx.notes.get("names", {}), self._right.schema
        for pairs in found:
            if pairs is None:
                yield {_MATCHED: pl.DataFrame()}
                continue
            joined = self._layout.joined(pairs, names, right)
            yield {_MATCHED: pairs.places.drop_nulls().to_frame()}
            if lone := pairs.places.null_count():
                is_lone = pairs.places.is_null()
                is_wired = self.ctx.output("left")  # If not, they are only counted.
                yield {
                    "left": pairs.left.filter(is_lone) if is_wired else pl.DataFrame(height=lone)
                }
                joined = joined if self._keeps_left else joined[(~is_lone).arg_true()]
            yield joined

    def _last_results(self) -> Iterator[Result]:
        notes, right = self.ctx.notes, self._right.pages()
        if self._aside.rows:
            yield from self._routed(self.spilled(self._aside.pages(), right))
        left = self._empty_left()
        names = self._layout.names(notes.get("names", {}), left.columns, right.schema)
        is_wanted = self._layout.keeps_right or self.ctx.output("right")
        for rows in self._settled.others(right) if is_wanted else ():
            yield {"right": rows}
            if self._layout.keeps_right:
                pairs = self._layout.without_left(rows, left.schema)
                yield self._layout.joined(pairs, names, right.schema)

    def _deliver(self, output: str | None, table: Any, md: Metadata) -> None:
        if output == _MATCHED:
            self._settled.mark(table.to_series())
            return
        if output == "left" and not self._keeps_left:
            self.ctx.counts.filtered += len(table)
        self.ctx.notes.setdefault("told", set()).add(output)
        self.send(output, table, md)

    def on_resume(self) -> None:
        if (job := self._job.peek(OWN)) is not ABSENT:
            self._go_on(*job)
        elif self._loaded and (waited := self._waiting.pop(OWN)):
            self.ctx.counts.held -= batches.count(waited[0])
            self._take(*waited)
        else:
            return
        self.ctx.call_again()

    def _go_on(self, tables: list[pl.DataFrame] | None, md: Metadata) -> None:
        if self._sending is None:
            results = self._last_results() if tables is None else self._results(tables)
            self._sending = unsent(results, self.ctx.notes.setdefault("sent", {}))
        if (part := next(self._sending, None)) is None:
            self._sending, self.ctx.notes["sent"] = None, {}
            self._job.delete(OWN)
            self._count(self._aside.rows if tables is None else sum(map(len, tables)))
            if tables is None:
                self._finish(md)
        elif len(part[1]):
            self._deliver(*part, md)

    def _count(self, rows: int) -> None:
        self.ctx.notes["left rows"] = self.ctx.notes.get("left rows", 0) + rows

    def on_end(self) -> None:
        super().on_end()
        self._job.set(OWN, (None, {"partition": self.ctx.name, "offset": None}))
        self.ctx.call_again()

    def _finish(self, md: Metadata) -> None:
        self.ctx.counts.held -= self._aside.rows
        self._aside.clear()
        self._settled.settle_all(self._right.spool.rows)
        if self.ctx.side_is_bounded(None) and not self._windowed:
            empty = self._empty_left(), pl.DataFrame(schema=self._right.schema)
            for output, table in self._headers(*empty).items():
                if output not in self.ctx.notes.get("told", ()):  # A writer needs the columns.
                    self._deliver(output, table, md)

    def _empty_left(self) -> pl.DataFrame:
        if schema := self._left or self.ctx.planned_columns(None):
            return having(pl.DataFrame(schema=schema), self.uses)
        return pl.DataFrame(schema={str(path[0]): pl.Null() for path in self.uses})

    def on_checkpoint(self) -> None:
        self._right.spool.seal()
        self._aside.seal()
        self._settled.save()

    def close(self) -> None:
        self._sending = self._matcher = None
        self._right.spool.close()
        self._aside.close()
