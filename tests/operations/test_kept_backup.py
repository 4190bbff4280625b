"""`sp.run(backup=...)`, on a plain folder."""

import asyncio
import os
import random
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

import sp
from sp.stores.uploads import FolderUploads, Source, Uploads
from sp.testing.crashes import GAPS, Crash, kill
from tests.operations.support import command, exported, keeper, start
from tests.support import add, python, script


def kept(**options):
    return start(keeper(), backup="kept", **options)


def keep(*pairs, **options):
    with kept(**options) as run:
        run.publish("in", list(pairs))


def resumed():
    shutil.rmtree("state")
    kept().stop()
    return exported("keep")


def noise(seed):
    return random.Random(seed).randbytes(300_000).hex()


def pieces():
    return sorted(Path("kept/sp-pieces").iterdir())


@pytest.fixture
def sent(monkeypatch):
    """The sizes of all uploads."""
    sizes, put = [], Uploads.put

    def counted(self, key, source, **options):
        sizes.append(source.size)
        put(self, key, source, **options)

    monkeypatch.setattr(Uploads, "put", counted)
    return sizes


def test_state_goes_up_once_and_old_pieces_are_collected(sent):
    keep(("a", noise(1)))
    kept().stop()  # Opening the store has turned its log into a table.
    assert 300_000 < sum(piece.stat().st_size for piece in pieces()) < 700_000
    sent.clear()
    for _ in range(2):
        keep(("b", 1))
        assert resumed() == {"a": noise(1), "b": 1}
    assert max(sent) < 700_000
    assert sum(size > 100_000 for size in sent) <= 1, "only a compaction rewrites the table"
    assert len(list(Path("kept").glob("sp-index-*"))) == 1
    assert {path.stat().st_mode & 0o077 for path in [Path("kept"), *pieces()]} == {0}


def test_a_growing_log_is_not_sent_again(sent):
    with kept() as run:
        for number in range(6):
            run.publish("in", [(number, noise(number))])
            run.checkpoint()
    assert sum(sent) < 1.1 * 6 * 600_000
    assert resumed() == {number: noise(number) for number in range(6)}


def test_a_python_publish_is_in_the_backup_by_the_next_commit():
    run = kept()
    run.publish("in", [("a", 1)])
    run.checkpoint()
    run.publish("in", [("b", 2)])
    kill(run)
    assert resumed() == {"a": 1}


def test_a_request_is_answered_only_once_the_backup_has_it():
    async def ask():
        await run.engine.requests.ask(run.callbacks["in"], [("a", 1)])

    run = kept()
    asyncio.run(ask())
    kill(run)
    with sp.testing.crash_at("prepared"), pytest.raises(Crash):  # A start alone must not drop it.
        kept()
    assert resumed() == {"a": 1}


def test_a_journaled_reader_acknowledges_only_what_the_backup_has():
    acknowledged = []

    class Once(sp.Reader):
        journaled, bounded, given = True, False, False

        def partitions(self):
            return ["p"]

        def assign(self, partition, position):
            pass

        def read(self):
            return None if acknowledged else sp.Batch("p", [("a", 1)], position=1)

        def acknowledge(self, positions):
            if not acknowledged:
                acknowledged.append(dict(positions))
                raise Crash

    job = Once() | keeper() | sp.write.to_variable("out")
    options = {"checkpoint": "state", "checkpoint_interval": "1h", "backup": "kept"}
    with pytest.raises(Crash):
        sp.run(job, **options).wait()
    shutil.rmtree("state")
    sp.run(job, **options).stop()
    assert (acknowledged, exported("keep")) == ([{"p": 1}], {"a": 1})


def test_a_checkpoint_that_missed_the_backup_reaches_it_before_it_is_published():
    job = sp.read.from_iterable(["a", "b"], batch_size=1) | sp.write.to_file("out")
    options = {"checkpoint": "state", "checkpoint_interval": "0s", "backup": "kept"}
    gaps = []

    def crash(gap):
        gaps.append(gap)
        if gap == "backing up" and "batch" in gaps:
            raise Crash

    with sp.testing.on_gap(crash), pytest.raises(Crash):
        sp.run(job, **options)
    with sp.testing.crash_at("published"), pytest.raises(Crash):
        sp.run(job, **options)
    shutil.rmtree("state")
    sp.run(job, **options)
    assert Path("out").read_text() == "a\nb\n"


@pytest.mark.parametrize("bounded", [True, False])
def test_a_database_gets_each_row_once_though_each_crash_takes_the_folder(bounded):
    job = (
        sp.read.from_iterable(range(20), batch_size=2, bounded=bounded)
        | sp.scan(add, state=0)
        | sp.each(lambda total: {"total": total})
        | sp.write.to_database("sqlite:///out.db", table="totals")
    )
    options = {"checkpoint": "state", "checkpoint_interval": "0s", "backup": "kept"}
    for fatal in ["backing up", *GAPS]:
        gaps = []

        def crash(gap, gaps=gaps, fatal=fatal):
            gaps.append(gap)
            if gap == fatal and "batch" in gaps:
                raise Crash

        # A bounded load publishes only at its end, so it has fewer gaps.
        with sp.testing.on_gap(crash), suppress(Crash):
            sp.run(job, **options).wait()
        shutil.rmtree("state")
    sp.run(job, **options).wait()
    with closing(sqlite3.connect("out.db")) as database:
        totals = [total for (total,) in database.execute("SELECT total FROM totals")]
    assert totals == [sum(range(n + 1)) for n in range(20)]


def test_a_folder_that_the_backup_has_left_behind_is_refused():
    keep(("a", 1))
    keep(("b", 2), checkpoint="other")
    with start(keeper()) as run:  # More checkpoints make it no newer.
        for _ in range(9):
            run.checkpoint()
    with pytest.raises(sp.CheckpointError, match=r"a run that went on without.*remove the folder"):
        kept()
    assert resumed() == {"a": 1, "b": 2}


def test_the_backup_of_another_folder_is_replaced_only_by_a_fresh_start():
    keep(("a", noise(1)))
    shutil.rmtree("state")
    start(keeper()).stop()
    with pytest.raises(sp.CheckpointError, match="is that of another checkpoint folder"):
        kept()
    keep(("b", noise(2)), fresh=True)
    assert resumed() == {"b": noise(2)}


def test_a_run_stops_however_far_its_successor_has_gone(monkeypatch):
    monkeypatch.setattr("sp.runs.start._make_way", lambda *_: None)  # As if in another process.
    job = sp.read.from_callback("in") | sp.write.to_file("out")
    first = sp.run(job, checkpoint="state", checkpoint_interval="1h", backup="kept")
    first.publish("in", ["unpublished"])
    sp.run(job, checkpoint="other", backup="kept").stop()
    with pytest.raises(sp.CheckpointError, match="another run has taken over"):
        first.checkpoint()
    assert Path("out").read_text() == ""
    sp.run(job, checkpoint="other", backup="kept").stop()


@pytest.mark.parametrize("fault", ["piece", "no piece", "index", "no share"])
def test_a_backup_that_cannot_be_read_starts_nothing(fault):
    keep(("a", noise(1)))
    shutil.rmtree("state")
    shutil.copytree("kept", "share/kept")
    (damaged,) = Path("share/kept").glob("sp-index-*" if fault == "index" else "sp-pieces/*")
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"?")
    if fault == "no piece":
        damaged.unlink()
    if fault == "no share":
        shutil.rmtree("share")
    with pytest.raises(sp.Error, match=r"checksum|is missing|is damaged|no folder"):
        start(keeper(), backup="share/kept")
    assert os.listdir("state") == ["sp-lock"]
    assert resumed() == {"a": noise(1)}


def test_a_backup_that_is_removed_under_its_run_is_made_again():
    with kept() as run:
        run.publish("in", [("a", noise(1))])
        run.checkpoint()
        shutil.rmtree("kept")
    assert resumed() == {"a": noise(1)}


def test_an_upload_whose_answer_is_lost_is_not_taken_for_another_run(monkeypatch):
    put, answers = Uploads.put, iter([False])

    def unanswered(self, *arguments, **options):
        put(self, *arguments, **options)
        if not next(answers, True):
            raise sp.Unavailable("no answer")

    with kept() as run:
        monkeypatch.setattr(Uploads, "put", unanswered)
        run.publish("in", [("a", 1)])
    assert resumed() == {"a": 1}


def test_a_restore_by_hand_leaves_the_run_alone_and_can_carry_on():
    with kept() as run:
        command("restore", "kept", "--checkpoint", "early")
        run.publish("in", [("a", 1)])
    command("restore", "kept", "--checkpoint", "late")
    with pytest.raises(sp.CheckpointError, match="went on without"):
        kept(checkpoint="early")
    keep(("b", 2), checkpoint="late")
    assert resumed() == {"a": 1, "b": 2}


def test_a_run_that_keeps_nothing_leaves_the_backup_alone():
    job = sp.read.from_iterable([1]) | sp.write.to_variable("out")
    sp.run(job, backup="kept", checkpoint=False)
    sp.run(job, backup="kept", test=True)
    assert os.listdir() == []
    with pytest.raises(sp.PipelineError, match="outside the checkpoint folder"):
        sp.run(job, backup="state/kept", checkpoint="state")


def test_the_flag_gives_each_run_of_a_script_its_own_backup():
    app = script(
        """
        import sp
        for name in "ab":
            sp.run(sp.read.from_iterable([name]) | sp.write.to_console(), name=name)
        """
    )
    shown = []
    for _ in range(2):
        shown.append(python("-m", "sp", "run", app, "--backup", "kept", "-q").stdout.split())
        shutil.rmtree(".sp")
    assert [len(lines) for lines in shown] == [2, 0]


def test_a_url_is_not_taken_for_a_local_checkpoint_folder():
    job = sp.read.from_iterable([1]) | sp.write.to_variable("out")
    for folder in ("s3://bucket/state", Path("s3://bucket/state")):
        with pytest.raises(sp.CheckpointError, match="cannot be a URL; give that as backup="):
            sp.run(job, checkpoint=folder)
    keep(("a", 1))
    refused = command("restore", "kept", "--checkpoint", "s3://bucket/state", status=1)
    assert "cannot be a URL" in refused.stderr
    assert sorted(os.listdir()) == ["kept", "state"]


def test_a_glob_does_not_read_a_backup():
    keep(("a", noise(1)))
    Path("a.txt").write_text("A\n")
    assert pieces()
    run = sp.run(sp.read.from_file("**") | sp.write.to_variable("out"))
    assert run.variables["out"] == [b"A\n"]


@pytest.mark.parametrize("backup", ["share", "share/kept"])
def test_a_share_that_is_not_mounted_does_not_pass_for_a_first_start(backup):
    os.mkdir("share")
    with pytest.raises(sp.CheckpointError, match="share is empty, as a mount point is"):
        start(keeper(), backup=backup)
    assert not os.listdir("share")
    Path("share/.keep").touch()
    start(keeper(), backup=backup).stop()
    assert list(Path(backup).glob("sp-index-*"))


def test_nothing_is_written_under_a_share_that_is_unmounted_later(monkeypatch):
    mounts = {"/", os.path.realpath("share")}
    monkeypatch.setattr(os.path, "ismount", mounts.__contains__)
    os.mkdir("share")
    uploads = FolderUploads(Path("share/kept").resolve())
    mounts.remove(os.path.realpath("share"))
    with pytest.raises(sp.Unavailable, match="share is no longer mounted"):
        uploads.put("piece", Source.of(b"x"), replace=True)
    with pytest.raises(sp.Unavailable):
        uploads.listed("")
    assert not os.listdir("share")
