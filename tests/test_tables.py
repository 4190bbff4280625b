"""The one conversion to tables loses nothing."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sp
from sp.tables import concat, rows, to_table

COLUMNS = [
    [1] * 200 + [1.5],
    [2**63, 1],
    [-1, 2**100],
    [None, None],
    [True, None],
    ["00501", ""],
    [b"\xff", None],
    [Decimal("1.5"), Decimal("0.001"), 3],
    [date(2020, 1, 1), None],
    [time(1, 2, 3, 4)],
    [timedelta(microseconds=1)],
    [datetime(2020, 1, 1, 0, 0, 0, 1)],
    [datetime(2020, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")), datetime(2020, 1, 1, tzinfo=UTC)],
    [[1], [], None, [None, 2.5]],
    [[[1]], [[], None], []],
    [[], []],
    [{"x": 1, "y": None}, None, {"x": 1.5, "y": [{"z": "late"}]}],
]


@pytest.mark.parametrize("values", COLUMNS, ids=lambda values: repr(values[-2:]))
def test_records_come_back_equal(values):
    records = [{"v": value} for value in values]
    assert rows(to_table(records)) == records
    assert rows(concat([to_table([record]) for record in records])) == records


@pytest.mark.parametrize(
    "values",
    [
        [1, "a"],
        [1, True],
        [2**53 + 1, 0.5],
        [10**50],
        [Decimal("NaN")],
        [Decimal("0.1"), 0.1],
        [date(2020, 1, 1), datetime(2020, 1, 1, 1)],
        [datetime(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC)],
        [[1], ["a"]],
        [np.datetime64(1, "ps")],
        [object],
    ],
    ids=repr,
)
def test_what_would_change_is_refused_by_name(values):
    with pytest.raises(sp.DataError, match="the field 'v"):
        to_table([{"v": value} for value in values])


@dataclass
class Late:
    b: str


def test_a_field_first_seen_late_is_kept():
    table = to_table([{"a": np.int64(1)}] * 200 + [Late("007")])
    assert table.row(-1, named=True) == {"a": None, "b": "007"}
    assert to_table(range(2)).to_dicts() == [{"value": 0}, {"value": 1}]


def test_pandas_and_arrow():
    frame = pd.DataFrame({"k": ["a", None], "n": [1.5, np.nan], "o": [Decimal(1), 2]})
    expected = [{"k": "a", "n": 1.5, "o": 1}, {"k": None, "n": None, "o": 2}]
    for table in (frame, frame.set_index("k"), pa.Table.from_pylist(rows(to_table(frame)))):
        assert rows(table) == rows(to_table(table)) == expected
    with pytest.raises(sp.DataError, match="more than one column named 'k'"):
        rows(frame.rename(columns={"n": "k"}))


def test_nanoseconds_are_not_rounded_away():
    times = pl.DataFrame({"t": [1000, 1001]}).cast(pl.Datetime("ns"))
    assert rows(times[:1]) == [{"t": datetime(1970, 1, 1, 0, 0, 0, 1)}]
    assert rows(times)[1] == {"t": sp.FineTime(datetime(1970, 1, 1, 0, 0, 0, 1), 1)}


def test_structs_make_the_table_that_their_dicts_do():
    one, other = msgspec.defstruct("One", ["a", "b"]), msgspec.defstruct("Other", ["b", "c"])
    alike = [one(1, {"x": None}), one(2.5, {"x": datetime(2020, 1, 1)})]
    for records in (alike, [*alike, other(None, "c")]):
        assert to_table(records).equals(to_table(list(map(msgspec.structs.asdict, records))))
    assert to_table([*alike, other(None, "c")]).columns == ["a", "b", "c"]
    with pytest.raises(sp.DataError, match="'a'"):
        to_table([one(1, 1), one("1", 1)])
