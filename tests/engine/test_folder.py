"""A checkpoint folder that is locked, damaged, full or of another format."""

import shutil
from pathlib import Path

import pytest

import sp
from tests.support import add, python, script, served, spawn


def start(**options):
    return served(sp.scan(add, state=0, name="sum"), checkpoint="state", **options)


def killed_folder():
    """Holds 1 and 2 in its state, and 3 and 4 in its journal. Copied live, as a kill leaves it."""
    with start(checkpoint_interval="1h") as run:
        run.publish("in", [1, 2])
        run.checkpoint()
        run.publish("in", 3)
        run.publish("in", 4)
        shutil.copytree("state", "copy")
    shutil.rmtree("state")
    Path("copy").rename("state")


def only(pattern):
    (path,) = Path("state").glob(pattern)
    return path


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0x40
    path.write_bytes(content)


DAMAGE = {
    "label removed": lambda: only("sp-label").unlink(),
    "label garbled": lambda: only("sp-label").write_bytes(b"\xff\0"),
    "state removed": lambda: shutil.rmtree(only("sp-state")),
    "state's index removed": lambda: only("sp-state/CURRENT").unlink(),
    "state's log removed": lambda: only("sp-state/*.log").unlink(),
    "state's log cut": lambda: only("sp-state/*.log").write_bytes(
        only("sp-state/*.log").read_bytes()[:-20]
    ),
    "state's log changed": lambda: flip(only("sp-state/*.log"), 50),
    "journal removed": lambda: only("sp-journal/*").unlink(),
    "journal's length changed": lambda: flip(only("sp-journal/*"), 1),
    "journal's last entry changed": lambda: flip(only("sp-journal/*"), 45),
    "journal's data changed": lambda: flip(only("sp-journal/*"), 20),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_refused_every_time_until_a_fresh_start(damage):
    killed_folder()
    DAMAGE[damage]()
    for _ in range(2):
        with pytest.raises(sp.CheckpointError, match="damaged"):
            start()
    start(fresh=True)
    assert sp.state.get("sum") == 0


@pytest.mark.parametrize("record", [0, 1])
@pytest.mark.parametrize("log", ["MANIFEST-*", "*.log"])
def test_a_record_type_that_rocksdb_would_loop_on_is_damage(log, record):
    killed_folder()
    content = bytearray((path := only(f"sp-state/{log}")).read_bytes())
    start_of_record = record * (7 + int.from_bytes(content[4:6], "little"))
    content[start_of_record + 6] = 5
    path.write_bytes(content)
    with pytest.raises(sp.CheckpointError, match=f"damaged at .*{path.name}.*wrong type"):
        start()


@pytest.mark.parametrize("zeros_after", [0, 1000])
def test_a_journal_cut_anywhere_keeps_its_whole_entries(zeros_after):
    killed_folder()
    shutil.copytree("state", "whole")
    written = only("sp-journal/*").read_bytes().rstrip(b"\0")
    for size in range(len(written) + 1):
        shutil.rmtree("state")
        shutil.copytree("whole", "state")
        only("sp-journal/*").write_bytes(written[:size] + bytes(zeros_after))
        with start():
            assert sp.state.get("sum") == [3, 6, 10][size // (len(written) // 2)]


def test_a_journal_ends_at_a_sector_that_a_power_cut_left_unwritten(caplog):
    with start(checkpoint_interval="1h") as run:
        for _ in range(1000):
            run.publish("in", 1)
        sp.testing.kill(run)
    content = bytearray(only("sp-journal/*").read_bytes())
    entry = len(content.rstrip(b"\0")) // 1000
    content[4096:4608] = bytes(512)
    only("sp-journal/*").write_bytes(content)
    with start():
        assert sp.state.get("sum") == 4096 // entry
    assert "power cut" in caplog.text


def test_a_newer_format_is_refused():
    start().stop()
    only("sp-label").write_text(only("sp-label").read_text().replace("format 1", "format 2"))
    with pytest.raises(sp.CheckpointError, match=r"format 2.*upgrade"):
        start()


def test_fresh_removes_only_our_files_and_changes_the_identity():
    with start() as first:
        first.publish("in", 1)
    Path("state/notes.txt").write_text("mine")
    with start(fresh=True) as second:
        assert sp.state.get("sum") == 0
    assert Path("state/notes.txt").read_text() == "mine"
    with pytest.raises(sp.RunError, match="state is gone"):
        sp.state.get(first.step("sum"))
    assert sp.state.get(second.step("sum")) == 0


APP = """
    def add(total, number):
        return total + number, None
    step = sp.scan(add, state=0, name="sum")
    run = sp.run(sp.read.from_callback("in") | step | sp.write.to_console(), checkpoint="state",
                 checkpoint_interval=sys.argv[1])
"""


def test_a_folder_that_another_process_holds_is_refused_until_it_dies():
    with spawn(script(APP + "    print('up', flush=True); run.wait()"), "1s") as owner:
        owner.stdout.readline()
        with pytest.raises(sp.CheckpointError, match=f"locked.*process {owner.pid}"):
            start(fresh=True)
        owner.kill()
    start()


@pytest.mark.parametrize("full_in", ["journal", "state"])
def test_a_full_disk_stops_the_run_and_keeps_all_that_was_answered(full_in):
    filling = """
    import itertools, resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
    for answered in itertools.count(1):
        sp.publish("in", 1)
        print(answered)
        if sys.argv[2] == "state":
            run.checkpoint()
    """
    result = python(script(APP + filling), "1h", full_in)
    assert "CheckpointError: cannot write to" in result.stderr
    assert f"sp-{full_in}" in result.stderr.splitlines()[-1]
    start()
    assert sp.state.get("sum") == int(result.stdout.split()[-1]) > 100
