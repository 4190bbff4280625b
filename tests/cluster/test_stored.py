"""The workers' state is part of the checkpoint for every command and every kind of start."""

import os
import shutil
from pathlib import Path

import pytest

import sp
from sp.engine import gathering
from tests.operations.support import command, exported
from tests.support import counter, python, script, served, slot

pytestmark = pytest.mark.usefixtures("on_threads")
KEYS = [f"key {n}" for n in range(50)]
ONES = dict.fromkeys(KEYS, 1)


def start(name="count", **options):
    options = {"checkpoint": "state", "checkpoint_interval": "1h", "workers": 2, **options}
    return served(counter(name=name), **options)


def fill(**options):
    with start(**options) as run:
        run.publish("in", KEYS)


def counts(name="count", **options):
    with start(name, **options):
        return {key: slot(name, key) for key in KEYS}


def test_sp_state_shows_every_workers_keys_while_the_run_is_live():
    with start() as run:
        run.publish("in", KEYS)
        run.checkpoint()
        assert exported("count") == ONES


def test_a_tar_backup_holds_them():
    fill()
    command("backup", "copy.tar")
    shutil.rmtree("state")
    command("restore", "copy.tar")
    assert counts(workers=3) == ONES


@pytest.mark.parametrize("workers", [0, 2, 3])
def test_a_kept_backup_is_enough_to_carry_on(workers):
    fill(backup="kept")
    assert not Path("state/sp-workers").exists()
    shutil.rmtree("state")
    assert counts(backup="kept", workers=workers) == ONES


def test_a_folder_restored_from_a_kept_backup_stands_alone():
    fill(backup="kept")
    command("restore", "kept", "--checkpoint", "other")
    shutil.rmtree("kept")
    assert counts(checkpoint="other") == ONES


def test_the_state_moves_when_a_backup_is_added_or_dropped():
    fill()
    assert counts(backup="kept") == ONES
    shutil.rmtree("state")
    assert counts(backup="kept") == ONES
    assert counts() == ONES
    shutil.rmtree("kept")
    assert counts() == ONES


def test_only_what_the_last_checkpoint_needs_is_left():
    fill()
    with start() as run:
        for _ in range(5):
            run.publish("in", KEYS)
            run.checkpoint()
    assert len(os.listdir("state/sp-workers")) <= 2 * 3  # An index and two tables each.
    assert counts(workers=0) == dict.fromkeys(KEYS, 6)
    assert not os.listdir("state/sp-workers")


@pytest.mark.parametrize("workers", [0, 2])
def test_missing_state_is_refused_and_never_taken_for_none(workers):
    fill()
    os.rename("state/sp-workers", "aside")
    with pytest.raises(sp.Error, match="missing"):
        start(workers=workers)
    shutil.rmtree("state/sp-workers", ignore_errors=True)
    os.rename("aside", "state/sp-workers")
    assert counts(workers=workers) == ONES


def test_a_changed_pipeline_is_refused_or_upgraded_with_the_workers_state():
    fill()
    with pytest.raises(sp.StateError, match="'count' has state, but is no longer"):
        start("tally")
    changes = [sp.upgrade.rename("count", "tally"), sp.upgrade.migrate("tally", lambda _, n: n + 1)]
    assert counts("tally", upgrades={"v2": changes}) == dict.fromkeys(KEYS, 2)
    assert counts("tally", upgrades={"v2": changes}) == dict.fromkeys(KEYS, 2)


def test_fresh_discards_it():
    fill()
    assert counts(fresh=True) == dict.fromkeys(KEYS, 0)


def test_sp_check_counts_it_and_needs_no_ray():
    fill()
    script("""
        sys.modules["ray"] = None
        step = sp.scan(lambda n, _: (n, n), key=str, state=0, name="count")
        steps = sp.read.from_callback("in") | step | sp.write.to_variable("out")
        sp.run(steps, checkpoint="state", workers=2)
    """)
    checked = python("-m", "sp", "check", "app.py")
    assert checked.returncode == 0, checked.stderr
    assert ["count", "kept", "50"] in [line.split()[:3] for line in checked.stdout.splitlines()]


def test_a_slow_look_at_a_live_run_does_not_miss_the_objects_that_it_removes(monkeypatch):
    def add_slowly(source, *arguments):
        if len(sources := seen.union([source])) == 2:  # That of the first worker.
            for key in "ab":
                run.publish("in", key)
                run.checkpoint()
        seen.update(sources)
        add(source, *arguments)

    add, seen = gathering._add, set()
    monkeypatch.setattr("sp.storage.kept.shard._GRACE_SECONDS", -1)
    monkeypatch.setattr(gathering, "_add", add_slowly)
    with start() as run:
        run.publish("in", KEYS)
        run.checkpoint()
        assert exported("count") == ONES
