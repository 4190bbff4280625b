"""The handlers of `sp.lifecycle`, as one run calls them."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sp import portable
from sp.errors import StateError

if TYPE_CHECKING:
    from sp.engine.node import Node
    from sp.engine.options import Options
    from sp.pipeline import Operator

log = logging.getLogger("sp")
#: What runs that start now will call, by the name of the hook.
registered: dict[str, Callable[..., Any]] = {}
#: These take it that output is kept, and may act on that, as by deleting the input.
OF_COMMITS = ("on_checkpoint", "on_post_checkpoint", "on_finish")
AFTER_LAST_COMMIT = ("on_finish", "on_teardown")


class Hooks:
    def __init__(self, saved: dict[str, Any], options: Options) -> None:
        skipped = registered if options.is_pulled else OF_COMMITS if options.test else ()
        self._handlers = {hook: call for hook, call in registered.items() if hook not in skipped}
        #: What `on_checkpoint` last returned, packed. A start without that hook keeps it.
        self.marker: bytes | None = saved.get("marker")
        self._last_error: BaseException | None = None
        #: The hook that is being called.
        self.present: str | None = None
        self.after_each: Callable[[], None] = lambda: None

    def call(self, hook: str, *arguments: Any) -> Any:
        if hook not in self._handlers:
            return None
        outer, self.present = self.present, hook
        try:
            return self._handlers[hook](*arguments)
        except Exception as error:
            error.add_note(f"in the {hook} hook")
            raise
        finally:
            self.present = outer
            self.after_each()

    def has(self, hook: str) -> bool:
        return hook in self._handlers

    def recover(self) -> None:
        if self.marker is not None:
            self.call("on_recover", portable.unpack(self.marker))

    def before_checkpoint(self) -> None:
        if "on_checkpoint" in self._handlers:
            marker = self.call("on_checkpoint")
            try:
                self.marker = portable.pack(marker)
            except StateError as error:
                raise StateError(f"cannot save what on_checkpoint returned: {error}") from None
        elif self.marker is None:
            self.marker = portable.pack(None)

    def after_checkpoint(self) -> None:
        self._handlers.pop("on_setup", None)  # A lost worker can no longer undo what it did.
        if "on_post_checkpoint" in self._handlers and self.marker is not None:
            self.call("on_post_checkpoint", portable.unpack(self.marker))

    def error(self, error: BaseException, node: Node[Operator] | None, data: Any) -> None:
        """Only tells of the error, once. A handler that raises must not hide it."""
        if (
            "on_error" in self._handlers
            and isinstance(error, Exception)
            and error is not self._last_error
        ):
            self._last_error = error
            try:
                self.call(
                    "on_error",
                    error,
                    node and {"name": node.name, "kind": node.operator.kind},
                    data,
                )
            except Exception:
                log.exception("the on_error hook failed")
