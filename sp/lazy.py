"""Namespaces whose members are imported on first use, which keeps `import sp` quick."""

import gc
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sp.suggestions import nearest

#: The home of a name that is a module of its own.
ITSELF = ""


def gather(namespace: dict[str, Any], homes: dict[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__` that finds each name in its home under `sp.operators`."""

    def names() -> list[str]:
        return sorted({*homes, *namespace.get("__all__", ())})

    def find(name: str) -> Any:
        if name not in homes:
            advice = "" if name.startswith("_") else nearest(name, names())
            raise AttributeError(f"{namespace['__name__']} has no {name!r}{advice}")
        if homes[name] == ITSELF:
            return importlib.import_module(f"{namespace['__name__']}.{name}")
        from sp.given import is_factory, recorded

        found = getattr(importlib.import_module(f"sp.operators.{homes[name]}"), name)
        namespace[name] = recorded(found) if is_factory(found) else found
        return namespace[name]

    namespace["__dir__"] = names
    return find


@contextmanager
def without_collections() -> Iterator[None]:
    """For a large import, which spends a tenth of its time searching what it makes for garbage."""
    if not gc.isenabled() or gc.get_freeze_count():  # The program manages the collector itself.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # With `unfreeze`, this moves all to the oldest generation without a search.
        gc.unfreeze()
        gc.enable()
