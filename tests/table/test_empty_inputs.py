"""An input with no rows still has its columns, wherever the plan knows them."""

from pathlib import Path

import polars as pl
import pytest

import sp
from sp import table
from tests.support import output
from tests.table.support import duck

FULL = pl.DataFrame({"k": [1, 2], "v": ["a", "b"]})
OTHER = pl.DataFrame({"k": [1], "v": ["c"], "w": ["d"]})


def csv(text):
    Path("in.csv").write_text(text)
    return sp.read.from_csv("in.csv")


def read(rows, name="empty"):
    return sp.read.from_iterable(rows, name=name)


EMPTY = {
    "a header": lambda: csv("k,v,w\n"),
    "a filtered file": lambda: csv(OTHER.write_csv()) | sp.filter("k > 1"),
    "polars": lambda: read(OTHER[:0]),
    "pandas": lambda: read(OTHER.to_pandas()[:0]),
    "an output": lambda: (read(OTHER) | table.unique("k"))["duplicates"],
}


@pytest.fixture(params=EMPTY)
def empty(request):
    return EMPTY[request.param]()


def written(pipeline):
    return sp.run(pipeline | sp.write.to_variable("out")).variables["out"]


def test_join(empty):
    got = output(table.join(empty, "k", how="left") | table.select("v", "v_right", "w"), FULL)
    assert got.rows() == [("a", None, None), ("b", None, None)]
    got = written(empty | table.join(read(FULL, "full"), "k", how="right"))
    assert got.columns == ["k", "v", "w", "v_right"]
    assert (
        got.rows() == duck("FROM l RIGHT JOIN r USING (k) ORDER BY k", l=OTHER[:0], r=FULL).rows()
    )


def test_union(empty):
    assert table.union(read(FULL, "full"), empty).fetch().columns == ["k", "v", "w"]
    renamed = read(pl.DataFrame({"a": [1], "b": "x", "c": "y"}), "full")
    got = written(empty | table.union(renamed, by_position=True))
    assert got.to_dicts() == [{"k": 1, "v": "x", "w": "y"}]


def test_sort_and_compare(empty):
    assert written(empty | table.sort("v")).columns == ["k", "v", "w"]
    assert output(table.compare(empty, "k"), FULL).columns[-2:] == ["w_left", "w_right"]


def test_a_wrong_name_is_still_found(empty):
    with pytest.raises(sp.DataError, match="no field 'kk'"):
        output(table.join(empty, "k", right_key="kk"), FULL)


def test_a_crash_anywhere():
    got = sp.testing.check(table.join(read(OTHER[:0]), "k", how="left"), FULL, batch_sizes=[1])
    assert got == [row | {"v_right": None, "w": None} for row in FULL.to_dicts()]
