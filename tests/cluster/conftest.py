import pytest

from tests.cluster.threads import ThreadCrew


@pytest.fixture
def on_threads(monkeypatch):
    monkeypatch.setattr("sp.runs.workers.hire", ThreadCrew)
