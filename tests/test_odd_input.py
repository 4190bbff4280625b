"""Input of the kinds that benchmarks/fuzz makes."""

from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

import sp
from sp import units
from sp.storage import keys


@pytest.mark.parametrize(("number", "expected"), [(1e-05, 10_000), (1e16, 10**25)])
def test_a_duration_may_be_a_float_that_prints_with_an_exponent(number, expected):
    assert units.nanoseconds((number, "s")) == expected


REFUSED = {
    "is not a duration": lambda: units.nanoseconds("9" * 5000 + "s"),
    "is not a size": lambda: units.byte_count("1." + "9" * 5000 + "KB"),
    "9 WEEK.* out of range": lambda: sp.filter("t + INTERVAL 9999999999 WEEK > t"),
    "'999.* out of range": lambda: sp.filter("n > " + "9" * 5000),
    "'1e' is no number": lambda: sp.filter("n > 1e"),
    "not UTF-8": lambda: sp.filter("caf\udce9 > 1"),
    "x00.* is not a path": lambda: sp.write.to_csv("a\0.csv"),
    "ud800.* is not a path": lambda: sp.read.from_json("\ud800.json"),
    "outside the years": lambda: keys.encode(datetime(1, 1, 1, tzinfo=timezone(timedelta(0, 1)))),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_the_error_is_ours_and_names_the_cause(cause):
    with pytest.raises(sp.Error, match=cause):
        REFUSED[cause]()


def test_a_damaged_side_file_is_not_published():
    pipeline = sp.read.from_iterable(range(2000), batch_size=2000) | sp.write.to_json("out.jsonl")
    with pytest.raises(sp.testing.Crash), sp.testing.crash_at("decided", 2):
        sp.run(pipeline, checkpoint="state")
    (side,) = Path("state/sp-pending").iterdir()
    side.write_bytes(side.read_bytes().replace(b"1000", b"1001"))
    with pytest.raises(sp.CheckpointError, match="unpublished output fails its checksum"):
        sp.run(pipeline, checkpoint="state")
    assert not Path("out.jsonl").exists()
