"""Commands' arguments, and flags, each of which an environment variable can set."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def flag(name: str, *aliases: str, of: str = "", **options: Any) -> Callable[[Command], Command]:
    """`--on-error` is also `SP_ON_ERROR`.

    One that destroys something names its command in `of`, so that leave for one command is no leave
    for another: `SP_RESTORE_REPLACE`.
    """
    variable = "_".join(filter(None, ["SP", of, *name.split("-")])).upper()
    return click.option(name, *aliases, envvar=variable, show_envvar=True, **options)


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for name, has_value, value in (each.partition("=") for each in given):
        if not has_value:  # It is not quoted, as it may be a secret.
            raise click.BadParameter("it takes NAME=VALUE, as in --param day=2024-01-31")
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given twice; a list is written as {name}=a,b")
    return pairs


param_flag = click.option(
    "--param",
    "-p",
    "params",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_pairs,
    envvar="SP_PARAM_<NAME>",  # Only shown: `sp.param` reads the variables.
    show_envvar=True,
    help="Set a parameter of the script.",
)


def _help(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        from sp.cli import choosing

        choosing.show_help(context)


# Unlike click's own, it is not eager, and so comes after SCRIPT.
_help_flag = click.option(
    "--help",
    is_flag=True,
    expose_value=False,
    callback=_help,
    help="Show this message, with the parameters of SCRIPT, and exit.",
)


def script_and_arguments(command: Command) -> Command:
    """SCRIPT, which may be a version such as `app@production`, its ARGUMENTS, and `--param`.

    The command gets `script`, a file to execute in this process, for whose runs the parameters and
    the stage are then in force. Another process must be given `passed_on()` instead.
    """

    @click.argument("script", is_eager=True, required=False, metavar="SCRIPT")
    @click.argument("arguments", nargs=-1)
    @param_flag
    @_help_flag
    @functools.wraps(command)
    def resolving(script: str | None, params: dict[str, str], **given: Any) -> Any:
        from sp.cli import choosing

        if script is None:
            raise click.MissingParameter(param_hint="'SCRIPT'", param_type="argument")
        flags = [f"--param={name}={value}" for name, value in params.items()]
        click.get_current_context().meta[__name__] = [*flags, "--", script, *given["arguments"]]
        with choosing.entered(script, params, given) as adjusted:
            return command(**adjusted)

    return cast(Command, resolving)


def passed_on() -> list[str]:
    """What `script_and_arguments` took, to end the command line of a process that runs the script.

    That process looks up a stage again, and so follows promotions.
    """
    return list(click.get_current_context().meta[__name__])
