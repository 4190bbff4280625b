"""Looking up a key of a step that has no `state=`."""

import pytest

import sp
from tests.cluster.threads import ThreadCrew
from tests.console.support import api

ROWS = [
    {"user": "ada", "t": 1, "n": 2},
    {"user": "adam", "t": 2, "n": 30},
    {"user": "ada", "t": 12, "n": 5},
    {"user": "ada", "t": 13, "n": 4},
]
CITIES = [{"user": "ada", "t": 0, "city": "Oslo"}, {"user": "bo", "t": 5, "city": "Rome"}]
BY_USER = {"key": "user", "name": "it"}
TIMED = {"time_unit": "s", "idle": None, **BY_USER}
AGG = {"rows": "count(*)", "total": "sum(n)", "middle": "median(n)", "latest": "last(n)"}


def at(seconds):
    return f"1970-01-01 00:00:{seconds:02}+00:00"


def totals(rows, total, latest):
    return {"rows held": rows, "count(*)": rows, "sum(n)": total, "last(n)": latest}


def right():
    return sp.read.from_callback("cities")


CASES = {
    "tumbling": (
        lambda: sp.window.tumbling("10s", "t", agg=AGG, lateness="20s", **TIMED),
        {
            "Open windows": [
                {"window ends": at(10), **totals(1, 2, 2)},
                {"window ends": at(20), **totals(2, 9, 4)},
            ]
        },
    ),
    "sliding": (
        lambda: sp.window.sliding("10s", "20s", "t", **TIMED),
        {
            "Open windows": [{"window ends": at(20), "last window ends": at(30), "rows held": 2}],
            "Carried on from windows that have closed": [{"rows held": 1}],
        },
    ),
    "session": (
        lambda: sp.window.session("5s", "t", agg=AGG, **TIMED),
        {"Open sessions": [{"starts": at(12), "ends": at(18), **totals(2, 9, 4)}]},
    ),
    "session in parts": (
        lambda: sp.window.session("20s", "t", count_trigger=9, **TIMED),
        {"Open sessions": [{"starts": at(1), "ends": at(33), "rows held": 3}]},
    ),
    "count": (
        lambda: sp.window.count(10, **BY_USER),
        {"Open windows": [{"window ends": 10, "rows held": 3}]},
    ),
    "global": (
        lambda: sp.window.global_window(lambda rows: [], **BY_USER),
        {"Open windows": [{"rows held": 3}]},
    ),
    "dedupe": (lambda: sp.dedupe(**BY_USER), {"Passed": [{"has passed": True}]}),
    "dedupe in time": (
        lambda: sp.dedupe(within="10s", time_column="t", **TIMED),
        {"Passed": [{"passed at": at(1)}, {"passed at": at(12)}]},
    ),
    "lookup": (
        lambda: sp.join.lookup(right(), **BY_USER),
        {"The table's row": [{"user": "ada", "t": 0, "city": "Oslo"}]},
    ),
    "asof": (
        lambda: sp.join.asof(right(), "t", **TIMED),
        {"The latest right row": [{"event time": at(0), "user": "ada", "t": 0, "city": "Oslo"}]},
    ),
    "interval": (
        lambda: sp.join.interval(right(), "t", "30s", **TIMED),
        {
            "Left rows": [{"event time": at(r["t"]), **r} for r in ROWS if r["user"] == "ada"],
            "Right rows": [{"event time": at(0), "user": "ada", "t": 0, "city": "Oslo"}],
        },
    ),
}


def holding(step, **options):
    pipeline = sp.read.from_callback("rows") | step | sp.write.to_variable("out")
    run = sp.run(pipeline, **{"checkpoint": "state", **options})
    if "cities" in run.callbacks:
        sp.publish("cities", CITIES)
    sp.publish("rows", ROWS)
    run.checkpoint()
    return run


def tables(answer):
    return {
        part["title"]: [{column: text for column, _, text in row} for row in part["rows"]]
        for part in answer["parts"]
    }


def as_texts(expected):
    return {
        title: [{column: str(value) for column, value in row.items()} for row in rows]
        for title, rows in expected.items()
    }


@pytest.mark.parametrize(
    ("case", "workers"), [*((case, 0) for case in CASES), ("tumbling", 2), ("dedupe", 2)]
)
def test_a_key_shows_what_is_held_for_it(web, monkeypatch, case, workers):
    monkeypatch.setattr("sp.runs.workers.hire", ThreadCrew)
    step, expected = CASES[case]
    with holding(step(), workers=workers):
        answer = api(web, "state", node="it", key="ada")
        assert tables(answer) == as_texts(expected)
        assert "ada" in answer["keys"]
        assert api(web, "state", node="it", key="ad")["parts"] == []


def test_a_window_with_no_key_needs_none(web):
    with holding(sp.window.count(10, name="it")):
        expected = {"Open windows": [{"window ends": 10, "rows held": 4}]}
        assert tables(api(web, "state", node="it")) == as_texts(expected)


def test_nor_does_a_session(web):
    with holding(sp.window.session("20s", "t", time_unit="s", idle=None, name="it")):
        expected = {"Open sessions": [{"starts": at(1), "ends": at(33), "rows held": 4}]}
        assert tables(api(web, "state", node="it")) == as_texts(expected)


def test_any_other_step_shows_its_scopes_as_they_are_stored(web):
    with holding(sp.silence("1h", **BY_USER)):
        (row,) = tables(api(web, "state", node="it", key="ada"))["last"]
        assert row["value"].endswith(", False)")


def test_a_run_with_no_folder_says_why_it_cannot(web):
    with holding(sp.dedupe(**BY_USER), checkpoint=False):
        answer = web.get("/console/api/state?node=it&key=ada")
    assert answer.status_code == 404 and "read from a checkpoint" in answer.text
