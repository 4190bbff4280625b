"""Namespaces whose members are imported on first use, which keeps `import sp` quick."""

import gc
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sp.suggestions import nearest

#: The home of a name that is a module of its own.
ITSELF = ""
#: What other libraries call things.
_CALLED_HERE = {
    "group_by": "summarize",
    "groupby": "summarize",
    "with_columns": "formula",
    "melt": "unpivot",
    "drop_duplicates": "unique",
    "hopping": "sliding",
    "from_sql": "from_database",
    "read_sql": "from_database",
    "to_sql": "to_database",
}
_spaces: dict[str, Callable[[], list[str]]] = {}


def gather(namespace: dict[str, Any], homes: dict[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__` that finds each name in its home under `sp.operators`."""
    space = namespace["__name__"]

    def names() -> list[str]:
        return sorted({*homes, *namespace.get("__all__", ())})

    def find(name: str) -> Any:
        if name not in homes:
            advice = "" if name.startswith("_") else _advice(space, name)
            raise AttributeError(f"{space} has no {name!r}{advice}")
        if homes[name] == ITSELF:
            return importlib.import_module(f"{space}.{name}")
        from sp.given import is_factory, recorded

        found = getattr(importlib.import_module(f"sp.operators.{homes[name]}"), name)
        namespace[name] = recorded(found, f"{space}.{name}") if is_factory(found) else found
        return namespace[name]

    namespace["__dir__"] = _spaces[space] = names
    return find


def _advice(space: str, name: str) -> str:
    """The name as it is here, else in another namespace, else the nearest, else all."""
    usual = _CALLED_HERE.get(name) or name.replace("read_", "from_").replace("write_", "to_")
    for each in (space, *_spaces):
        for meant in (usual, f"from_{usual}", f"to_{usual}"):
            if meant in _spaces[each]():
                return f"; did you mean {each}.{meant}?"
    known = _spaces[space]()
    return nearest(name, known) or f"; it has {', '.join(filter(str.islower, known))}"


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
