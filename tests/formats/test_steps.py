"""`sp.decode.*` and `sp.encode.*` on payloads, as they come from a broker or a publisher."""

import json
import random
from datetime import datetime, time
from functools import partial

import msgpack
import msgspec
import polars as pl
import pytest

import sp
from sp import portable
from sp.errors import DataError
from sp.operators.message import Message
from sp.testing import FakeClock, kill

check = partial(sp.testing.check, batch_sizes=(1, 100))
GONE = Message(key=b"k", tombstone=True)


class Point(msgspec.Struct):
    x: int


def through(steps, records):
    """The output, and the offset and data of each dead letter."""
    pipeline = sp.read.from_iterable(records) | steps | sp.write.to_variable("out")
    done = sp.run(pipeline, on_error="dead_letter")
    return done.variables["out"], [(d.position["offset"], d.data) for d in done.dead_letters]


def live(steps, **options):
    return sp.run(sp.read.from_callback("in") | steps | sp.write.to_variable("out"), **options)


def test_a_poison_message_is_set_aside_with_its_bytes_and_offset():
    payloads = [b'{"v":1}', b"{oops", '{"v":2}', b"", b"1\n2", {"v": 3}, ""]
    assert through(sp.decode.json(), payloads) == (
        [{"v": 1}, {"v": 2}],
        [(at, payloads[at]) for at in (1, 3, 4, 5, 6)],
    )


@pytest.mark.parametrize(("name", "dump"), [("json", json.dumps), ("msgpack", msgpack.packb)])
def test_null_a_tombstone_and_empty_bytes_stay_distinct(name, dump):
    records = [Message(dump([1]), b"k", offset=7), GONE, Message(dump(None)), Message(b""), None]
    got = check(getattr(sp.decode, name)(), records, on_error="dead_letter")
    assert got == [Message([1], b"k", offset=7), GONE, Message(None), None]


@pytest.mark.parametrize(("name", "load"), [("json", json.loads), ("msgpack", msgpack.unpackb)])
def test_encoders_change_only_the_value(name, load):
    records = [Message({"a": 1}, b"k"), GONE, Message(None), {"b": object}, [2]]
    first, gone, null, bare = check(getattr(sp.encode, name)(), records, on_error="dead_letter")
    assert (load(first.value), first.key, gone) == ({"a": 1}, b"k", GONE)
    assert (load(null.value), null.tombstone, load(bare)) == (None, False, [2])


def test_one_payload_gives_one_record():
    got = []
    run = live(sp.decode.json() | sp.map(got.append))
    for payload in (b'{"a":1}', "[1,2]", b"null"):
        run.publish("in", payload)
    assert got == [{"a": 1}, [[1, 2]], [None]]


@pytest.mark.parametrize(("name", "dump"), [("json", json.dumps), ("msgpack", msgpack.packb)])
def test_schemas_apply_to_payloads(name, dump):
    decode = getattr(sp.decode, name)
    payloads = list(map(dump, [{"x": 1}, {"x": 1, "y": 2}, {"x": "1"}]))
    rejected = [(1, payloads[1]), (2, payloads[2])]
    assert through(decode(Point), payloads) == ([Point(1)], rejected)
    table, letters = through(decode({"x": int}), payloads)
    assert (table.to_dicts(), letters) == ([{"x": 1}], rejected)
    assert through(decode({"x": int}), [Message(payloads[0]), GONE])[0] == [Message({"x": 1}), GONE]


def test_msgpack_from_outside_never_builds_our_own_types():
    packed = portable.pack([{1, 2}, 10**30])
    (value,), _ = through(sp.decode.msgpack(), [packed])
    assert "Ext" in repr(value)
    assert msgspec.msgpack.encode(value) == packed


def test_msgpack_that_would_lose_or_overflow_is_rejected():
    fine, coarse = (msgpack.packb({"at": msgpack.Timestamp(1, n)}) for n in (1, 1000))
    bad = [fine, b"\x91" * 201 + b"\x01", b"\x91" * 10**6, b"\xc1", b"\x01\x02", b"\xa1\xff"]
    out, letters = through(sp.decode.msgpack(), [*bad, coarse, msgpack.packb([[0]] * 500)])
    assert letters == list(enumerate(bad))
    assert (out[0]["at"].microsecond, out[1]) == (1, [[0]] * 500)


@pytest.mark.parametrize("size", [1, 3, None])
def test_msgpack_files_read_back(size):
    rng = random.Random(size or 0)
    records = [{"n": n, 10: rng.randbytes(rng.randrange(300))} for n in range(200)] + [10, None]
    sp.run(sp.read.from_iterable(records) | sp.encode.msgpack() | sp.write.to_file("out.gz"))
    source = sp.read.from_file("out.gz", batch_size=size, max_record_size=100)
    done = sp.run(source | sp.decode.msgpack() | sp.write.to_variable("out"))
    assert done.variables["out"] == records


@pytest.mark.parametrize(
    ("ending", "message"), [(b"\x92\x01", "truncated"), (b"\xc1", "not msgpack")]
)
def test_a_damaged_msgpack_file_is_named(tmp_path, ending, message):
    (tmp_path / "in").write_bytes(b"\x01" + ending)
    with pytest.raises(DataError, match=f"in, record 2: .*{message}"):
        sp.run(sp.read.from_file("in") | sp.decode.msgpack() | sp.write.to_variable("out"))


@pytest.mark.parametrize("mode", ["binary", "text"])
def test_lines_may_be_changed_on_their_way_to_the_decoder(tmp_path, mode):
    (tmp_path / "in").write_text("> [1,\n# note\n> 2]\n# end\n")
    lines = sp.read.from_file("in", mode, batch_size=1)
    cleaned = (
        lines | sp.where(lambda line: line[:1] in (">", b">")) | sp.each(lambda x: x[2:].strip())
    )
    done = sp.run(cleaned | sp.decode.json() | sp.write.to_variable("out"))
    assert done.variables["out"] == [1, 2]


def test_encoded_records_are_lines_in_a_file(tmp_path):
    source = sp.read.from_iterable([{"a": 1}, {"a": "x\ny"}], batch_size=1)
    sp.run(
        source | [sp.encode.json() | sp.write.to_file("j"), sp.encode.csv() | sp.write.to_file("c")]
    )
    assert (tmp_path / "j").read_text() == '{"a":1}\n{"a":"x\\ny"}\n'
    assert (tmp_path / "c").read_text() == 'a\n1\n"x\ny"\n'


def test_csv_is_encoded_with_one_header_through_crashes():
    records = [{"a": 1, "b": 2}, {"c": 1}, {"b": 4, "a": 3}]
    assert check(sp.encode.csv(), records, on_error="dead_letter") == [b"a,b\n1,2", b"3,4"]


def test_csv_payloads_may_each_have_a_header():
    records = [Message({"a": 1}, b"k"), GONE, Message({"a": 2.5})]
    steps = sp.encode.csv(header="always") | sp.decode.csv(header="always")
    assert repr(check(steps, records)) == repr([Message({"a": 1.0}, b"k"), GONE, records[2]])


def test_csv_payloads_are_rejected_row_by_row():
    payloads = ["a,b", b"1,x\n2\n3,y", b"", 5, '4,"z', "5,w"]
    table, letters = through(sp.decode.csv(), payloads)
    assert table.rows() == [(1, "x"), (3, "y"), (5, "w")]
    assert sorted(letters, key=lambda pair: pair[0]) == [(1, b"2"), (2, b""), (3, 5), (4, b'4,"z')]


@pytest.mark.parametrize("size", [1, 2, 100])
def test_endless_csv_is_typed_from_its_first_rows_even_across_a_kill(size):
    def start():
        return live(sp.decode.csv(infer_rows=3), checkpoint="ck")

    with FakeClock():
        run = start()
        run.publish("in", ["a,b", "1,1"])
        run.checkpoint()
        assert run.report["decode.csv()"].held == 1
        kill(run)
        run, rest = start(), ["2,NA", "3,1.5", "4.5,2", "007,2", "5,2"]
        for at in range(0, len(rest), size):
            run.publish("in", rest[at : at + size])
    assert repr(run.variables["out"].rows()) == repr([(1, 1.0), (2, None), (3, 1.5), (5, 2.0)])
    assert [letter.data for letter in run.dead_letters] == [b"4.5,2", b"007,2"]
    assert run.report["decode.csv()"].held == 0


def test_a_slow_csv_stream_is_not_held_for_ever():
    with FakeClock() as clock:
        run = live(sp.decode.csv())
        run.publish("in", "a\n1")
        assert len(run.variables["out"]) == 0
        clock.advance("5s")
        assert run.variables["out"].rows() == [(1,)]


def test_csv_with_a_full_schema_does_not_wait():
    run = live(sp.decode.csv({"a": pl.Int8, "b": str}, header=False))
    run.publish("in", b"1,2")
    assert run.variables["out"].rows() == [(1, "2")]


def test_a_bare_tombstone_fits_no_schema():
    assert through(sp.decode.json(Point), [None, b'{"x":1}']) == ([Point(1)], [(0, None)])


def test_a_row_of_data_is_not_taken_for_a_header():
    with pytest.raises(DataError, match="looks like data"):
        sp.run(sp.read.from_iterable(["1,x"]) | sp.decode.csv() | sp.write.to_variable("out"))


def test_one_header_serves_the_partitions_that_have_none():
    parts = [sp.read.from_iterable(rows, name=rows[0]) for rows in (["a,b", "1,x"], ["2,y"])]
    done = sp.run(sp.union(*parts) | sp.decode.csv() | sp.write.to_variable("out"))
    assert done.variables["out"].rows() == [(1, "x"), (2, "y")]


def test_times_may_leave_out_their_seconds():
    table, _ = through(
        sp.decode.csv({"at": datetime, "t": time}), ["at,t", "2024-01-02 03:04,05:06"]
    )
    assert table.rows() == [(datetime(2024, 1, 2, 3, 4), time(5, 6))]


def test_undecoded_bytes_are_not_written_as_base64():
    with pytest.raises(DataError, match="decode them first"):
        sp.run(sp.read.from_iterable([b"{}"]) | sp.write.to_json("out"))
