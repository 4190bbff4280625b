"""The values that this process has been given, and those that it has handed to the script."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from sp.secrecy import hidden

FLAG, OPTION, DEFAULT = "--param", "sp.run(params=)", "the default"
PREFIX = "SP_PARAM_"


class Given(NamedTuple):
    value: Any
    #: Where it came from, for messages.
    source: str


class Setting(NamedTuple):
    """One answer of `sp.param`."""

    name: str
    value: Any
    source: str
    secret: bool
    #: The call's file and line.
    site: str
    #: What the call would make of another value.
    read: Callable[[Given], Any]


class Scope(NamedTuple):
    """One `sp.run`, while it calls the functions that describe its pipelines."""

    given: Mapping[str, Any]
    settings: list[Setting]


#: From the command line and from a stage.
supplied: dict[str, Given] = {}
#: The names that the script's source declares, also in lines that have yet to run.
in_source: Callable[[], Collection[str]] = tuple
#: By name and site, what was handed out where no `sp.run(params=)` could reach, oldest first.
lasting: dict[tuple[str, str], Setting] = {}
adopted: dict[str, Any] = {}
#: The values of secret parameters, as text, and their names.
secrets: set[str] = set()
secret_names: set[str] = set()
scope: ContextVar[Scope | None] = ContextVar("scope", default=None)


def supply(given: Mapping[str, Given], declared: Callable[[], Collection[str]] = tuple) -> None:
    """For a command, before it executes the script."""
    global in_source
    supplied.clear()
    supplied.update(given)
    in_source = declared


def variable_of(name: str) -> str:
    return PREFIX + name.upper()


def candidates(name: str, within: Scope | None) -> Iterator[Given]:
    """Every value that was passed, the one that counts first."""
    if name in supplied:
        yield supplied[name]
    if within and name in within.given:
        yield Given(within.given[name], OPTION)
    for variable in sorted(os.environ):
        if variable.upper() == variable_of(name):
            yield Given(os.environ[variable], variable)


def handed_out() -> dict[str, Any]:
    """For `adopt`. It has the secret values too."""
    return {setting.name: setting.value for setting in lasting.values()}


def adopt(values: Mapping[str, Any]) -> None:
    """For a worker, before it imports the script's modules, whose `sp.param` calls run again."""
    adopted.update(values)


def public(settings: Collection[Setting]) -> dict[str, Any]:
    withheld = {setting.name for setting in settings if setting.secret}
    return {each.name: each.value for each in settings if each.name not in withheld}


def hide(text: str) -> str:
    """Without the value of any secret parameter."""
    return hidden(text, tuple(secrets)) if secrets else text
