"""Namespaces whose members are imported on first use, which keeps `import sp` quick."""

import importlib
from collections.abc import Callable
from typing import Any


def gather(namespace: dict[str, Any], homes: dict[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__` that finds each name in its home under `sp.operators`."""
    namespace["__dir__"] = lambda: sorted(homes)

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(
                f"{namespace['__name__']} has no {name!r}; it has {', '.join(sorted(homes))}"
            )
        namespace[name] = getattr(importlib.import_module(f"sp.operators.{homes[name]}"), name)
        return namespace[name]

    return find
