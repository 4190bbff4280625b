import sys

import pytest

from sp.console import logs
from sp.engine import watch
from sp.runs import registry
from tests.service.support import serving


@pytest.fixture(scope="module")
def web():
    """A client of a service for whatever runs a test starts."""
    with serving() as client:
        client.headers["Sp-Console"] = "1"
        yield client


@pytest.fixture(autouse=True)
def quick_laps_and_no_earlier_run(monkeypatch):
    monkeypatch.setattr(watch, "_SHORTEST_LAP", 0)
    monkeypatch.setattr(registry, "latest", None)
    logs.kept()._lines.clear()
    depth = sys.getrecursionlimit()
    yield
    sys.setrecursionlimit(depth)
