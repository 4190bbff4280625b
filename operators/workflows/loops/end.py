"""The step that ends a loop: it judges each round, and has the start send the next."""

import copy
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sp import batches
from sp.context import ABSENT, OWN, Emit, Metadata, StepContext, without_offsets
from sp.errors import DataError
from sp.operators.time.keyed import since_last_partition
from sp.operators.workflows.backlog import keep
from sp.operators.workflows.loops.body import Branching, after
from sp.operators.workflows.loops.conditions import Condition
from sp.operators.workflows.loops.job import Job
from sp.pipeline import Operator, Pipeline, Schema
from sp.protocols import Step


class End(Step):
    kind = "loop"
    nesting = -1
    stateful = True
    #: Branches are tied to their start, so they are made anew wherever the loop is put.
    branching: Branching | None = None

    def __init__(
        self, condition: Condition, max_rounds: int, per: str, body: list[Step], name: str | None
    ) -> None:
        super().__init__(name=name)
        self._condition, self._max_rounds, self._by_row = condition, max_rounds, per == "row"
        self.subject, self.stands_alone = condition.subject, body[-1].stands_alone
        self.named_after = condition.with_state
        if condition.wording:
            self.repeats = f"{condition.wording}, for at most {max_rounds:,} rounds"
        self._keeps_offsets = all(step.keeps_order for step in body)
        self._body_has_keys = any(step.keys_by for step in body)
        loses_places = condition.is_of_rows and not all(step.one_for_one for step in body)
        if per == "batch" and (loses_places or self._body_has_keys):
            self.disorder = (
                "may put rows out of order, so that batch edges would decide which are late; give "
                'the loop per="row"'
            )

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        """Rows leave with the key that they came with."""
        if self.branching:
            upstream = after(_start_of(upstream), self.branching)
        if not self._body_has_keys:
            return upstream, self
        placed = copy.copy(self)
        placed.keys_by = None
        before = (each.keys_by for each in since_last_partition(Pipeline(placed, upstream)))
        placed.keys_by = next((key for key in before if key is not None), "")
        return upstream, placed

    def shape(self) -> Mapping[str, Any]:
        return {"rows leave singly": self._condition.is_of_rows}

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        self._condition.check(inputs[0])
        return inputs[0]

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._condition = copy.copy(self._condition)
        self._condition.open(ctx)
        self._stored = ctx.buffers("going round")
        saved = self._stored.get(OWN, 0)
        self.job: Job | None = saved and Job.loaded(saved)
        self._is_stored = saved is not None

    def connect(
        self, send: Emit, park: Callable[[], None], may_go_on: Callable[[], bool], by_row: bool
    ) -> None:
        """The start's output, its `call_again`, and its circuit's word on the next round."""
        self._send, self._park, self._may_go_on = send, park, may_go_on
        self._by_row |= by_row

    def on_batch(self, data: Any, md: Metadata) -> None:
        if self.job is None:
            self.job = Job.resuming(md)
            self._park()
        self.job.parts.append(data)
        if "sparse" in md:  # Records have become a table, which may lack some of their fields.
            self.job.inner["sparse"] = self.job.outer["sparse"] = True

    def begin(self, data: Any, md: Metadata) -> None:
        self.job = job = Job.entering(md)
        if self._by_row and batches.count(data) > 1:
            job.rows, data = data, ABSENT
        self._run(job, data)

    def go_on(self) -> None:
        assert self.job is not None
        self._run(self.job, ABSENT)

    def _run(self, job: Job, data: Any) -> None:
        """Send `data` as the first round, if there is any, and go on until a pause or the end."""
        send, may_go_on, again, md = self._send, self._may_go_on, self._condition.again, job.inner
        number, cap = 0, self._max_rounds
        if data is ABSENT:
            number = md.get("round", 0)
        else:
            self._condition.on_first_round(job, data)
        try:
            while True:
                if data is not ABSENT:
                    md["round"] = number = number + 1
                    send(data, md.copy())
                    if number == 1 and not self._keeps_offsets:
                        md.pop("offsets", None)
                    if not may_go_on():
                        self.ctx.counts.held = job.held()
                        self._park()
                        return
                if parts := job.parts:
                    data = parts.pop() if len(parts) == 1 else self._joined(parts)
                    if (data := again(job, data)) is not ABSENT:
                        if number < cap:
                            continue
                        self._give_up(data, md)
                if (data := self._next_row(job)) is ABSENT:
                    break
                number = 0
        except BaseException:
            self.job = None  # A run may go on after Ctrl-C, and must not take this up again.
            raise
        self.job, self.ctx.counts.held = None, 0
        if job.done:
            self.ctx.emit(batches.join_losslessly(job.done), without_offsets(job.outer))

    @staticmethod
    def _joined(parts: list[Any]) -> Any:
        data = batches.join_losslessly(parts)
        parts.clear()
        return data

    def _next_row(self, job: Job) -> Any:
        if job.left:
            job.collect()
        if (at := job.rows_begun) == len(job.rows):
            return ABSENT
        job.rows_begun += 1
        if len(offsets := job.outer.get("offsets") or ()) == len(job.rows):
            job.inner["offsets"] = [offsets[at]]
        job.places = None
        return batches.take(job.rows, [at])

    def _give_up(self, data: Any, md: Metadata) -> None:
        for index in range(batches.count(data)) if self._condition.is_of_rows else [None]:
            each = data if index is None else batches.take(data, [index])
            error = DataError(
                f"the loop {self.ctx.name!r} has run {md['round']:,} rounds, and its condition "
                f"still holds for {_glimpse(each)}; if it would end in time, raise max_rounds="
            )
            self.ctx.fail(error, data, md, index)

    def on_checkpoint(self) -> None:
        job = self.job
        self.ctx.counts.held = job.held() if job else 0
        if job and self.ctx.durable:
            keep(self._stored, 0, job.saved())
            self._is_stored = True
        elif self._is_stored:
            self._stored.delete(OWN, 0)
            self._is_stored = False

    def on_end(self) -> None:
        self._condition.on_end()

    def close(self) -> None:
        self.job = None
        self._condition.close()


def _start_of(link: Pipeline) -> Pipeline:
    depth = -1
    while (depth := depth + link.operator.nesting) and link.upstream:
        link = link.upstream
    return link


def _glimpse(data: Any) -> str:
    if not (batches.is_many(data) and (rows := batches.count(data))):
        return reprlib.repr(data)
    (first,) = batches.records(batches.take(data, [0]))
    return reprlib.repr(first) + (f" and {rows - 1:,} more" if rows > 1 else "")
