"""`sp run`."""

from __future__ import annotations

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from sp.cli import logs
from sp.cli.display import Display, LogDisplay
from sp.cli.flags import flag, script_and_arguments
from sp.cli.script import run_script
from sp.errors import Error, import_extra
from sp.runs.start import RunOptions
from sp.service import MAX_BODY

if TYPE_CHECKING:
    from sp.service.ports import Ports


@click.command()
@script_and_arguments
@flag(
    "--checkpoint",
    type=click.Path(file_okay=False, resolve_path=True),
    help="Keep state in this folder, and carry on from it.",
)
@flag("--no-checkpoint", is_flag=True, help="Keep nothing and acknowledge nothing.")
@flag("--checkpoint-interval", metavar="DURATION", help="Time between commits, as in 5s.")
@flag("--backup", metavar="URL", help="Keep a backup here, and restore an empty folder from it.")
@flag("--backup-connection", metavar="NAME", help="The connection that reaches it.")
@flag("--state-cache", metavar="SIZE", help="Memory for live state, as in 1GB.")
@flag("--dead-letter-limit", metavar="SIZE", help="The size of dead letters that stops the run.")
@flag("--workers", type=click.IntRange(0), help="Share the work among so many workers on Ray.")
@flag("--ray", metavar="ADDRESS", help="The Ray cluster, or auto.  [default: one on this machine]")
@flag("--fresh", is_flag=True, help="Discard the folder's state first.")
@flag(
    "--on-error",
    type=click.Choice(["stop", "dead_letter"]),
    help="What every kind of failing input does.",
)
@flag("--same-outputs", is_flag=True, help="Let a version write where production does.")
@flag("--test", is_flag=True, help="Try it on a sample, with no folder, writer or port.")
@flag("--test-rows", type=click.IntRange(1), help="The sample of each reader.  [default: 1000]")
@flag("--test-wait", metavar="DURATION", help="The wait for endless input.  [default: 10s]")
@flag("--port", type=click.IntRange(0, 65535), help="Serve HTTP on this port; 0 takes a free one.")
@flag("--q-port", type=click.IntRange(0, 65535), help="Serve q IPC, for kdb+ and pykx clients.")
@flag("--host", default="127.0.0.1", help="Listen on this address. Any but loopback needs a token.")
@flag("--token", help="What clients must send. The variable keeps it out of the process list.")
@flag(
    "--max-body", metavar="SIZE", default=MAX_BODY, help="The largest request.", show_default=True
)
@flag("--log-format", type=click.Choice(["text", "json"]), default="text")
@flag(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
)
@flag("--quiet", "-q", is_flag=True, help="Show no progress and no summary.")
def run(script: Path, arguments: tuple[str, ...], **given: Any) -> None:
    """Run SCRIPT, apply these flags to its sp.run, and wait for it to end.

    ARGUMENTS go to the script; put -- before any that start with a dash. SIGTERM commits and exits
    with 0.
    """
    as_json = given["log_format"] == "json"
    logs.configure(as_json, given["log_level"])
    flags, display = _run_options(given), (LogDisplay if as_json else Display)(given["quiet"])
    try:
        ports = _listen(given)
    except Error as error:
        display.show_failure(error)
        sys.exit(1)
    sys.exit(run_script(script, arguments, flags, display, ports))


def _run_options(given: dict[str, Any]) -> RunOptions:
    flags: Any = {name: given[name] for name in RunOptions.__annotations__ if given.get(name)}
    if given["workers"] == 0:
        flags["workers"] = 0
    if given["no_checkpoint"]:
        if "checkpoint" in flags and _is_variable("checkpoint") == _is_variable("no_checkpoint"):
            raise click.UsageError("--checkpoint and --no-checkpoint exclude each other")
        if "checkpoint" not in flags or _is_variable("checkpoint"):
            flags["checkpoint"] = False
    if given["fresh"] and _is_variable("fresh"):
        logging.getLogger("sp").warning("SP_FRESH is set, so every start discards all state")
    if given["test"] and _is_variable("test"):
        logging.getLogger("sp").warning("SP_TEST is set, so this is a test run that writes nothing")
    return cast(RunOptions, flags)


def _is_variable(name: str) -> bool:
    source = click.get_current_context().get_parameter_source(name)
    return source is click.core.ParameterSource.ENVIRONMENT


def _listen(given: dict[str, Any]) -> Ports | None:
    if given["test"] or (given["port"] is None and given["q_port"] is None):
        return None  # A test would answer publishers, and drop what they sent.
    from sp.service import http
    from sp.service.access import Access
    from sp.service.ports import Ports

    ports = Ports(given["host"], Access.of(given["token"], given["max_body"]))
    if given["port"] is not None:
        import_extra("uvicorn", "service")
        ports.add("HTTP", given["port"], http.serve)
    if given["q_port"] is not None:
        from sp.service import q

        ports.add("q", given["q_port"], q.serve)
    return ports
