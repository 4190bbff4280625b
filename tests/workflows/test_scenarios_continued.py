"""Scenarios that are added, removed or redefined between the starts of one checkpoint folder."""

import json
from pathlib import Path

import pytest

import sp

ROWS = [{"alternative": "base", "n": 1}, {"alternative": "high", "n": 10}]
FIRST = "b,high,2", "b,base,1", "a,base,1"


def start(table, rows=ROWS, side=None, run=None, **options):
    """Each scenario's total after one more start."""
    Path("cases.csv").write_text("\n".join(["Scenario,Alternative,Rank", *table]))
    link = sp.link(scenarios=sp.read.from_csv("cases.csv"), key=False, **options)
    forks = sp.read.from_callback("in") | link
    total = sp.scan(lambda total, row: (total + row["n"],) * 2, state=0, name="total")
    pipeline = (forks | sp.union(side) if side else forks) | total | sp.write.to_variable("out")
    with sp.run(pipeline, **{"checkpoint": "state", **(run or {})}) as started:
        sp.publish("in", rows)
        started.finish()
    return {row["scenario"]: row["value"] for row in started.variables["out"]}


def test_the_order_of_the_table_does_not_matter():
    assert start(FIRST) == {"a": 1, "b": 11}
    assert start(FIRST[::-1]) == {"a": 2, "b": 22}


def test_a_new_one_is_taken_up_if_it_misses_nothing():
    more = *FIRST, "c,high,1"
    assert start(FIRST, rows=[]) == {}
    assert start(more) == {"a": 1, "b": 11, "c": 10}
    assert start([*more, "d,base,1"], run={"fresh": True}) == {"a": 1, "b": 11, "c": 10, "d": 1}


def test_a_new_one_that_would_miss_rows_is_refused_left_out_or_starts_now():
    more = *FIRST, "c,high,1"
    assert start(FIRST, take_new=False) == {"a": 1, "b": 11}
    with pytest.raises(sp.StateError, match=r"'c' is new, and would miss the 2 rows .*from_now"):
        start(more)
    assert start(more, take_new=False) == {"a": 2, "b": 22}
    assert start(more, from_now=True) == {"a": 3, "b": 33, "c": 10}
    assert start(more) == {"a": 4, "b": 44, "c": 20}


def test_one_that_starts_now_reads_the_table_that_the_others_have_had():
    side = sp.read.from_iterable([{"n": 100}], name="table")
    start(FIRST, side=side)
    assert start([*FIRST, "c,high,1"], side=side, from_now=True) == {"a": 102, "b": 122, "c": 110}


def test_a_stream_takes_a_new_one_up_if_nothing_depends_on_earlier_rows(caplog):
    table = sp.read.from_iterable([{"k": 1, "v": 2}], name="table")
    for names in (["a"], ["a", "b"]):
        forks = sp.read.from_callback("in") | sp.join.lookup(table, "k") | sp.link(scenarios=names)
        with sp.run(forks | sp.write.to_variable("out"), checkpoint="state") as run:
            sp.publish("in", {"k": 1})
        assert list(sp.batches.records(run.variables["out"])) == [
            {"scenario": name, "k": 1, "v": 2} for name in names
        ]
    assert "'b' is new, and lacks the earlier rows of" in caplog.text


def lines(pipeline, **options):
    sp.run(pipeline | sp.write.to_json("out.jsonl"), checkpoint="state", **options)
    return sorted(tuple(json.loads(line).values()) for line in Path("out.jsonl").open())


def test_a_new_one_reads_the_files_again_and_the_others_carry_on():
    def totals(**more):
        link = sp.link(scenarios={"a": ["base"], **more}, key="k")
        prices = sp.read.from_csv("prices.csv") | link
        return lines(prices | sp.table.select("p"))

    Path("prices.csv").write_text(text := "alternative,k,p\nbase,1,1\nbase,2,2\n")
    assert totals() == [("a", 1), ("a", 2)]
    Path("prices.csv").write_text(text := text + "high,2,20\n")
    both = [("a", 1), ("a", 2), ("b", 1), ("b", 20)]
    assert totals(b=["base", "high"]) == totals(b=["base", "high"]) == both
    Path("prices.csv").write_text(text + "base,3,3\n")
    assert totals(b=["base", "high"]) == sorted([*both, ("a", 3), ("b", 3)])


def test_new_ones_on_two_axes_give_each_combination_once():
    def side(name, scenarios):
        return sp.read.from_iterable([{"k": 1}], name=name) | sp.link(
            scenarios=scenarios, name=f"{name}s"
        )

    for left, right in [("a", "x"), ("ab", "x"), ("ab", "xy"), ("abc", "xyz"), ("abc", "xyz")]:
        joined = side("left", [*left]) | sp.table.join(side("right", [*right]), key="k")
        assert lines(joined) == [(f"{one}+{other}", 1) for one in left for other in right]


def test_new_ones_do_not_share_the_records_of_a_list():
    def bump(row):
        row["n"] += 1
        return row

    for names in ("a", "abc"):
        forks = sp.read.from_iterable([{"n": 0}]) | sp.link(scenarios=[*names])
        assert lines(forks | sp.each(bump)) == [(name, 1) for name in names]


def test_a_step_that_reads_again_has_its_own_state_also_by_name():
    def count(op, md, data):
        return {"n": sp.state.set("count", md, sp.state.get("count", md) + 1)}

    counted = sp.read.from_iterable([0]) | sp.map(count, state=0, name="count")
    for names in ("a", "ab"):
        assert lines(counted | sp.link(scenarios=[*names])) == [(name, 1) for name in names]


def test_rows_that_may_be_in_the_output_are_not_read_again():
    def forks(names, name="cases"):
        return sp.read.from_iterable([{"n": 1}]) | sp.link(scenarios=[*names], name=name)

    assert lines(forks("ab")) == lines(forks("a")) == lines(forks("a"))
    for pipeline in (forks("ab"), forks("a", "renamed")):
        with pytest.raises(sp.StateError, match="is new, and would miss"):
            lines(pipeline)


def test_a_new_one_is_refused_where_no_answer_would_be_right():
    def combined(names, rows):
        return sp.read.from_iterable(rows) | sp.link(scenarios=[*names]) | sp.combine_scenarios()

    rows, total = [{"n": 1}], sp.table.summarize(agg={"n": "sum(n)"})
    assert lines(combined("a", rows) | total) == [(1,)]
    with pytest.raises(sp.StateError, match="cannot be read again"):
        lines(combined("ab", iter(rows)) | total)
    with pytest.raises(sp.StateError, match=r"'sort.*' has had the other scenarios' rows"):
        lines(combined("ab", rows) | total | sp.table.sort("n"))
    assert lines(combined("ab", rows) | total) == [(1,), (2,)]


def test_a_redefined_one_is_refused_unless_it_starts_anew():
    start(FIRST)
    with pytest.raises(sp.StateError, match=r"'a' had alternatives=\['base'\], now has \['high'\]"):
        start(changed := [*FIRST[:2], "a,high,1"], from_now=True)
    assert start(FIRST) == {"a": 2, "b": 22}
    dropped = {"upgrades": {"another a": sp.upgrade.drop("[a]")}}
    assert start(changed, from_now=True, run=dropped) == {"a": 10, "b": 33}


def test_a_removed_one_must_be_dropped_and_cannot_slip_back():
    start(FIRST)
    with pytest.raises(sp.StateError, match=r"'total\[a\]' has state, but is no longer"):
        start(FIRST[:2])
    dropped = {"upgrades": {"without a": sp.upgrade.drop("[a]")}}
    assert start(FIRST[:2], run=dropped) == {"b": 22}
    with pytest.raises(sp.StateError, match="'a' is new"):
        start(FIRST, run=dropped)


def test_one_that_starts_now_gets_the_model_that_was_saved():
    model = sp.read.from_iterable([1, 2]) | sp.node(lambda data: 3, name="model")
    for names in (["a"], ["a", "b"]):
        forks = sp.read.from_callback("in") | sp.link(scenarios=names, from_now=True)
        scored = sp.gather(forks, model) | sp.node(lambda data: data.get("model"), name="score")
        with sp.run(scored | sp.write.to_caller(), checkpoint="state"):
            answers = sp.batches.records(sp.publish("in", 0))
        assert answers == [{"scenario": name, "value": 3} for name in names]
