"""The flags of `sp run`, for a command that hands them on as they were typed."""

from typing import Any

import click

from sp.cli.run import run

_PREFIX = "run_"


def run_flags(command: click.Command) -> click.Command:
    """Their variables need no handing on, and `sp run` checks their values."""
    for option in run.params:
        if isinstance(option, click.Option) and option.expose_value and "--help" not in option.opts:
            names = [*option.opts, f"{_PREFIX}{option.name}"]
            copy = click.Option(
                names, is_flag=option.is_flag, multiple=option.multiple, hidden=True
            )
            command.params.append(copy)
    return command


def typed(given: dict[str, Any]) -> dict[str, list[str]]:
    """The values of each flag that was given, by its long name. A switch has none."""
    found: dict[str, list[str]] = {}
    for option in run.params:
        value = given.get(f"{_PREFIX}{option.name}")
        if value not in (None, False, ()):
            values = [] if value is True else [value] if isinstance(value, str) else list(value)
            found[option.opts[0]] = values
    return found


def as_words(flags: dict[str, list[str]]) -> list[str]:
    return [w for flag, values in flags.items() for w in [f"{flag}={v}" for v in values] or [flag]]
