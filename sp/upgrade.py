"""Changes to stored state, declared with the code that needs them: `sp.run(..., upgrades=...)`.

An upgrade is a label and its changes. A checkpoint folder takes each label once, at a start.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

from sp.errors import PipelineError
from sp.storage.keys import OWN

__all__ = ["DELETE", "OWN", "Change", "Upgrades", "drop", "keep", "migrate", "rename"]


class _Outcome(Enum):
    DELETE = "delete the slot"


#: What a migration returns to delete a slot.
DELETE = _Outcome.DELETE


@dataclass(frozen=True)
class Change:
    action: Literal["rename", "drop", "keep", "migrate"]
    step: str
    new_name: str | None = None
    function: Callable[[Any, Any], Any] | None = None
    pickle: bool | None = None

    def __post_init__(self) -> None:
        for name in (self.step, self.new_name) if self.action == "rename" else (self.step,):
            if not (isinstance(name, str) and name):
                raise PipelineError(f"sp.upgrade.{self.action} takes a step's name, not {name!r}")
        if self.action == "migrate" and not callable(self.function):
            raise PipelineError(f"sp.upgrade.migrate takes a function, not {self.function!r}")

    def covers(self, name: str) -> bool:
        """`drop("[low]")` is for every step of that scenario."""
        if self.action == "drop" and self.step[0] + self.step[-1] == "[]" and name.endswith("]"):
            return f"+{self.step[1:-1]}+" in f"+{name[name.rfind('[') + 1 : -1]}+"
        return name == self.step

    def __repr__(self) -> str:
        """The folder records this, so it leaves out the function, which may be renamed."""
        return f"{self.action} {self.step!r}" + (f" to {self.new_name!r}" if self.new_name else "")


Upgrades = Mapping[str, Change | Sequence[Change]]


def rename(old: str, new: str) -> Change:
    """Give a step's state, counts and dead letters to another name. Also for a callback."""
    return Change("rename", old, new)


def drop(step: str) -> Change:
    """Discard what a step holds. If it is still in the pipeline, it starts anew.

    A scenario's name in brackets, as in `drop("[low]")`, stands for all of its steps.
    """
    return Change("drop", step)


def keep(step: str) -> Change:
    """Keep a step's state although its key or time field is now called something else.

    Also when a window has lost an aggregate, when a lambda was edited, and among steps that hold
    only your own state, as when a `map` becomes a `scan`.
    """
    return Change("keep", step)


def migrate(
    step: str, function: Callable[[Any, Any], Any], *, pickle: bool | None = None
) -> Change:
    """Replace the value of each of a step's slots with `function(key, value)`.

    The function may return `DELETE`, and gets `OWN` as the key of the step's own slot. A result is
    pickled if the old value was, unless `pickle` says otherwise.
    """
    return Change("migrate", step, function=function, pickle=pickle)


def checked(upgrades: Upgrades) -> dict[str, list[Change]]:
    example = 'upgrades={"v2": sp.upgrade.rename("old", "new")}'
    if not isinstance(upgrades, Mapping):
        raise PipelineError(f"upgrades= takes a dict of labels and changes, as in {example}")
    found: dict[str, list[Any]] = {
        label: list(given) if isinstance(given, list | tuple) else [given]
        for label, given in upgrades.items()
    }
    for label, changes in found.items():
        if not (isinstance(label, str) and all(isinstance(each, Change) for each in changes)):
            raise PipelineError(
                f"the upgrade {label!r} needs a label of text and changes, as in {example}"
            )
    return found
