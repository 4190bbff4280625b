"""Parquet in a store."""

import io
import random

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import sp
from sp.operators.files.remote import object_file
from sp.read import from_parquet
from tests.stores.reading import fetched, output, reader  # noqa: F401


def parquet(table, **options):
    pl.DataFrame(table).write_parquet(saved := io.BytesIO(), **options)
    return saved.getvalue()


def test_a_folder_is_read_as_on_a_disk(remote):
    for name, data in {
        "year=2030/a.parquet": parquet({"n": [1, 2]}),
        "year=2031/000000_0": parquet({"n": [3.5], "more": ["x"]}),
        "year=2031/unnamed": parquet({"n": [4]}),
        "year=2031/a.parquet.tmp": b"PAR1",
        "_SUCCESS": b"",
        "_temporary/a.parquet": parquet({"n": [9]}),
        "notes.txt": b"nothing",
    }.items():
        remote.put(f"sales/{name}", data)
    rows = [(1, None, 2030), (2, None, 2030), (3.5, "x", 2031), (4, None, 2031)]
    assert output(reader(from_parquet, remote, "sales"), checkpoint="ck").rows() == rows
    assert output(reader(from_parquet, remote, "sales/*=2030")).rows() == [(1, 2030), (2, 2030)]
    remote.put("sales/year=2030/a.parquet", parquet({"n": [5, 6, 7]}))
    assert output(reader(from_parquet, remote, "sales"), checkpoint="ck")["n"].to_list() == [
        5,
        6,
        7,
    ]


def test_a_changed_value_fails_its_pages_checksum(folder_on):
    folder, saved = folder_on("s3"), io.BytesIO()
    table = pl.DataFrame({"n": range(3000)}).to_arrow()
    pq.write_table(table, saved, compression=None, write_page_checksum=True)
    folder.put("a.parquet", saved.getvalue())
    assert len(output(reader(from_parquet, folder, "a.parquet"))) == 3000
    folder.put("a.parquet", saved.getvalue().replace((2718).to_bytes(8, "little"), bytes(8)))
    with pytest.raises(sp.ConnectorError, match="fails its checksum"):
        output(reader(from_parquet, folder, "a.parquet"))


@pytest.mark.parametrize("pattern", ["t", "t/part-*.parquet", ""])
def test_a_delta_table_is_refused(folder_on, pattern):
    folder = folder_on("gs")
    folder.put("t/part-0.parquet", parquet({"n": [1]}))
    folder.put("t/_delta_log/0.json", b"{}")
    with pytest.raises(sp.ConnectorError, match=r"Delta table gs://\S+/t also"):
        output(reader(from_parquet, folder, pattern))


def test_only_the_wanted_columns_and_folders_are_fetched(remote, fetched):  # noqa: F811
    rng = random.Random(1)
    table = {"blob": [rng.randbytes(2000) for _ in range(1000)], "n": range(1000)}
    for year in (2030, 2031):
        remote.put(f"year={year}/a.parquet", data := parquet(table, row_group_size=250))
    query = reader(from_parquet, remote, "") | sp.filter("year = 2031") | sp.table.select("n")
    assert output(query, checkpoint="ck")["n"].to_list() == list(range(1000))
    assert sum(size for _, size in fetched) < len(data) / 4


@pytest.mark.parametrize("writer", ["polars", "pyarrow", "duckdb"])
def test_any_columns_of_any_rows_come_whole(folder_on, monkeypatch, writer):
    """Nothing next to them is fetched here, so Polars would meet zeros if it read more."""
    monkeypatch.setattr("sp.operators.parquet.excerpt._GAP", 0)
    monkeypatch.setattr("sp.operators.parquet.rows._ROWS", 400)
    rows = range(5000)
    table = pl.DataFrame(
        {
            "nested": [{"a": n, "b": [str(n), None]} for n in rows],
            "word": [["x", "y", None][n % 3] for n in rows],
            "list": [[n] * (n % 3) for n in rows],
            "n": rows,
        }
    )
    if writer == "polars":
        table.write_parquet("a.parquet", row_group_size=900)
    elif writer == "pyarrow":
        pq.write_table(table.to_arrow(), "a.parquet", row_group_size=900, write_page_index=True)
    else:
        duckdb.sql("copy (from \"table\") to 'a.parquet' (row_group_size 2048)")
    folder = folder_on("sftp")
    with open("a.parquet", "rb") as file:
        folder.put("a.parquet", file.read())
    source = reader(from_parquet, folder, "a.parquet")
    assert output(source).equals(table)
    for names in (["word"], ["nested", "n"]):
        assert output(source | sp.table.select(*names)).equals(table[names])


def test_versions_are_never_mixed(remote, monkeypatch):
    monkeypatch.setattr(object_file, "SMALL", 0)
    monkeypatch.setattr("sp.operators.parquet.rows._ROWS", 10)
    rng = random.Random(1)
    blobs = [rng.randbytes(1000) for _ in range(200)]
    old, new = (parquet({"n": range(n, n + 200), "b": blobs}, row_group_size=40) for n in (0, 200))
    remote.put("a.parquet", old)
    remote.age("a.parquet")
    seen = []

    def replace_once(table):
        if not seen:
            remote.put("a.parquet", new)
        seen.extend(table["n"])

    with pytest.raises(sp.ConnectorError, match="was replaced during the run"):
        output(reader(from_parquet, remote, "a.parquet") | sp.map(replace_once))
    assert seen == list(range(40))
