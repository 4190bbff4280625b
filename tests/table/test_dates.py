"""`parse_dates`, `format_dates` and `generate`."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest

import sp
from sp.table import format_dates, generate, parse_dates
from tests.table.frames import equals_pandas, outcome

YORK = ZoneInfo("America/New_York")
SECOND = datetime(1970, 1, 1, 0, 0, 1)


@pytest.mark.parametrize(
    "layout",
    ["%d/%m/%y %H", "%a %d %b %Y %I:%M %p", "%Y%m%d%H%M%S%f", "%Y-%j (%H:%M:%S.%f) %%", "%B %Y %H"],
)
def test_equals_python(layout):
    rng = random.Random(layout)
    moments = [datetime(1969, 1, 1) + timedelta(rng.uniform(0, 36_000)) for _ in range(200)]
    moments.append(datetime(1969, 7, 20))
    texts = [moment.strftime(layout) for moment in moments]
    assert outcome(format_dates("v", layout), [None, *moments]) == ([None, *texts], [])
    expected = [datetime.strptime(text, layout) for text in texts]
    assert outcome(parse_dates("v", layout), [None, *texts]) == ([None, *expected], [])


def test_equals_pandas():
    def answer(frame):
        local = pd.to_datetime(frame.time_hour.astype(str), utc=True).dt.tz_convert("Asia/Tokyo")
        return frame.assign(time_hour=local.dt.strftime("%d %b %H:%M %z"))

    step = format_dates("time_hour", "%d %b %R %z", timezone="Asia/Tokyo")
    equals_pandas(parse_dates("time_hour", timezone="UTC") | step, answer)


@pytest.mark.parametrize(
    ("options", "fits", "misfits"),
    [
        (
            {"format": "%d/%m/%Y"},
            {" 1/2/2024": date(2024, 2, 1), "NA": None},
            ["1/2/24", "30/2/2024"],
        ),
        ({"format": "%Y%m%d"}, {20240201: date(2024, 2, 1)}, [1.5]),
        ({"format": "%T.%f"}, {"01:02:03.5": time(1, 2, 3, 500_000)}, ["01:02:03.1234567"]),
        ({"format": "%F %T"}, {"1970-01-01 00:00:01": SECOND}, ["2016-12-31 23:59:60"]),
        ({"format": "%F %T%z"}, {"1970-01-01 01:00:01+01:00": SECOND.replace(tzinfo=UTC)}, ["x"]),
        ({}, {"1970-01-01T00:00:01": SECOND, "1970-01-01": datetime(1970, 1, 1)}, ["01/02/2024"]),
        (
            {"timezone": "America/New_York"},
            {
                "2024-07-01 08:00": datetime(2024, 7, 1, 8, tzinfo=YORK),
                "2024-07-01T12:00Z": datetime(2024, 7, 1, 8, tzinfo=YORK),
                date(2024, 7, 1): datetime(2024, 7, 1, tzinfo=YORK),
            },
            ["2024-03-10 02:30", "2024-11-03 01:30", 1_700_000_000],
        ),
        ({"time_unit": "ms"}, {1000: SECOND, "1000.0": SECOND}, [2**62, "0.0001", float("nan")]),
        ({"time_unit": "s"}, {1.1: SECOND.replace(microsecond=100_000)}, [1.7e12]),
        ({"time_unit": "ns"}, {1704067200 * 10**9: datetime(2024, 1, 1)}, [2**63]),
    ],
)
def test_a_time_is_read_exactly_or_its_row_fails_alone(options, fits, misfits):
    passed, reasons = outcome(parse_dates("v", **options), [*fits, *misfits])
    assert (passed, len(reasons)) == (list(fits.values()), len(misfits))


def generated(*arguments, **options):
    reader = generate("v", *arguments, batch_size=4, **options)
    table = sp.run(reader | sp.write.to_variable("t")).variables["t"]
    assert table.schema == reader.output_schema([], None)
    return table["v"].to_list()


@pytest.mark.parametrize(
    "given", [(0, 9), (9, -4, -3), (3, 3), (5, 0), (0, 8), (-(2**62), 2**62, 2**61)]
)
def test_generated_integers_equal_range(given):
    assert generated(*given) == list(range(*given))


def test_generated_fractions_do_not_drift():
    assert generated(0, 1, 0.1, inclusive=True) == [n / 10 for n in range(11)]
    assert generated(0, 4, 1 / 3) == [n / 3 for n in range(12)]
    assert generated(Decimal(1), 0, Decimal("-0.4")) == list(map(Decimal, ["1", "0.6", "0.2"]))


@pytest.mark.parametrize(
    ("start", "stop", "step", "freq"),
    [
        (datetime(2024, 2, 27), datetime(2024, 3, 2), "7h", "7h"),
        (datetime(2024, 3, 8, tzinfo=YORK), datetime(2024, 3, 14, tzinfo=YORK), "1d", "D"),
        (datetime(2024, 11, 3, tzinfo=YORK), datetime(2024, 11, 3, 4, tzinfo=YORK), "1h", "h"),
        (datetime(2023, 1, 1), datetime(2025, 1, 1), "3mo", "3MS"),
    ],
)
def test_generated_times_equal_pandas(start, stop, step, freq):
    for inclusive, ends in [(True, "both"), (False, "left")]:
        expected = pd.date_range(start, stop, freq=freq, inclusive=ends)
        got = generated(start, stop, step, inclusive=inclusive)
        assert [each.isoformat() for each in got] == [each.isoformat() for each in expected]


def test_a_continued_run_generates_only_new_rows():
    def days(start, stop):
        run = sp.run(generate("v", start, stop) | sp.write.to_variable("t"), checkpoint="state")
        return run.variables["t"]["v"].cast(pl.String).to_list()

    assert days("2024-02-28", "2024-03-01") == ["2024-02-28", "2024-02-29"]
    assert days("2024-02-28", "2024-03-02") == ["2024-03-01"]
    with pytest.raises(sp.StateError, match="first values"):
        days("2024-02-27", "2024-03-09")
