"""`filter` and `where`: what passes goes on, and the rest to `["rejected"]`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, Unpack

from sp import batches
from sp.context import Metadata
from sp.errors import DataError, PipelineError
from sp.operators.functions.base import Function, FunctionStep, Options
from sp.operators.functions.each import RecordStep, awaited_already
from sp.pipeline import Schema
from sp.protocols import Step


class Filter(FunctionStep):
    kind = "filter"
    for_records = "where"
    outputs = ("rejected",)
    keeps_order = keeps_fields = True

    def __init__(self, rule: Function, whole_batch: bool, options: Options) -> None:
        super().__init__(rule, options)
        self.whole_batch = whole_batch

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        return inputs[0]

    def on_batch(self, data: Any, md: Metadata) -> None:
        size = batches.count(data)
        mask = self._mask(self.for_batch(md, "data")(data), data, size)
        route(self, data, md, range(size), mask)

    def _mask(self, answer: Any, data: Any, size: int) -> list[Any]:
        for convert in ("to_list", "to_pylist", "tolist"):  # Series, Arrow and NumPy.
            if hasattr(answer, convert):
                answer = getattr(answer, convert)()
                break
        if answer is None or isinstance(answer, int):
            if batches.is_many(data) and not self.whole_batch:
                raise DataError(
                    f"{self.subject} gave one answer for a batch of records; return one for each, "
                    "use sp.where for a function of one record, or pass whole_batch=True"
                )
            return [answer] * size
        if not isinstance(answer, Iterable):
            raise DataError(
                f"{self.subject} gave a {type(answer).__name__}; return a bool for each record"
            )
        mask = [_truth(item) for item in answer]
        if len(mask) != size:
            raise DataError(f"{self.subject} gave {len(mask)} answers for {size} records")
        return mask


class Where(RecordStep):
    kind = "where"
    keeps_fields = True
    outputs = ("rejected",)

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        return inputs[0]

    def on_batch(self, data: Any, md: Metadata) -> None:
        mask, positions = self.results(data, md, _passes)
        route(self, data, md, positions, mask)


def _passes(answer: Any) -> bool:
    return answer if type(answer) is bool else bool(awaited_already(answer))


def _truth(item: Any) -> bool:
    """A null in a mask does not pass, as in SQL."""
    if type(item) is bool or item is None:
        return bool(item)
    if type(item).__name__ == "NAType":
        return False
    if item in (0, 1):
        return bool(item)
    raise DataError(f"a mask holds True or False for each record, not {item!r}")


def route(
    step: Step, data: Any, md: Metadata, positions: Sequence[int], mask: Sequence[Any]
) -> None:
    ctx = step.ctx
    if step.stateful:
        data = batches.snapshot(data)
    passed = list(compress(positions, mask))
    ctx.counts.filtered += len(positions) - len(passed)
    rejected = ctx.output("rejected") if len(passed) < len(positions) else None
    if rejected is not None:
        rest = [position for position, keep in zip(positions, mask, strict=True) if not keep]
        rejected(batches.take(data, rest), dict(md))
    if passed:
        ctx.emit(data if len(passed) == batches.count(data) else batches.take(data, passed), md)


def filter(
    rule: Function | str,
    *,
    whole_batch: bool = False,
    values: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Step:
    """Keep the records for which a SQL condition, or the mask that `rule(batch)` gives, is true.

    `values` are bound to `:name` in the SQL. With `whole_batch=True`, a function's one bool keeps
    or drops the batch.

    >>> sizes = sp.read.from_iterable([{"size": 50}, {"size": 500}])
    >>> sp.run(sizes | sp.filter("size > 100") | sp.write.to_variable("out")).variables["out"]
    [{'size': 500}]
    """
    if not isinstance(rule, str):
        if values is not None:
            raise PipelineError("values= is for a SQL condition")
        return Filter(rule, whole_batch, options)
    if whole_batch or options.keys() - {"name"}:
        raise PipelineError("a SQL condition takes only values= and name=")
    from sp.operators.sql.condition import Condition

    return Condition(rule, values, options.get("name"))


def where(function: Function, **options: Unpack[Options]) -> Where:
    """Keep the records for which `function(record)` is true.

    >>> odd = sp.read.from_iterable(range(5)) | sp.where(lambda n: n % 2)
    >>> run = sp.run(odd | sp.write.to_variable("odd"),
    ...              odd["rejected"] | sp.write.to_variable("even"))
    >>> run.variables["odd"], run.variables["even"]
    ([1, 3], [0, 2, 4])
    """
    if isinstance(function, str):
        raise PipelineError(f"sp.where takes a function; for SQL, write sp.filter({function!r})")
    return Where(function, options)
