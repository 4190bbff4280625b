"""What the workers upload, and what is removed again. No run removes what a later start needs."""

import random
import shutil
from pathlib import Path

import pytest

import sp
from sp.storage.kept.keeper import Keeper
from sp.testing.crashes import on_gap
from tests.cluster.test_stored import KEYS, ONES, counts, fill, start

pytestmark = pytest.mark.usefixtures("on_threads")


def objects():
    return {path.name: path.stat().st_size for path in Path("state/sp-workers").iterdir()}


def test_a_commit_uploads_what_changed_and_old_objects_go_while_the_run_is_live(monkeypatch):
    monkeypatch.setattr("sp.storage.kept.shard._GRACE_SECONDS", -1)
    rng = random.Random(1)
    with start() as run:
        run.publish("in", [rng.randbytes(400).hex() for _ in range(4000)])
        run.checkpoint()
        first = objects()
        for key in KEYS[:10]:
            before = objects()
            run.publish("in", key)
            run.checkpoint()
            now = objects()
            assert 0 < sum(now[name] for name in now.keys() - before.keys()) < 50_000
            assert len(now) == len(first)
        assert sum(first.values()) > 2_000_000


def test_a_stop_while_the_backup_is_down_leaves_that_whole(monkeypatch):
    def be_down(*_):
        raise sp.Unavailable("it is down")

    fill(backup="kept")
    with monkeypatch.context() as patch, start(backup="kept"):
        patch.setattr(Keeper, "update", be_down)
    shutil.rmtree("state")
    assert counts(backup="kept") == ONES


def test_a_fresh_run_that_has_been_replaced_removes_nothing_of_its_successor():
    def replace(gap):
        if gap == "acknowledged" and contents:
            later.write_text(contents.pop())

    later, contents = Path("kept/sp-workers/2-77-1-0"), ["state of the run that has taken over"]
    with on_gap(replace):
        start(backup="kept", fresh=True).stop()
    assert later.exists()
