"""Moving averages: `sma`, `ema` and `twa`."""

from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from operator import itemgetter
from typing import Any

from sp.context import StepContext
from sp.errors import PipelineError
from sp.operators import fields
from sp.operators.functions.keys import Key
from sp.operators.options import whole
from sp.operators.partials import Small
from sp.operators.slider import Slider
from sp.operators.time.intake import Intake, Rows
from sp.operators.time.keyed import KeyedStep
from sp.operators.time.timing import TimeColumn, optional_duration, positive, timing
from sp.pipeline import Schema
from sp.sharing import Divide, by_label
from sp.units import Duration

Names = str | Sequence[str]
_LATER = 1 << 63
_NUMBERS = frozenset({int, float, type(None)})


class Average(KeyedStep):
    """Null and NaN are passed over, so that neither spoils the averages after it."""

    outputs = ("rejected",)
    keeps_order = True

    def __init__(
        self,
        inputs: Names,
        outputs: Names | None,
        key: Key | None,
        ttl: Duration | None,
        name: str | None,
    ) -> None:
        super().__init__(key, None, name)
        self.inputs = [inputs] if isinstance(inputs, str) else list(inputs)
        self.names = [outputs] if isinstance(outputs, str) else list(outputs or self.inputs)
        if not self.inputs or len(self.names) != len(self.inputs):
            raise PipelineError(
                f"sp.{self.kind} needs fields to average, and a name for each result"
            )
        self.paths, self.subject = [(name,) for name in self.inputs], ", ".join(self.names)
        self.ttl = optional_duration(ttl, "ttl")

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "fields": self.inputs}

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        if output is not None or (schema := self.checked_input(inputs[0])) is None:
            return None
        import polars as pl

        return {**schema, **dict.fromkeys(self.names, pl.Float64())}

    def dividers(self) -> Mapping[str, Divide]:
        return {"pages": by_label(itemgetter(0))}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._states = ctx.slots("averages", initial=[None] * len(self.inputs), ttl=self.ttl)
        # A slot that expires must take all of its key's state with it.
        self.slider = Slider(self.merge, ctx.buffers("pages") if self.ttl is None else None)

    def advance(
        self, label: Hashable, state: Any, value: float | None, time: int
    ) -> tuple[Any, float | None]:
        """A field's state after one more value, and its average."""
        raise NotImplementedError

    @staticmethod
    def merge(first: Small, second: Small) -> Small:
        return first[0] + second[0], first[1] + second[1]

    def objection(self, states: list[Any], time: int) -> str | None:
        return None

    def on_rows(self, rows: Rows) -> None:
        found = zip(*(fields.values(rows.data, path) for path in self.paths), strict=True)
        results: list[list[float | None]] = [[] for _ in self.inputs]
        failed = set()
        for index, (key, values) in enumerate(zip(rows.keys, found, strict=True)):
            time = rows.times[index] if rows.times else 0
            slot, states = self._states.claim(key)
            if reason := self._non_number(values) or self.objection(states, time):
                failed.add(index)
                self.ctx.reject(reason, rows.data, rows.md, index)
            else:
                for at, value in enumerate(values):
                    number = None if value is None or value != value else float(value)
                    states[at], average = self.advance((slot, at), states[at], number, time)
                    results[at].append(average)
            self._states.stamp(slot)
        rows = rows.without(failed)
        if not rows.keys:
            return
        extended = fields.with_fields(rows.data, dict(zip(self.names, results, strict=True)), float)
        if self.names == ["value"] and type(extended) is list:
            pairs = zip(rows.data, extended, strict=True)
            extended = [new if fields.names_in(old) else new["value"] for old, new in pairs]
        self.ctx.emit(extended, rows.md)

    def _non_number(self, values: Sequence[Any]) -> str | None:
        if _NUMBERS.issuperset(map(type, values)):
            return None
        for name, value in zip(self.inputs, values, strict=True):
            if value is not None and not isinstance(value, Real | Decimal):
                return f"in {name!r}, {value!r:.60} is not a number"
        return None


class Simple(Average):
    kind = "stats.sma"
    size: int

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "window": self.size}

    def advance(
        self, label: Hashable, state: Any, value: float | None, time: int
    ) -> tuple[Any, float | None]:
        seen, run = state or (0, None)
        run = self.slider.push(
            label, run, seen + self.size, ((0, 0.0) if value is None else (1, value), ())
        )
        self.slider.evict(label, run, seen)
        count, total = self.slider.total(label, run)[0]
        return (seen + 1, run), total / count if count else None


class Exponential(Average):
    kind = "stats.ema"
    alpha: float

    def advance(
        self, label: Hashable, state: Any, value: float | None, time: int
    ) -> tuple[Any, float | None]:
        if value is not None:
            state = value if state is None else self.alpha * value + (1 - self.alpha) * state
        return state, state


class TimeWeighted(Average):
    kind = "stats.twa"
    size: int
    by_time: bool
    clock: Any

    def shape(self) -> Mapping[str, Any]:
        length = "range in ns" if self.by_time else "range"
        return {**super().shape(), length: self.size, "times": self.clock.described}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self.intake = Intake(ctx, self.key, self.clock, self.paths)

    def objection(self, states: list[Any], time: int) -> str | None:
        if states[0] is not None and time < states[0][1]:
            return "its time is before that of the last row of its key, and twa needs them in order"
        return None

    def advance(
        self, label: Hashable, state: Any, value: float | None, time: int
    ) -> tuple[Any, float | None]:
        seen, previous, run = state or (0, time, None)
        place, weight = time if self.by_time else seen, (time - previous) / 1e9
        counts = value is not None and weight > 0
        small = (
            (weight, weight * (value or 0), previous, value) if counts else (0.0, 0.0, _LATER, 0.0)
        )
        run = self.slider.push(label, run, place + self.size, (small, ()))
        self.slider.evict(label, run, place)
        weights, total, start, oldest = self.slider.total(label, run)[0]
        if self.by_time and (outside := (time - self.size - start) / 1e9) > 0:
            weights, total = weights - outside, total - outside * oldest
        return (seen + 1, time, run), total / weights if weights > 0 else value

    @staticmethod
    def merge(first: Small, second: Small) -> Small:
        """The weights, the weighted values, when the oldest value began, and that value."""
        oldest = first if first[2] < second[2] else second
        return first[0] + second[0], first[1] + second[1], oldest[2], oldest[3]


def sma(
    X: Names,
    window: int,
    y: Names | None = None,
    *,
    key: Key | None = None,
    ttl: Duration | None = None,
    name: str | None = None,
) -> Average:
    """The mean of the fields `X` over each row and the `window - 1` before it, written to `y`.

    Without `y` it takes the place of `X`. A bare number is the field "value".

    >>> means = sp.read.from_iterable([1, 3, 8]) | sp.stats.sma("value", 2)
    >>> sp.run(means | sp.write.to_variable("out")).variables["out"]
    [1.0, 2.0, 5.5]
    """
    step = Simple(X, y, key, ttl, name)
    step.size = whole(window, "window")
    return step


def ema(
    X: Names,
    alpha: float,
    y: Names | None = None,
    *,
    key: Key | None = None,
    ttl: Duration | None = None,
    name: str | None = None,
) -> Average:
    """As `sma`, but each value moves the average by the share `alpha` of its distance from it."""
    if not (isinstance(alpha, Real) and 0 < alpha <= 1):
        raise PipelineError(f"alpha={alpha!r} must be more than 0 and at most 1")
    step = Exponential(X, y, key, ttl, name)
    step.alpha = float(alpha)
    return step


def twa(
    X: Names,
    times: TimeColumn,
    range: int | Duration,
    y: Names | None = None,
    *,
    time_unit: str | None = None,
    key: Key | None = None,
    ttl: Duration | None = None,
    name: str | None = None,
) -> Average:
    """As `sma` over `range` rows or a duration, each weighed by the time since the row before it.

    While no time has passed, the average is the value. A row that goes back in time is rejected.
    """
    step = TimeWeighted(X, y, key, ttl, name)
    step.by_time, step.clock = not isinstance(range, int), timing(times, {"time_unit": time_unit})
    step.size = whole(range, "range") if isinstance(range, int) else positive(range, "range")
    return step
