"""Requests from the same process: `from_callback` and `to_caller`."""

from typing import Any

from sp.context import Metadata
from sp.errors import PipelineError
from sp.operators.functions.keys import Key, key_by
from sp.pipeline import Chainable
from sp.protocols import Reader, Writer


class CallbackReader(Reader):
    kind = "from_callback"
    bounded = external = stateful = False

    def __init__(self, callback: str, pickle: bool, name: str | None) -> None:
        super().__init__(name=name)
        if not (isinstance(callback, str) and callback and "\0" not in callback):
            raise PipelineError(f"from_callback takes the name to publish to, not {callback!r}")
        self.callback = self.subject = callback
        self.pickle = pickle


class CallerWriter(Writer):
    kind = "to_caller"
    stateful = False
    replies = True

    def write(self, data: Any, md: Metadata) -> None:
        self.ctx.reply(data)


def from_callback(
    callback: str, *, key: Key | None = None, pickle: bool = False, name: str | None = None
) -> Chainable:
    """Read what is given to `sp.publish(callback, data)`.

    `key=` splits it by key, as `sp.key_by` does. `pickle=True` lets the journal keep any object.
    """
    reader = CallbackReader(callback, pickle, name)
    return reader if key is None else reader | key_by(key)


def to_caller(*, name: str | None = None) -> CallerWriter:
    """Return what arrives from the `publish` call that caused it.

    >>> squares = sp.read.from_callback("square") | sp.map(lambda n: n * n)
    >>> with sp.run(squares | sp.write.to_caller()):
    ...     sp.publish("square", 7)
    49
    """
    return CallerWriter(name=name)
