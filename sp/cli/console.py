"""`sp console`."""

import asyncio
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from sp import units
from sp.cli import folders
from sp.cli.flags import flag, passed_on, script_and_arguments
from sp.console.app import Console
from sp.console.script import Script
from sp.console.trial import Task
from sp.errors import import_extra
from sp.service import MAX_BODY, http, ports
from sp.service.access import Access


@click.command()
@script_and_arguments
@flag(
    "--port", of="console", type=click.IntRange(0, 65535), default=0, help="By default a free one."
)
@flag("--host", default="127.0.0.1", help="Listen on this address. Any but loopback needs a token.")
@flag("--token", help="What the page asks for. The variable keeps it out of the process list.")
@flag(
    "--checkpoint",
    type=click.Path(file_okay=False, resolve_path=True),
    help="The folder to show, if `sp run` is given one.",
)
@flag("--workers", type=click.IntRange(0), help="Show where each step runs with so many.")
@flag("--test-rows", type=click.IntRange(1), default=1000, help="The sample of each reader.")
@flag("--test-wait", metavar="DURATION", default="5s", help="A test's wait for endless input.")
@flag("--timeout", of="console", metavar="DURATION", default="60s", help="For a load or a test.")
def console(script: Path, arguments: tuple[str, ...], **given: Any) -> None:
    """Show SCRIPT in a browser, without running it: its graph, test runs, history and state.

    The script runs up to its first sp.run, and again whenever it is saved.
    """
    names = "checkpoint", "workers", "test_rows", "test_wait"
    flags = {name: given[name] for name in names if given[name] is not None}
    with folders.explained():
        import_extra("uvicorn", "service")
        units.seconds(given["test_wait"], "--test-wait")
        task = Task(str(script), passed_on(), flags, units.seconds(given["timeout"], "--timeout"))
        access = Access.of(given["token"], MAX_BODY)
        ports.refuse_exposure(given["host"], access)
        listener = ports.listen(given["host"], given["port"])
        with closing(Script(task)) as source, suppress(KeyboardInterrupt):
            click.echo(f"the console of {script} is at {ports.console_url(listener)}", err=True)
            asyncio.run(http.serve(listener, access, asyncio.Event(), Console(access, source)))
