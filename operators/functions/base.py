"""What every step that calls a user's function shares: its options, state and arguments."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypedDict

from sp import units
from sp.context import Metadata, StepContext
from sp.errors import PipelineError
from sp.protocols import Step
from sp.sharing import BATCH_KEY, Feed, Sharing

Function = Callable[..., Any]


class Options(TypedDict, total=False):
    name: str | None
    state: Any
    ttl: units.Duration | None
    pickle: bool
    params: str | Sequence[str] | None


class FunctionStep(Step):
    #: The function's parameters without `state=`, and with it.
    plain_params: tuple[str, ...] = ("data",)
    state_params: tuple[str, ...] = ("operator", "metadata", "data")
    #: Parameters that this step offers besides the operator, metadata and data.
    extra_params: tuple[str, ...] = ()
    #: Whether rows come out as they went in.
    keeps_fields = False
    #: If its function gets a whole batch, the step that does the same for each record.
    for_records: str | None = None
    #: Whether the function gets a batch, and not a record.
    sees_batches = True

    def __init__(self, function: Function, options: Options) -> None:
        super().__init__(name=options.get("name"))
        if not callable(function):
            raise PipelineError(f"sp.{self.kind} takes a function, not {function!r}")
        self.function, self.subject = function, function_name(function)
        self.named_after = function
        self.initial, self.pickle_state = options.get("state"), bool(options.get("pickle"))
        ttl, params = options.get("ttl"), options.get("params")
        self.ttl = None if ttl is None else units.nanoseconds(ttl, "ttl")
        default = self.state_params if "state" in options else self.plain_params
        self.params = default if params is None else self._chosen(params)
        self.stateful = "state" in options or "operator" in self.params or bool(self.extra_params)
        if not self.stateful and (ttl is not None or self.pickle_state):
            raise PipelineError(f"{self!r} has ttl= or pickle=, which are for state; add state=")
        self.is_async = is_async(function)
        self._check_arity()

    def _chosen(self, params: str | Sequence[str]) -> tuple[str, ...]:
        chosen = (params,) if isinstance(params, str) else tuple(params)
        known = ("operator", "metadata", "data", *self.extra_params)
        for param in chosen:
            if param not in known:
                raise PipelineError(f"{self!r} has no parameter {param!r}; params= takes {known}")
        return chosen

    def _check_arity(self) -> None:
        try:
            signature = inspect.signature(self.function)
        except (TypeError, ValueError):
            return  # Some built-in functions do not say.
        try:
            signature.bind(*self.params)
        except TypeError:
            advice = "change the function, or choose its arguments with params="
            if self.plain_params != self.state_params:
                advice = f"it gets (data), or (op, md, data) when state= is given; {advice}"
            raise PipelineError(
                f"sp.{self.kind} calls {self.subject}({', '.join(self.params)}), but it takes "
                f"{signature}: {advice}"
            ) from None

    def advice(self, error: Exception, data: Any) -> str | None:
        is_misuse = isinstance(error, TypeError | AttributeError) and "list" in str(error)
        if not (self.for_records and is_misuse and isinstance(data, list)):
            return None
        return (
            f"sp.{self.kind} gives {self.subject} a whole batch, here a list; for a function of "
            f"one record, use sp.{self.for_records}"
        )

    def sharing(self, feed: Feed) -> Sharing | str:
        if not self.stateful:
            return Sharing(
                is_costly=True, keeps_fields=self.keeps_fields, sees_batches=self.sees_batches
            )
        return Sharing("batch", BATCH_KEY) if feed.is_keyed else "its state has no key"

    def open(self, ctx: StepContext) -> None:
        self.ctx, self.emit = ctx, ctx.emit
        if self.stateful:
            self.slots = ctx.slots(initial=self.initial, ttl=self.ttl, pickle=self.pickle_state)

    def bound(self, *offered: str, wait: bool = True) -> Function:
        """The function, taking the `offered` arguments whichever ones the user chose."""
        function = self.function
        if self.is_async and wait:
            function = partial(self._run_to_end, function)
        if offered == self.params:
            return function
        op = self.ctx.op
        picks = [offered.index(param) if param in offered else None for param in self.params]
        return lambda *given: function(*[op if pick is None else given[pick] for pick in picks])

    def for_batch(self, md: Metadata, *offered: str, wait: bool = True) -> Function:
        """As `bound`, for the records of one batch."""
        if self.params == ("operator", "metadata", *offered):
            return partial(self.bound(*self.params, wait=wait), self.ctx.op, md)
        if "metadata" in self.params:
            return partial(self.bound("metadata", *offered, wait=wait), md)
        return self.bound(*offered, wait=wait)

    def _run_to_end(self, function: Function, *arguments: Any) -> Any:
        return self.ctx.run_async(_awaited(function(*arguments)))


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


def is_async(function: Function) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def function_name(function: Function) -> str:
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)
