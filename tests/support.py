"""Small pieces that many tests build pipelines from."""

import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import sp


def served(steps, **options):
    """Run `steps` between the callback "in" and the variable "out"."""
    return sp.run(sp.read.from_callback("in") | steps | sp.write.to_variable("out"), **options)


def output(steps, records, batch_size=1000, **options):
    source = sp.read.from_iterable(records, batch_size=batch_size)
    return sp.run(source | steps | sp.write.to_variable("out"), **options).variables["out"]


def count(seen, record):
    return seen + 1, (record, seen + 1)


def counter(**options):
    return sp.scan(count, key=lambda record: record, state=0, **options)


def add(total, number):
    return total + number, total + number


def slot(step, key):
    return sp.state.get(step, {"key": key})


def stored_entries(run):
    """How much the run's store holds besides its manifest."""
    return len(run.engine.folder.store.scan(b"\0\1", b"\xff", 10**9))


def open_files():
    """What each of the process's descriptors leads to. Other threads may close one meanwhile."""
    paths = []
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            paths.append(descriptor.readlink())
    return paths


def eventually(condition, seconds=60):
    """Poll, ever less often, until `condition()` is true, and return what it gave."""
    deadline, pause = time.monotonic() + seconds, 0.001
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause := min(pause * 1.2, 0.02))
    return result


def script(source, name="app.py"):
    Path(name).write_text("import sp, sys\n" + textwrap.dedent(source))
    return name


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def spawn(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *map(str, arguments)], **pipes | options)
