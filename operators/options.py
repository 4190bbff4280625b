"""Checks of the values of options."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from sp.errors import PipelineError

Errors = Literal["fail", "null"]
OnDataLoss = Literal["stop", "skip"]


def whole(number: object, option: str, least: int = 1) -> int:
    if type(number) is not int or number < least:
        raise PipelineError(f"{option}={number!r} must be a whole number from {least} up")
    return number


def check_choice(value: object, option: str, choices: Any) -> None:
    """`choices` is a `Literal`, or the values themselves."""
    allowed = get_args(choices) or tuple(choices)
    if value not in allowed:
        raise PipelineError(f"{option}={value!r} must be one of {', '.join(map(repr, allowed))}")


def check_batch_size(batch_size: int | None) -> None:
    if batch_size is not None:
        whole(batch_size, "batch_size")


def names_of(given: object, option: str, what: str = "field") -> list[str]:
    """From a name, several, or `None`."""
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    names = list(given) if is_many else [] if given is None else [given]  # type: ignore[call-overload]
    if not all(isinstance(name, str) for name in names):
        raise PipelineError(f"{option}={given!r} must be a {what}'s name, or a list of them")
    return list(map(str, names))
