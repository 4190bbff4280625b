"""What becomes of the target, with and without a checkpoint folder."""

import gzip
import json
import os
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import sp
from sp.errors import ConnectorError, DataError, PipelineError
from sp.testing import Crash, crash_at, kill
from tests.files.support import append, save, write

FOLDERS = pytest.mark.parametrize("checkpoint", [None, "ck"])


def text(path="out"):
    return Path(path).read_text()


def endless(writer, **options):
    return sp.run(sp.read.from_callback("in") | writer, checkpoint_interval="1h", **options)


def commit(run, *records):
    run.publish("in", list(records))
    run.checkpoint()


@FOLDERS
@pytest.mark.parametrize("old", [None, "old\n"])
@pytest.mark.parametrize("records", [[], [1, 2]])
def test_a_bounded_run_replaces_its_target(checkpoint, old, records):
    os.mkdir("to")
    if old:
        save("to/out", old)
    write(records, sp.write.to_json("to/out"), checkpoint=checkpoint)
    assert text("to/out") == "".join(f"{n}\n" for n in records)
    assert os.listdir("to") == ["out"]


@FOLDERS
@pytest.mark.parametrize("records", [[], [{"a": n} for n in range(50)]])
@pytest.mark.parametrize("writer", [sp.write.to_json, sp.write.to_csv])
def test_gzip_targets_hold_what_plain_ones_do(checkpoint, records, writer):
    source = sp.read.from_iterable(records, batch_size=20)
    both = source | [writer("new/out"), writer("new/out.gz")]
    sp.run(both, checkpoint=checkpoint, checkpoint_interval="0s")
    assert subprocess.check_output(["gzip", "-dc", "new/out.gz"], text=True) == text("new/out")
    assert len(text("new/out").splitlines()) >= len(records)


@pytest.mark.parametrize("mode", [None, "append"])
def test_a_failed_run_with_no_folder_leaves_the_target_alone(mode):
    save("out", "old\n")
    steps = sp.each(lambda n: 1 / n) | sp.write.to_json("out", mode=mode)
    with pytest.raises(ZeroDivisionError):
        write([2, 1, 0], steps, 1, checkpoint_interval="0s")
    assert (text(), os.listdir()) == ("old\n", ["out"])


def test_a_stopped_run_with_no_folder_leaves_the_target_alone():
    save("out", "old\n")
    script = """
import itertools, os, signal, sp
stop = sp.each(lambda n: os.kill(os.getpid(), signal.SIGTERM) if n == 5000 else n)
sp.run(sp.read.from_iterable(itertools.count()) | stop | sp.write.to_json("out"))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 143
    assert (text(), os.listdir()) == ("old\n", ["out"])


def test_two_runs_cannot_write_one_file_aside():
    def start_another(n):
        script = 'import sp; sp.run(sp.read.from_iterable([9]) | sp.write.to_json("out"))'
        return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr

    write([1], sp.each(start_another) | sp.write.to_json("out"))
    assert "another run is writing out" in json.loads(text())


def test_two_writers_cannot_share_a_file():
    source = sp.read.from_iterable([{"a": 1}])
    with pytest.raises(PipelineError, match="out"):
        sp.run(source | sp.write.to_json("out"), source | sp.write.to_csv("./out"))


@FOLDERS
@pytest.mark.parametrize(("path", "pack"), [("out", bytes), ("out.gz", gzip.compress)])
def test_appending_finishes_the_last_line_first(checkpoint, path, pack):
    save(path, pack(b"0"))
    write([1, 2], sp.write.to_json(path, mode="append"), checkpoint=checkpoint)
    with gzip.open(path) if pack is gzip.compress else open(path, "rb") as file:
        assert file.read() == b"0\n1\n2\n"


@pytest.mark.parametrize("checkpoint", [False, "ck"])
def test_an_endless_run_shows_output_at_each_commit_and_not_before(checkpoint):
    run = endless(sp.write.to_json("out"), checkpoint=checkpoint)
    assert text() == ""
    commit(run, 1)
    run.publish("in", 2)
    assert text() == "1\n"
    run.stop()
    assert text() == "1\n2\n"


def test_an_endless_run_with_no_folder_keeps_what_is_there():
    save("out", "0\n")
    commit(endless(sp.write.to_json("out")), 1)
    assert text() == "0\n1\n"


@pytest.mark.parametrize(
    ("mode", "fresh", "expected"),
    [("append", False, "0\n1\n2\n"), ("replace", False, "1\n2\n"), (None, True, "1\n2\n")],
)
def test_a_new_folder_needs_to_be_told_what_to_do_with_old_content(mode, fresh, expected):
    save("out", "0\n")
    with pytest.raises(ConnectorError, match=r'out already has.*mode="append".*mode="replace"'):
        endless(sp.write.to_json("out"), checkpoint="ck")
    assert text() == "0\n"
    with endless(sp.write.to_json("out", mode=mode), checkpoint="ck", fresh=fresh) as run:
        commit(run, 1)
    with endless(sp.write.to_json("out", mode=mode), checkpoint="ck") as run:
        commit(run, 2)
    assert text() == expected


def test_a_file_open_across_ten_checkpoints_survives_a_kill():
    run = endless(sp.write.to_json("out"), checkpoint="ck")
    for n in range(10):
        commit(run, n)
    run.publish("in", 10)
    kill(run)
    with endless(sp.write.to_json("out"), checkpoint="ck") as run:
        commit(run, 11)
    assert text().split() == list(map(str, range(12)))


CHANGES = {
    "removed": lambda: os.remove("out"),
    "cut": lambda: os.truncate("out", 2),
    "changed": lambda: save("out", "7\n8\n"),
    "changed at its end": lambda: append("out", "7\n"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("when", ["between runs", "with output unpublished", "while running"])
def test_a_changed_target_stops_the_run_and_nothing_is_lost(change, when):
    def start(mode=None):
        return endless(sp.write.to_json("out", mode=mode), checkpoint="ck")

    run = start()
    commit(run, 1, 2)
    if when == "with output unpublished":
        with pytest.raises(Crash), crash_at("decided"):
            commit(run, 3)
    elif when == "between runs":
        run.stop()
    CHANGES[change]()
    found = text() if os.path.exists("out") else ""
    with pytest.raises(ConnectorError, match=f'out was {change.split()[0]} .*mode="append"'):
        commit(run, 3) if when == "while running" else start()
    assert (text() if os.path.exists("out") else "") == found
    with start("append") as run:
        commit(run, 4)
    assert text() == found + ("4\n" if when == "between runs" else "3\n4\n")


def test_a_file_rotated_away_gets_a_new_header_in_append_mode():
    run = endless(sp.write.to_csv("out", mode="append"), checkpoint="ck")
    commit(run, {"a": 1})
    os.rename("out", "out.1")
    commit(run, {"a": 2})
    assert (text("out.1"), text()) == ("a\n1\n", "a\n2\n")


@pytest.mark.parametrize("first_commit", [True, False])
def test_a_publish_cut_at_any_byte_is_finished_by_the_restart(first_commit):
    earlier = "" if first_commit else "name\nx\n"
    whole = "name\nx\nyy\nzz\n"
    for cut in range(len(earlier), len(whole) + 1):
        path, folder = f"out{cut}", f"ck{cut}"
        run = endless(sp.write.to_csv(path), checkpoint=folder)
        run.publish("in", {"name": "x"})
        if not first_commit:
            run.checkpoint()
        with pytest.raises(Crash), crash_at("decided"):
            commit(run, {"name": "yy"}, {"name": "zz"})
        assert text(path) == earlier
        save(path, whole[:cut])
        endless(sp.write.to_csv(path), checkpoint=folder).stop()
        assert text(path) == whole


@pytest.mark.parametrize("gap", ["prepared", "decided", "published"])
@pytest.mark.parametrize("writer", [sp.write.to_json, sp.write.to_csv])
def test_the_old_file_stays_until_the_new_one_is_whole(gap, writer):
    records = [{"a": 1}]
    write(records, writer("expected"))
    os.mkdir("to")
    save("to/out", "old\n")
    with pytest.raises(Crash), crash_at(gap, 1 if gap == "published" else 2):
        write(records, writer("to/out"), checkpoint="ck")
    assert text("to/out") == (text("expected") if gap == "published" else "old\n")
    write(records, writer("to/out"), checkpoint="ck")
    assert (text("to/out"), os.listdir("to")) == (text("expected"), ["out"])


@pytest.mark.parametrize("checkpoint", [None, "ck"])
@pytest.mark.parametrize("old", [None, "old\n"])
def test_output_is_synced_before_it_counts_as_published(checkpoint, old, monkeypatch):
    synced, fsync = [], os.fsync

    def watch(descriptor):
        fsync(descriptor)
        status = os.fstat(descriptor)
        synced.append((status.st_ino, os.path.getsize("to/out") if os.path.exists("to/out") else 0))
        synced.append((status.st_ino, status.st_size))

    os.mkdir("to")
    if old:
        save("to/out", old)
    monkeypatch.setattr(os, "fsync", watch)
    write([1, 2, 3], sp.write.to_json("to/out"), 2, checkpoint=checkpoint, checkpoint_interval="0s")
    assert (os.stat("to/out").st_ino, 6) in synced
    assert (os.stat("to").st_ino, 4 if checkpoint else 6) in synced[::2]


def test_the_folder_may_be_on_another_disk(monkeypatch):
    def link(*_):
        raise OSError(18, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", link)
    source = sp.read.from_iterable([1, 2], batch_size=1)
    both = source | [sp.write.to_json("new"), sp.write.to_json(save("old", "0\n"))]
    sp.run(both, checkpoint="ck", checkpoint_interval="0s")
    assert text("new") == text("old") == "1\n2\n"


@FOLDERS
def test_a_link_and_its_file_s_permissions_are_kept(checkpoint):
    os.chmod(save("real", "old\n"), 0o600)
    os.symlink("real", "out")
    write([1], sp.write.to_json("out"), checkpoint=checkpoint)
    assert os.path.islink("out")
    assert (text("real"), stat.S_IMODE(os.stat("real").st_mode)) == ("1\n", 0o600)


def test_standard_output_is_written_to_not_replaced():
    script = 'import sp; sp.run(sp.read.from_iterable([{"a": 1}]) | sp.write.to_csv("/dev/stdout"))'
    assert subprocess.check_output([sys.executable, "-c", script]) == b"a\n1\n"
    with open(save("out", "before\n"), "a") as redirected:
        subprocess.run([sys.executable, "-c", script], stdout=redirected, check=True)
    assert text() == "before\na\n1\n"


@FOLDERS
def test_a_named_pipe_stays_a_pipe(checkpoint):
    os.mkfifo("out")
    got = []
    listener = threading.Thread(target=lambda: got.append(text()))
    listener.start()
    write([1, 2], sp.write.to_json("out"), checkpoint=checkpoint)
    listener.join()
    assert got == ["1\n2\n"]
    assert stat.S_ISFIFO(os.stat("out").st_mode)


@pytest.mark.parametrize(("path", "message"), [(".", "is a folder"), ("file/out", "cannot write")])
def test_a_target_that_cannot_be_written_is_named(path, message):
    save("file", "")
    with pytest.raises(ConnectorError, match=message):
        write([1], sp.write.to_json(path))


@pytest.mark.parametrize("size", [1, 2, 9])
def test_a_record_that_cannot_be_encoded_fails_alone(size):
    records = [{"a": 1.5}, {"a": float("inf")}, {"a": None}, {"a": object}, {"a": 10**30}]
    done = write(records, sp.write.to_json("out"), size, on_error="dead_letter")
    assert list(map(json.loads, text().splitlines())) == records[::2]
    assert done.dead_letters[0].data == records[1]
    assert [d.position["offset"] for d in done.dead_letters] == [1, 3]
    with pytest.raises(DataError, match=r"it has no inf \(in 'a'\)"):
        write(records, sp.write.to_json("out"), size)


def test_to_file_writes_bytes_as_they_are_and_text_as_lines():
    done = write([b"a", b"b\n", "é", 5, b"c"], sp.write.to_file("out"), on_error="dead_letter")
    assert text() == "ab\né\nc"
    assert "use to_json or to_csv" in done.dead_letters[0].reason


@pytest.mark.parametrize("mode", ["binary", "text"])
def test_from_file_to_file_copies(mode):
    content = "a\n\nb é\n" + ("\r\n\0 no newline" if mode == "binary" else "")
    sp.run(sp.read.from_file(save("in", content), mode) | sp.write.to_file("out"))
    assert Path("out").read_bytes() == content.encode()
