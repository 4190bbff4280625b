"""`sp.dedupe`."""

from collections.abc import Hashable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Unpack

from sp import batches
from sp.context import ABSENT, StepContext, without_offsets
from sp.errors import PipelineError
from sp.operators import fields
from sp.operators.functions.keys import Key
from sp.operators.time.intake import Rows
from sp.operators.time.keyed import KeyedStep
from sp.operators.time.timing import TimeColumn, TimeOptions, Timing, optional_timing, positive
from sp.pipeline import Schema
from sp.sharing import Divide, by_label
from sp.units import Duration


class Dedupe(KeyedStep):
    kind = "dedupe"
    outputs: tuple[str, ...] = ("duplicates",)
    keeps_order = True

    def __init__(
        self, key: Key, within: int | None, timing: Timing | None, name: str | None
    ) -> None:
        super().__init__(key, timing, name)
        self.within, self.subject = within, self.key_described or ""

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "within in ns": self.timing and self.within}

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        return None if output == "rejected" else self.checked_input(inputs[0])

    def needs(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        paths = self.paths_read()
        used = None if paths is None or self.timing else fields.columns_of(paths)
        return None if used is None or wanted is None else used | wanted

    def dividers(self) -> Mapping[str, Divide]:
        scopes = ("passed", "expiry timers") if self.timing else ()
        return dict.fromkeys(scopes, by_label(itemgetter(0)))

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        #: `True` by key or, with event time, the time of a row that passed by key and stretch.
        self._passed = ctx.slots("passed", ttl=None if self.timing else self.within)
        self._expiry = ctx.timers("expiry")

    def on_rows(self, rows: Rows) -> None:
        if self.timing is None:
            repeated = [at for at, key in enumerate(rows.keys) if self._was_seen(key)]
        else:
            assert self.within is not None
            rows = self.in_time(rows, self.within)
            pairs = enumerate(zip(rows.keys, rows.times, strict=True))
            repeated = [at for at, (key, time) in pairs if self._was_near(key, time, self.within)]
        self.ctx.counts.filtered += len(repeated)
        if repeated and (send := self.ctx.output("duplicates")):
            send(batches.take(rows.data, repeated), without_offsets(rows.md))
        if len(repeated) < len(rows.keys):
            self.ctx.emit(*rows.without(set(repeated))[:2])

    def due_by(self, time: int) -> int:
        return time + 2 * (self.within or 0)

    def _was_seen(self, key: Hashable) -> bool:
        if _is_missing(key):
            return False
        if self._passed.peek(key) is not ABSENT:
            return True
        self._passed.set(key, True)
        return False

    def _was_near(self, key: Hashable, time: int, within: int) -> bool:
        """Rows that passed are `within` apart, so each stretch of that length has one at most."""
        if _is_missing(key):
            return False
        stretch = time // within
        for near in (stretch, stretch - 1, stretch + 1):
            other = self._passed.peek((key, near))
            if other is not ABSENT and abs(time - other) < within:
                return True
        self._passed.set((key, stretch), time)
        # By then any row that is near this one is late.
        self._expiry.set((key, stretch), self.due_by(time))
        return False

    def on_due(self, key: Hashable, time: int, tag: Any) -> None:
        self._passed.delete(key)


def _is_missing(key: Hashable) -> bool:
    """Records that have no key are not known to be copies of each other."""
    return key is None or (type(key) is tuple and key.count(None) == len(key))


def dedupe(
    key: Key,
    within: Duration | None = None,
    time_column: TimeColumn | None = None,
    **options: Unpack[TimeOptions],
) -> Dedupe:
    """Pass the first record of each key. The others go to `["duplicates"]`.

    A key is remembered for ever, or for `within` on the clock. With `time_column`, a record is a
    duplicate if one that passed has its key and a time less than `within` from its own.

    >>> ids = sp.read.from_iterable([{"id": 1}, {"id": 1}, {"id": 2}]) | sp.dedupe("id")
    >>> sp.run(ids | sp.write.to_variable("out")).variables["out"]
    [{'id': 1}, {'id': 2}]
    """
    if key is None or (time_column is not None and within is None):
        raise PipelineError("sp.dedupe needs a key, and with time_column= also within=")
    length = None if within is None else positive(within, "within")
    return Dedupe(key, length, optional_timing(time_column, options), options.get("name"))
