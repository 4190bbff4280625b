import shutil
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest

import sp
from tests.database.support import KEPT, on, on_all, on_servers
from tests.operations.support import command
from tests.servers.database import PASSWORD
from tests.versions.support import in_staging

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n >= 0))", "INSERT INTO t VALUES (0, 9)"
ROWS = [{"id": n, "n": n} for n in range(1, 7)]
WRITTEN = [(n, n) for n in range(1, 7)]


@on_all
@pytest.mark.parametrize("mode", ["append", "replace", "upsert"])
@pytest.mark.parametrize("options", [{}, KEPT], ids=["no folder", "folder"])
def test_a_failed_load_leaves_the_table_as_it_was(db, mode, options):
    db.run(*TABLE, "CREATE UNIQUE INDEX by_n ON t (n)")
    fails = [5]

    def job():
        step = sp.each(lambda row: 1 / 0 if row["id"] in fails else row, name="step")
        return sp.read.from_iterable(ROWS, batch_size=1) | step | db.writer(mode=mode)

    with pytest.raises(ZeroDivisionError):
        sp.run(job(), **options)
    assert db.rows() == [(0, 9)]
    with pytest.raises(sp.ConnectorError, match=r"refuses a row.*\{'id': 7, 'n': -1\}"):
        db.write([*ROWS, {"id": 7, "n": -1}], 1, mode=mode, run=options and {"checkpoint": "other"})
    assert db.rows() == [(0, 9)]
    fails.clear()
    sp.run(job(), **options)
    assert db.rows() == [(0, 9)] * (mode != "replace") + WRITTEN
    with pytest.raises(Exception, match=r"(?i)unique|duplicate"):  # The index is still there.
        db.run("INSERT INTO t VALUES (8, 1)")


@on("sqlite")
def test_staging_has_a_marker_of_its_own(db):
    db.write(ROWS[:1], run=KEPT)
    with in_staging():
        db.write(ROWS[1:2], run=KEPT)
    db.write([ROWS[0], ROWS[2]], run=KEPT)
    assert db.rows() == WRITTEN[:3]


@on_all
def test_refused_rows_become_dead_letters_after_a_restart(db):
    db.run(*TABLE)
    rows = [{"id": 0, "n": 1}, *ROWS, {"id": 3, "n": 8}, {"id": 7, "n": -1}]
    with pytest.raises(sp.ConnectorError, match='on_error="dead_letter"'):
        db.write(rows, run=KEPT)
    run = db.write(rows, run=KEPT | {"on_error": "dead_letter"})
    assert [letter.data for letter in run.dead_letters] == [rows[0], *rows[-2:]]
    assert db.rows() == [(0, 9), *WRITTEN]


@on("postgres")
def test_a_constraint_that_waits_for_the_commit_names_its_row(db):
    db.run("CREATE TABLE t (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    run = db.write([{"id": 1}, {"id": 2}, {"id": 1}], run={"on_error": "dead_letter"})
    assert (db.rows(), run.dead_letters[0].data) == ([(1,), (2,)], {"id": 1})


@on_all
@pytest.mark.parametrize("batch_size", [1, 2, 100])
def test_an_upsert_is_as_if_row_by_row(db, batch_size):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int DEFAULT 5)")
    rows = [
        {"id": 1, "a": 1},
        {"id": 1, "a": 2},
        {"id": 2, "a": 3, "b": 4},
        {"id": 2, "b": None},
        {"id": 1},
        {"id": None, "a": 1},
    ]
    run = db.write(rows, batch_size, mode="upsert", run={"on_error": "dead_letter"})
    assert db.rows() == [(1, 2, 5), (2, 3, None)]
    assert ["the key 'id' is missing or null" in each.reason for each in run.dead_letters] == [True]


@on_all
def test_an_upsert_changes_no_row_with_another_key(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE)", "INSERT INTO t VALUES (1, 1)")
    with pytest.raises(sp.ConnectorError, match="refuses a row"):
        db.write([{"id": 2, "u": 1}], mode="upsert")
    db.write([{"id": 2, "u": 1}], mode="upsert", key="u")
    assert db.rows() == [(2, 1)]
    db.write([{"k": k} for k in ("a", "A", "a ", "a")], table="new", mode="upsert", key="k")
    assert sorted(db.rows("new")) == [("A",), ("a",), ("a ",)]


@on_all
@pytest.mark.parametrize("batch_size", [1, 100])
def test_a_missing_field_gets_its_default(db, batch_size):
    @dataclass
    class Short:
        ID: int

    db.run("CREATE TABLE t (id int, n int DEFAULT 5, m int)")
    db.write([{"id": 1, "n": None}, {"id": 2}, {"id": 3, "n": 1, "m": 1}, Short(4)], batch_size)
    assert db.rows() == [(1, None, None), (2, 5, None), (3, 1, 1), (4, 5, None)]


@on_all
def test_no_rows_still_replace_and_still_make_a_table(db):
    db.run(*TABLE)
    db.write([], mode="replace")
    assert db.rows() == []
    sp.run(db.reader() | db.writer("copy"))
    assert db.reader(table="copy").fetch().columns == ["id", "n"]


def test_a_continued_replace_adds_to_its_own_rows(db):
    db.run(*TABLE)
    for rows in (ROWS[:2], ROWS[:2], ROWS):
        db.write(rows, mode="replace", run=KEPT)
    assert db.rows() == WRITTEN


@on_servers
def test_a_replace_does_not_cascade(db):
    child = "CREATE TABLE child (id int, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)"
    db.run(*TABLE, child, "INSERT INTO child VALUES (0)")
    with pytest.raises(sp.ConnectorError, match="would also change the table child"):
        db.write(ROWS, mode="replace")
    assert db.rows("child") == [(0,)]


@on("mariadb")
def test_a_table_without_transactions_is_refused(db):
    db.run("CREATE TABLE t (id int) ENGINE = MyISAM")
    with pytest.raises(sp.ConnectorError, match="is MyISAM, which cannot undo"):
        db.write([{"id": 1}])


@on("postgres")
def test_schemas_and_long_names(db):
    with pytest.raises(sp.ConnectorError, match="has no schema 'sales'"):
        db.write(ROWS, table="sales.t")
    db.write(ROWS, table="public.t")
    assert db.rows() == WRITTEN
    with pytest.raises(sp.DataError, match="too long"):
        db.write([{"x" * 64: 1}], table="long")


@pytest.mark.parametrize(
    ("options", "row", "complaint"),
    [
        ({}, {"idd": 1}, "the table t has no column 'idd'.*'id'"),
        ({}, {}, "has no fields"),
        ({"table": "new"}, {"a": 1, "A": 1}, "differ only in case"),
        ({"mode": "upsert", "key": "n"}, {"n": 1}, "needs a primary key or a unique index"),
        ({"mode": "upsert", "table": "new"}, {"n": 1}, "needs key="),
        ({"mode": "merge"}, {}, "'append', 'replace', 'upsert'"),
        ({"table": "a.b.c"}, {}, "goes in double quotes"),
    ],
)
def test_mistakes(db, options, row, complaint):
    db.run(*TABLE)
    with pytest.raises(sp.Error, match=complaint):
        db.write([row], **options)


def stream(db, **options):
    return sp.run(sp.read.from_callback("in") | db.writer(**options), **KEPT)


def send(run, *numbers):
    run.publish("in", [{"id": n} for n in numbers])
    run.checkpoint()


@on_all
def test_a_stream_is_exactly_once_whatever_the_gap(db):
    gaps = "prepared", "decided", "published", "forgotten"
    for number, gap in enumerate(gaps):
        run = sp.run(sp.read.from_callback("in") | db.writer(), name="job", checkpoint="state")
        with pytest.raises(BaseException, match="simulated crash"), sp.testing.crash_at(gap):
            send(run, number)
        with pytest.raises(BaseException, match="simulated crash"):
            run.wait()
    stream(db).stop()
    assert db.rows() == [(n,) for n in range(len(gaps))]


@on_all
def test_another_folder_or_an_old_backup_is_refused(db):
    with stream(db) as run:
        send(run, 1)
    shutil.copytree("state", "backup")
    with stream(db) as run:
        send(run, 2)
    shutil.rmtree("state")
    with pytest.raises(sp.ConnectorError, match="another checkpoint folder"):
        stream(db)
    shutil.rmtree("state")
    shutil.copytree("backup", "state")
    with pytest.raises(sp.ConnectorError, match=r"old backup.*allow_repeats=True"):
        stream(db)
    stream(db, allow_repeats=True).stop()
    with stream(db) as run:
        send(run, 3)
    assert db.rows() == [(1,), (2,), (3,)]


def test_a_database_that_has_lost_rows_is_refused(db):
    with stream(db) as run:
        send(run, 1)
    Path("test.db").unlink()
    with pytest.raises(sp.ConnectorError, match="lacks output that this folder has published"):
        stream(db)


def test_a_bad_record_does_not_stop_a_service(db):
    db.run(*TABLE)
    with stream(db) as run:
        with pytest.raises(sp.DataError, match=r"'1.5' \(Float64\) does not fit the column 'id'"):
            send(run, 1, 1.5, 2)
        send(run, 3)
    assert [row[0] for row in db.rows()] == [0, 1, 2, 3]


def test_rows_that_are_held_back_are_in_a_backup(db):
    with pytest.raises(BaseException, match="simulated"), sp.testing.crash_at("prepared", 4):
        db.write(ROWS, 1, run=KEPT)
    with pytest.raises(sp.StateError, match="not yet published"):
        db.write(ROWS, 1, run=KEPT, table="other")
    command("backup", "b.tar")
    command("restore", "b.tar", "--checkpoint=copy")
    db.write(ROWS, 1, run=KEPT | {"checkpoint": "copy"})
    assert db.rows() == WRITTEN
    assert not list(Path("copy/sp-pending").iterdir())


@on_all
def test_readers_and_writers_of_one_database_do_not_block_each_other(db):
    numbers = pl.DataFrame({"id": range(50)})
    db.write(numbers.to_dicts())
    reader = db.reader(batch_size=5)
    writers = [db.writer("a"), db.writer("a", name="again"), db.writer(mode="replace")]
    # With an endless reader, the writers commit while the table is still being read.
    idle = sp.read.from_callback("in") | sp.write.to_variable("out")
    sp.run(*(reader | writers), idle, **KEPT).finish()
    assert (len(db.rows("a")), db.rows()) == (100, numbers.rows())


def test_sqlite_can_be_written_while_its_batches_are_taken(db):
    db.write([{"id": n} for n in range(10)])
    for table in db.reader(batch_size=1).batches():
        db.run(f"DELETE FROM t WHERE id = {table.item()}")
    assert db.rows() == []


@on_all
def test_the_last_row_wins_among_keys_that_only_the_database_takes_for_one(db):
    kind = {"sqlite": "text COLLATE NOCASE", "postgres": "uuid", "mariadb": "varchar(32)"}[db.kind]
    keys = ["a" * 32, "A" * 32, "aA" * 16]
    db.run(f"CREATE TABLE t (k {kind} PRIMARY KEY, n int)")
    for start in (0, 3):
        db.write([{"k": k, "n": n} for n, k in enumerate(keys, start)], mode="upsert")
        assert db.run("SELECT n FROM t") == [(start + 2,)]


@on("postgres")
@pytest.mark.parametrize("options", [{}, KEPT], ids=["no folder", "folder"])
def test_a_connection_that_is_lost_in_the_commit(db, options):
    db.run(
        "CREATE TABLE t (id int); CREATE SEQUENCE commits",
        "CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF "
        "nextval('commits') = 1 THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); "
        "END IF; RETURN NULL; END $$",
        "CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON t INITIALLY DEFERRED "
        "FOR EACH ROW EXECUTE FUNCTION hang_up()",
    )
    if options:
        db.write([{"id": 1}], run=options)
    else:
        with pytest.raises(sp.ConnectorError, match="may or may not be in t"):
            db.write([{"id": 1}])
    assert db.rows() == [(1,)] * bool(options)


@on("postgres")
def test_a_user_who_may_not_make_the_ledger_is_told_how_it_is_made(db):
    db.run(
        f"CREATE TABLE t (id int); CREATE USER clerk PASSWORD '{PASSWORD}'",
        "GRANT USAGE ON SCHEMA public TO clerk; GRANT INSERT, SELECT ON t TO clerk",
    )
    db.url = db.url.replace("//sp:", "//clerk:")
    with pytest.raises(sp.ConnectorError, match="permission denied") as raised:
        db.write([{"id": 1}], run=KEPT)
    statement = str(raised.value).partition("for this user: ")[2]
    db.run(statement, "GRANT SELECT, INSERT, UPDATE ON sp_commits TO clerk")
    db.write([{"id": 1}], run=KEPT)
    assert db.rows() == [(1,)]
