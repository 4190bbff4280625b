"""Every release must carry on from the folders that an earlier one left."""

import tarfile
from pathlib import Path

import pytest

from sp.engine import saved
from sp.storage.folder import FORMAT
from sp.storage.sheets import Sheets
from tests.old_folders import app

ARCHIVES = sorted(Path(__file__).parent.glob("format-*/*.tar.xz"))


def test_the_present_format_has_its_folders():
    assert len([each for each in ARCHIVES if each.parent.name == f"format-{FORMAT}"]) == 3


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_run_carries_on_as_if_it_had_never_stopped(archive, clock, monkeypatch):
    app.write_names()
    run = app.start()
    app.publish(run, 0, app.ALL)
    run.finish()
    expected = app.outcome(run)
    assert len(expected) == 12
    assert all(expected.values())

    with tarfile.open(archive) as packed:
        packed.extractall("old", filter="data")
    monkeypatch.chdir("old")
    with saved.read(Path("state")) as folder:
        assert folder.manifest["dead_letters"]["count"]
        assert bool(folder.unpublished()) == archive.name.startswith("unpublished")
        assert folder.unpublished() or list(folder.journal())
        (sheets := Sheets(folder.store, folder.scope("sheets", "state").prefix)).load()
        assert sheets.count or folder.manifest["shards"]
    run = app.start()
    app.publish(run, app.PUBLISHED, app.ALL)
    run.finish()
    assert app.outcome(run) == expected
