"""Checks of options, which operators declare as a `TypedDict` or a `Literal`."""

from collections.abc import Collection, Iterable
from typing import Any, Literal, get_args

from sp.errors import PipelineError
from sp.suggestions import nearest

OnDataLoss = Literal["stop", "skip"]


def refuse_unknown(kind: str, options: Collection[str], known: Any) -> None:
    for option in sorted(set(options) - known.__optional_keys__):
        raise PipelineError(
            f"sp.{kind} has no option {option!r}{nearest(option, known.__optional_keys__)}"
        )


def whole(number: object, option: str, least: int = 1) -> int:
    if type(number) is not int or number < least:
        raise PipelineError(f"{option}={number!r} must be a whole number, at least {least}")
    return number


def check_choice(value: object, option: str, choices: Any) -> None:
    if value not in get_args(choices):
        listed = ", ".join(map(repr, get_args(choices)))
        raise PipelineError(f"{option}={value!r} must be one of {listed}")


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
