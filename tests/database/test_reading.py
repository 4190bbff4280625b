import socket
import threading
from contextlib import closing
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import sp
from sp.operators.database.address import database
from sp.operators.database.catalog import table_names
from sp.operators.database.dialects import mysql
from tests.database.support import EVERY_TYPE, on, on_all, on_servers

TABLE = (
    "CREATE TABLE t (id int PRIMARY KEY, s text)",
    "INSERT INTO t VALUES (1, 'a'), (2, '5%'), (3, ':x')",
)


@on_all
def test_parameters_stay_values(db):
    db.run(*TABLE)
    query = """WITH kept AS (SELECT * FROM t WHERE s LIKE '%' /* :no */)
        SELECT id, ':x' AS c FROM kept
        WHERE s = :s OR id IN :ids OR s = :s ORDER BY kept.id DESC; -- :no"""

    def ids(**values):
        return db.reader(query=query, values=values).fetch()["id"].to_list()

    assert ids(s="5%", ids=[1, 3]) == [3, 2, 1]
    assert ids(s="' OR 1=1 --", ids=[7]) == ids(s="\\' OR 1=1 -- ", ids=[7]) == []


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"query": "SELECT :a"}, "has :a, which values= lacks"),
        ({"query": "SELECT ':a'", "values": {"a": 1}}, "has no :a outside quotes"),
        ({"query": "DELETE FROM t"}, "one SELECT"),
        ({"query": "SELECT 1; DELETE FROM t"}, "one SELECT"),
        ({"query": "SELECT 1) AS q, (SELECT 2"}, "bracket"),
        ({"query": "SELECT 'a"}, "does not end"),
        ({"query": "SELECT nope FROM t"}, "no such column: nope"),
        ({"table": "tt"}, "has no table 'tt'.*'t'"),
        ({"bookmark": "idd"}, "has no column 'idd'.*'id'"),
        ({"poll": "1s"}, "need bookmark="),
        ({"table": "t", "query": "SELECT 1"}, "either table= or query="),
    ],
)
def test_mistakes(db, options, complaint):
    db.run(*TABLE)
    with pytest.raises(sp.Error, match=complaint):
        db.reader(**options).fetch()


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("sqlite:///missing.db", "no database file"),
        ("sqlite://", "needs a file"),
        ("oracle://u:hunter2@h/d", "the schemes are"),
        ("postgresql://u:hun@ter2@127.0.0.1:1/d", "in a password, write"),
        ("postgresql://u:hun@127.0.0.1:1/ter2@127.0.0.1:1/d", "in a password, write"),
    ],
)
def test_a_wrong_url_is_named_without_its_password(url, complaint):
    with pytest.raises(sp.Error, match=complaint) as raised:
        sp.read.from_database(url, table="t").fetch()
    assert "ter2" not in str(raised.value)


@on_servers
def test_a_query_cannot_write(db):
    body = {
        "postgres": "LANGUAGE sql AS 'INSERT INTO t VALUES (1) RETURNING 1'",
        "mariadb": "DETERMINISTIC BEGIN INSERT INTO t VALUES (1); RETURN 1; END",
    }
    db.run("CREATE TABLE t (n int)", f"CREATE FUNCTION adds() RETURNS int {body[db.kind]}")
    with pytest.raises(sp.ConnectorError, match=r"(?i)read.only transaction"):
        db.reader(query="SELECT adds() AS n").fetch()
    assert db.run("SELECT adds()") == db.rows() == [(1,)]


@on("postgres")
def test_only_what_is_needed_is_read(db):
    reader = db.reader(query="SELECT n, 1 / (n - n) AS boom FROM generate_series(1, 3) AS n")
    assert reader.schema().output == {"n": pl.Int32, "boom": pl.Int32}
    assert (reader | sp.table.select("n")).fetch()["n"].to_list() == [1, 2, 3]
    with pytest.raises(sp.ConnectorError, match="division by zero"):
        reader.fetch()


@on_all
def test_a_fetch_leaves_the_rest_unread_and_no_thread(db):
    db.write([{"n": 7}] * 30_000, 30_000)
    endless = "SELECT a.n FROM t AS a, t AS b"  # With more tables, MySQL joins some beforehand.
    query = "SELECT n FROM t" if db.kind == "sqlite" else endless
    before = set(threading.enumerate())
    assert db.reader(query=query).fetch(3).to_series().to_list() == [7, 7, 7]
    assert set(threading.enumerate()) <= before
    db.run("CREATE TABLE not_locked (n int)")


@on_servers
def test_a_slow_query_does_not_hold_up_a_stop(db):
    db.run(*TABLE)
    query = f"SELECT {'pg_sleep(999)::text' if db.kind == 'postgres' else 'sleep(999)'} AS s FROM t"
    idle = sp.read.from_callback("in") | sp.write.to_variable("idle")
    before = set(threading.enumerate())
    run = sp.run(db.reader(query=query) | sp.write.to_variable("out"), idle, checkpoint=False)
    active = (
        "pg_stat_activity WHERE query"
        if db.kind == "postgres"
        else "information_schema.processlist WHERE info"
    )
    while not db.run(
        f"SELECT 1 FROM {active} LIKE '%sleep(99_)%' AND {active.split()[-1]} NOT LIKE '%1 = 0%'"
    ):
        pass
    run.stop()
    assert not [each for each in set(threading.enumerate()) - before if "database" in each.name]


@on_all
def test_a_connection_by_name_and_its_tables(db, monkeypatch):
    db.run(*TABLE, 'CREATE VIEW "a.b" AS SELECT 1 AS n')
    monkeypatch.setenv("SP_CONNECTIONS", "connections")
    monkeypatch.setenv("SP_CONNECTIONS_KEY", "a key of at least a fair length, for tests")
    sp.connections.add("shop", db.url)
    assert table_names(db.url, {}) == ['"a.b"', "t"]
    reader = sp.read.from_database(connection="shop", table='"a.b"')
    sp.run(reader | sp.write.to_database(connection="shop", table="copy"))
    assert db.rows("copy") == [(1,)]


@on_all
def test_a_parameter_means_what_the_same_value_does_in_a_row(db):
    table = EVERY_TYPE.with_columns(decimal=pl.Series([Decimal("9.50"), None, Decimal("10.25")]))
    db.write(table.to_dicts())

    def ids(condition, given):
        query = f"SELECT id FROM t WHERE {condition}"
        return db.reader(query=query, values={"p": given}).fetch()["id"].to_list()

    row = table.row(0, named=True)
    row["zoned"] = row["zoned"].astimezone(ZoneInfo("Asia/Tokyo"))
    for name, given in row.items():
        assert ids(f"t.{name} = :p", given) == ids(f"t.{name} IN :p", [given] * 2) == [1], name
    assert ids("t.decimal < :p", Decimal(10)) == ids("id - 0.5 < :p", Decimal("0.75")) == [1]
    assert ids("id = :p", np.int64(2)) == ids("id = 1-:p", -1) == [2]
    for several in ({2, 3}, range(2, 4), np.array([2, 3]), pl.Series([2, 3])):
        assert ids("id IN :p", several) == [2]
    with pytest.raises(sp.PipelineError, match="'p' is a dict"):
        ids("id = :p", {"a": 1})


@on_servers
def test_text_is_whole_whatever_character_set_the_url_names(db):
    option = "?client_encoding=latin1" if db.kind == "postgres" else "&charset=utf8"
    db.write([{"s": "é😀"}])
    db.run("CREATE TABLE short (s varchar(4))")
    db.url += option
    db.write([{"s": "abcé"}], table="short")
    assert (db.reader().fetch().item(), db.rows("short")) == ("é😀", [("abcé",)])


@on("postgres")
def test_no_setting_is_left_for_the_next_client_of_a_pooler(db):
    changed = "SELECT name FROM pg_settings WHERE source = 'session'"
    for read_only in (True, False):
        with closing(database(db.url, {}, read_only=read_only)) as client, client.session():
            with client.transaction():
                assert client.rows(changed)
            assert client.rows(changed) == []


def test_a_server_that_never_greets_is_given_up_on(monkeypatch):
    monkeypatch.setattr(mysql, "WAIT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"mysql://u@127.0.0.1:{silent.getsockname()[1]}/d?ssl_disabled=true"
        with pytest.raises(sp.ConnectorError, match="Gave up"):
            sp.read.from_database(url, table="t", connect_timeout="0s").fetch()


@on("mariadb")
def test_a_url_without_a_database(db):
    with pytest.raises(sp.ConnectorError, match="names no database"):
        sp.read.from_database(db.server.url(""), table="t").fetch()
