"""Against fakesnow, an emulator on DuckDB that takes the connector's place in this process."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import sp
from sp.operators.database.catalog import table_names
from tests.database.support import EVERY_TYPE, KEPT, MOMENT, Db
from tests.servers.common import MissingServer, skip_or_fail


@pytest.fixture
def db(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in (
        "AWS_EC2_METADATA_DISABLED",
        "NO_GCE_CHECK",
        "SNOWFLAKE_DISABLE_PLATFORM_DETECTION",
    ):
        monkeypatch.setenv(name, "true")
    try:
        import fakesnow
        import snowflake.connector
    except ImportError:
        # It pins an older sqlglot than `sp` does, and works with the newer one.
        skip_or_fail(MissingServer("fakesnow is missing: pip install --no-deps fakesnow==0.12.1"))
    with fakesnow.patch():
        url = "snowflake://user:password@account/shop/sales"
        yield Db(
            "snowflake", url, lambda: snowflake.connector.connect(database="shop", schema="sales")
        )


def test_types_and_names_come_back_the_same(db):
    table = EVERY_TYPE.rename({"text": 'Odd "50%": a.b'})
    # The emulator cannot print a time beyond the year 2262 with nine places.
    table = table.with_columns(pl.col("naive").clip(upper_bound=MOMENT))
    sp.run(sp.read.from_iterable([0]) | sp.map(lambda _: table) | db.writer(key="id"))
    assert_frame_equal(db.reader().fetch(), table, check_exact=True)
    db.write([{"doc": {"a": [1, None]}}], table="docs")
    assert json.loads(db.reader(table="docs").fetch().item()) == {"a": [1, None]}
    assert table_names(db.url, {}) == ["docs", "t"]


def test_modes_markers_and_bookmarks(db):
    db.write([{"id": 9, "n": 0}])
    db.write([{"id": 1, "n": 1}, {"id": 2, "n": 1}], mode="replace")
    rows, kept = (
        [{"id": 2, "n": 5}, {"id": 3, "n": 2}, {"id": 2, "n": 2}],
        KEPT | {"checkpoint": "w"},
    )
    assert db.new_rows(bookmark="n") == [(1, 1), (2, 1)]
    db.write(rows, mode="upsert", key="id")
    with pytest.raises(BaseException, match="simulated"), sp.testing.crash_at("published"):
        db.write([{"id": 4, "n": 1}], run=kept)
    db.write([{"id": 4, "n": 1}], run=kept)
    assert db.rows() == [(1, 1), (2, 2), (3, 2), (4, 1)]
    assert sorted(db.new_rows(bookmark="n")) == [(2, 2), (3, 2), (4, 1)]
    query = "SELECT id FROM t WHERE n = :n ORDER BY t.id DESC"
    assert db.reader(query=query, values={"n": 1}).fetch().equals(pl.DataFrame({"id": [4, 1]}))


def test_a_failed_replace_leaves_the_old_rows(db):
    db.run("CREATE TABLE t (id int NOT NULL)", "INSERT INTO t VALUES (1)")
    with pytest.raises(Exception, match="NOT NULL"):
        db.write([{"id": 2}, {"id": None}], mode="replace")
    assert db.rows() == [(1,)]
