"""Whole jobs on real data, against DuckDB."""

import runpy
import sys
from collections import Counter
from pathlib import Path

import pytest

import sp
from tests.flights import EXAMPLES, FLIGHTS, WEATHER, ask, assert_totals, kill_midway_and_finish
from tests.time.support import assert_same


def test_totals_for_each_aircraft_through_a_kill():
    source = f"sp.read.from_csv({FLIGHTS!r}, batch_size=4000)"
    kill_midway_and_finish(source, 'sp.write.to_json("out")', Path("out").exists)
    assert_totals(Path("out").read_text().splitlines())


@pytest.fixture
def example(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["delays.py", FLIGHTS, WEATHER])
    return runpy.run_path(EXAMPLES / "delays.py")


def test_the_delays_example(example):
    days = example["run"].variables["days"].to_dicts()
    got = [
        (d["origin"], d["window_start"].date(), d["flights"], d["delay"], d["worst"]) for d in days
    ]
    by_day = """SELECT origin, time_hour::DATE, count(*), avg(dep_delay), max(dep_delay)
                FROM flights GROUP BY ALL"""
    assert_same(got, ask(by_day))
    joined = "FROM flights f ASOF LEFT JOIN weather w USING (origin, time_hour)"
    by_fog = f"SELECT visib < 1, count(*), avg(dep_delay) {joined} GROUP BY ALL"
    assert_same(example["run"].variables["fog"].rows(), ask(by_fog))

    each = example["flights"] | example["with_weather"] | sp.write.to_variable("each")
    got = sp.run(each).variables["each"].select("month", "day", "carrier", "flight", "visib").rows()
    expected = ask(f"SELECT f.month, f.day, carrier, flight, visib {joined}")
    assert Counter(got) == Counter(expected)
