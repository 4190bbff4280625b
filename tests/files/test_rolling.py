"""Writers that roll by size or time."""

import csv
import gzip
import io
import json
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path
from subprocess import TimeoutExpired

import msgpack
import pytest

import sp
from sp.errors import ConnectorError, PipelineError, RunError, StateError
from sp.storage.folder import INBOX, STATE
from sp.testing.crashes import GAPS, Crash
from tests.files.support import save, write
from tests.support import open_files, python, script, spawn, stored_entries


def parts(folder="out"):
    """The content of each part that a later job could see, in order."""
    paths = sorted(Path(folder).glob("[!.]*.*"))
    return [gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in paths]


def served(writer, checkpoint="ck", **options):
    return sp.run(sp.read.from_callback("in") | writer, checkpoint=checkpoint, **options)


def publish(run, *batches):
    for batch in batches:
        run.publish("in", batch)
    run.checkpoint()


def test_parts_are_the_same_at_any_batch_size_and_through_a_crash_anywhere():
    rows = [{"s": s} for s in ("a", 'b\n"', "c", "a very long one", "d")]
    got = sp.testing.check_runs(
        lambda folder, size: (
            sp.read.from_iterable(rows, batch_size=size)
            | sp.write.to_csv(folder / "out.csv.gz", roll_size=11)
        ),
        parts,
        batch_sizes=(1, 1000),
    )
    assert got == [b's\na\n"b\n"""\n', b"s\nc\n", b"s\na very long one\n", b"s\nd\n"]


@pytest.mark.parametrize(
    ("steps", "records", "expected"),
    [
        (sp.write.to_json("out/a.json", roll_size=6), [1, 22, 333], [b"1\n22\n", b"333\n"]),
        (
            sp.write.to_file("out/a.txt", roll_size=6),
            ["a", "é\nb", "c"],
            [b"a\n", "é\nb\n".encode(), b"c\n"],
        ),
        (
            sp.encode.msgpack() | sp.write.to_file("out/a.bin", roll_size=6),
            ["\n\n\n", "\n\n\n", 10],
            [msgpack.packb("\n\n\n"), msgpack.packb("\n\n\n") + b"\n"],
        ),
    ],
)
def test_a_record_is_never_split_between_parts(steps, records, expected):
    write(records, steps)
    assert parts() == expected
    assert len(os.listdir("out")) == len(expected)


def test_a_part_is_shown_when_its_time_is_up_although_nothing_more_comes(clock):
    run = served(sp.each(abs) | sp.write.to_json("out/a.json", roll_every="1h"))
    clock.advance("30m")
    publish(run, [1], [2])
    clock.advance("29m")
    assert parts() == []
    clock.advance("1m")
    assert parts() == [b"1\n2\n"]
    clock.advance("5h")
    publish(run, [3])
    run.finish()
    assert sorted(os.listdir("out")) == ["a-00000001.json", "a-00000002.json"]


@pytest.mark.parametrize("end", [sp.testing.kill, sp.Run.stop])
def test_an_open_part_and_its_time_outlast_a_restart(clock, end):
    writer = sp.write.to_csv("out/a.csv", roll_every="1h", roll_size="1MB")
    run = served(writer)
    publish(run, {"a": 1, "b": 2})
    end(run)
    run = served(writer)
    run.publish("in", {"b": 4, "a": 3})
    end(run)
    assert parts() == []
    clock.advance("2h")
    served(writer)
    assert parts() == [b"a,b\n1,2\n3,4\n"]


def test_with_no_folder_a_stop_shows_the_open_part():
    run = served(sp.write.to_json("out/a.json", roll_size="1MB"), checkpoint=None)
    publish(run, [1])
    run.stop()
    assert parts() == [b"1\n"]


@pytest.mark.parametrize("gap", GAPS)
def test_parts_that_a_later_job_took_away_are_not_written_again(gap):
    source, taken = sp.read.from_iterable(range(9), batch_size=3), {}
    pipeline = source | sp.write.to_json("out/a.json", roll_size=4)

    def take_away():
        for path in Path("out").glob("a-*"):
            assert path.name not in taken
            taken[path.name] = path.read_bytes()
            path.unlink()

    with pytest.raises(Crash), sp.testing.crash_at(gap, 2):
        sp.run(pipeline, checkpoint="ck", checkpoint_interval="0s")
    for _ in range(2):
        take_away()
        sp.run(pipeline, checkpoint="ck")
    assert b"".join(taken[name] for name in sorted(taken)).split() == [b"%d" % n for n in range(9)]
    assert os.listdir("out") == []


@pytest.mark.parametrize("checkpoint", [None, "ck"])
@pytest.mark.parametrize(("mode", "kept"), [(None, []), ("append", [b"1\n", b"2\n", b"3\n"])])
def test_a_bounded_run_replaces_all_earlier_parts_or_adds_to_them(checkpoint, mode, kept):
    write([1, 2, 3], sp.write.to_json("out/a.json", roll_size=2))
    save("out/a-notes.json", "mine")
    write([7], sp.write.to_json("out/a.json", roll_size=2, mode=mode), checkpoint=checkpoint)
    assert parts() == [*kept, b"7\n", b"mine"]


def test_a_crash_while_old_parts_are_replaced_keeps_the_new_ones():
    writer = sp.write.to_json("out/a.json", roll_size=2)
    write([1, 2, 3], writer)
    with pytest.raises(Crash), sp.testing.crash_at("published"):
        write([7, 8], writer, checkpoint="ck")
    write([7, 8], writer, checkpoint="ck")
    assert parts() == [b"7\n", b"8\n"]


def test_a_run_with_no_folder_that_fails_leaves_the_earlier_parts():
    writer = sp.write.to_json("out/a.json", roll_size=2)
    write([7], writer)
    with pytest.raises(ZeroDivisionError):
        write([1, 1, 0], sp.each(lambda n: 1 // n) | writer, size=1, checkpoint_interval="0s")
    assert parts() == [b"7\n"]
    assert os.listdir("out") == ["a-00000001.json"]


def test_an_endless_run_refuses_parts_that_its_folder_does_not_know():
    writer = sp.write.to_json("out/a.json", roll_size=2)
    served(writer).stop()
    shutil.copytree("ck", "backup")
    with served(writer) as run:
        publish(run, [1])
    with pytest.raises(ConnectorError, match="already has content"):
        served(writer, "new")
    with pytest.raises(
        ConnectorError, match=r"a-00000001.json is newer than this run's checkpoint"
    ):
        served(writer, "backup")
    assert parts() == [b"1\n"]


def test_an_open_part_is_not_given_up_without_a_word():
    writer = sp.write.to_json("out/a.json", roll_size="1MB")
    with served(writer) as run:
        publish(run, [1])
        with pytest.raises(ConnectorError, match="another run is writing"):
            write([2], writer)
    with pytest.raises(StateError, match="rolling=True, but now has None"):
        served(sp.write.to_json("out/a.json"))
    with pytest.raises(StateError, match="has output that is not yet published"):
        served(sp.write.to_json("out/b.json", roll_size="1MB"))
    for other in ("new", None):
        with pytest.raises(ConnectorError, match=r"unfinished part .* another checkpoint folder"):
            served(writer, other)
    os.rename("out", "elsewhere")
    with pytest.raises(ConnectorError, match=r"the unfinished part of out/a.json, was removed"):
        served(writer)
    os.rename("elsewhere", "out")
    served(writer).finish()
    assert parts() == [b"1\n"]


def test_a_fresh_start_that_appends_does_not_discard_the_open_part():
    writer = sp.write.to_json("out/a.json", roll_size="1MB", mode="append")
    with served(writer) as run:
        publish(run, [1])
    for fresh in (True, False):
        with pytest.raises(ConnectorError, match="move the part away"):
            served(writer, fresh=fresh)
    assert Path("out/.a.json.sp-parts/1").read_bytes() == b"1\n"


def test_a_part_that_is_removed_under_the_run_is_written_again():
    writer = sp.write.to_json("out/a.json", roll_size="1MB")
    run = served(writer, checkpoint_interval="1h")
    run.publish("in", [1])
    shutil.rmtree("out")
    with pytest.raises(ConnectorError, match="was removed"):
        run.finish()
    served(writer).finish()
    assert parts() == [b"1\n"]


def test_the_way_of_rolling_may_change_between_starts(clock):
    for n, options in enumerate([{}, {"roll_every": "1h"}, {"roll_size": 9}, {}]):
        run = served(sp.write.to_json("out/a.json", mode="append", **options))
        publish(run, [n])
        run.finish()
    assert parts() == [b"1\n", b"2\n", b"0\n3\n"]


@pytest.mark.parametrize("gap", GAPS[1:])
def test_a_crash_in_the_commit_that_the_clock_brings_shows_the_part_once(clock, gap):
    writer = sp.write.to_csv("out/a.csv.gz", roll_every="1h")
    run = served(writer)
    publish(run, {"n": 1})
    with pytest.raises(Crash), sp.testing.crash_at(gap):
        with suppress(RunError):  # If the run's own thread met the crash first.
            clock.advance("1h")
        run.wait()
    run = served(writer)
    assert parts() == [b"n\n1\n"]
    publish(run, {"n": 2})
    run.finish()
    assert parts() == [b"n\n1\n", b"n\n2\n"]


def own_open_files():
    """Those of this test alone. The store and the inbox open theirs on other threads."""
    own = [path for path in open_files() if path.is_relative_to(Path.cwd())]
    return [path for path in own if not {STATE, INBOX} & set(path.parts)]


def test_months_of_parts_leave_nothing_behind(clock):
    run, kept = served(sp.write.to_json("out/a.json", roll_every="1d")), set()
    all_open = []
    for day in range(90):
        run.publish("in", [day])
        clock.advance("1d")
        run.checkpoint()
        kept.add((stored_entries(run), len(own_open_files())))
        all_open.append(len(open_files()))
        assert os.listdir("out/.a.json.sp-parts") == []
    assert parts() == [b"%d\n" % day for day in range(90)]
    assert len(kept) == 1
    assert min(all_open[-20:]) <= min(all_open[:20])  # A leak lasts; other threads' files do not.


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sp.write.to_json("a", roll_size=0), "more than zero"),
        (lambda: sp.write.to_json("a", roll_every=5), "not a duration"),
        (lambda: sp.write.to_json("/dev/stdout", roll_size=5), "cannot roll"),
        (lambda: sp.encode.csv() | sp.write.to_file("a", roll_size=5), "use to_csv"),
        (
            lambda: sp.run(
                sp.read.from_json("a-*", follow=True) | sp.write.to_json("a", roll_size=5)
            ),
            "read its own output",
        ),
    ],
)
def test_mistakes_are_refused(build, message):
    with pytest.raises(PipelineError, match=message):
        build()


JOB = """
    def announce(gap, told=[]):
        if gap == "batch" and not told:
            told.append(print("reading", flush=True))

    with sp.testing.on_gap(announce):
        sp.run(sp.read.from_json("in.json", batch_size=int(sys.argv[1]))
               | sp.write.to_csv("out/a.csv.gz", roll_size="8KB", roll_every="20ms"),
               checkpoint="ck", checkpoint_interval="2ms")
"""


def test_kill_9_while_parts_roll_and_are_taken_away_loses_and_repeats_nothing():
    rows = [{"n": str(n), "text": f'é,\n"{n}'} for n in range(30_000)]
    save("in.json", "".join(json.dumps(row) + "\n" for row in rows))
    rng, taken = random.Random(4), []
    for _ in range(8):
        with spawn(script(JOB), 10) as job:
            assert job.stdout.readline() == "reading\n", job.stderr.read()
            with pytest.raises(TimeoutExpired):
                job.wait(rng.uniform(0.005, 0.06))
            job.kill()
        taken += parts()
        for path in Path("out").glob("a-*"):
            path.unlink()
    assert taken
    assert python(script(JOB), 5000).returncode == 0
    tables = [csv.DictReader(io.StringIO(part.decode(), newline="")) for part in taken + parts()]
    assert [row for table in tables for row in table] == rows
    assert max(map(len, taken + parts())) <= 8192
