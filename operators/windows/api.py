"""The functions of `sp.window`."""

from collections.abc import Sequence
from typing import Any, Unpack

from sp.errors import PipelineError
from sp.operators.functions.base import Function
from sp.operators.functions.inner import UsersFunction
from sp.operators.options import whole
from sp.operators.time.timing import TimeColumn, TimeOptions, Timing, positive, timing
from sp.operators.windows.base import WindowOptions
from sp.operators.windows.counted import Counted
from sp.operators.windows.grids import Grid, grid
from sp.operators.windows.periodic import OnClock, OnEventTime
from sp.operators.windows.session_parts import SessionParts
from sp.operators.windows.sessions import Sessions
from sp.operators.windows.triggered import TriggeredRows, TriggeredTotals
from sp.protocols import Step
from sp.units import Duration


class SessionOptions(WindowOptions, TimeOptions, total=False):
    sort: bool
    count_trigger: int | None
    passthrough: bool
    time_assigner: Function | None
    params: str | Sequence[str] | None


class TimerOptions(WindowOptions, total=False):
    count_trigger: int | None
    skip_empty_windows: bool


class PeriodicOptions(SessionOptions, total=False):
    skip_empty_windows: bool


class GlobalOptions(WindowOptions, total=False):
    state: Any
    ttl: Duration | None
    params: str | Sequence[str] | None


def tumbling(
    period: Duration, time_column: TimeColumn | None = None, **options: Unpack[PeriodicOptions]
) -> Step:
    """Cut event time into windows of `period`, and emit each once event time has reached its end.

    >>> trades = sp.read.from_iterable([{"t": 1, "n": 2}, {"t": 11, "n": 3}, {"t": 2, "n": 4}])
    >>> sums = sp.window.tumbling("10s", "t", time_unit="s", agg={"total": "sum(n)"})
    >>> sp.run(trades | sums | sp.write.to_variable("out")).variables["out"].rows()
    [(0, 10, 6), (10, 20, 3)]
    """
    return _periodic("tumbling", period, period, time_column, options)


def sliding(
    period: Duration,
    duration: Duration,
    time_column: TimeColumn | None = None,
    **options: Unpack[PeriodicOptions],
) -> Step:
    """Start a window of `duration` every `period` of event time."""
    return _periodic("sliding", period, duration, time_column, options)


def _periodic(
    kind: str, period: Duration, duration: Duration, column: Any, options: PeriodicOptions
) -> Step:
    when = _timing(kind, column, options)
    layout = grid(positive(period, "period"), positive(duration, "duration"), when.zone)
    step = OnEventTime(kind, layout, when, options)
    step.subject = ", ".join(map(str, dict.fromkeys([period, duration])))
    return step


def session(
    gap: Duration, time_column: TimeColumn | None = None, **options: Unpack[SessionOptions]
) -> Step:
    """Gather rows that are less than `gap` apart. A session ends one gap after its last row."""
    kind = Sessions if options.get("count_trigger") is None else SessionParts
    step = kind(positive(gap, "gap"), _timing("session", time_column, options), options)
    step.subject = str(gap)
    return step


def timer(period: Duration, **options: Unpack[TimerOptions]) -> Step:
    """Emit what has arrived, every `period` of the clock."""
    length = positive(period, "period")
    step = OnClock("timer", Grid(length, length), None, options)
    step.subject = str(period)
    return step


def count(size: int, frequency: int | None = None, **options: Unpack[WindowOptions]) -> Step:
    """Start a window of `size` rows every `frequency` rows. The input's end emits what is left.

    >>> sizes = sp.read.from_iterable(range(25)) | sp.window.count(10) | sp.map(len)
    >>> sp.run(sizes | sp.write.to_variable("out")).variables["out"]
    [10, 10, 5]
    """
    every = size if frequency is None else frequency
    step = Counted(whole(size, "size"), whole(every, "frequency"), options)
    step.subject = str(size)
    return step


def global_window(trigger: Function, **options: Unpack[GlobalOptions]) -> Step:
    """Gather rows until `trigger(data)` returns places in a batch; a window ends before each.

    With "buffered" (all waiting rows and the batch) or "offset" (how many were waiting) in
    `params=`, places count from the first waiting row. `agg=` keeps no rows, so it allows neither
    "buffered" nor a place before the batch.

    >>> after_stops = lambda words: [at + 1 for at, word in enumerate(words) if word == "."]
    >>> sentences = sp.read.from_iterable("a.bc.d") | sp.window.global_window(after_stops)
    >>> sp.run(sentences | sp.map("".join) | sp.write.to_variable("out")).variables["out"]
    ['a.', 'bc.', 'd']
    """
    return (TriggeredRows if options.get("agg") is None else TriggeredTotals)(trigger, options)


def _timing(kind: str, column: TimeColumn | None, options: SessionOptions) -> Timing:
    assigner = options.get("time_assigner")
    if (column is None) == (assigner is None):
        raise PipelineError(f"sp.window.{kind} needs one of time_column and time_assigner=")
    if assigner is None:
        if options.get("params") is not None:
            raise PipelineError(
                "params= chooses the arguments of time_assigner=, which is not given"
            )
        return timing(column, options)
    return timing(
        UsersFunction(f"window.{kind}", assigner, {"params": options.get("params")}), options
    )
