"""`to_process` and `from_tickerplant`, against aiokdb's server."""

import re
import threading
from datetime import datetime
from pathlib import Path

import aiokdb.compress
import polars as pl
import pytest

import sp
from sp.qipc import wire
from sp.qipc.outgoing import from_python
from tests.kdb.peers import Process, kx, raw, symbols, table, trades, vector
from tests.support import eventually, script, spawn

EMPTY = table(time=vector(12, "q"), sym=symbols(), size=vector(6, "i"), note=kx.toq([]))
QUOTES = table(sym=symbols(), size=vector(7, "q"))


@pytest.fixture
def process():
    with Process(trade=EMPTY, quote=QUOTES).up() as process:
        yield process


def write(records, writer, batch_size=1000, **options):
    return sp.run(sp.read.from_iterable(records, batch_size=batch_size) | writer, **options)


def sizes(process):
    return [size for call in process.calls for size in call[2].py()["size"]]


def test_a_function_gets_each_batch_and_text_stays_data(process):
    sent = trades("lot", "day")  # aiokdb cannot encode negative ints.
    write(sent, sp.write.to_process(process.handle, ".f.take"))
    spread = sp.write.to_process(process.handle, ".u.upd", spread=True)
    write([1], sp.map(lambda _: ("trade", b'";exit 0;"')) | spread)
    expected = [[".f.take", sent], [".u.upd", "trade", b'";exit 0;"']]
    assert list(map(raw, process.calls)) == list(map(raw, expected))


def test_an_upsert_has_the_columns_and_types_of_its_table(process):
    rows = [
        {"note": "`a;b", "size": 1, "sym": "x", "time": datetime(2000, 1, 1, 0, 0, 1)},
        {"size": 2},
    ]
    write(rows, sp.write.to_process(process.handle, "trade", "table"), batch_size=1)
    expected = table(
        time=vector(12, "q", 10**9, -(2**63)),
        sym=symbols("x", ""),
        size=vector(6, "i", 1, 2),
        note=kx.toq([b"`a;b", b""]),
    )
    assert list(map(raw, process.calls)) == [raw([b"upsert", "trade", expected])]


def test_only_rows_that_do_not_fit_are_set_aside(process):
    rows = [{"size": 1}, {"size": 2**40}, {"size": 1.5}, {"size": 4.0}, {"other": 1}, {"size": 6}]
    writer = sp.write.to_process(process.handle, "trade", "table")
    run = write(rows, writer, on_error="dead_letter")
    assert sizes(process) == [1, 4, 6]
    assert [letter.data for letter in run.dead_letters] == [rows[1], rows[2], rows[4]]
    assert "a q int cannot hold 1099511627776" in run.dead_letters[0].reason


def test_a_q_error_stops_the_run_until_it_may_be_a_dead_letter(process):
    def refuse_two(call, _):
        if 2 in call[2].py()["size"]:
            raise Exception("u-fail")

    process.before = refuse_two
    rows = [{"size": size} for size in (1, 2, 3)]
    writer = sp.write.to_process(process.handle, "quote", "table")
    with pytest.raises(sp.ConnectorError, match="'u-fail"):
        write(rows, writer, 1, checkpoint="state")
    run = write(rows, writer, 1, checkpoint="state", on_error="dead_letter")
    assert list(sizes(process)) == [1, 3] and len(run.dead_letters) == 1


def test_only_the_call_whose_answer_was_lost_is_sent_again(process):
    process.before = lambda _, writer: len(process.calls) == 1 and writer.close()
    write([1, 2, 3], sp.write.to_process(process.handle, "f"), batch_size=1)
    assert [call[1].py() for call in process.calls] == [[1], [2], [2], [3]]


def test_mistakes_are_named_and_passwords_are_not():
    for target in ("{exit 0}", "f;g", "`:file", ""):
        with pytest.raises(sp.PipelineError, match="must be a q name"):
            sp.write.to_process("::5010", target)
    with Process(password="right").up() as process:
        with pytest.raises(sp.ConnectorError, match="refused the login") as caught:
            write([1], sp.write.to_process(f"{process.handle}:me:s3cret", "f"))
        assert "s3cret" not in str(caught.value)
        handle = f"{process.handle}:me:right"
        with pytest.raises(sp.ConnectorError, match="has no table typo"):
            write([1], sp.write.to_process(handle, "typo", "table"))
        with pytest.raises(sp.ConnectorError, match=r"refused \.u\.sub for the table typo"):
            sp.run(sp.read.from_tickerplant(handle, "typo") | sp.write.to_console()).wait()


def test_a_connection():
    with Process(password="a/b", quote=QUOTES).up() as process:
        sp.connections.add("rdb", f"kdb://me:a%2Fb@127.0.0.1:{process.port}")
        write([1], sp.write.to_process(target="f", connection="rdb"))
        assert [call[1].py() for call in process.calls] == [[1]]
        reader = sp.read.from_tickerplant(table="quote", connection="rdb")
        with sp.run(reader | sp.write.to_console()):
            eventually(lambda: process.subscribers)


def subscribe(process, table="quote", **options):
    reader = sp.read.from_tickerplant(process.handle, table, **options)
    run = sp.run(reader | sp.write.to_variable("out"), checkpoint="state")
    eventually(lambda: process.subscribers)
    return run


def rows_of(run, count):
    eventually(lambda: len(run.variables["out"]) >= count)
    return run.variables["out"]


def test_an_update_survives_whole(process):
    run = subscribe(process, "trade")
    process.send("upd", "trade", trades())
    assert wire.serialise(from_python(rows_of(run, 3))) == raw(trades())
    assert process.subscribers[0][1] == ""


def test_every_form_of_update_is_a_table_and_a_bad_one_a_dead_letter(process):
    run = subscribe(process, syms=["a", "b"])
    assert process.subscribers[0][1] == ["a", "b"]
    process.send("upd", "quote", [symbols("a", "b"), vector(7, "q", 1, 2)])
    process.send(".u.end", 1)
    process.send("upd", "quote", ["a", 3])
    process.send("upd", "quote", ["a", 3, "one too many"])
    process.send_bytes(b"\x64")
    many = table(sym=symbols(*"b" * 500), size=vector(7, "q", *[4] * 500))
    process.send_bytes(aiokdb.compress.compress(raw(["upd", "quote", many])), compressed=True)
    assert rows_of(run, 503).rows() == [("a", 1), ("b", 2), ("a", 3), *[("b", 4)] * 500]
    assert len(run.dead_letters) == 2


def test_it_subscribes_again_and_skips_the_gap_if_told_to(caplog):
    process = Process(quote=QUOTES)
    with process.up():
        run = subscribe(process, on_data_loss="skip")
        process.send("upd", "quote", ["a", 1])
        rows_of(run, 1)
    eventually(lambda: "trying again" in caplog.text)
    with process.up():
        eventually(lambda: process.subscribers)
        process.send("upd", "quote", ["a", 2])
        assert rows_of(run, 2).equals(pl.DataFrame({"sym": ["a", "a"], "size": [1, 2]}))
        assert "carrying on from now" in caplog.text
        run.stop()
        eventually(lambda: "sp-tickerplant" not in [t.name for t in threading.enumerate()])


def test_updates_and_unsent_output_survive_kill_9(process):
    app = script("""
        quotes = sp.read.from_tickerplant(sys.argv[1], "quote", on_data_loss="skip")
        seen = sp.each(lambda row: print(row["size"], flush=True) or row)
        sp.run(quotes | seen | sp.write.to_process(sys.argv[1], "quote", "table"),
               checkpoint_interval=sys.argv[2])
    """)
    with spawn("-m", "sp", "run", app, process.handle, "1h") as first:
        try:
            eventually(lambda: process.subscribers)
            for size in (1, 2, 3):  # One is in the journal by the time that the next is read.
                process.send("upd", "quote", ["a", size])
                assert first.stdout.readline() == f"{size}\n"
        finally:
            first.kill()
    assert not process.calls
    with spawn("-m", "sp", "run", app, process.handle, "10ms") as second:
        try:
            assert eventually(lambda: sizes(process)) in ([1, 2], [1, 2, 3])
        finally:
            second.kill()


def test_the_manual_runs(process):
    page = (Path(__file__).parents[2] / "docs/kdb.md").read_text()
    (example,) = re.findall(r"^```python kdb\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    process.tables["big"] = QUOTES
    exec(re.sub("::501[01]", process.handle, example), {})
    eventually(lambda: process.subscribers)
    process.send("upd", "trade", table(sym=symbols("a", "b"), size=vector(7, "q", 5, 5000)))
    eventually(lambda: len(process.calls) == 2)
    assert sorted(map(raw, process.calls)) == sorted(
        [
            raw([b"upsert", "big", table(sym=symbols("b"), size=vector(7, "q", 5000))]),
            raw([".u.upd", "alert", [symbols("b"), vector(7, "q", 5000)]]),
        ]
    )
