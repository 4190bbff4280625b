"""Functions of a whole batch: `map` and `apply`."""

from collections.abc import Mapping
from typing import Any, Unpack

from sp import batches
from sp.context import Emit, Metadata, StepContext
from sp.errors import PipelineError
from sp.operators.functions.base import Function, FunctionStep, Options


class Map(FunctionStep):
    kind = "map"
    for_records = "each"

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        # Closures, since a single publish spends most of its time getting from step to step.
        self.on_batch = self._stateful() if self.stateful else self._stateless()  # type: ignore[method-assign, assignment]

    def _stateless(self) -> Emit:
        takes_md = self.params != ("data",)
        call = self.bound("data", "metadata") if takes_md else self.bound("data")
        emit, counts = self.emit, self.ctx.counts

        def on_batch(data: Any, md: Metadata) -> None:
            result = call(data, md) if takes_md else call(data)
            if result is None:
                counts.filtered += batches.count(data)
            else:
                emit(result, md)

        return on_batch

    def _stateful(self) -> Emit:
        call, op = self.bound("operator", "metadata", "data"), self.ctx.op
        emit, counts, atoms, snapshot = self.emit, self.ctx.counts, batches.ATOMS, batches.snapshot

        def on_batch(data: Any, md: Metadata) -> None:
            result = call(op, md, data)
            if result is None:
                counts.filtered += batches.count(data)
                return
            if type(result) is tuple:
                try:
                    hash(result)  # As `snapshot` would, without the call.
                except TypeError:
                    result = snapshot(result)
            elif type(result) not in atoms:
                result = snapshot(result)
            emit(result, md)

        return on_batch


class Apply(FunctionStep):
    kind = "apply"
    plain_params = FunctionStep.state_params

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._call = self.bound("operator", "metadata", "data")
        self._waiting: list[tuple[Any, Metadata]] = []
        ctx.on_push(self._push)

    def _push(self, data: Any, md: Metadata) -> None:
        if self.is_async:  # Later steps may need the event loop that this call is holding.
            self._waiting.append((batches.snapshot(data), dict(md)))
        else:
            self.emit(batches.snapshot(data), dict(md))

    def on_batch(self, data: Any, md: Metadata) -> None:
        try:
            self._call(self.ctx.op, md, data)
        finally:
            waiting, self._waiting = self._waiting, []
            for pushed in waiting:
                self.emit(*pushed)


def map(function: Function, **options: Unpack[Options]) -> Map:
    """Call `function` on each batch and emit its result, or nothing for `None`.

    >>> run = sp.run(sp.read.from_iterable([1, 2, 3]) | sp.map(sum) | sp.write.to_variable("out"))
    >>> run.variables["out"]
    [6]
    """
    return Map(function, options)


def apply(function: Function, **options: Unpack[Options]) -> Apply:
    """Call `function(op, md, data)` on each batch, and emit what it passes to `sp.push`."""
    return Apply(function, options)


def push(op: Mapping[str, Any], md: Metadata | None, data: Any) -> None:
    """Emit a batch from inside the function of `sp.apply`."""
    send = getattr(op, "push", None)
    if send is None:
        raise PipelineError(
            "sp.push needs the op of an sp.apply step; other steps return their data"
        )
    send(data, md or {})
