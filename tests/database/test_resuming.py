import json
import logging
import queue
import threading
from contextlib import closing
from pathlib import Path

import pytest

import sp
from sp.operators.database.reading import bookmarks
from tests.database.support import KEPT, on, on_all, on_servers


def read_with_a_crash(db, meanwhile=(), **options):
    def job():
        return db.reader(batch_size=2, **options) | sp.write.to_json("out.jsonl")

    with pytest.raises(BaseException, match="simulated"), sp.testing.crash_at("batch", 3):
        sp.run(job(), **KEPT)
    if meanwhile:
        db.run(*meanwhile)
    sp.run(job(), **KEPT)
    return [tuple(json.loads(line).values()) for line in Path("out.jsonl").read_text().splitlines()]


@on_all
def test_a_table_with_a_key_carries_on_while_it_changes(db):
    rows = [(a, b) for a in "xyz" for b in range(3)]
    db.write([{"a": a, "b": b} for a, b in reversed(rows)], key=["a", "b"])
    assert read_with_a_crash(db, ["DELETE FROM t WHERE a = 'x'"]) == rows


@on_all
@pytest.mark.parametrize(
    "options", [{}, {"query": "SELECT * FROM t ORDER BY n"}, {"bookmark": "n"}]
)
def test_equal_rows_are_neither_lost_nor_doubled(db, options):
    rows = [(n // 3,) for n in range(9)]
    db.write([{"n": n} for (n,) in rows])
    assert read_with_a_crash(db, **options) == rows


@on_all
def test_a_read_that_cannot_carry_on_says_why(db):
    db.write([{"n": n} for n in range(9)])
    with pytest.raises(sp.ConnectorError, match="after row 4 of the table t: it no longer begins"):
        read_with_a_crash(db, ["DELETE FROM t WHERE n = 1"])


MARKS = {
    "int": ("5", "6"),
    "decimal(30,2)": ("10000000000000000000.01", "10000000000000000000.02"),
    "date": ("'2030-01-01'", "'2030-01-02'"),
    "timestamp(6)": ("'2030-01-01 00:00:00.000001'", "'2030-01-01 00:00:00.000002'"),
    "varchar(9)": ("'A'", "'a'"),
}


@on_all
@pytest.mark.parametrize("kind", MARKS)
def test_a_bookmark_misses_no_row_that_shares_the_last_value(db, kind):
    low, high = MARKS[kind]
    if kind.startswith("decimal") and db.kind == "sqlite":
        kind, low, high = "real", "0.1", "0.3"
    kind = kind.replace("timestamp", "timestamptz") if db.kind == "postgres" else kind
    db.run(f"CREATE TABLE t (id int, mark {kind} NULL)")

    def after(*added):
        db.run("SELECT 1", *(f"INSERT INTO t (id, mark) VALUES ({n}, {mark})" for n, mark in added))
        return sorted(row[0] for row in db.new_rows(bookmark="mark", batch_size=2))

    assert after() == []
    assert after((5, low), (6, low), (7, low)) == [5, 6, 7]
    db.run("ALTER TABLE t ADD COLUMN more int")
    assert after((1, low), (5, low), (2, high)) == [1, 2, 5]
    assert after() == []


def test_which_changes_make_a_row_new(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, at int, v int)", "INSERT INTO t VALUES (1, 1, 1)")
    ways = {
        "at": {"bookmark": "at"},
        "id": {"bookmark": "id"},
        "key": {"bookmark": "at", "key": "id"},
    }

    def counts():
        readers = [
            db.reader(name=name, **way) | sp.write.to_variable(name) for name, way in ways.items()
        ]
        run = sp.run(*readers, **KEPT)
        return [len(run.variables[name]) for name in ways]

    assert counts() == [1, 1, 1]
    db.run("UPDATE t SET v = 2")
    assert counts() == [1, 0, 0]


def test_a_null_bookmark_is_refused(db):
    db.write([{"n": 1}, {"n": None}])
    with pytest.raises(sp.ConnectorError, match="'n' is null in 1 rows of the table t"):
        db.new_rows(bookmark="n")


@on_all
def test_polling(db):
    db.write([{"n": 1}])
    rows = db.reader(bookmark="n", poll="10ms").rows()
    with closing(rows):
        assert next(rows) == {"n": 1}
        db.run("INSERT INTO t VALUES (1), (2)")
        assert [next(rows), next(rows)] == [{"n": 1}, {"n": 2}]


def commit_once_waited_for(db, monkeypatch, late, finish, **options):
    """Read while `late` is open, and `finish` it when the reader says that it waits."""
    monkeypatch.setattr(bookmarks, "_FIRST_WARNING", 0)
    once = threading.Lock()

    class Finisher(logging.Handler):
        def emit(self, record):
            if "waiting for" in record.getMessage() and once.acquire(blocking=False):
                for statement in finish:
                    late.cursor().execute(statement)

    monkeypatch.setattr(logging.getLogger("sp"), "handlers", [Finisher()])
    return [row[0] for row in db.new_rows(**options)]


@on_servers
@pytest.mark.parametrize("source", [{}, {"query": "SELECT * FROM t WHERE n > 0"}])
def test_a_lower_value_that_commits_late_is_not_missed(db, monkeypatch, source):
    db.run("CREATE TABLE t (id serial PRIMARY KEY, n int)")
    with closing(db.connect()) as late:
        for statement in ("BEGIN", "INSERT INTO t (n) VALUES (1)"):
            late.cursor().execute(statement)
        db.run("INSERT INTO t (n) VALUES (2)")
        found = commit_once_waited_for(db, monkeypatch, late, ["COMMIT"], bookmark="id", **source)
    assert found == [1, 2]


@on("postgres")
def test_a_transaction_that_has_only_begun_holds_back_a_time(db, monkeypatch):
    db.run("CREATE TABLE t (n int, at timestamptz DEFAULT now())")
    with closing(db.connect()) as late:
        late.execute("BEGIN")
        db.run("INSERT INTO t VALUES (2)")
        finish = ["INSERT INTO t VALUES (1)", "COMMIT"]
        assert commit_once_waited_for(db, monkeypatch, late, finish, bookmark="at") == [1, 2]
        late.execute("BEGIN")
        db.run("INSERT INTO t VALUES (3)")
        assert [row[0] for row in db.new_rows(bookmark="at", settle="0s")] == [3]


@on("postgres")
def test_a_bookmark_that_nothing_can_follow_is_refused(db):
    db.run("CREATE TABLE t AS SELECT 'infinity'::timestamp AS at")
    with pytest.raises(sp.ConnectorError, match="has the value 'infinity'"):
        db.new_rows(bookmark="at")


def test_values_that_start_over_stop_the_run(db, caplog):
    db.write([{"n": 5}])
    db.new_rows(bookmark="n")
    db.write([{"n": 1}], mode="replace")
    with pytest.raises(sp.ConnectorError, match=r"the highest 'n' is now 1.*fresh=True"):
        db.new_rows(bookmark="n")
    assert db.new_rows(bookmark="n", on_data_loss="skip") == []
    assert "the highest 'n' is now 1, but rows up to 5 have been read" in caplog.text


@on_servers
def test_a_stream_from_table_to_table_outlasts_a_restart(db):
    db.write([{"n": 1}])
    seen = queue.SimpleQueue()
    rows = db.reader(bookmark="n", poll="10ms")
    rows |= sp.map(lambda table: seen.put(len(table)) or table, name="tell")
    with sp.run(rows | db.writer("copy"), **KEPT) as run:
        assert seen.get() == 1
        db.server.stop()
        db.server.start()
        db.run("INSERT INTO t VALUES (1), (2)")
        assert seen.get() == 2
        run.checkpoint()
    assert db.rows("copy") == [(1,), (1,), (2,)]


@on("mariadb")
def test_a_text_bookmark_in_another_character_set(db):
    db.run("CREATE TABLE t (s varchar(9) CHARACTER SET latin1)", "INSERT INTO t VALUES ('é')")
    assert db.new_rows(bookmark="s") == [("é",)]
    db.run("INSERT INTO t VALUES ('€')")
    assert (db.new_rows(bookmark="s"), db.new_rows(bookmark="s")) == ([("€",)], [])


def test_local_times_that_sqlite_would_compare_as_text_are_refused(db):
    """When the clocks go back, 01:10-05:00 comes after 01:30-04:00."""
    db.run("CREATE TABLE t (at datetime)", "INSERT INTO t VALUES ('2030-11-03 01:30:00-04:00')")
    with pytest.raises(sp.ConnectorError, match="julianday"):
        db.new_rows(bookmark="at")


def test_a_bookmark_outlasts_a_column_that_is_dropped(db):
    db.write([{"n": n // 2, "a": n, "b": 0, "c": 0} for n in range(4)])
    assert len(db.new_rows(bookmark="n")) == 4
    db.run("ALTER TABLE t DROP COLUMN c", "INSERT INTO t VALUES (2, 4, 0)")
    assert db.new_rows(bookmark="n") == [(2, 4, 0)]
    db.run("ALTER TABLE t RENAME COLUMN b TO z", "INSERT INTO t VALUES (2, 5, 0)")
    with pytest.raises(sp.ConnectorError, match=r"no longer has the column 'b'.*2 rows.*not 1"):
        db.new_rows(bookmark="n")
    db.run("ALTER TABLE t RENAME COLUMN z TO b")
    assert db.new_rows(bookmark="n") == [(2, 5, 0)]
