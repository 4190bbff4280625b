"""`sp.merge`."""

from collections.abc import Collection
from typing import Any, Literal, Unpack

from sp import batches
from sp.context import ABSENT, Metadata, StepContext, without_offsets
from sp.errors import PipelineError
from sp.operators.functions.base import Function, FunctionStep, Options
from sp.operators.joins.origins import Origins, remembers_rows
from sp.operators.joins.waiting import Waiting, side_input
from sp.operators.options import check_choice
from sp.pipeline import Chainable
from sp.sharing import Feed, Sharing

Flush = Literal["left", "right", "both", "none"]
Trigger = Literal["left", "right", "both", "immediate"] | Function
_SIDES = ("left", "right")
_ORIGINS = "origins"


class Merge(FunctionStep):
    kind = "merge"
    plain_params = _SIDES
    state_params = ("operator", "metadata", *_SIDES)
    extra_params = _SIDES
    loads_first = (0,)

    def __init__(
        self,
        right: Chainable,
        function: Function,
        flush: Flush,
        trigger: Trigger,
        concat: bool,
        options: Options,
    ) -> None:
        super().__init__(function, options)
        check_choice(flush, "flush", (*_SIDES, "both", "none"))
        if not (callable(trigger) or trigger in (*_SIDES, "both", "immediate")):
            raise PipelineError(
                f'trigger={trigger!r} must be "left", "right", "both", "immediate" or a function'
            )
        self.side_inputs = (side_input(self.kind, right),)
        self._flushed = [side for side in _SIDES if flush in (side, "both")]
        self._trigger, self._concat = trigger, concat

    def sharing(self, feed: Feed) -> Sharing | str:
        return "it pairs the batches of two inputs"

    def only_looks_up(self, wired: Collection[str | None]) -> bool:
        keeps_right = self._flushed == ["left"] and self._trigger in ("left", "both")
        return keeps_right and not remembers_rows(self.side_inputs[0])

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        #: Each side's batches, and under `_ORIGINS` the origin of each right one.
        self._buffers = ctx.slots("buffers", initial=[], pickle=self.pickle_state)
        self._waiting = Waiting(ctx, self.pickle_state)
        self._origins = Origins(ctx, not remembers_rows(self.side_inputs[0]))
        self._unmerged: dict[str, int] = ctx.notes.setdefault("unmerged", dict.fromkeys(_SIDES, 0))

    def on_batch(self, data: Any, md: Metadata) -> None:
        if not self._waiting.holds(data, md):
            self._take("left", data, md)

    def on_side_batch(self, index: int, data: Any, md: Metadata) -> None:
        self._drop_replaced()
        self._take("right", data, md)

    def on_side_end(self, index: int) -> None:
        self._drop_replaced()
        self._waiting.on_side_end()

    def _drop_replaced(self) -> None:
        if not self._origins.retire():
            return
        held = list(zip(self._held("right"), self._held(_ORIGINS), strict=True))
        unmerged = self._unmerged["right"]
        for data, origin in reversed(held):  # Those that no call has seen are the last.
            unseen = min(unmerged, batches.count(data))
            unmerged -= unseen
            if origin not in self._origins.present:
                self._unmerged["right"] -= unseen
                self.ctx.counts.held -= unseen
                self.ctx.counts.filtered += unseen
        kept = [pair for pair in held if pair[1] in self._origins.present]
        self._buffers.set("right", [data for data, _ in kept] or ABSENT)
        self._buffers.set(_ORIGINS, [origin for _, origin in kept] or ABSENT)

    def on_resume(self) -> None:
        if waited := self._waiting.next():
            try:
                self._take("left", *waited)
            except Exception as error:
                self.ctx.fail(error, *waited)

    def _take(self, side: str, data: Any, md: Metadata) -> None:
        """If the functions raise, the batch has failed and the buffers are as before."""
        held = {each: self._held(each) for each in _SIDES}
        held[side] = [*held[side], data]
        if side == "left":
            self.ctx.notes["md"] = without_offsets(md)
        left_md, result = dict(self.ctx.notes.get("md", md)), None
        if fires := self._fires(held):
            result = self.for_batch(left_md, *_SIDES)(*map(self._shown, held.values()))
        if fires and "right" in self._flushed:
            self._buffers.delete(_ORIGINS)
        elif side == "right":
            self._buffers.set(_ORIGINS, [*self._held(_ORIGINS), self._origins.of(md)])
        for each in _SIDES:
            if fires and each in self._flushed:
                self._buffers.delete(each)
            elif each == side:
                self._buffers.set(each, held[each])
            unmerged = 0 if fires else self._unmerged[each] + batches.count(data) * (each == side)
            self.ctx.counts.held += unmerged - self._unmerged[each]
            self._unmerged[each] = unmerged
        if result is not None:
            self.emit(batches.snapshot(result) if "operator" in self.params else result, left_md)

    def _held(self, side: str) -> list[Any]:
        found = self._buffers.peek(side)
        return found if isinstance(found, list) else []

    def _fires(self, held: dict[str, list[Any]]) -> bool:
        if callable(self._trigger):
            return bool(self._trigger(*map(self._shown, held.values())))
        needed = {"immediate": (), "both": _SIDES}.get(self._trigger, (self._trigger,))
        return all(held[side] for side in needed)

    def _shown(self, parts: list[Any]) -> Any:
        return batches.snapshot(batches.join(parts) if self._concat else parts)

    def on_end(self) -> None:
        if self._unmerged["left"]:
            self.ctx.log.warning(
                "%s: the input has ended, and %d left records were never merged",
                self.ctx.name,
                self._unmerged["left"],
            )


def merge(
    right: Chainable,
    function: Function,
    *,
    flush: Flush = "left",
    trigger: Trigger = "both",
    concat: bool = True,
    **options: Unpack[Options],
) -> Merge:
    """Gather both streams, and emit `function(left, right)` whenever `trigger` holds.

    `trigger` names the sides that must hold a batch, or is a function of the two. `flush` names
    those that are emptied afterwards. A bounded right side is read first. With `concat=False`, a
    side is a list of its batches.

    >>> rates = sp.read.from_iterable([2, 3], name="rates")
    >>> scaled = sp.merge(rates, lambda amounts, rates: [n * rates[-1] for n in amounts])
    >>> amounts = sp.read.from_iterable([1, 10])
    >>> sp.run(amounts | scaled | sp.write.to_variable("out")).variables["out"]
    [3, 30]
    """
    return Merge(right, function, flush, trigger, concat, options)
