"""`sp.parallel`."""

from collections.abc import Mapping, Sequence
from typing import Any

from sp import batches
from sp.context import Metadata
from sp.errors import PipelineError
from sp.operators.functions.base import Function, is_async
from sp.operators.functions.inner import UsersFunction
from sp.protocols import Step

Functions = Sequence[Function] | Mapping[Any, Function]


class Parallel(Step):
    kind = "parallel"

    def __init__(self, functions: Functions, merge: Function | None, name: str | None) -> None:
        super().__init__(name=name)
        if not (isinstance(functions, list | tuple | Mapping) and functions):
            raise PipelineError("sp.parallel takes a list or a dict of functions")
        self._labels = list(functions) if isinstance(functions, Mapping) else None
        self._functions = list(functions.values() if isinstance(functions, Mapping) else functions)
        self._merge = merge
        checked = [UsersFunction(self.kind, function, {}) for function in self._functions]
        self.subject = ", ".join(each.subject for each in checked)
        if merge is not None and UsersFunction(self.kind, merge, {}).is_async:
            raise PipelineError("merge= takes a plain function")
        self._awaited = [index for index, each in enumerate(self._functions) if is_async(each)]

    def on_batch(self, data: Any, md: Metadata) -> None:
        results = [
            None if index in self._awaited else function(batches.snapshot(data))
            for index, function in enumerate(self._functions)
        ]
        if self._awaited:
            for index, result in zip(
                self._awaited, self.ctx.run_async(self._gather(data)), strict=True
            ):
                results[index] = result
        found = results if self._labels is None else dict(zip(self._labels, results, strict=True))
        if (merged := found if self._merge is None else self._merge(found)) is None:
            self.ctx.counts.filtered += batches.count(data)
        else:
            self.ctx.emit(merged, md)

    async def _gather(self, data: Any) -> list[Any]:
        import asyncio

        calls = (self._functions[index](batches.snapshot(data)) for index in self._awaited)
        results = await asyncio.gather(*calls, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return results


def parallel(
    functions: Functions, *, merge: Function | None = None, name: str | None = None
) -> Parallel:
    """Call several functions on each batch, and emit their results as a list or a dict.

    Each gets its own copy. Those that are `async def` wait together. `merge(results)` shapes what
    is emitted.

    >>> both = sp.read.from_iterable([3, 1, 2]) | sp.parallel({"low": min, "high": max})
    >>> sp.run(both | sp.write.to_variable("out")).variables["out"]
    [{'low': 1, 'high': 3}]
    """
    return Parallel(functions, merge, name)
