"""What every test server needs."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn


class MissingServer(RuntimeError):
    """A server is not installed. The message says how to get it."""


def skip_or_fail(missing: MissingServer) -> NoReturn:
    """Skip the present test, except in CI, where a skip would hide that nothing was tested."""
    import pytest

    if os.environ.get("CI") == "true":
        pytest.fail(str(missing))
    pytest.skip(str(missing))


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def wait_for_log(process: subprocess.Popen[bytes], log: Path, line: str, seconds: float) -> None:
    """Wait until a server logs that it is ready."""
    deadline = time.monotonic() + seconds
    while line not in (text := log.read_text(errors="replace")):
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            process.wait()
            raise RuntimeError(f"the server did not start; its log ends:\n{text[-4000:]}")
        time.sleep(0.05)
