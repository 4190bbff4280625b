"""`sp.silence`."""

from collections.abc import Hashable, Mapping
from operator import itemgetter
from typing import Any, Unpack

from sp.context import ABSENT, OWN, StepContext
from sp.errors import PipelineError
from sp.operators.functions.keys import Key
from sp.operators.time.intake import Rows, key_names, key_paths
from sp.operators.time.keyed import KeyedStep
from sp.operators.time.outbox import Outbox
from sp.operators.time.timing import TimeColumn, TimeOptions, Timing, optional_timing, positive
from sp.sharing import Divide, by_value
from sp.units import SECOND, Duration

_ROW, _DEADLINE, _LOOK = range(3)


class Silence(KeyedStep):
    """Without `time_column`, event time is the clock, as far as all input has been read."""

    kind = "silence"
    own_partition = True

    def __init__(
        self, after: int, key: Key | None, timing: Timing | None, name: str | None
    ) -> None:
        super().__init__(key, timing, name)
        self.after, self.sets_event_time, self.keys_by = after, True, ""

    def use_key(self, key: Any) -> None:
        super().use_key(key)
        for name in {"status", "time", "last_seen"}.intersection(key_names(key)):
            raise PipelineError(f"a report has its own field {name!r}; give key= as a function")

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "after in ns": self.after}

    def dividers(self) -> Mapping[str, Divide]:
        return {"posted": by_value(itemgetter(1))}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        #: When each key was last seen, and whether it has been reported quiet since.
        self._last = ctx.slots("last")
        self._deadlines, self._clock = ctx.timers("expiry"), ctx.timers("clock")
        self._ordered = ctx.timers("event time")
        self._outbox = Outbox(ctx)
        self._notes = ctx.notes
        self._caught_up: dict[Hashable, int] = {}

    def on_rows(self, rows: Rows) -> None:
        if self.timing is None:
            for key in dict.fromkeys(rows.keys):
                self._see(key, self.ctx.now)
            self._look_by(self.ctx.now + min(self.after, SECOND))
            self.flush()
            return
        rows = self.in_time(rows)
        for key, time in zip(rows.keys, rows.times, strict=True):
            self._ordered.post(time, (_ROW, key))
        self.ctx.counts.held += len(rows.keys)

    def due_by(self, time: int) -> int:
        return time + self.after

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        if tag == _LOOK:
            if time == self._notes.get("look"):  # Else a worker's, from before a gathering.
                self._look()
        elif tag == _DEADLINE:
            seen, _ = self._last.peek(key)
            due = max(seen, self._notes.get("listening", seen)) + self.after
            if due > time:
                self._deadlines.set(key, due, _DEADLINE)
            else:
                self._last.set(key, (seen, True))
                self._report(key, "quiet", time, seen)
        else:
            self.ctx.counts.held -= 1
            self._see(tag[1], time)

    def _see(self, key: Hashable, time: int) -> None:
        known = self._last.peek(key)
        if known is ABSENT or known[1]:
            self._deadlines.set(key, time + self.after, _DEADLINE)
        if known is not ABSENT and known[1]:
            self._report(key, "back", time, known[0])
        self._last.set(key, (time, False))

    def _report(self, key: Hashable, status: str, time: int, seen: int) -> None:
        value = self.intake.times.value
        record = {
            **self._named(key),
            "status": status,
            "time": value(time),
            "last_seen": value(seen),
        }
        if self._outbox.add(record):
            self.flush()

    def _named(self, key: Any) -> dict[Any, Any]:
        if isinstance(self.key, list | tuple):
            return {path[0]: part for path, part in zip(key_paths(self.key), key, strict=True)}
        return {} if self.key is None else {self.key if isinstance(self.key, str) else "key": key}

    def _look(self) -> None:
        """Each partition need only have been caught up at some look since a deadline."""
        now, self._notes["look"] = self.ctx.now, None
        heard_until = now
        for partition in self.ctx.partitions():
            status = partition.status()
            if status == "unknown":  # Senders too may need time once the connection is back.
                self._notes["listening"] = now
            elif status != "behind":
                self._caught_up[partition.label] = now
            heard_until = min(heard_until, self._caught_up.get(partition.label, 0))
        self.ctx.advance(heard_until)
        if (due := self._deadlines.earliest()) is not None:
            soon = now + min(self.after, SECOND)
            self._look_by(due if now < due < soon else soon)

    def _look_by(self, time: int) -> None:
        if self._notes.get("look") is None:
            self._notes["look"] = time
            self._clock.set(OWN, time, _LOOK)

    def _stop_looking(self) -> None:
        if (time := self._notes.pop("look", None)) is not None:
            self._clock.cancel(OWN, time, _LOOK)

    def on_start(self) -> None:
        super().on_start()
        if self.timing is None:
            self._stop_looking()
            self._notes["listening"] = self.ctx.now
            self._look_by(self.ctx.now + min(self.after, SECOND))

    def on_event_time(self, time: int) -> None:
        self.flush()

    def on_end(self) -> None:
        super().on_end()
        self._stop_looking()

    def flush(self) -> None:
        self._outbox.send(self.own_md())


def silence(
    after: Duration,
    key: Key | None = None,
    time_column: TimeColumn | None = None,
    **options: Unpack[TimeOptions],
) -> Silence:
    """Report a key that has had no record for `after`, and report it again when it is back.

    Each report is a dict of the key, `status` ("quiet" or "back"), `time` and `last_seen`. No key
    is reported while the reader is behind or disconnected, nor for the end of the input.
    """
    step = Silence(
        positive(after, "after"), key, optional_timing(time_column, options), options.get("name")
    )
    step.subject = str(after)
    return step
