"""What `sp.run` does about parameters, before any data moves."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sp.errors import PipelineError
from sp.params import values
from sp.params.values import DEFAULT, OPTION, PREFIX, Given, Scope, Setting
from sp.secrecy import UNMISTAKABLE
from sp.suggestions import close_match, nearest

log = logging.getLogger("sp")
#: Also those of earlier runs of the script.
_ever_declared: set[str] = set()


def described(
    pipelines: Sequence[Any], given: Mapping[str, Any] | None, interactive: bool
) -> tuple[list[Any], dict[str, Any]]:
    """The pipelines, each function called, and the parameters that are not secret."""
    if not isinstance(given := {} if given is None else given, Mapping):
        raise PipelineError('params= must be a dict, as in params={"day": "2024-01-31"}')
    is_all_new = all(map(callable, pipelines))
    token = values.scope.set(scope := Scope(given, []))
    try:
        pipelines = [_called(each) if callable(each) else each for each in pipelines]
    finally:
        values.scope.reset(token)
    # A call that has been made again, or a cell that has been rewritten, no longer counts.
    again = {(each.name, None if interactive else each.site) for each in scope.settings}
    earlier = [
        setting
        for (name, site), setting in values.lasting.items()
        if not (is_all_new and (name, None if interactive else site) in again)
    ]
    settings = earlier + scope.settings
    _ever_declared.update(names := {setting.name for setting in settings})
    for name in given.keys() - names:
        raise _unknown(name, OPTION, names)
    refuse_unknown()
    for setting in earlier:
        if setting.name in given:
            _refuse_too_late(setting, given[setting.name])
    _mention_slips(settings)
    return pipelines, values.public(settings)


def _called(function: Any) -> Any:
    import inspect

    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        raise PipelineError(
            f"sp.run takes pipelines, or a function with no arguments that returns them, not "
            f"{function!r}"
        ) from None
    if (pipelines := function()) is None:
        raise PipelineError(f"{function!r} was given to sp.run, and must return its pipelines")
    return pipelines


def refuse_unknown() -> None:
    """What a command was given, and nothing in the script asks for."""
    scope = values.scope.get()
    declared = [*values.lasting.values(), *(scope.settings if scope else ())]
    names = _ever_declared | {setting.name for setting in declared}
    if values.supplied.keys() - names:
        names.update(values.in_source())
    for name in sorted(values.supplied.keys() - names):
        raise _unknown(name, values.supplied[name].source, names)


def _unknown(name: Any, source: str, names: set[str]) -> PipelineError:
    advice = nearest(str(name), sorted(names)) if names else "; the script has no sp.param(...)"
    return PipelineError(f"there is no parameter {name!r}, which {source} sets{advice}")


def _refuse_too_late(setting: Setting, wanted: Any) -> None:
    name = setting.name
    if wanted is None is setting.value or setting.read(Given(wanted, OPTION)) == setting.value:
        return
    if name in values.supplied:
        log.warning("the parameter %r is set by %s, not by %s", name, setting.source, OPTION)
        return
    raise PipelineError(
        f"params= comes too late for {name!r}: sp.param at {setting.site} has already given the "
        f"value from {setting.source}. Move that call into a function that returns the pipeline, "
        f"and pass the function: sp.run(function, params=...). Or use --param {name}=VALUE"
    )


def _mention_slips(settings: list[Setting]) -> None:
    """Not an error, since the variable may be meant for another script."""
    if unset := [setting.name for setting in settings if setting.source == DEFAULT]:
        used = set(map(values.variable_of, _ever_declared))
        for variable in os.environ:
            is_spare = variable.startswith(PREFIX) and variable.upper() not in used
            if is_spare and (name := close_match(variable.removeprefix(PREFIX), unset)):
                log.warning("%s sets no parameter, and %r has its default", variable, name)


def refuse_secrets_in(names: Iterable[str]) -> None:
    """Steps are named after their paths and topics, and names are shown and stored."""
    secrets = [secret for secret in values.secrets if len(secret) >= UNMISTAKABLE]
    for name in names if secrets else ():
        if any(secret in name for secret in secrets):
            raise PipelineError(
                f"the name {values.hide(name)!r} would show a secret parameter; give that a name="
            )
