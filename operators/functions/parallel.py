"""`sp.parallel`."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from sp import batches
from sp.context import Metadata, StepContext
from sp.errors import PipelineError
from sp.operators.functions.base import Function, Options
from sp.operators.functions.inner import UsersFunction
from sp.protocols import Step

Functions = Sequence[Function] | Mapping[Any, Function]


class Parallel(Step):
    kind = "parallel"

    def __init__(self, functions: Functions, merge: Function | None, options: Options) -> None:
        super().__init__(name=options.get("name"))
        if not (isinstance(functions, list | tuple | Mapping) and functions):
            raise PipelineError("sp.parallel takes a list or a dict of functions")
        self._labels = list(functions) if isinstance(functions, Mapping) else None
        given = functions.values() if isinstance(functions, Mapping) else functions
        self._functions = [UsersFunction(self.kind, function, options) for function in given]
        self._merge, self.stateful = merge, self._functions[0].stateful
        self.subject = ", ".join(each.subject for each in self._functions)
        self._awaited = [at for at, each in enumerate(self._functions) if each.is_async]
        if merge is not None and UsersFunction(self.kind, merge, {}).is_async:
            raise PipelineError("merge= takes a plain function")
        if self.stateful and self._awaited:
            raise PipelineError("functions that wait together cannot share state")

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        first, *rest = self._functions
        self._functions = [
            first.opened(ctx),
            *(each.opened(ctx, with_state=False) for each in rest),
        ]

    def on_batch(self, data: Any, md: Metadata) -> None:
        calls = [each.for_batch(md, "data", wait=False) for each in self._functions]
        results = [
            None if at in self._awaited else call(batches.snapshot(data))
            for at, call in enumerate(calls)
        ]
        if self._awaited:
            awaited = self.ctx.run_async(_gather([calls[at] for at in self._awaited], data))
            for at, result in zip(self._awaited, awaited, strict=True):
                results[at] = result
        found = results if self._labels is None else dict(zip(self._labels, results, strict=True))
        if (merged := found if self._merge is None else self._merge(found)) is None:
            self.ctx.counts.filtered += batches.count(data)
        else:
            self.ctx.emit(batches.snapshot(merged) if self.stateful else merged, md)


async def _gather(calls: list[Function], data: Any) -> list[Any]:
    import asyncio

    waits = (call(batches.snapshot(data)) for call in calls)
    results = await asyncio.gather(*waits, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results


def parallel(
    functions: Functions, *, merge: Function | None = None, **options: Unpack[Options]
) -> Parallel:
    """Call several functions on each batch, and emit their results as a list or a dict.

    Each gets its own copy. Those that are `async def` wait together. `merge(results)` shapes what
    is emitted.

    >>> both = sp.read.from_iterable([3, 1, 2]) | sp.parallel({"low": min, "high": max})
    >>> sp.run(both | sp.write.to_variable("out")).variables["out"]
    [{'low': 1, 'high': 3}]
    """
    return Parallel(functions, merge, options)
