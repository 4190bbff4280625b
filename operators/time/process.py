"""`sp.process`: a function of each record, with timers for its key."""

from collections.abc import Callable, Hashable, Mapping
from operator import itemgetter
from typing import Any, Literal, Unpack

from sp import batches
from sp.context import ABSENT, Metadata, StepContext, canonical_key
from sp.errors import PipelineError
from sp.operators.functions.base import Function, Options
from sp.operators.functions.inner import UsersFunction
from sp.operators.functions.keys import Key
from sp.operators.time.intake import BatchKey, Rows
from sp.operators.time.keyed import KeyedStep
from sp.operators.time.times import Times
from sp.operators.time.timing import TimeColumn, TimeOptions, optional_timing
from sp.sharing import Divide, by_value
from sp.units import Duration, nanoseconds

On = Literal["event time", "clock"]
_ROW, _TIMER = range(2)
_CALL = ("operator", "metadata", "data")


class ProcessOptions(TimeOptions, total=False):
    state: Any
    ttl: Duration | None
    pickle: bool


class Process(KeyedStep):
    kind = "process"
    own_partition, keeps_key = True, False

    def __init__(
        self,
        function: Function,
        on_timer: Function | None,
        key: Key | None,
        time_column: TimeColumn | None,
        options: ProcessOptions,
    ) -> None:
        super().__init__(key, optional_timing(time_column, options), options.get("name"))
        own: Any = {
            name: value for name, value in options.items() if name in Options.__optional_keys__
        }
        self._on_record = UsersFunction(self.kind, function, own, _CALL)
        self._on_timer = on_timer and UsersFunction(self.kind, on_timer, {}, _CALL)
        if self._on_record.is_async or (self._on_timer and self._on_timer.is_async):
            raise PipelineError("sp.process takes plain functions; await in an sp.each before it")
        self.subject = self._on_record.subject

    def use_key(self, key: Key | BatchKey | None) -> None:
        super().use_key(key)
        self.keys_by = None if key is BatchKey.KEY else self.key_described or ""

    def dividers(self) -> Mapping[str, Divide]:
        return {"posted": by_value(itemgetter(1))}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._call = self._on_record.opened(ctx).function
        self._queues = {on: ctx.timers(on) for on in ("clock", "event time", "expiry")}
        #: The queue and time of each key's timers, by tag.
        self._set = ctx.slots("timers")
        self._clock_times = Times(None, None, {})
        self._time: int | None = None
        self._in_timer = False
        ctx.on_push(lambda data, md: ctx.emit(batches.snapshot(data), dict(md)))
        ctx.offer("timers", self)

    def on_rows(self, rows: Rows) -> None:
        if self.timing is None:
            for index, (key, record) in enumerate(
                zip(rows.keys, batches.records(rows.data), strict=True)
            ):
                md = self._md(key) | {"offset": rows.md.get("offset")}
                try:
                    self._run(self._call, md, record)
                except Exception as error:
                    self.ctx.fail(error, rows.data, rows.md, index)
            return
        rows = self.in_time(rows)
        queue, pickle = self._queues["event time"], self._on_record.pickle_state
        for key, time, record in zip(
            rows.keys, rows.times, batches.records(rows.data), strict=True
        ):
            queue.post(time, (_ROW, key, record), pickle=pickle)
        self.ctx.counts.held += len(rows.keys)

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        on_clock = False
        if tag[0] == _ROW:
            _, key, given = tag
            function = self._call
            self.ctx.counts.held -= 1
        else:
            assert self._on_timer is not None
            function, given = self._on_timer.function, tag[1]
            on_clock = self._forget(key, given)[0] == "clock"
        self._time, self._in_timer = None if on_clock else time, tag[0] == _TIMER
        md = self._md(key) | {
            "time": (self._clock_times if on_clock else self.intake.times).value(time)
        }
        try:
            self._run(function, md, given)
        except Exception as error:
            failed = {"key": md.get("key"), "tag": given} if self._in_timer else given
            self.ctx.fail(error, [failed], md, 0)
        finally:
            self._time, self._in_timer = None, False

    def _md(self, key: Hashable) -> Metadata:
        return self.own_md() if self.key is None else {**self.own_md(), "key": key}

    def _run(self, function: Callable[..., Any], md: Metadata, given: Any) -> None:
        if (result := function(self.ctx.op, md, given)) is not None:
            self.ctx.emit(batches.snapshot(result), md)

    def set_timer(
        self, key: Hashable, at: Any, after: Duration | None, tag: Hashable, on: On | None
    ) -> None:
        queue: str = on or ("clock" if self.timing is None else "event time")
        if self._on_timer is None or (at is None) == (after is None):
            raise PipelineError("a timer needs on_timer= on its step, and one of at= and after=")
        if queue != "clock" and (queue != "event time" or self.timing is None):
            raise PipelineError('on= is "clock", or "event time" for a step with time_column=')
        if after is None:
            time = (self._clock_times if queue == "clock" else self.intake.times).nanoseconds(at)
        else:
            known = self.ctx.event_time if self._time is None else self._time
            time = (self.ctx.now if queue == "clock" else known or 0) + nanoseconds(after, "after")
        if queue == "event time":
            self.progress.expect(time)
            if (
                self._in_timer
            ):  # Or a timer that sets itself again would keep the input from ending.
                queue = "expiry"
        self.cancel_timer(key, tag)
        self._queues[queue].set(key, time, (_TIMER, tag))
        self._set.set(key, {**(self._set.get(key) or {}), canonical_key(tag): (queue, time)})

    def cancel_timer(self, key: Hashable, tag: Hashable) -> None:
        if canonical_key(tag) in (self._set.get(key) or ()):
            queue, time = self._forget(key, tag)
            self._queues[queue].cancel(key, time, (_TIMER, tag))

    def _forget(self, key: Hashable, tag: Hashable) -> tuple[str, int]:
        timers = self._set.get(key)
        found: tuple[str, int] = timers.pop(canonical_key(tag))
        self._set.set(key, timers or ABSENT)
        return found


def process(
    function: Function,
    on_timer: Function | None = None,
    *,
    key: Key | None = None,
    time_column: TimeColumn | None = None,
    **options: Unpack[ProcessOptions],
) -> Process:
    """Call `function(op, md, record)` for each record, and `on_timer(op, md, tag)` for each timer.

    Both may use `sp.state`, `sp.timers` and `sp.push`; what they return is emitted too. With
    `time_column`, records and timers come in order of event time, which is `md["time"]`.
    """
    return Process(function, on_timer, key, time_column, options)
