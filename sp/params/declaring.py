"""`sp.param`."""

from __future__ import annotations

import builtins
import logging
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sp.engine import threads
from sp.errors import PipelineError
from sp.params import values
from sp.params.values import DEFAULT, Given, Setting
from sp.secrecy import remember, scrubbed
from sp.suggestions import close_match

_REQUIRED: Any = object()
log = logging.getLogger("sp")


def param(
    name: str,
    *,
    type: Any = None,
    default: Any = _REQUIRED,
    choices: Iterable[Any] | None = None,
    help: str = "",
    secret: bool = False,
) -> Any:
    """A value from `--param NAME=VALUE`, `sp.run(params=)`, `SP_PARAM_<NAME>` or else `default`.

    It is a plain value, known at once. So `sp.run(params=)` reaches only the calls that are made
    in a function which is given to `sp.run`, and refuses to set any other.

    type: by default that of `default`, or else `str`.
    default: without one the parameter is required.
    choices: the only values that it takes.
    help: what `sp run SCRIPT --help` says of it.
    secret: keep the value out of messages, logs and records.

    >>> def numbers():
    ...     count = sp.param("count", default=2)
    ...     return sp.read.from_iterable(range(count)) | sp.write.to_variable("out")
    >>> sp.run(numbers, params={"count": 3}).variables["out"]
    [0, 1, 2]
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise PipelineError(f"sp.param({name!r}) needs a name of letters, digits and underscores")
    values.secret_names.update([name] * secret)
    caller = sys._getframe(1)
    # A module's lines run once, so their values outlast the run that happens to import it.
    is_in_module = caller.f_code.co_name == "<module>"
    if is_in_module and name in values.adopted:
        return _noted(values.adopted[name], secret)
    if threads.inside() or threads.awaited_by.get():
        raise PipelineError(
            f"sp.param({name!r}) cannot be called from inside a step; call it where the pipeline "
            "is described, and let the function use the value"
        )
    declared = _Declared(name, type or _type_of(default), None, secret)
    if choices is not None:
        declared = declared._replace(choices=[declared.read(Given(c, "choices=")) for c in choices])
    scope = None if is_in_module else values.scope.get()
    given, value = _choose(declared, list(values.candidates(name, scope)), default)
    site = f"{caller.f_code.co_filename}:{caller.f_lineno}"
    setting = Setting(name, value, given.source, secret, site, declared.read)
    if scope:
        scope.settings.append(setting)
    else:
        values.lasting.pop((name, site), None)
        values.lasting[name, site] = setting
        if name in values.supplied:  # For a child process that imports the same module.
            os.environ[values.variable_of(name)] = given.value
    return _noted(value, secret)


class _Declared(NamedTuple):
    name: str
    kind: Any
    choices: list[Any] | None
    secret: bool

    def read(self, given: Given) -> Any:
        from sp.params.conversion import as_text, converted

        try:
            value = converted(given.value, self.kind)
            if self.choices is None or value in self.choices:
                return value
            problem = f"it must be one of {', '.join(map(as_text, self.choices))}"
        except (ValueError, TypeError, OverflowError) as error:
            problem = str(error)
        if self.secret:  # Outside the `except`, whose error may quote the value too.
            raise PipelineError(
                f"the secret parameter {self.name!r} cannot take the value from {given.source}, "
                "which is not of its type or among its choices"
            )
        raise PipelineError(
            f"the parameter {self.name!r} cannot be {scrubbed(repr(given.value))}, from "
            f"{given.source}: {scrubbed(problem)}"
        )


def _type_of(default: Any) -> Any:
    if default is _REQUIRED or default is None:
        return str
    kind = builtins.type(default)
    if kind in (list, tuple, set, frozenset) and len(items := set(map(_type_of, default))) == 1:
        return kind[(*items, ...) if kind is tuple else items.pop()]
    return Path if isinstance(default, Path) else kind


def _choose(declared: _Declared, passed: list[Given], default: Any) -> tuple[Given, Any]:
    name, fallback = declared.name, Given(default, DEFAULT)
    if default is not None and default is not _REQUIRED:
        default = declared.read(fallback)
    if not passed:
        if default is _REQUIRED:
            raise PipelineError(_missing(name))
        return fallback, default
    given, *others = passed
    value = None if given.value is None is default else declared.read(given)
    for other in others:
        with suppress(PipelineError):
            if declared.read(other) == value:
                continue
        log.warning("the parameter %r is set by %s, not by %s", name, given.source, other.source)
    return given, value


def _missing(name: str) -> str:
    variable, scope = values.variable_of(name), values.scope.get()
    message = (
        f"the parameter {name!r} is required: give --param {name}=VALUE, set {variable}, or call "
        "sp.param in a function and give that to sp.run(function, params=...)"
    )
    known = {*values.in_source(), *(each.name for each in (scope.settings if scope else ()))}
    passed = {*values.supplied, *(scope.given if scope else ())} - known
    slip = close_match(name, passed) or min(passed, default=None, key=str)
    return f"{message}. Is {slip!r} meant for it?" if slip else message


def _noted(value: Any, secret: bool) -> Any:
    if secret and value is not None:
        import json

        from sp.params import logs
        from sp.params.conversion import as_text

        logs.hide_secrets()
        parts = value if isinstance(value, list | tuple | set | frozenset) else [value]
        for text in map(as_text, parts):
            values.secrets.update({text, repr(text)[1:-1], json.dumps(text)[1:-1]})
        remember(values.secrets)
    return value
