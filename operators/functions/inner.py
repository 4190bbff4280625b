"""A user's function inside a step that has other work, called by the usual rules."""

import copy
from typing import Self

from sp.context import StepContext
from sp.operators.functions.base import Function, FunctionStep, Options


class UsersFunction(FunctionStep):
    def __init__(
        self,
        kind: str,
        function: Function,
        options: Options,
        plain: tuple[str, ...] = ("data",),
        extra: tuple[str, ...] = (),
    ) -> None:
        self._kind, self.plain_params, self.extra_params = kind, plain, extra
        self.state_params = ("operator", "metadata", *(p for p in plain if p not in _CONTEXT))
        super().__init__(function, options)

    @property
    def kind(self) -> str:
        return self._kind

    def opened(self, ctx: StepContext, with_state: bool = True) -> Self:
        """A copy for one run. Only one of a step's functions opens the state that they share."""
        own = copy.copy(self)
        own.stateful &= with_state
        own.open(ctx)
        return own


_CONTEXT = ("operator", "metadata")
