"""A join in a run that continues, after its files have changed."""

import json
from pathlib import Path

import polars as pl
import pytest

import sp
from sp.table import join


def write(path, *rows, mode="w"):
    with open(path, mode) as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def joined(*new_keys, after=None, **options):
    write("left.jsonl", *({"k": key} for key in new_keys), mode="a")
    right = sp.read.from_json("right*.jsonl")
    step = join(right | after if after else right, **options or {"key": "k", "how": "full"})
    pipeline = sp.read.from_json("left.jsonl") | step | sp.write.to_variable("out")
    out = sp.run(pipeline, checkpoint="state").variables["out"]
    return [tuple(row.values()) for row in sp.batches.records(out)]


def test_a_file_that_grows_adds_rows():
    write("right.jsonl", {"k": 1, "v": "a"}, {"k": 2, "v": "b"})
    assert joined(1) == [(1, "a"), (2, "b")]
    assert joined() == []
    write("right.jsonl", {"k": 1, "v": "c"}, {"k": 3, "v": "d"}, mode="a")
    assert joined(1, 2) == [(1, "a"), (1, "c"), (2, "b"), (3, "d")]


def test_a_file_that_is_replaced_or_gone_takes_its_rows():
    for number in (1, 2, 3):
        write(f"right{number}.jsonl", {"k": number, "v": "old"})
    assert joined(1, 2, 3) == [(1, "old"), (2, "old"), (3, "old")]
    write("right1.jsonl", {"k": 4, "v": "new"}, {"k": 1, "v": "new"})
    assert joined(1, 2) == [(1, "new"), (2, "old"), (4, "new")]
    Path("right3.jsonl").unlink()
    assert joined(2, 3, 4) == [(2, "old"), (3, None), (4, "new")]


def test_a_new_file_may_have_other_columns():
    write("right.jsonl", {"k": 1, "v": "a", "gone": 0})
    assert joined(1) == [(1, "a", 0)]
    write("right.jsonl", {"k": 1, "v": 5})
    assert joined(1) == [(1, 5)]


def test_a_summary_takes_the_place_of_the_last_one():
    small = sp.table.summarize(by="k", agg={"n": "count(*)"}) | sp.filter("n < 3")
    for expected in (1, 2, None):
        write("right.jsonl", {"k": 1}, mode="a")
        assert joined(1, after=small) == joined(1, after=small) == [(1, expected)]


def test_rows_that_cannot_be_traced_may_grow_but_not_be_replaced():
    for number in (1, 2):
        write("right.jsonl", {"k": number, "v": "old"}, mode="a")
        assert joined(number, after=sp.table.sort("k")) == [(number, "old")]
    write("right.jsonl", {"k": 1, "v": "new"})
    for _ in range(2):
        with pytest.raises(sp.StateError, match="fresh=True"):
            joined(1, after=sp.table.sort("k"))


def test_positions_go_on_until_the_left_is_replaced():
    write("right.jsonl", {"v": "a"}, {"v": "b"})
    assert joined(1, by_position=True) == [(1, "a")]
    assert joined(2, by_position=True) == [(2, "b")]
    Path("left.jsonl").unlink()
    assert joined(3, by_position=True) == [(3, "a")]


def test_published_rows_survive_a_crash():
    write("right.jsonl", {"k": 1, "v": "a"}, {"k": 2, "v": "b"})
    step = join(sp.read.from_json("right.jsonl"), "k", how="full")
    pipeline = sp.read.from_callback("in") | step | sp.write.to_json("out.jsonl")
    run = sp.run(pipeline, checkpoint="state")
    run.publish("in", {"k": 1})
    run.checkpoint()
    run.publish("in", {"k": 3})
    sp.testing.kill(run)
    sp.run(pipeline, checkpoint="state").finish()
    assert [json.loads(line)["v"] for line in Path("out.jsonl").read_text().splitlines()] == [
        "a",
        None,
        "b",
    ]


def test_a_clash_is_mended_as_its_error_advises():
    write("right.jsonl", {"k": 1, "v": "right"})
    assert joined(1, key="k") == [(1, "right")]
    write("left.jsonl", {"k": 1, "v": "left"}, mode="a")
    with pytest.raises(sp.DataError, match="left_columns="):
        joined(key="k")
    assert joined(key="k", left_columns="v") == [(1, "left", "right")]


@pytest.mark.parametrize(
    "join", [lambda t: sp.table.join(t, key="k", how="left"), lambda t: sp.join.lookup(t, "k")]
)
def test_a_file_that_left_the_table_and_comes_back_is_read_again(join):
    for name in "ab":
        Path(f"{name}.csv").write_text(f"k,name\n1,{name}\n")
    for number, name in enumerate("aba"):
        Path(f"left-{number}.csv").write_text(f"k,n\n1,{number}\n")
        joined = sp.read.from_csv("left-*.csv") | join(sp.read.from_csv(f"{name}.csv", name="t"))
        sp.run(joined | sp.write.to_csv("out.csv"), checkpoint="state")
    assert pl.read_csv("out.csv")["name"].to_list() == ["a", "b", "a"]
