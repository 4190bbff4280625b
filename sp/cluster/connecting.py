"""Joining a Ray cluster, or starting one that stays on this machine and reports to nobody."""

import logging
import os
import secrets
import site
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sp.errors import ConnectorError, PipelineError, import_extra

#: Ray's processes inherit these.
_ON_LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
#: Or workers would give way to every other process.
_EAGERLY = {"RAY_worker_niceness": "0"}
_CONTACT_SECONDS = 15
_QUIETLY = {"logging_level": logging.ERROR}
#: Ray puts sockets under it, and the path of one may have 103 bytes.
_LONGEST_TEMPORARY = 20
#: Each waits for the end of its input, which is the end of this process.
_janitors: list[subprocess.Popen[str]] = []
#: The address that this process was last connected to by us, or `None` for a Ray of our own.
_joined: list[str | None] = []


def connect(address: str | None) -> bool:
    """Says whether the Ray is our own. One that the program has joined itself is used as it is."""
    if address is not None and "://" in address:
        raise PipelineError(
            f"ray={address!r} is for Ray Client, through which every row would have to pass; run "
            'the script on the cluster, as a Ray job, with ray="auto"'
        )
    ray = import_extra("ray", "ray")
    if not ray.is_initialized():
        # Its handler takes SIGTERM for a crash, and aborts a commit that lasts over three seconds.
        ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER = True
        _on_lasting_thread(lambda: _start(ray) if address is None else _join(ray, address))
        _joined[:] = [address]
    elif _joined and address not in (*_joined, "auto"):
        using = "a Ray of its own" if _joined == [None] else f"the Ray at {_joined[0]}"
        raise PipelineError(f"this process already uses {using}, and Ray allows only one")
    return _joined == [None]


def _join(ray: Any, address: str) -> None:
    try:
        host, _, port = address.rpartition(":")
        if host:  # Ray would try a wrong address for a quarter of an hour.
            socket.create_connection((host.strip("[]"), int(port)), _CONTACT_SECONDS).close()
        ray.init(address, **_QUIETLY)
    except (OSError, OverflowError, ValueError, RuntimeError) as error:
        raise ConnectorError(f"cannot join the Ray cluster at {address}: {error}") from None


def _start(ray: Any) -> None:
    """Ray asks the clouds' metadata addresses what it runs on, unless its HOME has this file."""
    is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY
    home = Path(tempfile.mkdtemp(prefix="sp-", dir=None if is_short else "/tmp"))
    janitor = _hire_janitor(ray, home)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    # Ray asks for one by default. Without, any user of this machine could run code as us.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    # Python looks for what `pip install --user` has installed under HOME.
    elsewhere = {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}
    with _in_environment(_ON_LOOPBACK | _EAGERLY | elsewhere):
        ray.init(
            "local",
            num_cpus=0,
            resources={"TPU": 0},  # It would ask a metadata address about those too.
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=str(home / "r"),  # It opens this folder to everyone.
            **_QUIETLY,
        )
    import psutil  # type: ignore[import-untyped]  # Ray brings its own.

    (raylet,) = ray._private.worker._global_node.all_processes["raylet"]
    for agent in psutil.Process(raylet.process.pid).children():
        print(agent.pid, file=janitor.stdin, flush=True)


def _hire_janitor(ray: Any, home: Path) -> subprocess.Popen[str]:
    script, libraries = Path(__file__).with_name("janitor.py"), ray.__path__[0]
    command = [sys.executable, "-I", str(script), str(home), f"{libraries}/thirdparty_files"]
    _janitors.append(subprocess.Popen(command, stdin=subprocess.PIPE, text=True, process_group=0))
    return _janitors[-1]


@contextmanager
def _in_environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _on_lasting_thread(action: Callable[[], None]) -> None:
    """Ray's processes die with the thread that made them. Off the main one, it sets no signal."""
    outcome: Future[None] = Future()

    def act() -> None:
        try:
            action()
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)
            threading.Event().wait()

    threading.Thread(target=act, name="sp-ray", daemon=True).start()
    outcome.result()
