"""The `sp` command in a process of its own, for those that execute a script."""

import os
import sys
import tempfile
from pathlib import Path

from sp.cli import main
from tests.processes import in_new_process


def sp_command(*arguments, status=0, prepare=None, **variables):
    """Returns all that it prints."""
    with tempfile.NamedTemporaryFile() as printed:
        ended = in_new_process(_main, list(map(str, arguments)), variables, printed.name, prepare)
        text = Path(printed.name).read_text()
    assert ended == status, text
    return text


def _main(arguments, variables, printed, prepare):
    os.environ.update(variables)
    file = os.open(printed, os.O_WRONLY | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(file, stream.fileno())
    if prepare:
        prepare()
    main(arguments, "sp", terminal_width=200)
