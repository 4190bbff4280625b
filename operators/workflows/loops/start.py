"""The step that starts a loop. Input waits here while earlier input goes round."""

import copy
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from sp import batches
from sp.context import Metadata, StepContext
from sp.errors import PipelineError
from sp.operators.time.keyed import since_last_partition
from sp.operators.workflows.backlog import Backlog
from sp.operators.workflows.gathered import joined
from sp.operators.workflows.loops.end import End
from sp.operators.workflows.sources import Named, described
from sp.pipeline import Operator, Pipeline, Schema
from sp.protocols import Step

BLOCK_ROWS = 1 << 16


class Start(Step):
    kind = "loop.start"
    nesting = 1
    stateful = keeps_order = True
    gathers_if_bounded = False
    #: Whether the order of the output follows from which rows go round together. Then a bounded
    #: input goes in blocks of a fixed size, and any other a row at a time.
    fixes_order = _in_blocks = _by_row = False
    #: Whether it begins a pipeline, as a node may. The first round is then of an empty list.
    has_no_input = False

    def __init__(self, subject: str, name: str | None) -> None:
        super().__init__(name=name)
        self.subject = subject

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        placed = copy.copy(self)  # Always, so that no two ends share a start.
        (source,) = described([Named(None, upstream)])
        placed.has_no_input = False
        placed.own_partition = (self.needs_all_rows and not source.has_windows) or (
            self.gathers_if_bounded and source.is_bounded and not source.is_batchwise
        )
        is_free = self.fixes_order and not source.is_batchwise
        is_keyed = any(each.keys_by for each in since_last_partition(upstream))
        placed._in_blocks = is_free and source.is_bounded and not is_keyed
        placed._by_row = is_free and not placed._in_blocks
        placed.own_partition |= placed._in_blocks
        placed.keys_by = "" if placed.own_partition else None
        return upstream, placed

    def shape(self) -> Mapping[str, Any]:
        return {"gathers its input": self.own_partition}

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        return inputs[0] if inputs else None

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        if self.own_partition and not (self.has_no_input or ctx.side_is_bounded(None)):
            raise PipelineError(
                f"{self!r} needs all its rows, and its input never ends; put a window without "
                'agg= before the loop or, if each batch is a whole, give the loop per="batch"'
            )
        if ctx.circuit is None:
            raise PipelineError(f"{self!r} starts a loop that has no end")
        self._may_go_on = ctx.circuit.may_go_on
        self._end: End = ctx.circuit.end
        self._end.connect(ctx.emit, ctx.call_again, self._may_go_on, self._by_row)
        self._waiting = Backlog(ctx)

    def on_batch(self, data: Any, md: Metadata) -> None:
        rows = batches.count(data)
        if self._in_blocks:
            self._cut_into_blocks(data, rows)
        elif self.own_partition:
            self._waiting.push(data, {}, rows)
        elif self._end.job is None and not self._waiting and self._may_go_on():
            self._end.begin(data, md)
        else:
            self._waiting.push(data, md, rows, rows and rows * batches.record_size(data))
        if self._has_a_job():
            self.ctx.call_again()

    def _cut_into_blocks(self, data: Any, rows: int) -> None:
        room = BLOCK_ROWS - self.ctx.counts.held % BLOCK_ROWS
        for start, end in pairwise([0, *range(room, rows, BLOCK_ROWS), rows]):
            part = data if end - start == rows else batches.take(data, range(start, end))
            self._waiting.push(part, {}, end - start)

    def _has_a_job(self) -> bool:
        has_block = self._in_blocks and self.ctx.counts.held >= BLOCK_ROWS
        is_whole = not self.own_partition or has_block or "has all" in self.ctx.notes
        return is_whole and bool(self._waiting)

    def on_resume(self) -> None:
        if self._end.job is not None:
            self.ctx.counts.held -= self.ctx.notes.pop("not begun", 0)
            self._end.go_on()
        elif self._waiting and not self.own_partition:
            self._end.begin(*self._waiting.pop())
        elif self._has_a_job():
            md = {"partition": self.ctx.name, "offset": None}
            scenario = {} if self.ctx.scenario is None else {"scenario": self.ctx.scenario}
            self._end.begin(self._whole(), md | scenario)
        if self._has_a_job():
            self.ctx.call_again()

    def start_over(self, index: int | None) -> bool:
        while self._waiting:
            self._waiting.pop()
        self.ctx.notes.pop("has all", None)
        return self._end.job is None

    def _whole(self) -> Any:
        parts, rows = [], 0
        while self._waiting and not (self._in_blocks and rows == BLOCK_ROWS):
            parts.append(self._waiting.pop()[0])
            rows += batches.count(parts[-1])
        if not self._waiting:
            self.ctx.notes.pop("has all", None)
        return parts[0] if len(parts) == 1 else joined(parts)

    def on_end(self) -> None:
        if self.has_no_input and not self.ctx.notes.get("has begun"):
            self.ctx.notes["has begun"] = True
            self._waiting.push([], {}, 0)
        if self._waiting:
            self.ctx.notes["has all"] = True
            self.ctx.call_again()

    def on_checkpoint(self) -> None:
        if (job := self._end.job) and "not begun" not in self.ctx.notes:
            self.ctx.notes["not begun"] = not_begun = len(job.rows) - job.rows_begun
            self.ctx.counts.held += not_begun
        if self.ctx.durable:
            self._waiting.save()
