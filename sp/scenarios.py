"""What an operator tells the engine about scenarios, and their names in paths and the like."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from sp import portable, tables
from sp.errors import PipelineError

if TYPE_CHECKING:
    from sp.pipeline import Operator

PLACEHOLDER = "{scenario}"
#: The field that tells rows apart once their scenarios have come together.
FIELD = "scenario"
_PLAIN = re.compile(r"[\w+-]([\w+\-=,(). ]*[\w+\-=,()])?")
_SCALARS = portable.ATOMS | {date, datetime, time, timedelta, Decimal}
T = TypeVar("T")


class Fork(NamedTuple):
    """The steps that follow an operator run once for each of its scenarios."""

    #: For each scenario, what takes the operator's place. Its `shape` defines the scenario.
    steps: Mapping[str, Operator]
    #: A step that `combines_scenarios`, to put before whatever is not `per_scenario`.
    combiner: Operator
    #: Forks on one axis pair up by name, and others multiply. By default, the readers upstream.
    axis: str | None = None
    #: Whether a new scenario may miss what endless readers gave before this start.
    from_now: bool = False


def filled(template: str, scenario: str) -> str:
    """A name from data must not lead to another folder or host.

    >>> filled("out/{scenario}.csv", "high fuel")
    'out/high fuel.csv'
    """
    if PLACEHOLDER in template and not _PLAIN.fullmatch(scenario):
        raise PipelineError(
            f"the scenario {scenario!r} cannot stand for {PLACEHOLDER} in a path or name; use "
            "letters, digits, spaces and _ + - = , ( ) . with no dot or space at either end"
        )
    return template.replace(PLACEHOLDER, scenario)


def has_field(names: object) -> bool:
    """Whether an option that is one field's name, or several, has the scenario's."""
    return FIELD in (names if isinstance(names, list | tuple) else [names])


def mixed_up(writer: Operator, why: str, fix: str) -> PipelineError:
    return PipelineError(f"{writer!r} would get the rows of every scenario, and {why}; {fix}")


def own_copy(value: T) -> T:
    """What one scenario may change in place, such as a model, without another seeing it."""
    try:
        return copy.deepcopy(value)
    except Exception as error:
        raise PipelineError(
            f"each scenario needs its own copy of this {type(value).__name__}, and deepcopy "
            f"refuses it ({error}); make it after the link or, if it is safe to share, give its "
            "class a __deepcopy__ that returns self"
        ) from error


def own_batch(data: Any) -> Any:
    """The fan-out to the scenarios has already copied plain records."""
    is_fixed = tables.is_arrow(data) or tables.is_pykx(data)
    return data if is_fixed or _is_plain(data) else own_copy(data)


def _is_plain(value: Any) -> bool:
    if not isinstance(value, dict | list | tuple):
        return type(value) in _SCALARS
    items = value.values() if isinstance(value, dict) else value
    return _SCALARS.issuperset(map(type, items)) or all(map(_is_plain, items))
