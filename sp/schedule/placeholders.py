"""A run's time in the values of `--param`. Any other braces stay, as in JSON."""

import re
from collections.abc import Iterable
from zoneinfo import ZoneInfo

from sp.schedule.memory import Turn

_PLACEHOLDER = re.compile(r"\{(previous_)?(date|time)\}")


def any_in(params: Iterable[str]) -> bool:
    return any(map(_PLACEHOLDER.search, params))


def any_previous_in(params: Iterable[str]) -> bool:
    return any(found[1] for param in params for found in _PLACEHOLDER.finditer(param))


def filled(param: str, turn: Turn, zone: ZoneInfo) -> str:
    def value(found: re.Match[str]) -> str:
        time = (found[1] and turn.previous) or turn.time
        local = time.astimezone(zone)
        return (local.date() if found[2] == "date" else local).isoformat()

    return _PLACEHOLDER.sub(value, param)
