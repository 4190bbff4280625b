"""What steps share that keep something for each key, with event time or without."""

import copy
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

from sp.context import Metadata, StepContext
from sp.errors import PipelineError
from sp.operators import fields
from sp.operators.fields import Path
from sp.operators.functions import keys
from sp.operators.functions.keys import Key, KeyBy
from sp.operators.time.intake import BatchKey, Intake, Rows, key_paths
from sp.operators.time.progress import TICK, Progress
from sp.operators.time.timing import Timing
from sp.pipeline import Operator, Pipeline, Schema
from sp.protocols import Step
from sp.sharing import BATCH_KEY, Feed, Front, Sharing, Team


def since_last_partition(pipeline: Pipeline) -> Iterator[Operator]:
    """The operators upstream, nearest first, back to and with those that are partitions.

    A whole loop counts as its start and its end.
    """
    depth = 0
    for link in reversed(pipeline.chain()):
        was_inside, depth = depth > 0, max(0, depth - link.operator.nesting)
        if was_inside and depth:
            continue
        yield link.operator
        if link.operator.own_partition:
            return
        if link.operator.merges_inputs:
            for side in link.operator.side_inputs:
                yield from since_last_partition(side)


def follows_window(upstream: Pipeline) -> bool:
    """Whether each batch is one whole window, or one whole round of a loop."""
    if sum(link.operator.nesting for link in upstream.chain()) > 0:
        return True
    sources = [
        each
        for each in since_last_partition(upstream)
        if each.own_partition or not each.takes_input
    ]
    return bool(sources) and all(getattr(each, "emits_windows", False) for each in sources)


def lifted_key(pipeline: Pipeline) -> tuple[Pipeline | None, Key | None]:
    """A pipeline without the `key_by` that it ends with, and that key."""
    last = pipeline.operator
    if (
        isinstance(last, KeyBy)
        and last.params == ("data",)
        and not (last.stateful or last.is_async)
    ):
        return pipeline.upstream, last.key
    return pipeline, None


def refuse_reordering(step: Step, upstream: Pipeline | None) -> None:
    for operator in since_last_partition(upstream) if upstream else ():
        if isinstance(operator, KeyBy):
            raise PipelineError(
                f"{step!r} goes by event time, and {operator!r} before it puts rows out of order, "
                "so that batch edges would decide which are late; give it key= instead, or put "
                "the key_by just before it"
            )
        if why := getattr(operator, "disorder", None):
            raise PipelineError(f"{step!r} goes by event time, and {operator!r} before it {why}")


class KeyedStep(Step):
    stateful = True
    #: The fields that the step reads besides its key and time, and those that may be missing.
    paths: Sequence[Path] = ()
    optional_paths: Collection[Path] = ()
    #: Whether each row that comes out has the fields of its key.
    keeps_key = True

    def __init__(self, key: Key | None, timing: Timing | None, name: str | None) -> None:
        super().__init__(name=name)
        self.timing, self.sets_event_time = timing, timing is not None
        if timing is not None:
            self.outputs = (*self.outputs, "late", "rejected")
        self.use_key(key)

    def use_key(self, key: Key | BatchKey | None) -> None:
        self.key = key
        self.key_described = None if key is None or key is BatchKey.KEY else keys.describe(key)

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        before, key = (
            lifted_key(upstream) if self.own_partition and self.key is None else (upstream, None)
        )
        if self.timing is not None:
            refuse_reordering(self, before)
        keyed = (
            each.keys_by for each in since_last_partition(upstream) if each.keys_by is not None
        )
        if self.key is not None or not next(keyed, None):
            return upstream, self
        placed = copy.copy(self)
        placed.use_key(BatchKey.KEY if key is None else key)
        return before, placed

    def paths_read(self) -> list[Path] | None:
        """Every field that the step reads, or `None` if a user's function sees the record."""
        time = [self.timing.column] if self.timing else []
        named = [(column,) for column in time if isinstance(column, str | int)]
        if callable(self.key) or len(named) < len(time):
            return None
        return [*key_paths(self.key), *named, *self.paths]

    def checked_input(self, schema: Schema | None) -> Schema | None:
        """The input's columns, if rows keep them. Refuses a name that is not among them."""
        if schema is None or (paths := self.paths_read()) is None:
            return None
        fields.outline(self, schema, paths, self.optional_paths)
        return schema

    def shape(self) -> Mapping[str, Any]:
        shape: dict[str, Any] = {} if self.key_described is None else {"key": self.key_described}
        if self.timing is not None:
            shape |= {"time_column": self.timing.described, "time_unit in ns": self.timing.unit}
            shape["timezone"] = self.timing.zone and self.timing.zone.key
        return shape

    def sharing(self, feed: Feed) -> Sharing | str:
        if self.key is None:
            return "its state has no key"
        is_batch = self.key is BatchKey.KEY
        key = BATCH_KEY if self.key is BatchKey.KEY else keys.named(self.key)
        by: Any = "front" if self.timing else "batch" if is_batch else "row"
        return Sharing(by, key, keeps_key=self.keeps_key, keeps_places=self.keeps_order)

    def row_keys(self, data: Any, md: Metadata) -> Sequence[Hashable]:
        return self.intake.keys(data, md)

    def front(self, team: Team) -> Front:
        from sp.operators.time.front import RowFront

        return RowFront(self, team)

    def sample(self, rows: Rows) -> Any:
        """What the step's copies on other workers must `learn` from these rows, if anything."""

    def learn(self, side: int, sample: Any) -> None:
        raise NotImplementedError

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self.intake = Intake(ctx, self.key, self.timing, self.paths, self.optional_paths)
        if self.timing is not None:
            self.progress = Progress(ctx, self.timing, self.due_by)

    def intake_of(self, side: int) -> Intake:
        return self.intake

    def on_batch(self, data: Any, md: Metadata) -> None:
        rows = self.intake.read(data, md)
        if rows.keys:
            self.on_side_rows(0, rows)

    def on_side_rows(self, side: int, rows: Rows) -> None:
        """`side` is 0 for the main input."""
        self.on_rows(rows)

    def on_rows(self, rows: Rows) -> None:
        raise NotImplementedError

    def due_by(self, time: int) -> int:
        """The event time at which the step is done with a row of this time."""
        return time

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        """One of the step's own timers has fired."""

    def flush(self) -> None:
        """Emit what was gathered into a batch, and put in state what is only in memory."""

    def in_time(self, rows: Rows, grace: int = 1) -> Rows:
        """The rows but for those that event time has passed by `grace`, which are late."""
        behind = self.progress.observe(rows, lambda time: time + grace)
        late = sorted(at for at, mark in behind.items() if rows.times[at] + grace <= mark)
        self.send_late(rows, late)
        return rows.without(set(late))

    def send_late(self, rows: Rows, late: Sequence[int]) -> None:
        if late:
            self.ctx.late(rows.data, rows.md, late)

    def own_md(self) -> Metadata:
        return {"partition": self.ctx.name, "offset": None}

    def on_start(self) -> None:
        if self.timing is not None:
            self.progress.on_start()

    def on_input_time(self) -> None:
        if self.timing is not None:
            self.progress.update()

    def on_timer(self, key: Hashable, time: int, tag: Hashable) -> None:
        if type(tag) is str and tag == TICK:
            self.progress.on_tick(time)
        else:
            self.on_due(key, time, tag)

    def on_checkpoint(self) -> None:
        if self.timing is not None:
            self.progress.on_checkpoint()
        self.flush()

    def on_end(self) -> None:
        self.intake.spelling.check_at_end()
        if self.timing is not None:
            self.progress.on_end()
        self.flush()
