"""`accumulate` and `reduce`: an accumulator for each key."""

from collections.abc import Hashable, Mapping
from typing import Any, Unpack

from sp import batches
from sp.context import ABSENT, OWN, Metadata, StepContext
from sp.errors import PipelineError
from sp.operators.functions.base import Function, FunctionStep, Options
from sp.sharing import Divide, by_label, by_value

_SLICE = 1000


class Accumulate(FunctionStep):
    kind = "accumulate"
    plain_params = state_params = ("metadata", "data", "accumulator")
    extra_params = ("accumulator",)

    def __init__(
        self, function: Function, initial: Any, output: Function | None, options: Options
    ) -> None:
        if initial is not None and "state" in options:
            raise PipelineError(f"sp.{self.kind} starts from initial or state=; give only one")
        if output is not None and not callable(output):
            raise PipelineError(f"output={output!r} must be a function of the accumulator")
        super().__init__(function, {"state": initial, **options})
        self.output = output

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._call = self.bound("metadata", "data", "accumulator")

    def on_batch(self, data: Any, md: Metadata) -> None:
        self.send(self.fold(md.get("key", OWN), data, md), md)

    def fold(self, slot: Hashable, data: Any, md: Metadata) -> Any:
        accumulator = self._call(md, data, self.slots.get(slot))
        self.slots.set(slot, accumulator)
        return accumulator

    def send(self, accumulator: Any, md: Metadata) -> None:
        result = accumulator if self.output is None else self.output(accumulator)
        if result is not None:
            self.emit(batches.snapshot(result), md)


class Reduce(Accumulate):
    """Keys that changed since the input last ended wait in a queue, in the order first seen.

    Their accumulators stay after the end, so that a continued run emits totals of all its input.
    """

    kind = "reduce"
    needs_all_rows = True

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._queue = ctx.buffers("queue")
        #: Each waiting slot's place in the queue.
        self._places = ctx.slots("places")
        self._front = 0

    def dividers(self) -> Mapping[str, Divide]:
        by_slot = by_label(_key_in)
        by_key = by_value(lambda label: label.get("key", OWN))
        return {"state": by_slot, "places": by_slot, "queue": by_key}

    def on_batch(self, data: Any, md: Metadata) -> None:
        label: Metadata = {name: md[name] for name in ("key", "window") if name in md}
        slot = _slot(label)
        accumulator = self.fold(slot, data, md)
        if "window" in md and not md.get("partial"):
            self._leave_queue(slot)
            self.slots.delete(slot)
            self.send(accumulator, md)
        elif self._places.peek(slot) is ABSENT:
            place = self.ctx.next_number()
            self._places.set(slot, place)
            self._queue.put(None, place, label)

    def _leave_queue(self, slot: Hashable) -> None:
        if (place := self._places.peek(slot)) is not ABSENT:
            self._places.delete(slot)
            self._queue.delete(None, place)

    def on_end(self) -> None:
        self.on_resume()

    def on_resume(self) -> None:
        waiting = self._queue.scan(None, self._front, limit=_SLICE)
        for place, label in waiting:
            slot = _slot(label)
            self._front = place + 1
            self._leave_queue(slot)
            if (accumulator := self.slots.peek(slot)) is not ABSENT:  # Or it has expired.
                md = {"partition": None, "offset": None, **label}
                try:
                    self.send(accumulator, md)
                except Exception as error:
                    self.ctx.fail(error, [accumulator], md, 0)
            if "window" in label:
                self.slots.delete(slot)
        if len(waiting) == _SLICE:
            self.ctx.call_again()


def _slot(label: Metadata) -> Hashable:
    if "window" in label:
        return ("window", *label.values())
    return label.get("key", OWN)  # type: ignore[no-any-return]


def _key_in(slot: Hashable) -> Hashable:
    is_of_window = type(slot) is tuple and len(slot) == 3 and slot[0] == "window"
    return slot[1] if is_of_window else slot  # type: ignore[index]


def accumulate(
    function: Function,
    initial: Any = None,
    output: Function | None = None,
    **options: Unpack[Options],
) -> Accumulate:
    """Fold each batch into its key's accumulator with `function(md, data, acc)`, and emit it.

    `output(acc)` shapes what is emitted.
    """
    return Accumulate(function, initial, output, options)


def reduce(
    function: Function,
    initial: Any = None,
    output: Function | None = None,
    **options: Unpack[Options],
) -> Reduce:
    """As `accumulate`, but emit only when the window or the input ends.

    >>> total = sp.reduce(lambda md, data, acc: acc + sum(data), 0)
    >>> numbers = sp.read.from_iterable(range(5), batch_size=2)
    >>> sp.run(numbers | total | sp.write.to_variable("out")).variables["out"]
    [10]
    """
    return Reduce(function, initial, output, options)
