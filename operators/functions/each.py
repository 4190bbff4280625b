"""`each`: a function of one record."""

from collections.abc import Sequence
from types import CoroutineType
from typing import Any, Unpack

from sp import batches
from sp.context import Metadata
from sp.errors import PipelineError
from sp.operators.functions.base import Function, FunctionStep, Options
from sp.operators.options import whole


class RecordStep(FunctionStep):
    """A step whose function sees one record, so that one record can fail alone."""

    keeps_order = True
    concurrency = 1
    sees_batches = False

    def results(
        self, data: Any, md: Metadata, then: Function | None = None
    ) -> tuple[list[Any], Sequence[int]]:
        """The function's results, after `then`, and the positions of the rows that gave them."""
        rows = batches.records(data)
        call = self._awaited(rows, md) if self.is_async else self.for_batch(md, "data")
        if then is not None:
            call = _composed(then, call)
        results: list[Any] = []
        failed: set[int] = set()
        remaining = iter(rows)
        while True:
            try:
                for row in remaining:
                    results.append(call(row))
                break
            except Exception as error:
                index = len(results) + len(failed)
                failed.add(index)
                self.ctx.fail(error, data, md, index)
        everything = range(len(rows))
        return results, [i for i in everything if i not in failed] if failed else everything

    def _awaited(self, rows: Sequence[Any], md: Metadata) -> Function:
        """Await every row's call, and return a function that gives their outcomes in turn."""
        call = self.for_batch(md, "data", wait=False)
        if self.stateful:
            call = _copying(call)
        outcomes = iter(self.ctx.run_async(_gather(call, rows, self.concurrency)))

        def next_outcome(_: Any) -> Any:
            result, error = next(outcomes)
            if error is not None:
                raise error
            return result

        return next_outcome


class Each(RecordStep):
    kind = "each"
    one_for_one = True

    def __init__(self, function: Function, concurrency: int, options: Options) -> None:
        super().__init__(function, options)
        whole(concurrency, "concurrency")
        if concurrency > 1 and not self.is_async:
            raise PipelineError(f"concurrency= is for an async def, and {self.subject} is not one")
        if concurrency > 1 and self.stateful:
            raise PipelineError(
                "concurrency= cannot go with state: records that wait at the same time would "
                "overwrite each other's changes; keep the state in a step before or after"
            )
        self.concurrency = concurrency

    def on_batch(self, data: Any, md: Metadata) -> None:
        copy = batches.snapshot if self.stateful and not self.is_async else None
        results, _ = self.results(data, md, copy)
        if results:
            awaited_already(results[0])
            self.emit(batches.shaped_like(data, results), md)


def awaited_already(result: Any) -> Any:
    if type(result) is CoroutineType:
        result.close()
        raise TypeError(f"the function returned {result.__name__}() unawaited; make it async def")
    return result


def _composed(outer: Function, inner: Function) -> Function:
    return lambda row: outer(inner(row))


def _copying(call: Function) -> Function:
    async def copied(row: Any) -> Any:
        return batches.snapshot(await call(row))

    return copied


async def _gather(
    call: Function, rows: Sequence[Any], concurrency: int
) -> list[tuple[Any, Exception | None]]:
    import asyncio

    outcomes: list[Any] = [None] * len(rows)
    waiting = enumerate(rows)

    async def work() -> None:
        for index, row in waiting:
            try:
                outcomes[index] = await call(row), None
            except Exception as error:
                outcomes[index] = None, error

    await asyncio.gather(*(work() for _ in range(min(concurrency, len(rows)))))
    return outcomes


def each(function: Function, *, concurrency: int = 1, **options: Unpack[Options]) -> Each:
    """Call `function` on each record and emit the results, in order.

    An `async def` runs on the run's own event loop, `concurrency` records of a batch at a time.

    >>> run = sp.run(sp.read.from_iterable("ab") | sp.each(str.upper) | sp.write.to_variable("out"))
    >>> run.variables["out"]
    ['A', 'B']
    """
    return Each(function, concurrency, options)
