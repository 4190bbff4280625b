"""`sp versions`."""

import click

from sp.cli.versions.diff import diff
from sp.cli.versions.listing import list_versions, show
from sp.cli.versions.promoting import promote, rollback
from sp.cli.versions.record import record


@click.group(commands=[record, list_versions, show, diff, promote, rollback])
def versions() -> None:
    """Record, compare, promote and roll back a pipeline's source."""
