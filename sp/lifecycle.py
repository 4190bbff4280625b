"""Hooks into the life of a run, and tasks.

Each hook holds one handler, for the runs that start after it is set and until `sp.teardown()`.
Setting one returns the handler, so it can be a decorator; `None` removes it.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from sp.engine import hooks
from sp.engine.op import Op
from sp.errors import PipelineError
from sp.state import find_step
from sp.units import Duration, seconds

__all__ = [
    "finish_task", "on_checkpoint", "on_error", "on_finish", "on_post_checkpoint", "on_recover",
    "on_setup", "on_start", "on_teardown", "register_task",
]  # fmt: skip

Handler = TypeVar("Handler", bound=Callable[..., Any] | None)


def _set(hook: str, handler: Handler, *parameters: str) -> Handler:
    if handler is None:
        hooks.registered.pop(hook, None)
        return handler
    try:
        inspect.signature(handler).bind(*parameters)
    except ValueError:
        pass  # Some built-in functions do not say.
    except TypeError:
        raise PipelineError(f"sp.{hook} takes a function of ({', '.join(parameters)})") from None
    if inspect.iscoroutinefunction(handler):
        raise PipelineError(f"sp.{hook} takes a plain function, not an async def")
    hooks.registered[hook] = handler
    return handler


def on_setup(handler: Handler) -> Handler:
    """`handler()` is called when the operators are open, before anything is recovered."""
    return _set("on_setup", handler)


def on_recover(handler: Handler) -> Handler:
    """`handler(value)` gets what `on_checkpoint` returned, when a run continues from a folder."""
    return _set("on_recover", handler, "value")


def on_start(handler: Handler) -> Handler:
    """`handler()` is called before live input is read and `sp.run` returns. It may publish."""
    return _set("on_start", handler)


def on_checkpoint(handler: Handler) -> Handler:
    """`handler()` is called before each commit, which saves the portable value that it returns."""
    return _set("on_checkpoint", handler)


def on_post_checkpoint(handler: Handler) -> Handler:
    """`handler(value)` gets what `on_checkpoint` returned, once that commit is complete."""
    return _set("on_post_checkpoint", handler, "value")


def on_error(handler: Handler) -> Handler:
    """`handler(error, op, data)` hears of each failure. It does not change what happens next."""
    return _set("on_error", handler, "error", "op", "data")


def on_finish(handler: Handler) -> Handler:
    """`handler()` is called when the input has ended and all output is committed."""
    return _set("on_finish", handler)


def on_teardown(handler: Handler) -> Handler:
    """`handler()` is called last, however the run ends."""
    return _set("on_teardown", handler)


def register_task(op: Mapping[str, Any] | str, timeout: Duration = "60s") -> int:
    """Say that a step has handed work to another thread. Commits and its end wait for it.

    If they would wait past `timeout` from now, the run fails.
    """
    step: Op = find_step(op)[0]
    return step.engine.tasks.register(step.node, seconds(timeout, "timeout"))


def finish_task(op: Mapping[str, Any] | str, task: int, error: Exception | None = None) -> None:
    """Say, from any thread, that a task has pushed its results, or that its batch has failed."""
    step: Op = find_step(op)[0]
    step.engine.tasks.finish(step.node, task, error)
