"""A Ray cluster of two nodes on loopback, each a session of processes that can be killed whole."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from tests.servers.common import MissingServer, free_ports, wait_for_log

#: `on_loopback` rests on this version's internals. Before trying another, read its
#: usage_stats_head.py, `get_cluster_config_to_report` and `get_node_ip_address` again.
PINNED = "2.61."
_READY = "the node is up"
#: A dead node refuses its health checks at once, and a slow one has a minute to answer.
_PROMPT = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "200",
    "RAY_health_check_timeout_ms": "60000",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_niceness": "0",
    "RAY_memory_monitor_refresh_ms": "0",
}


def on_loopback(home: Path) -> dict[str, str]:
    """The variables without which Ray asks metadata addresses what it runs on, and reports it."""
    try:
        version = metadata.version("ray")
    except metadata.PackageNotFoundError:
        raise MissingServer("Ray is missing: install the extra `ray`") from None
    if not version.startswith(PINNED):
        raise MissingServer(f"only Ray {PINNED}x is known to stay on loopback, not {version}")
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled://",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


def processes_in(session: int) -> dict[int, str]:
    """The command line of each that is alive, by its id."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, _, _, own = (path / "stat").read_text().rpartition(")")[2].split()[:4]
            if int(own) == session and state != "Z":
                found[int(path.name)] = (path / "cmdline").read_text().replace("\0", " ").strip()
    return found


def kill_session(leader: subprocess.Popen[bytes] | subprocess.Popen[str]) -> None:
    while found := processes_in(leader.pid):
        for process in found:
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
    leader.communicate()


def _serve(settings: dict[str, Any]) -> None:
    """As Ray's own test clusters do. `ray start` would have a second node leave loopback."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    ports = dict.fromkeys(["min_worker_port", "max_worker_port", "node_manager_port"], 0)
    room = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 200 << 20}
    local = {"node_ip_address": "127.0.0.1", "include_dashboard": False, "no_monitor": True}
    is_head = "gcs_address" not in settings
    settings |= {"dashboard_agent_listen_port": 0, "include_log_monitor": is_head}
    Node(RayParams(**ports, **room, **local, **settings), head=is_head)
    print(_READY, flush=True)
    sys.stdin.read()  # Until the tests' process is gone.


class Node:
    def __init__(self, log: Path, environment: dict[str, str], **settings: object) -> None:
        self._log, self._environment, self._settings = log, environment, settings
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if self._process is not None:
            return
        with self._log.open("wb") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, json.dumps(self._settings)],
                env=self._environment,
                cwd=Path(__file__).parents[2],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        wait_for_log(self._process, self._log, _READY, 120)

    def workers(self) -> list[int]:
        found = processes_in(self._process.pid) if self._process else {}
        return [process for process, command in found.items() if command.startswith("ray::Host")]

    def kill(self) -> None:
        if self._process is not None:
            kill_session(self._process)
            self._process = None


class RayCluster:
    """Each node has room for two workers. A driver needs `variables` in its environment."""

    def __init__(self, folder: Path) -> None:
        self.variables = on_loopback(folder / "home")
        self.variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        (port,) = free_ports(1)
        self.address, self._folder, self._held = f"127.0.0.1:{port}", folder, ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as held:
            short = tempfile.mkdtemp(prefix="ray")  # The path of a socket may have 107 bytes.
            held.callback(shutil.rmtree, short, ignore_errors=True)
            environment = {**os.environ, **self.variables, **_PROMPT, "TMPDIR": short}
            port = int(self.address.partition(":")[2])
            self.head = Node(self._folder / "head.log", environment, gcs_server_port=port)
            self.second = Node(self._folder / "second.log", environment, gcs_address=self.address)
            for node in (self.head, self.second):
                held.callback(node.kill)
                node.start()
            self._held = held.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    def workers(self) -> list[int]:
        return self.head.workers() + self.second.workers()


if __name__ == "__main__":
    _serve(json.loads(sys.argv[1]))
