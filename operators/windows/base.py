"""What all windows share: their options, their contents and early results."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from operator import itemgetter
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypedDict, cast

from sp import batches
from sp.context import ABSENT, OWN, Metadata, StepContext
from sp.errors import DataError, PipelineError
from sp.operators import fields
from sp.operators.functions.keys import Key
from sp.operators.spill import Spill
from sp.operators.time.intake import BatchKey, key_names, key_paths
from sp.operators.time.keyed import KeyedStep
from sp.operators.time.timing import Timing, optional_duration
from sp.operators.windows.chunks import Chunks
from sp.operators.windows.contents import Contents, Group, Grouping
from sp.pipeline import Operator, Pipeline, Schema
from sp.sharing import Divide, Feed, Front, Sharing, Team, by_item, by_label, by_value
from sp.units import Duration

if TYPE_CHECKING:
    import polars as pl

    from sp.operators.sql.aggregation import Aggregation

BOUNDS = ("window_start", "window_end")
_EARLY = "early"


class WindowOptions(TypedDict, total=False):
    name: str | None
    key: Key | None
    agg: Mapping[str, str] | None
    values: Mapping[str, Any] | None
    emit: Duration | None
    pickle: bool


class Window(KeyedStep):
    own_partition = True
    extensible = ("agg",)
    grouping: Grouping
    sort = False
    input_types: Mapping[str, type] = MappingProxyType({})

    def __init__(self, timing: Timing | None, options: Mapping[str, Any]) -> None:
        agg = options.get("agg")
        self.aggregation: Aggregation | None = None
        self.names = list(agg or ())
        self.early = optional_duration(options.get("emit"), "emit")
        if agg is not None:
            from sp.operators.sql import aggregation, tree

            self.aggregation = aggregation.Aggregation.of(agg, options.get("values"), BOUNDS)
            inputs = self.aggregation.inputs
            self.paths, self.optional_paths = inputs.paths, tree.optional_paths(inputs.trees)
            for option in ("sort", "passthrough", "count_trigger", "pickle"):
                if options.get(option):
                    raise PipelineError(
                        f"{option}= is for windows of rows, and cannot go with agg="
                    )
        elif self.early is not None:
            raise PipelineError("emit= is for agg=; for early batches of rows use count_trigger=")
        super().__init__(options.get("key"), timing, options.get("name"))
        if agg is not None and timing is None:
            self.outputs = ("rejected",)
        self.sort, self.pickle = options.get("sort", False), options.get("pickle", False)
        #: Whether each batch that comes out is one whole window.
        self.emits_windows = agg is None and not options.get("count_trigger")

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        before, placed = super().placed_after(upstream)
        known = before.operator.field_types if before and before.output is None else {}
        if known != self.input_types:
            placed = copy.copy(placed)
            cast(Window, placed).input_types = known
        return before, placed

    def use_key(self, key: Key | BatchKey | None) -> None:
        super().use_key(key)
        self.key_names = key_names(key)
        own_key = None if key is BatchKey.KEY else self.key_described or ""
        self.keys_by = "" if self.aggregation else own_key
        taken = [*self.key_names, *BOUNDS, *(["final"] if self.early is not None else [])]
        for name in [*self.names, *self.key_names] if self.aggregation else ():
            if (taken + self.names).count(name) > 1:
                raise PipelineError(f"the window's output would have two columns named {name!r}")

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "agg": self.aggregation and self.aggregation.shape()}

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        schema = self.checked_input(inputs[0])
        if schema is None or output == "rejected":
            return None
        if self.aggregation is None or output == "late":
            return schema
        try:
            return self._aggregated(self.aggregation, fields.outline(self, schema, ()))
        except DataError as error:
            raise PipelineError(f"{self!r}: {error}") from None

    def _aggregated(self, aggregation: "Aggregation", empty: "pl.DataFrame") -> Schema | None:
        from sp.operators.windows import outline

        if self.timing is None:
            bounds = self.bounds_without_time()
        else:
            time = cast(str, self.timing.column)
            bounds = outline.bounds(fields.series(empty, (time,)), self.timing)
        if bounds is None or self.key is BatchKey.KEY:
            return None
        keys = outline.keys(empty, key_paths(self.key))
        results = outline.results(aggregation, empty, bounds)
        if keys is None or results is None:
            return None
        import polars as pl

        names, types = [*self.key_names, *BOUNDS, *self.names], [*keys, bounds, bounds, *results]
        final = {} if self.early is None else {"final": pl.Boolean()}
        return {**dict(zip(names, types, strict=True)), **final}

    def bounds_without_time(self) -> Any:
        """The type of the bounds of a window that does not go by event time."""
        import polars as pl

        return pl.Datetime("us", "UTC")

    def needs(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        paths = self.paths_read()
        may_be_late = self.timing is not None and self.timing.lateness is not None
        if self.aggregation is None or paths is None or may_be_late:
            return None  # Rows go on whole, if only to the dead letters.
        return fields.columns_of(paths)

    def dividers(self) -> Mapping[str, Divide]:
        by_first, keys = itemgetter(0), by_item(lambda key: key)
        return {
            **dict.fromkeys(("carried", "fresh", "keys"), keys),
            **dict.fromkeys(("panes", "marked"), by_label(by_first)),
            "changed": by_item(by_first),
            "chunks": by_value(itemgetter(-1)),
            "posted": by_value(by_first),
        }

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self.notes, self.clock = ctx.notes, ctx.timers("clock")
        self.intake.field_types = self.input_types
        self.contents: Contents
        if self.aggregation is None:
            self.contents = self.chunks = Chunks(
                ctx, self.grouping, self.describe, self.sort, self.pickle
            )
        else:
            from sp.operators.sql.upgraded import continued
            from sp.operators.windows.totals import Totals

            self.aggregation = continued(self.aggregation, ctx.notes)
            self.contents = totals = Totals(
                ctx,
                self.aggregation,
                self.names,
                self.key_names,
                self.grouping,
                self.bounds,
                self.early is not None,
                self.input_types,
            )
            self.intake.check_key = totals.check_key
            self.intake.times.wants_column = True
        self.contents.sink, self.spill = self.keep, Spill(ctx, self.aggregation is not None)
        #: The windows that have changed since their last early result.
        self._changed, self._marked = ctx.queues("changed"), ctx.slots("marked")

    def keep(self, groups: list[Group]) -> None:
        """Put groups of rows in their windows' state."""
        raise NotImplementedError

    def show(self, label: Any) -> None:
        """Emit the early result of what `mark_changed` was given, unless it has closed."""
        raise NotImplementedError

    def bound(self, time: int) -> Any:
        return self.intake.times.value(time)

    def bounds(self, name: str, times: Sequence[int]) -> "pl.Series":
        return self.intake.times.column(name, times)

    def describe(self, key: Any, start: int) -> Metadata:
        md = {**self.own_md(), "window": self.bound(start)}
        return md if self.key is None else {**md, "key": key}

    def mark_changed(self, labels: Sequence[Hashable]) -> None:
        fresh = [label for label in dict.fromkeys(labels) if self._marked.peek(label) is ABSENT]
        for label in fresh:
            self._marked.set(label, True)
        self._changed.push_pages(OWN, fresh)

    def plan_early_results(self) -> None:
        if self.early == 0:
            self.ctx.call_again()
            self.notes["showing"] = True
        elif self.early is not None and self.notes.get(_EARLY) is None:
            self.notes[_EARLY] = self.ctx.now + self.early
            self.clock.set(OWN, self.notes[_EARLY], _EARLY)

    def on_timer(self, key: Hashable, time: int, tag: Hashable) -> None:
        if tag == _EARLY:
            self.notes.update({_EARLY: None, "showing": True})
            self.ctx.call_again()
        else:
            super().on_timer(key, time, tag)

    def on_resume(self) -> None:
        if self.notes.get("showing"):
            self.contents.settle()
            for label in self._changed.pop(OWN) or ():
                self._marked.delete(label)
                self.show(label)
            self.contents.send()
            self.notes["showing"] = self._changed.has(OWN)
            self.ctx.call_again()
        elif self.go_on():
            self.ctx.call_again()

    def go_on(self) -> bool:
        """Do a slice of the work that was put off, and say whether there may be more."""
        return False

    def on_event_time(self, time: int) -> None:
        self.contents.send()

    def flush(self) -> None:
        self.contents.settle()
        self.contents.send()

    def on_end(self) -> None:
        super().on_end()
        if (time := self.notes.pop(_EARLY, None)) is not None:
            self.clock.cancel(OWN, time, _EARLY)
        while labels := self._changed.pop(OWN):
            for label in labels:
                self._marked.delete(label)


class TimeWindow(Window):
    """A window on event time."""

    def __init__(self, timing: Timing | None, options: Mapping[str, Any]) -> None:
        super().__init__(timing, options)
        self.passthrough: bool = options.get("passthrough", False)
        self.emits_windows &= not self.passthrough

    def sharing(self, feed: Feed) -> Sharing | str:
        found = super().sharing(feed)
        if self.timing is None or self.aggregation is None:
            return found
        found = Sharing("front", "") if isinstance(found, str) else found
        is_commutative = not self.aggregation.is_ordered
        return found._replace(is_commutative=is_commutative, aggregates_first=True)

    def front(self, team: Team) -> Front:
        from sp.operators.windows.front import TotalsFront

        return super().front(team) if self.aggregation is None else TotalsFront(self, team)

    def send_late(self, rows: Any, late: Sequence[int]) -> None:
        if not self.passthrough:
            super().send_late(rows, late)
            return
        self.ctx.counts.late += len(late)
        for index in late:
            md = self.describe(rows.keys[index], rows.times[index])
            del md["window"]
            self.ctx.emit(batches.snapshot(batches.take(rows.data, [index])), {**md, "late": True})
