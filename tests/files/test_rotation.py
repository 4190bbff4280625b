"""Following files through truncation, renaming, copying, compression and kills."""

import gzip
import json
import os
import random
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import TimeoutExpired

import pytest

import sp
from tests.files.following import (
    ROTATIONS,
    Following,
    compress,
    copy_and_truncate,
    rename,
    truncate,
)
from tests.files.support import append, save
from tests.support import eventually, script, spawn

patterns = pytest.mark.parametrize("pattern", ["app.log", "app.log*"])
up_or_down = pytest.mark.parametrize("down", [False, True], ids=["running", "down"])


def follow(clock, pattern="app.log", start="A\nB\n", **options):
    save("app.log", start)
    following = Following(clock, sp.read.from_file(pattern, "text", follow=True, **options))
    assert following.after() == start.split("\n")[:-1]
    return following


def log(text, name="app.log"):
    return partial(append, name, text)


@up_or_down
@patterns
@pytest.mark.parametrize("rotate", [truncate, *ROTATIONS])
def test_rotation_reads_each_line_once(clock, rotate, pattern, down):
    following = follow(clock, pattern)
    following.unseen(rotate, log("C\nD\nE\n"), down=down)
    assert following.after(100) == ["C", "D", "E"]
    following.unseen(down=True)
    assert following.after(100) == []


@up_or_down
@patterns
@pytest.mark.parametrize("rotate", ROTATIONS)
def test_several_rotations_that_were_not_seen_lose_nothing_and_keep_order(
    clock, rotate, pattern, down
):
    following = follow(clock, pattern)
    following.unseen(
        log("C\n"), rotate, log("D\n"), rotate, log("E\n"), rotate, log("F\n"), down=down
    )
    assert following.after(2) == ["C", "D", "E", "F"]
    following.unseen(rotate, log("G\n"), down=down)
    assert following.after(100) == ["G"]


@up_or_down
@pytest.mark.parametrize("draft", ["in/a.log.tmp", "in/a.log._COPYING_", "in/a.part"])
def test_a_file_that_takes_its_name_once_it_is_complete_is_read_once(clock, draft, down):
    os.mkdir("in")
    save(draft, "A\n")
    following = Following(clock, sp.read.from_file("in", "text", follow=True))
    assert following.after() == ["A"]
    following.unseen(log("B\n", draft), partial(os.rename, draft, "in/a.log"), down=down)
    assert following.after(100) == ["B"]


@pytest.mark.parametrize("pattern", ["app.log", "*.log"])
def test_a_small_file_that_grows_and_takes_any_name_while_down_is_read_on(clock, pattern):
    following = follow(clock, pattern)
    later = partial(os.utime, "x.log", (2e9, 2e9))
    following.unseen(log("C\n"), partial(os.rename, "app.log", "x.log"), later, down=True)
    assert following.after(100) == ["C"]


@pytest.mark.parametrize(("made", "read"), [(1, ["C"]), (2**62, ["A", "B", "C"]), (None, None)])
def test_the_time_of_creation_tells_a_renamed_file_from_one_with_its_inode(monkeypatch, made, read):
    def start():
        lines = sp.read.from_file("*.log", "text") | sp.write.to_variable("out")
        return sp.run(lines, checkpoint="ck").variables["out"]

    monkeypatch.setattr("sp.operators.files.positions.born", lambda path: made)
    save("app.log", "A\nB\n")
    start()
    append("app.log", "C\n")
    os.rename("app.log", "x.log")
    os.utime("x.log", (1, 1))
    if read is None:
        with pytest.raises(sp.ConnectorError, match=r"x\.log has the inode of .*app\.log"):
            start()
        os.rename("x.log", "app.log")
    assert start() == (read or ["C"])


def test_a_file_that_is_deleted_and_comes_again_is_new_input(clock):
    following = follow(clock)
    os.remove("app.log")
    assert following.after(1) == []
    save("app.log", "A\nB\nC\n")
    os.utime("app.log", (1, 1))
    assert following.after(1) == ["A", "B", "C"]


def test_paths_that_lead_nowhere_do_not_stop_the_run(clock):
    os.mkdir("in")
    save("in/a.log", "A\n")
    following = Following(clock, sp.read.from_file("in/*", "text", follow=True))
    os.symlink("loop", "in/loop")
    assert following.after(1) == ["A"]
    shutil.rmtree("in")
    save("in", "now a file")
    assert following.after(1) == []
    os.remove("in")
    os.mkdir("in")
    save("in/b.log", "B\n")
    assert following.after(1) == ["B"]


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_writes_rotations_looks_and_kills_gives_each_line_once(clock, seed):
    rng, width = random.Random(seed), [1, 700][seed % 2]
    following = follow(clock, ["app.log", "app.log*", "app*"][seed % 3], "", batch_size=2)
    written, got = [], []

    def write():
        written.append(f"{len(written):{width}}.")
        append("app.log", written[-1] + "\n")

    def rotate():
        rng.choice(ROTATIONS)()
        append("app.log", "")

    def compress_later():
        for path in Path().glob("app.log.*[0-9]"):
            compress(path)

    for _ in range(25):
        actions = rng.choices([write, rotate, compress_later], [6, 2, 1], k=rng.randrange(6))
        following.unseen(*actions, down=rng.random() < 0.15)
        got += following.after(rng.choice([0, 1, 1, 100]))
    assert sorted(got + following.after(2)) == sorted(written)


def test_rotations_from_before_the_first_start_are_read_only_if_they_match(clock):
    save("app.log.2.gz", gzip.compress(b"older\n"), age=30), save("app.log.1", "old\n", age=20)
    following = follow(clock)
    following.unseen(rename, log("C\n"), down=True)
    assert following.after(100) == ["C"]
    everything = sp.read.from_file("app.log*", "text", follow=True)
    assert Following(clock, everything, checkpoint="all").after() == ["older", "old", "A", "B", "C"]


def test_other_files_beside_a_followed_one_are_left_alone(clock):
    following = follow(clock)
    save("app-2.log", "A\nB\nother\n"), save("app.log.lock", "7\n"), os.remove("app.log")
    assert following.after(100) == []


@up_or_down
@pytest.mark.parametrize("name", ["app.old", "app-2030-01-01.log"])
def test_a_file_is_followed_to_a_name_that_the_pattern_misses(clock, name, down):
    following = follow(clock)
    following.unseen(log("C\n"), partial(os.rename, "app.log", name), log("E\n"), down=down)
    assert following.after() == ["C", "E"]
    append(name, "late\n")
    assert following.after() == ["late"]


@patterns
@pytest.mark.parametrize("start", ["", "A\nB\n"])
def test_a_copy_is_not_read_while_it_is_being_made(clock, pattern, start):
    following = follow(clock, pattern, start)
    append("app.log", "C\n")
    got = following.after()
    for byte in Path("app.log").read_bytes():
        append("app.log.1", bytes([byte]))
        got += following.after()
    truncate(), append("app.log", "D\n")
    assert got + following.after(100) == ["C", "D"]


@up_or_down
@patterns
def test_a_copy_that_lacks_the_last_lines_that_were_read_is_not_read_again(clock, pattern, down):
    following = follow(clock, pattern)
    shutil.copy("app.log", "app.log.1")
    append("app.log", "C\n")
    assert following.after() == ["C"]
    following.unseen(truncate, log("D\n"), down=down)
    assert following.after(100) + following.after(100) == ["D"]


@patterns
@pytest.mark.parametrize("original", ["app.log.1", ".hidden"])
def test_a_gzip_is_not_read_while_it_is_being_made(clock, pattern, original):
    following = follow(clock, pattern)
    following.unseen(log("C\n"), partial(os.rename, "app.log", original), log("D\n"), down=True)
    packed, got = gzip.compress(b"A\nB\nC\n"), []
    for start in range(0, len(packed), 4):
        got += following.after()
        append("app.log.1.gz", packed[start : start + 4])
    os.remove(original)
    assert sorted(got + following.after(100) + following.after(100)) == ["C", "D"]


def test_a_copy_that_stays_is_new_input_unless_it_is_named_as_a_rotation(clock):
    following = follow(clock, "app*")
    shutil.copy("app.log", "app.log.20300101"), shutil.copy("app.log", "app-again.log")
    assert following.after(10) == []
    assert following.after(100) == ["A", "B"]


def test_a_longer_version_put_in_a_files_place_is_read_on(clock):
    following = follow(clock)
    os.replace(save(".new", "A\nB\nC\n"), "app.log")
    assert following.after(2) == ["C"]


def test_the_same_content_dropped_again_after_a_removal_is_new_input(clock):
    following = follow(clock)
    os.remove("app.log")
    assert following.after(10) == []
    save("app.log", "A\nB\n")
    assert following.after() == ["A", "B"]


def test_a_link_is_followed_to_each_new_target(clock):
    os.symlink(save("one", "A\n"), "current")
    following = Following(clock, sp.read.from_file("current", "text", follow=True))
    os.symlink(save("two", "C\n"), "next")
    following.unseen(log("B\n", "one"), partial(os.replace, "next", "current"))
    assert following.after() == ["A", "B", "C"]


def test_zeros_left_by_a_writer_that_keeps_its_offset_are_skipped(clock):
    following = follow(clock, start="", max_record_size="1KB")
    with open("app.log", "wb", buffering=0) as writer:
        for line in "ABC":
            writer.write(f"{line}\n".encode() * 2000)
            assert following.after(2) == [line] * 2000
            copy_and_truncate()


@up_or_down
@pytest.mark.parametrize("rotate", ROTATIONS)
def test_an_unterminated_line_is_given_once_its_file_is_rotated_and_quiet(clock, rotate, down):
    following = follow(clock, start="A\nB")
    following.unseen(rotate, log("C\n"), down=down)
    assert following.after(3) == ["C"]
    assert following.after(4) == ["B"]
    assert following.after(100) + following.after(100) == []
    assert following.letters == []


def test_a_writer_may_finish_its_line_in_the_rotated_file(clock):
    following = follow(clock, start="A\nB")
    rename()
    assert following.after(3) == []
    append("app.log.1", "b\n")
    assert following.after(100) == ["Bb"]


def test_an_open_file_that_is_deleted_is_read_to_its_end(clock):
    following = follow(clock, start="")
    following.unseen(log("A\nB"), partial(os.remove, "app.log"), log("C\n"))
    assert following.after(10) == ["A", "C", "B"]


@pytest.mark.parametrize("lose", [truncate, partial(os.remove, "app.log")])
def test_an_unfinished_line_whose_file_went_unseen_is_a_dead_letter(clock, lose):
    following = follow(clock, start="A\nB")
    following.unseen(lose, log("C\n"), down=True)
    assert following.after(100) == ["C"]
    following.unseen(down=True)
    assert following.after(100) == []
    assert following.letters == [b"B"]


def test_a_file_that_is_deleted_before_its_turn_is_told_of(clock, caplog):
    def delete_the_next(lines):
        Path("b").unlink(missing_ok=True)
        return lines

    save("a", "A\n"), save("b", "B\n"), save("c", "C\n")
    source = sp.read.from_file("?", "text", follow=True)
    assert Following(clock, source | sp.map(delete_the_next)).after(100) == ["A", "C"]
    assert caplog.text.count("b went before its last 2 bytes were read") == 1


def test_a_record_that_a_deleted_file_left_open_in_a_decoder_is_a_dead_letter(clock):
    save("a", '1\n{"a":')
    following = Following(clock, sp.read.from_file("?", follow=True) | sp.decode.json())
    os.remove("a"), save("b", "")
    assert following.after(10) + following.after(100) == [1]
    append("b", "2\n")
    assert following.after() == [2]
    assert following.letters == [b'{"a":']


JOB = """
    import time
    from sp import clock

    # Twenty looks at the folder each second.
    clock.current = clock.Clock(time.time_ns, lambda: 20 * time.monotonic_ns())
    run = sp.run(sp.read.from_json(sys.argv[1], follow=True, batch_size=5)
                 | sp.scan(lambda count, row: (count + 1, [row["n"], count]), state=0)
                 | sp.write.to_json("out"), checkpoint="ck", checkpoint_interval="50ms")
    print("running", flush=True)
    run.wait()
"""


@patterns
def test_kill_9_while_files_are_written_and_rotated_loses_and_repeats_nothing(pattern):
    rng, written, seen = random.Random(pattern), 0, [b""]

    def write_and_rotate(times):
        nonlocal written
        for _ in range(times):
            text = "".join(
                f'{{"n":{written + n},"pad":"{"é" * 40}"}}\n' for n in range(20)
            ).encode()
            written, cut = written + 20, rng.randrange(len(text))
            append("app.log", text[:cut], age=0)
            with suppress(TimeoutExpired):
                job.wait(rng.uniform(0, 0.01))
            append("app.log", text[cut:], age=0)
            if rng.random() < 0.15:
                rng.choice(ROTATIONS)()

    save("app.log", "")
    for _ in range(6):
        with spawn(script(JOB), pattern) as job:
            assert job.stdout.readline() == "running\n", job.stderr.read()
            write_and_rotate(rng.randrange(10, 50))
            assert job.poll() is None, job.stderr.read()
            job.kill()
        seen.append(Path("out").read_bytes())
        write_and_rotate(rng.randrange(10))
    with spawn(script(JOB), pattern) as job:
        try:
            eventually(lambda: Path("out").read_bytes().count(b"\n") >= written)
        finally:
            job.terminate()
    final = Path("out").read_bytes()
    numbers, counts = zip(*map(json.loads, final.splitlines()), strict=True)
    assert sorted(numbers) == list(counts) == list(range(written))
    assert len(set(seen)) > 3
    assert all(map(final.startswith, seen)), "output was withdrawn"
