"""`follow=True`: growing files, new files, formats and event time."""

import glob
import gzip
import os
import random
import zlib
from functools import partial

import msgpack
import polars as pl
import pytest

import sp
from sp.engine import threads
from sp.errors import PipelineError
from sp.operators.files.following import follower
from tests.files.following import ROTATIONS, Following, copy_and_truncate, rename
from tests.files.support import append, read, save
from tests.support import eventually, open_files, stored_entries


def lines(path="app.log", **options):
    return sp.read.from_file(path, "text", follow=True, **options)


def decoded(joined, format, path, **options):
    if joined:
        return getattr(sp.read, f"from_{format}")(path, follow=True, **options)
    return sp.read.from_file(path, follow=True) | getattr(sp.decode, format)(**options)


HALVES = {
    "text": (lines("in"), "", "é€\r\n", "é€"),
    "binary": (sp.read.from_file("in", follow=True), "", "é€\n", "é€\n".encode()),
    "number": (decoded(True, "json", "in"), "", "123\n", 123),
    "json": (decoded(True, "json", "in"), "", '{"a":"é"}', {"a": "é"}),
    "decode.json": (decoded(False, "json", "in"), "", '{"a":1}\n', {"a": 1}),
    "csv": (decoded(True, "csv", "in", infer_rows=1), "k,v\n", '"é\n",12\n', {"k": "é\n", "v": 12}),
    "decode.csv": (decoded(False, "csv", "in", infer_rows=1), "k\n", '"\né"\n', {"k": "\né"}),
    "msgpack": (
        decoded(False, "msgpack", "in"),
        "",
        msgpack.packb({"é": 10, "b": 300}),
        {"é": 10, "b": 300},
    ),
}


@pytest.mark.parametrize("down", [False, True], ids=["pause", "restart"])
@pytest.mark.parametrize("name", HALVES)
def test_a_half_written_line_is_one_record_however_long_it_takes(clock, name, down):
    reader, header, line, record = HALVES[name]
    following, got = Following(clock, reader), []
    for byte in header.encode() + (line if isinstance(line, bytes) else line.encode()):
        assert got == []
        following.unseen(partial(append, "in", bytes([byte])), down=down and byte % 3 == 0)
        got += following.after(3600)
    assert got == [record]
    assert following.letters == []


def test_a_line_that_stays_unfinished_is_told_of_once(clock, caplog):
    following = Following(clock, lines(save("app.log", "A\nB")))
    assert following.after(100) + following.after(100) == ["A"]
    assert caplog.text.count("app.log, line 2 is unfinished") == 1


def test_an_open_file_is_read_as_it_grows_without_waiting_for_a_look_at_the_folder(clock):
    following = Following(clock, lines(save("app.log", "A\n")))
    append("app.log", "B\n")
    following._drain()
    assert following.after(0) == ["A", "B"]


@pytest.mark.parametrize("pattern", ["in/b.log", "in/*.log", "in", "**/*.log"])
def test_what_is_missing_at_the_start_is_waited_for(clock, pattern, caplog):
    following = Following(clock, lines(pattern))
    assert following.after(2) == []
    assert caplog.text.count(f"no file matches {pattern} yet") == 1
    os.mkdir("in")
    assert following.after() == []
    save("in/b.log", "A\n")
    assert following.after() == ["A"]


def test_new_files_are_read_in_order_and_old_ones_still_grow(clock):
    following = Following(clock, lines("*.log"))
    following.unseen(*(partial(save, f"{name}.log", f"{name}\n") for name in "cab"))
    assert following.after() == ["a", "b", "c"]
    append("a.log", "again\n")
    assert following.after() == ["again"]


def test_a_file_that_grows_without_pause_does_not_starve_the_others(clock):
    seen, much = [], ("a" * 999 + "\n") * 300

    def grow(data):
        if len(seen) < 20 and data != ["b"]:
            append("a.log", much)
        seen.append(data[0])

    save("a.log", much), save("b.log", "b\n")
    Following(clock, lines("*.log") | sp.map(grow)).after()
    assert seen.index("b") < 5


def test_a_backfill_is_carried_on_by_following_and_back(clock):
    def pipeline(**options):
        return sp.read.from_csv("t.csv*", **options) | sp.write.to_json("out")

    save("t.csv", "n\n1\n")
    sp.run(pipeline(), checkpoint="ck")
    append("t.csv", "2\n"), rename("t.csv"), save("t.csv", "n\n3\n")
    sp.run(pipeline(), checkpoint="ck")
    append("t.csv", "4\n"), rename("t.csv"), save("t.csv", "n\n5\n")
    with sp.run(pipeline(follow=True), checkpoint="ck") as run:
        eventually(lambda: run.report["from_csv(t.csv*)"].rows_out == 5)
    append("t.csv", "6\n")
    sp.run(pipeline(), checkpoint="ck")
    assert read(sp.read.from_json("out")) == [{"n": n} for n in range(1, 7)]


def test_a_gzip_is_followed_within_and_across_members(clock):
    member = zlib.compressobj(wbits=31)
    following = Following(clock, lines("in.gz"))
    append("in.gz", member.compress(b"A\nB") + member.flush(zlib.Z_SYNC_FLUSH))
    assert following.after(100) == ["A"]
    following.unseen(down=True)
    append("in.gz", member.compress(b"b\n") + member.flush() + gzip.compress(b"C\n")[:5])
    assert following.after() == ["Bb"]
    append("in.gz", gzip.compress(b"C\n")[5:])
    assert following.after() == ["C"]


def test_json_documents_that_are_dropped_in_a_folder_need_no_newline(clock):
    following = Following(clock, decoded(True, "json", "*.json"))
    save("a.json", "[1, 2]"), save("b.json", '{"a": 3}'), save("c.json", "[\n4,\n5")
    assert sorted(following.after(3), key=str) == [1, 2, 4, {"a": 3}]
    append("c.json", "6]")
    assert following.after() == [56]


def test_a_document_on_one_line_does_not_wait_for_a_second(clock, joined):
    save("a.json", '[{"a":1},{"a":2}]\n')
    assert Following(clock, decoded(joined, "json", "a.json")).after(3) == [{"a": 1}, {"a": 2}]


def test_lines_that_end_with_a_bare_cr_are_named_as_the_cause_of_the_wait(clock, caplog):
    save("app.log", "A\rB\r")
    assert Following(clock, lines()).after(100) == []
    assert "lines end with a bare CR" in caplog.text


@pytest.mark.parametrize(("name", "pack"), [("a", bytes), ("a.gz", gzip.compress)])
def test_lag_counts_down_the_bytes_on_disk(clock, name, pack):
    def measure(_):
        lags.append(threads.inside().readers[0].lag())

    lags, rng = [], random.Random(0)
    save(name, pack(b"".join(b"%100x\n" % rng.getrandbits(100) for _ in range(20_000))))
    following, size = Following(clock, lines(name) | sp.map(measure)), os.path.getsize(name)
    assert size > lags[0] > lags[2] > size / 3 > lags[-1] == 0
    append(name, pack(b"half a li"))
    following.after(2)
    assert following.run.engine.look(following.run.engine.readers[0].lag) == 0


def test_a_long_record_does_not_wait_in_a_decoder_for_more_input(clock):
    following = Following(clock, decoded(False, "json", save("in", "{\n" + f'"{"k" * 70_000}":\n')))
    append("in", "1}\n")
    assert following.after() == [{"k" * 70_000: 1}]


def test_a_bad_line_is_a_dead_letter_and_the_run_goes_on(clock):
    following = Following(clock, decoded(True, "json", save("in", "1\n{oops\n2\n")))
    assert following.after() == [1, 2]
    assert following.letters == [b"{oops"]


def test_a_run_does_not_follow_the_folder_of_its_own_output():
    with pytest.raises(PipelineError, match="read its own output"):
        sp.run(lines("in") | sp.write.to_file("in/out"))


def test_a_file_that_may_not_be_read_yet_is_tried_again(clock, monkeypatch, caplog):
    def refuse(path, volume):
        monkeypatch.undo()
        raise PermissionError(13, "Permission denied")

    folder = os.getcwd()
    following = Following(clock, lines(f"{folder}/app.log"), checkpoint=f"{folder}/ck")
    monkeypatch.setattr("sp.operators.files.source.open_growing", refuse)
    save("app.log", "A\n")
    assert eventually(following.after) == ["A"]
    assert "app.log: Permission denied; trying again" in caplog.text


@pytest.mark.parametrize("size", [1, 7, None])
def test_csv_is_typed_from_its_first_rows_across_files(clock, size):
    save("a.csv", "n,x,late\n1,1,\n2,2,NA\n")
    save("b.csv", "n,x,late\n3,3.5,\n4.5,4,\n5,5,1\n6,6,2.5\n7,7,3\n8,8,text\n")
    following = Following(clock, decoded(True, "csv", "*.csv", infer_rows=3, batch_size=size))
    rows = [tuple(row.values()) for row in following.after()]
    assert repr(rows[:3]) == "[(1, 1.0, None), (2, 2.0, None), (3, 3.5, None)]"
    assert repr(rows[3:]) == "[(5, 5.0, 1.0), (6, 6.0, 2.5), (7, 7.0, 3.0)]"
    assert following.letters == [b"4.5,4,", b"8,8,text"]


def test_a_few_csv_rows_are_typed_after_a_wait_and_the_types_outlast_their_file(clock):
    following = Following(clock, decoded(True, "csv", save("a.csv", "n\n1\n") + "*"))
    assert following.after(4) == []
    append("a.csv", "2.5\n")
    assert repr(following.after(1)) == "[{'n': 1.0}, {'n': 2.5}]"
    following.unseen(partial(os.remove, "a.csv"), partial(save, "a.csv2", "n\n3\n"), down=True)
    assert repr(following.after()) == "[{'n': 3.0}]"


def test_csv_with_a_full_schema_does_not_wait(clock):
    reader = decoded(True, "csv", save("in", "n\n1\n"), schema={"n": pl.Int8})
    assert Following(clock, reader).after(0) == [{"n": 1}]


def test_the_only_csv_row_of_a_rotated_file_is_typed_although_it_has_no_newline(clock):
    following = Following(clock, decoded(True, "csv", save("t.csv", "n\n1")))
    rename("t.csv")
    assert following.after(10) == [{"n": 1}]


@pytest.mark.parametrize("header", ["", "a,b\n", "b,a\n"])
def test_csv_goes_on_after_a_truncation_with_or_without_a_new_header(clock, header):
    following = Following(clock, decoded(True, "csv", save("t.csv", "a,b\n1,1\n"), infer_rows=1))
    for n in (2, 3):
        copy_and_truncate("t.csv")
        following.after(0)
        following.unseen(down=n == 3)
        append("t.csv", f"{header}{n},{n}\n")
        assert following.after(2) == [{"a": n, "b": n}]


def windows(source):
    counts = sp.window.tumbling("10s", "t", time_unit="s", agg={"n": "count(*)"})
    return source | counts | sp.each(lambda row: (row["window_start"], row["n"]))


def events(*times):
    return "".join(f'{{"t":{time}}}\n' for time in times)


def test_a_file_with_a_backlog_is_never_idle_however_slowly_it_is_read(clock):
    def slowly(data):
        clock._now += 10 * 10**9
        return data

    save("a", events(1, 25)), save("b", events(2, 3, 4, 26))
    source = sp.read.from_json("[ab]", follow=True, batch_size=1) | sp.map(slowly)
    following = Following(clock, windows(source))
    assert following.after(30) == [(0, 4), (20, 2)]
    assert following.letters == []


def test_a_quiet_file_and_its_unfinished_line_hold_nobody_back_for_long(clock):
    save("a", events(1, 25)), save("b", events(2) + '{"t":')
    following = Following(clock, windows(sp.read.from_json("[ab]", follow=True)))
    assert following.after(4) == []
    assert following.after(2) == [(0, 2)]


@pytest.mark.parametrize("leave", [os.remove, rename])
def test_the_last_window_closes_although_its_file_has_left(clock, leave):
    counts = sp.window.tumbling("1h", "t", time_unit="s", agg={"n": "count(*)"})
    save("a", events(1, 2)), save("b", "")
    following = Following(clock, sp.read.from_json("[ab]", follow=True) | counts)
    leave("a")
    assert following.after(100) == []
    following.unseen(down=True)
    assert [row["n"] for row in following.after(4000)] == [2]


def test_files_that_come_and_go_leave_nothing_behind(clock, joined):
    following, before = Following(clock, decoded(joined, "json", "*.json")), len(open_files())
    for day in range(12):
        names = [save(f"{day}-{n}.json", f"{day}\n" * n) for n in range(5)]
        assert following.after() == [day] * 10
        for name in names:
            os.remove(name)
        assert following.after(100) == []
        assert len(open_files()) <= before + 1
        assert len(following.positions) <= 5
    assert stored_entries(following.run) <= 11
    following.unseen(down=True)
    assert len(following.positions) <= 5


@pytest.mark.parametrize("rotate", ROTATIONS)
def test_weeks_of_rotation_leave_nothing_behind(clock, rotate):
    save("app.log", "")
    following, before = Following(clock, lines()), len(open_files())
    for day in range(20):
        append("app.log", f"{day}\n")
        assert following.after() == [str(day)]
        following.unseen(rotate, partial(append, "app.log", ""))
        for old in glob.glob("app.log.3*"):
            os.remove(old)
        assert following.after(100) == []
        assert len(open_files()) <= before + 3
        assert max(len(following.positions), stored_entries(following.run)) <= 5


def test_thousands_of_files_take_few_descriptors_and_are_not_opened_again(clock, monkeypatch):
    for n in range(2000):
        save(f"{n:04}.log", f"{n}\n")
    before, following = len(open_files()), Following(clock, lines("*.log"))
    assert following.after() == list(map(str, range(2000)))
    assert len(open_files()) < before + follower.MOST_OPEN + 20
    following.unseen(partial(append, "0007.log", "more\n"), down=True)
    assert following.after() == ["more"]
    assert len(open_files()) < before + 20
