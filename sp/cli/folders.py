"""What the commands that work on a checkpoint folder share."""

import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from sp.cli.flags import flag
from sp.disk import replacing
from sp.errors import Error
from sp.storage.folder import LABEL

if TYPE_CHECKING:
    from sp.engine.saved import Saved


def or_a_stages(_: click.Context, __: click.Parameter, given: Path | None) -> Path | None:
    """`app@production` stands for the folder of that stage."""
    if given is None or not re.fullmatch(r"[^/]+@[^/]+", str(given)) or given.is_dir():
        return given
    from sp.versions.staging import folder_of_stage

    with explained():
        return folder_of_stage(*str(given).rsplit("@", 1))


def _or_the_only_one(context: click.Context, option: click.Parameter, given: Path | None) -> Path:
    given = or_a_stages(context, option, given)
    found = [given] if given else sorted(label.parent for label in Path(".sp").glob(f"*/{LABEL}"))
    if len(found) != 1:
        others = f"; there are {', '.join(map(str, found))}" if found else ""
        raise click.UsageError(f"name the folder with --checkpoint{others}")
    return found[0]


def _with_local_modules(_: click.Context, __: click.Parameter, unpickle: bool) -> bool:
    if unpickle:
        sys.path.insert(0, os.getcwd())
    return unpickle


folder_flag = flag(
    "--checkpoint",
    type=click.Path(file_okay=False, path_type=Path),
    callback=_or_the_only_one,
    help="The folder, or a stage such as app@production. By default the only one in .sp.",
)
unpickle_flag = flag(
    "--unpickle",
    is_flag=True,
    callback=_with_local_modules,
    help="Load pickled values, which runs code from the folder.",
)


@contextmanager
def tidy_on_sigterm() -> Iterator[None]:
    """As from `timeout` or a scheduler. Snapshots and drafts are as large as the state."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def explained() -> Iterator[None]:
    """Our own errors, and the system's, in a line."""
    try:
        with tidy_on_sigterm():
            yield
    except BrokenPipeError:
        raise  # As into `head`. Click ends quietly.
    except (Error, OSError) as error:
        raise click.ClickException(str(error)) from None


@contextmanager
def reading(folder: Path) -> Iterator["Saved"]:
    from sp.engine import saved

    sys.set_int_max_str_digits(0)  # State holds numbers of any size.
    with explained(), saved.read(folder) as found:
        yield found


@contextmanager
def writing(target: str, replace: bool, connection: str | None = None) -> Iterator[BinaryIO]:
    """Standard output for `-`. A file is its owner's alone, and appears only once it is whole."""
    from sp.stores import Address, is_url

    if is_url(target) or connection:
        from sp.cli import objects

        with objects.writing(Address(target, None, connection), replace) as file:
            yield file
        return
    if target == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    path = Path(target).resolve()
    if path.exists() and not (replace and path.is_file()):
        advice = "--replace replaces it" if path.is_file() else "it is not a file"
        raise click.ClickException(f"{target} exists, and {advice}")
    if not path.parent.is_dir():
        raise click.ClickException(f"there is no folder {path.parent}")
    with replacing(path) as file:
        yield file
