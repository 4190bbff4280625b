"""Joining a Ray cluster, or starting one that stays on this machine and reports to nobody."""

import atexit
import logging
import os
import secrets
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from sp.errors import ConnectorError, PipelineError, import_extra

#: Ray reads these as it is imported, and its processes inherit them.
_ON_LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_QUIETLY = {"logging_level": logging.ERROR}
#: The address that this process was last connected to by us, or `None` for a Ray of our own.
_joined: list[str | None] = []


def connect(address: str | None) -> bool:
    """Says whether the Ray is our own. One that the program has joined itself is used as it is."""
    if address is not None and "://" in address:
        raise PipelineError(
            f"ray={address!r} is for Ray Client, through which every row would have to pass; run "
            'the script on the cluster, as a Ray job, with ray="auto"'
        )
    if "ray" not in sys.modules and address is None:
        os.environ.update(_ON_LOOPBACK)
        if "RAY_AUTH_MODE" not in os.environ:  # Or any user of this machine could run code as us.
            os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())
    ray = import_extra("ray", "ray")
    if not ray.is_initialized():
        _on_lasting_thread(lambda: _start(ray) if address is None else _join(ray, address))
        _joined[:] = [address]
    elif _joined and address not in (*_joined, "auto"):
        using = "a Ray of its own" if _joined == [None] else f"the Ray at {_joined[0]}"
        raise PipelineError(f"this process already uses {using}, and Ray allows only one")
    return _joined == [None]


def _join(ray: Any, address: str) -> None:
    try:
        ray.init(address, **_QUIETLY)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise ConnectorError(f"cannot join the Ray cluster at {address}: {error}") from None


def _start(ray: Any) -> None:
    """Ray asks the clouds' metadata addresses what it runs on, unless its HOME has this file."""
    home = Path(tempfile.mkdtemp(prefix="sp-ray-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # The program may have imported it.
    before = os.environ.copy()
    os.environ.update(_ON_LOOPBACK, HOME=str(home), PYTHONUSERBASE=_user_base())
    try:
        ray.init(
            "local", num_cpus=0, include_dashboard=False, _node_ip_address="127.0.0.1", **_QUIETLY
        )
    finally:
        for name in ("HOME", "PYTHONUSERBASE"):
            del os.environ[name]
            os.environ.update({name: before[name]} if name in before else {})


def _user_base() -> str:
    """Where `pip install --user` puts packages, which Python would look for under HOME."""
    import site

    return site.getuserbase()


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
