"""Windows' options, times and outputs."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import uuid4
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sp
from sp.read import from_iterable
from sp.write import to_variable
from tests.support import output, served
from tests.time.support import assert_nothing_left, counts, events, rows, seen

N = {"n": "count(*)"}
NEW_YORK = ZoneInfo("America/New_York")
NOON = datetime(2024, 1, 2, 12, tzinfo=UTC)
described = sp.map(
    lambda md, data: (
        md.get("window"),
        [row["t"] for row in data],
        *(["partial"] * ("partial" in md)),
    ),
    params=["metadata", "data"],
)


def tumbling(**options):
    return sp.window.tumbling("10s", "t", time_unit="s", **options)


@pytest.mark.parametrize(
    ("time", "unit", "start"),
    [
        (NOON + timedelta(seconds=7), None, NOON),
        (datetime(2024, 1, 2, 12, 0, 7), None, NOON.replace(tzinfo=None)),
        ("2024-01-02T07:00:07-05:00", None, NOON),
        ("2024-01-02 12:00:07.123456789Z", None, NOON),
        (date(2024, 1, 2), None, datetime(2024, 1, 2)),
        (pd.Timestamp("2024-01-02 12:00:09.999999999Z"), None, NOON),
        (np.datetime64("2024-01-02T12:00:09.999999999"), None, NOON.replace(tzinfo=None)),
        (17_500, "ms", 10_000),
        (-1, "s", -10),
        (np.int32(17), "s", 10),
        (17.5, "s", 10.0),
        (Decimal("17.5"), "s", 10.0),
    ],
    ids=repr,
)
def test_bounds_are_numbers_for_numbers_and_else_datetimes(time, unit, start):
    window = sp.window.tumbling("10s", "t", time_unit=unit)
    starts = output(
        window | sp.map(lambda md: md["window"], params="metadata"), [{"t": time}] * 2, 1
    )
    assert repr(starts) == repr([start])
    table = output(sp.window.tumbling("10s", "t", time_unit=unit, agg=N), [{"t": time}] * 2, 1)
    assert (table["window_start"].item(), table["n"].item()) == (start, 2)


def test_a_float_on_a_boundary_is_in_the_window_that_starts_there():
    window = sp.window.tumbling("100ms", "t", time_unit="s", agg=N)
    assert output(window, [{"t": 1700000000.1}])["window_start"].item() == 1700000000.1


def test_a_number_without_a_unit_is_refused():
    with pytest.raises(sp.DataError, match='time_unit="ms"'):
        served(sp.window.tumbling("10s", "t")).publish("in", {"t": 5})


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"T": 1}, "the time is missing: there is no field 't'; did you mean 'T'?"),
        ({"t": None}, "the time is null"),
        ({"t": float("nan")}, "the time is null"),
        ({"t": "soon"}, "'soon' is not ISO 8601"),
        ({"t": "17000000"}, "is not ISO 8601"),
        ({"t": True}, "True is not a time"),
        ({"t": 1_700_000_000_000}, "is time_unit= right?"),
        (None, "the time is missing"),
    ],
    ids=repr,
)
def test_a_row_without_a_time_is_rejected_with_its_reason(record, reason):
    windows = from_iterable([{"t": 1}, record, {"t": 2}]) | tumbling(agg=N)
    run = sp.run(windows | to_variable("out"), windows["rejected"] | to_variable("bad"))
    (letter,) = run.variables["bad"]
    assert (letter.data, letter.position["offset"]) == (record, 1)
    assert reason in letter.reason
    assert run.variables["out"]["n"].item() == 2
    with pytest.raises(sp.DataError, match="at offset 1"):
        sp.run(windows | to_variable("out"))


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_row_that_cannot_be_aggregated_is_rejected_alone(batch_size):
    records = [{"t": 1, "v": v, "note": "kept"} for v in (1, "two", 3.5, None)]
    pipeline = from_iterable(records, batch_size=batch_size) | tumbling(
        agg={"s": "sum(v)"}, name="w"
    )
    run = sp.run(pipeline | to_variable("out"), on_error="dead_letter")
    assert run.variables["out"]["s"].item() == 4.5
    assert [(d.data, d.position["offset"]) for d in run.dead_letters] == [(records[1], 1)]
    assert (run.report["w"].processed, run.report["w"].held) == (3, 0)


@pytest.mark.parametrize("batch_size", [1, 1000])
@pytest.mark.parametrize(
    ("expression", "values", "expected"),
    [
        ("sum(v)", [2**63 - 1, 2**63 - 1], 2**64 - 2),
        ("sum(v)", [Decimal("0.1"), Decimal("0.25")], Decimal("0.35")),
        ("sum(v)", [None, None], None),
        ("sum(v)", [0.0, None], 0.0),
        ("sum(v)", [True, True, False], 2),
        ("avg(v)", [timedelta(1), None, timedelta(2)], timedelta(1.5)),
        ("max(v)", [float("nan"), 1.0, None], 1.0),
        ("max(v)", ["a", "b"], "b"),
        ("min(v)", [NOON, NOON + timedelta(1)], NOON),
        ("first(v)", [None, 1], None),
        ("last(v)", [[1], [2, 3]], [2, 3]),
        ("count(DISTINCT v)", [float("nan"), float("nan"), 1.0, 1, None], 2),
        ("mode(v)", ["b", "a", "b"], "b"),
        ("stddev(v)", [1e9 + 1, 1e9 + 2, 1e9 + 3], 1.0),
        ("count(*) / (window_end - window_start)", [1, 2], 0.2),
    ],
    ids=repr,
)
def test_aggregates_keep_their_values_exact(expression, values, expected, batch_size):
    window, records = tumbling(agg={"r": expression}), [{"t": 0, "v": value} for value in values]
    table = output(window, records, batch_size, checkpoint="state", checkpoint_interval="0s")
    assert repr(table["r"].to_list()).replace(
        "zoneinfo.ZoneInfo(key='UTC')", "datetime.timezone.utc"
    ) == repr([expected])


def test_nanoseconds_survive():
    times = pl.Series("t", [1, 5, 10**9 + 7]).cast(pl.Datetime("ns"))
    window = sp.window.session("1s", "t", agg={"last": "last(t)", "length": "max(t) - min(t)"})
    table = output(window, times.to_frame(), 1, checkpoint="state", checkpoint_interval="0s")
    assert table.cast(pl.Int64).rows() == [
        (1, 10**9 + 5, 5, 4),
        (10**9 + 7, 2 * 10**9 + 7, 10**9 + 7, 0),
    ]


@pytest.mark.parametrize(
    ("key", "columns"),
    [
        (["k", "t"], {"k": "a", "t": 1}),
        (lambda row: row["k"].upper(), {"key": "A"}),
        (lambda row: (row["k"], 7), {"key_0": "a", "key_1": 7}),
        (lambda _: Decimal("1.10"), {"key": Decimal("1.10")}),
    ],
)
def test_the_key_comes_first_in_the_output(key, columns):
    expected = {**columns, "window_start": 0, "window_end": 10, "n": 1}
    assert repr(rows(output(tumbling(key=key, agg=N), events("a@1")))) == repr([expected])


def test_keys_of_mixed_types_are_all_emitted_and_one_without_a_column_type_fails_early():
    records = [{"t": 1, "k": key} for key in (1, "a", None)]
    assert [row["k"] for row in rows(output(counts(), records))] == [1, "a", None]
    with pytest.raises(sp.DataError, match="no column type holds UUID"):
        served(counts()).publish("in", {"t": 1, "k": uuid4()})


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame, list])
def test_a_window_of_rows_keeps_their_form_and_order(make):
    marks = events("a@3", "b@1", "a@2")
    for sort, times in [(False, [3, 1, 2]), (True, [1, 2, 3])]:
        ((window,),) = output(tumbling(sort=sort) | sp.map(lambda data: (data,)), make(marks), 2)
        assert isinstance(window, list if make is list else pl.DataFrame)
        assert [row["t"] for row in rows(window)] == times


@pytest.mark.parametrize(
    ("period", "day", "hours"),
    [
        ("1d", "2024-03-10", [23]),
        ("1d", "2024-11-03", [25]),
        ("6h", "2024-03-10", [5, 6, 6, 6]),
        ("6h", "2024-11-03", [7, 6, 6, 6]),
        ("1h", "2024-03-10", [1] * 23),
        ("1h", "2024-11-03", [1] * 25),
    ],
)
@pytest.mark.parametrize("agg", [N, None], ids=["agg", "rows"])
def test_local_days_follow_daylight_saving(period, day, hours, agg):
    midnight = datetime.fromisoformat(day).replace(tzinfo=NEW_YORK)
    records = [{"t": midnight.astimezone(UTC) + timedelta(hours=n)} for n in range(sum(hours))]
    window = sp.window.tumbling(period, "t", timezone="America/New_York", agg=agg)
    if agg is None:
        assert output(window | sp.map(len), records) == hours
        return
    table = output(window, records)
    assert table["n"].to_list() == hours
    assert (table["window_start"][0], table["window_end"][-1]) == (
        midnight,
        midnight + timedelta(1),
    )


def test_local_windows_slide_and_take_naive_times_as_local():
    window = sp.window.sliding("1d", "2d", "t", timezone="Asia/Kathmandu", agg=N)
    table = output(window, [{"t": "2024-01-01T23:59"}, {"t": "2024-01-01T18:15Z"}])
    assert [(str(start), n) for start, _, n in table.rows()] == [
        ("2023-12-31 00:00:00+05:45", 1),
        ("2024-01-01 00:00:00+05:45", 2),
        ("2024-01-02 00:00:00+05:45", 1),
    ]


def test_empty_windows_come_on_request():
    window = tumbling(agg={"n": "count(*)", "s": "sum(t)"}, skip_empty_windows=False)
    table = output(window, events("a@1", "a@35"))
    assert table.rows() == [(0, 10, 1, 1), (10, 20, 0, None), (20, 30, 0, None), (30, 40, 1, 35)]


def test_count_trigger_emits_parts_that_reduce_puts_together():
    window, marks = tumbling(count_trigger=2), events("a@1", "a@2", "a@3", "a@11", "a@12")
    expected = [(0, [1, 2], "partial"), (10, [11, 12], "partial"), (0, [3]), (10, [])]
    assert output(window | described, marks) == expected
    assert output(window | sp.reduce(lambda md, data, n: n + len(data), 0), marks, 1) == [3, 2]


def test_passthrough_sends_late_rows_on():
    steps = tumbling(passthrough=True, lateness="0s") | described
    assert output(steps, events("a@1", "a@25", "a@2"), 1) == [(0, [1]), (None, [2]), (20, [25])]


@pytest.mark.parametrize("make", [list, np.array, pl.Series])
def test_a_time_assigner_gives_the_times_of_a_batch(make):
    window = sp.window.tumbling(
        "10s",
        time_assigner=lambda md, data: make([row["t"] * 5 + md["offset"] for row in data]),
        params=["metadata", "data"],
        time_unit="s",
    )
    assert output(window | described, events("a@1", "a@2")) == [(0, [1]), (10, [2])]


def test_a_timer_window_goes_by_the_clock(clock):
    run = served(sp.window.timer("5s", count_trigger=3, skip_empty_windows=False) | sp.map(tuple))
    for number in (1, 2, 3):
        run.publish("in", number)
    assert run.variables["out"] == [(1, 2, 3)]
    clock.advance("10s")
    run.publish("in", [4, 5])
    assert run.variables["out"] == [(1, 2, 3), (), ()]
    clock.advance("5s")
    assert run.variables["out"][3:] == [(4, 5)]


def test_a_timer_window_is_the_same_after_a_kill(clock):
    def start():
        return served(sp.window.timer("5s", agg=N), checkpoint="state", checkpoint_interval="1h")

    run = start()
    run.publish("in", [1, 2])
    sp.testing.kill(run)
    clock.advance("1m")
    run = start()
    run.publish("in", 3)
    run.finish()
    assert [(start.minute, n) for start, _, n in run.variables["out"].rows()] == [(0, 2), (1, 1)]
    assert_nothing_left(run, 0)


def test_a_count_window_holds_what_is_left():
    run = served(sp.window.count(10, name="w") | sp.map(len))
    run.publish("in", range(25))
    assert (run.variables["out"], run.report["w"].held) == ([10, 10], 5)
    run.publish("in", range(6))
    sp.teardown()
    assert run.variables["out"] == [10, 10, 10, 1]


def test_a_trigger_may_see_all_waiting_rows():
    def at_ten(op, md, buffered, offset, data):
        assert buffered[offset:] == data
        return [len(buffered) - 1] if sum(buffered) > 10 else []

    params = ["operator", "metadata", "buffered", "offset", "data"]
    steps = sp.window.global_window(at_ten, params=params) | sp.map(tuple)
    assert output(steps, [4, 5, 6, 3, 2], 1) == [(4, 5), (6, 3), (2,)]


@pytest.mark.parametrize(
    ("window", "early"),
    [
        (counts(emit="1s"), [("a", 0, 2), ("b", 0, 1), ("a", 0, 3)]),
        (
            sp.window.sliding(
                "2s", "10s", "t", time_unit="s", key="k", agg=N, emit="1s", lateness="9s"
            ),
            [("a", -6, 2), ("b", -6, 1), ("a", -4, 3)],
        ),
        (
            sp.window.session("10s", "t", time_unit="s", key="k", agg=N, emit="1s"),
            [("a", 1, 2), ("b", 3, 1), ("a", 1, 3)],
        ),
        (sp.window.count(9, key="k", agg=N, emit="1s"), [("a", 0, 2), ("b", 0, 1), ("a", 0, 3)]),
    ],
    ids=["tumbling", "sliding", "session", "count"],
)
def test_emit_gives_early_results_of_what_changed(clock, window, early):
    run = served(window, checkpoint="state")
    run.publish("in", events("a@1", "a@2", "b@3"))
    assert seen(run) == []
    clock.advance("2s")
    run.publish("in", events("a@4"))
    clock.advance("2s")
    assert seen(run) == early
    run.finish()
    final = run.variables["out"]["final"].to_list()
    assert final.index(True) == final.count(False) == len(early)
    assert_nothing_left(run, 0)


def test_emit_zero_answers_each_publish():
    sp.run(sp.read.from_callback("in") | counts(emit="0s") | sp.write.to_caller())
    assert [sp.publish("in", event)["n"].item() for event in events("a@1", "a@2")] == [1, 2]


def test_a_published_record_costs_no_call_into_polars(clock, monkeypatch):
    run = served(counts())
    with monkeypatch.context() as patch:
        patch.setattr(pl.Series, "__init__", None)
        for _ in range(100):
            run.publish("in", {"k": "a", "t": 1})
    run.finish()
    assert seen(run) == [("a", 0, 100)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sp.window.tumbling("0s", "t"), "more than nothing"),
        (lambda: sp.window.tumbling("1s"), "one of time_column and time_assigner"),
        (lambda: tumbling(latenes="1s"), "did you mean 'lateness'"),
        (lambda: tumbling(timezone="Mars"), "is not a zone"),
        (lambda: sp.window.tumbling("7h", "t", timezone="UTC"), "divide a day"),
        (lambda: tumbling(agg={"p": "price"}), "'price' must be inside an aggregate"),
        (lambda: tumbling(agg={"p": "sum(max(p))"}), "max is an aggregate"),
        (lambda: tumbling(agg={"p": "quantile(p, 50)"}), "constant from 0 to 1"),
        (lambda: tumbling(agg={"k": "count(*)"}, key="k"), "two columns named 'k'"),
        (lambda: tumbling(agg=N, sort=True), "cannot go with agg="),
        (lambda: tumbling(emit="1s"), "emit= is for agg="),
        (lambda: tumbling(key="k", skip_empty_windows=False), "cannot go with a key"),
        (lambda: sp.window.count(0), "from 1 up"),
    ],
)
def test_mistakes_are_refused_at_once(make, message):
    with pytest.raises(sp.PipelineError, match=message):
        make()


@pytest.mark.parametrize("expression", ["median(v)", "sum(v)"])
@pytest.mark.parametrize("bad", ["n/a", timedelta(1), NOON], ids=type)
def test_a_value_of_another_kind_costs_only_its_own_row(expression, bad):
    records = [{"t": 1, "v": value} for value in (1.5, bad, 0)]
    table = output(tumbling(agg={"r": expression}), records, 1, on_error="dead_letter")
    assert table["r"].item() == {"median(v)": 0.75, "sum(v)": 1.5}[expression]


def test_a_long_decimal_sum_is_exact_across_commits():
    records = [{"t": 1, "v": Decimal("12345678901.123456789012345678")}] * 3
    (row,) = sp.testing.check(tumbling(agg={"r": "sum(v)"}), records, batch_sizes=(1,))
    assert row["r"] == Decimal("37037036703.370370367037037034")


def test_the_parts_of_a_sliding_window_are_in_the_order_of_arrival():
    window = sp.window.sliding("5s", "10s", "t", time_unit="s", count_trigger=2)
    parts = output(window | described, events("a@1", "a@6", "a@2", "a@7"))
    assert [times for start, times, *_ in parts if start == 0] == [[1, 6], [2, 7], []]


def test_sessions_that_end_together_come_in_one_order():
    window = sp.window.session("5s", "t", time_unit="s", key="k", lateness="0s", agg=N)
    assert len(sp.testing.check(window, events("b@1", "a@1", "c@1", "b@9"))) == 4


def test_iso_text_keeps_its_nanoseconds():
    table = output(sp.window.session("1s", "t", agg=N), [{"t": "1970-01-01T00:00:00.12345678"}])
    assert table["window_start"].cast(pl.Int64).item() == 123_456_780


@pytest.mark.parametrize(
    "between",
    [
        sp.join.lookup(from_iterable([{"t": 1}], name="table"), "t"),
        sp.rolling(2, agg={"n": "count(*)"}),
        sp.sql("SELECT * FROM $1"),
    ],
    ids=repr,
)
def test_a_window_stays_one_batch_through_later_steps(between):
    records = [{"t": 1, "v": "odd"}] + [{"t": 1, "v": 1}] * 9000
    assert output(tumbling() | between | sp.map(len), records) == [9001]
