"""A step that cannot keep a row has done a part of its batch, which no dead letter could undo."""

from pathlib import Path

import pytest

import sp

TIME = {"time_unit": "s", "lateness": "5s", "key": "k", "name": "it"}


def quotes():
    return sp.read.from_iterable([{"t": 1, "k": 1}], name="quotes")


def keep_row(op, md, row):
    return row


STEPS = {
    "interval": lambda **more: sp.join.interval(quotes(), "t", "5s", **more),
    "asof": lambda **more: sp.join.asof(quotes(), "t", **more),
    "tumbling": lambda **more: sp.window.tumbling("5s", "t", **more),
    "tumbling parts": lambda **more: sp.window.tumbling("5s", "t", count_trigger=2, **more),
    "session parts": lambda **more: sp.window.session("5s", "t", count_trigger=2, **more),
    "rolling": lambda **more: sp.rolling("5s", agg={"n": "count(*)"}, time_column="t", **more),
    "process": lambda **more: sp.process(keep_row, keep_row, time_column="t", **more),
}


@pytest.mark.parametrize("kind", STEPS)
def test_the_run_stops_and_with_pickle_the_next_start_gives_each_row_once(kind):
    def run(**more):
        rows = sp.read.from_iterable([{"t": t, "k": 1} for t in range(1, 7)], batch_size=3)
        odd = sp.each(lambda row: row | {"odd": object() if row["t"] == 2 else None})
        times = sp.each(lambda row: row["t"]) | sp.write.to_json("out")
        pipeline = rows | odd | STEPS[kind](**TIME, **more) | times
        return sp.run(pipeline, checkpoint="state", on_error="dead_letter")

    with pytest.raises(sp.StateError, match=r"'it'.*object.*pickle=True"):
        run()
    assert not run(pickle=True).dead_letters
    assert Path("out").read_text().split() == list("123456")
