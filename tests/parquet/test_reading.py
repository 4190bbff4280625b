"""`from_parquet`, on files that pyarrow, DuckDB and Polars wrote."""

import os
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sp
from sp.read import from_parquet
from sp.testing.collector import Collector
from tests.flights import FLIGHTS
from tests.table.support import assert_same, duck, random_table


def save(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def ran(source, **options):
    out = sp.run(source | sp.write.to_variable("out"), **options).variables["out"]
    return list(sp.batches.records(out))


def test_the_flights_in_folders_equal_duckdbs():
    duckdb.connect().execute(
        f"COPY (FROM read_csv('{FLIGHTS}', nullstr = 'NA') SELECT * EXCLUDE (time_hour)) "
        "TO 'flights' (FORMAT parquet, PARTITION_BY (origin, hour))"
    )
    expected = duck("FROM read_parquet('flights/*/*/*.parquet')")
    for path in ("flights", "flights/*", "flights/**/*.parquet"):
        assert_same(from_parquet(path).fetch().select(expected.columns), expected, ordered=False)


def test_every_type_and_odd_names_are_read_as_they_are():
    table = pa.table(
        {
            "^a.*$": [2**63 - 1, None],
            "*": [Decimal("1.10"), None],
            "at": pa.array([1, None], pa.timestamp("ns", "Asia/Tokyo")),
            "nested": [{"l": [1, None]}, None],
            "coded": pa.array(["007", None]).dictionary_encode(),
        }
    )
    pq.write_table(table, "[odd] *.parquet")
    assert from_parquet("[odd] *.parquet", batch_size=1).fetch().equals(pl.DataFrame(table))


def test_files_with_other_columns_and_types_are_one_table():
    save("in/a.parquet", n=pa.array([1], pa.int8()), s=[None])
    save("in/k=1/b.parquet", s=["x"], n=[1.5], more=[True])
    assert from_parquet("in").fetch().rows() == [(1, None, None, None), (1.5, "x", True, 1)]
    assert (from_parquet("in") | sp.filter("more IS NULL")).count() == 1
    save("in/z.parquet", n=[2**60 + 1])
    with pytest.raises(sp.DataError, match=r"z\.parquet .* would change a value"):
        (from_parquet("in") | sp.filter("s = 'x'")).count()
    save("in/z.parquet", n=["text"])
    with pytest.raises(sp.ConnectorError, match=r"z\.parquet .* column 'n'"):
        from_parquet("in").fetch()


def test_folders_are_typed_without_changing_a_value():
    save("in/n=1/zip=00501/day=2030-01-31/s=a%2Fb/x.parquet", x=[1])
    save("in/n=__HIVE_DEFAULT_PARTITION__/zip=12/day=2030-02-01/s=/000000_0", x=[2])
    assert from_parquet("in").fetch().rows() == [
        (1, 1, "00501", date(2030, 1, 31), "a/b"),
        (2, None, "12", date(2030, 2, 1), ""),
    ]
    assert from_parquet("in", folder_types={"zip": int}).fetch()["zip"].to_list() == [501, 12]
    for types, message in [({"s": int}, "s=a/b does not fit"), ({"zpi": int}, "'zpi'")]:
        with pytest.raises(sp.ConnectorError, match=message):
            from_parquet("in", folder_types=types).fetch()


def test_what_other_programs_leave_in_a_folder_is_passed_over():
    for path in ("in/_id=1/a.snappy.parquet", "in/_temporary/0/b.parquet", "in/.c.parquet"):
        save(path, x=[1])
    for path in ("in/_SUCCESS", "in/_metadata", "in/notes.md"):
        Path(path).touch()
    assert from_parquet("in").count() == from_parquet("in/*=*").count() == 1
    os.mkdir("in/_delta_log")
    with pytest.raises(sp.ConnectorError, match="Delta table"):
        from_parquet("in").count()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "empty"),
        (lambda data: b"a,b\n1,2\n", "not a Parquet file"),
        (lambda data: data[:-9], "cut short"),
        (lambda data: data[:-60] + bytes(52) + data[-8:], "cannot read in.parquet"),
        (lambda data: data[:4] + b"\xff" * 40 + data[44:], "cannot read in.parquet"),
        # The file's count of rows, before its list of row groups, as 64 for 100.
        (lambda data: data.replace(b"\x16\xc8\1\x19\x1c", b"\x16\x80\1\x19\x1c"), "footer"),
    ],
)
def test_a_damaged_file_is_named(damage, message):
    save("in.parquet", x=list(range(100)))
    Path("in.parquet").write_bytes(damage(Path("in.parquet").read_bytes()))
    with pytest.raises(sp.ConnectorError, match=message):
        from_parquet("in.parquet").fetch()


def test_far_off_times_of_spark_and_hive_are_never_bent():
    times = [datetime(9999, 12, 31), datetime(2030, 1, 1, 0, 0, 0, 1), datetime(1, 1, 1)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"at": times}), "in.parquet", **options)
    with pytest.raises(sp.DataError, match="microseconds=True"):
        from_parquet("in.parquet").fetch()
    assert from_parquet("in.parquet", microseconds=True).fetch()["at"].to_list() == times
    table = pa.table({"at": [{"all": times}]})
    with pq.ParquetWriter("spark.parquet", table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"org.apache.spark.version": "4.0.0"})
    assert from_parquet("spark.parquet").fetch().item() == {"all": times}


def test_a_count_reads_only_footers():
    save("in.parquet", x=list(range(100)))
    data = Path("in.parquet").read_bytes()
    Path("in.parquet").write_bytes(data[:4] + b"\xff" * 40 + data[44:])
    assert from_parquet("in.parquet").count() == 100
    assert "no rows, as the source declares 100" in from_parquet("in.parquet").explain("count")


def test_any_batch_size_and_a_crash_anywhere(tmp_path):
    table, outputs = random_table(1, 7), {}
    for key in (1, 2, 3):
        table[: 7 * (key > 1)].write_parquet(f"in/k={key}/a.parquet", mkdir=True, row_group_size=3)
    table.write_parquet("in/k=4/a.parquet", mkdir=True)
    got = sp.testing.check_runs(
        lambda folder, size: (
            from_parquet("in", batch_size=size)
            | sp.filter("k <> 3")
            | Collector(outputs.setdefault(folder, {}))
        ),
        lambda folder: [row for _, rows in sorted(outputs[folder].items()) for row in rows],
        batch_sizes=(4,),
    )
    assert got == [{**row, "k": key} for key in (2, 4) for row in table.to_dicts()]


def test_a_continued_run_reads_only_what_is_new():
    def new():
        return [row["x"] for row in ran(from_parquet("in"), checkpoint="state")]

    save("in/a.parquet", x=[1, 2])
    assert (new(), new()) == ([1, 2], [])
    os.rename("in/a.parquet", "in/b.parquet")
    save("in/c.parquet", x=[3])
    assert new() == [3]
    save("in/c.parquet", x=[3])  # As a restore would.
    assert new() == []
    save("in/c.parquet", x=[4])
    assert new() == [4]
    for name in os.listdir("in"):
        os.remove(f"in/{name}")
    assert new() == []


def test_a_file_that_is_replaced_while_it_is_read_stops_the_run():
    save("in/a.parquet", x=[1])
    save("in/b.parquet", x=[2])
    rows = from_parquet("in").rows()
    next(rows)
    save("in/b.parquet", x=[3, 4])
    with pytest.raises(sp.ConnectorError, match="replaced during the run"):
        next(rows)


def test_a_column_of_nulls_takes_the_type_of_other_files():
    save("in/a.parquet", x=pa.array([None], pa.float64()))
    save("in/b.parquet", x=[["text"]])
    save("in/c.parquet", x=pa.array([None], pa.int32()))
    assert from_parquet("in").fetch().rows() == [(None,), (["text"],), (None,)]


def test_long_rows_that_pack_well_come_in_small_batches():
    texts = ["x"] * 1000 + [f"{n:04}" * 5000 for n in range(1000)]
    table = pa.table({"text": texts, "flag": [True] * 2000})
    pq.write_table(table, "in.parquet", row_group_size=100, compression="zstd")
    batches = list(from_parquet("in.parquet").batches())
    assert max(batch["text"].str.len_bytes().sum() for batch in batches) < 5_000_000
    assert len(batches) < 10 and pl.concat(batches)["text"].to_list() == texts


def test_values_that_nothing_holds_are_named():
    duckdb.sql("SELECT INTERVAL 1 DAY AS span").write_parquet("span.parquet")
    with pytest.raises(sp.ConnectorError, match="an INTERVAL column"):
        from_parquet("span.parquet").fetch()
    for day in ("infinity", "12000-01-01"):
        duckdb.sql(f"SELECT '{day}'::DATE AS until").write_parquet("far.parquet")
        with pytest.raises(sp.DataError, match=r"'until' .* years 1 to 9999"):
            list(from_parquet("far.parquet").rows())
        assert "years 1 to 9999" in from_parquet("far.parquet")._repr_html_()


def test_a_file_that_is_moved_aside_for_a_new_one_is_not_read_again():
    job = sp.read.from_parquet("*.parquet") | sp.write.to_json("out.jsonl")
    pl.DataFrame({"n": [1]}).write_parquet("today.parquet")
    sp.run(job, checkpoint="state")
    os.rename("today.parquet", "before.parquet")
    pl.DataFrame({"n": [2]}).write_parquet("today.parquet")
    sp.run(job, checkpoint="state")
    assert pl.read_ndjson("out.jsonl")["n"].to_list() == [1, 2]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_changed_value_fails_its_pages_checksum(version):
    table = pa.table({"text": ["é" * 900] * 3000, "n": range(3000), "more": [[1, None]] * 3000})
    options = {"compression": None, "row_group_size": 2000, "data_page_size": 500}
    pq.write_table(
        table, "a.parquet", write_page_checksum=True, data_page_version=version, **options
    )
    assert from_parquet("a.parquet").fetch().equals(pl.from_arrow(table))
    saved, value = Path("a.parquet").read_bytes(), (2718).to_bytes(8, "little")
    assert saved.count(value) == 1
    Path("a.parquet").write_bytes(saved.replace(value, bytes(8)))
    with pytest.raises(sp.ConnectorError, match=r"a\.parquet: the page at byte \d+ fails its"):
        from_parquet("a.parquet").fetch()
