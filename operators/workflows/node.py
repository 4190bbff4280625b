"""`sp.node`."""

import copy
import inspect
from typing import Any

from sp.context import StepContext
from sp.errors import PipelineError
from sp.operators.functions.base import function_name
from sp.operators.workflows import fingerprint
from sp.operators.workflows.data_object import DataObject
from sp.operators.workflows.gathering_step import GatheringStep
from sp.scenarios import own_copy


class Node(GatheringStep):
    kind = "node"

    def __init__(
        self, work: Any, version: Any, per_batch: bool, appends: bool, name: str | None
    ) -> None:
        super().__init__(per_batch, appends, name)
        if isinstance(work, type):
            raise PipelineError(f"sp.node takes an object, not its class: {work.__name__}(...)")
        self.work, self.declared_version, self.subject = work, version, function_name(work)
        if not callable(function := getattr(work, "run", work)):
            raise PipelineError(
                f"sp.node takes a function, or an object with a run method, not {work!r:.80}"
            )
        try:
            inspect.signature(function).bind("data")
        except TypeError:
            raise PipelineError(
                f"sp.node calls {self.subject} with one DataObject, but it takes "
                f"{inspect.signature(function)}"
            ) from None
        except ValueError:
            pass  # Some built-in functions do not say.

    def open(self, ctx: StepContext) -> None:
        # What an object sets on itself must not reach another run, or another scenario.
        copied = copy.copy if ctx.scenario is None else own_copy
        self._function = copied(self.work).run if hasattr(self.work, "run") else self.work
        super().open(ctx)

    def call(self, data: DataObject) -> None:
        result = self._function(data)
        if inspect.iscoroutine(result):
            result = self.ctx.run_async(result)
        if type(result) is tuple and len(result) == 2 and result[0] is data:
            if result[1]:
                data.terminate()
        elif result is not None and result is not data:
            data.add(result)

    def fingerprint(self) -> dict[str, str]:
        if self.declared_version is not None:
            return {"its version": repr(self.declared_version)}
        return fingerprint.of_function(self._function)


def node(
    work: Any,
    *,
    version: str | int | None = None,
    per_batch: bool = False,
    appends: bool = False,
    name: str | None = None,
) -> Node:
    """Call `work`, or its `run` method, with a `DataObject` of what the steps before it produced.

    What it returns, unless that is `None`, is added under the key "data". With a checkpoint folder
    it runs again only when its input or its code changes, or in place of the code its `version`.
    Its new output then replaces the old, or with `appends=True` is added to it.
    `per_batch=True` takes the first input a batch at a time, even if it is bounded.

    >>> numbers = sp.read.from_iterable([3, 1, 5], batch_size=1, name="numbers")
    >>> list((numbers | sp.node(lambda data: sorted(data.get("numbers")))).rows())
    [1, 3, 5]
    """
    return Node(work, version, per_batch, appends, name)
