"""`select`, `drop`, `rename`, and what all operators on columns and rows promise."""

import re
from numbers import Number

import polars as pl
import pytest

import sp
from sp import table as st
from tests.support import output
from tests.table.frames import equals_pandas, outputs
from tests.table.support import keeps_promises, random_table


def steps(text="g"):
    return [
        st.select(text, Number),
        st.drop(text),
        st.rename({text: "h"}),
        st.describe({text: "A group"}),
        st.cast({text: bytes, "n": float}),
        st.schema({text: str, "new": int}),
        st.cleanse(text, case="upper"),
        st.replace({"a": "b", 3: 4}),
        st.replace({"A": "b"}, text, match="word", ignore_case=True),
        st.regex_extract(text, "(a) (l)", ["p", "q"]),
        st.regex_match(text, "a", "has"),
        st.regex_replace(text, "a", "b"),
        st.split(text, re.compile(" +"), ["p", "q"]),
        st.explode(text, " "),
        st.json_fields(text, {"a": int}, errors="null"),
        st.parse_dates(text, "%Y", errors="null"),
        st.format_dates("day", "%F"),
        st.route({"low": f"[{text}] < 'b'"}),
        st.head(3),
        st.tail(3),
        st.sample(3),
        st.sample(frac=0.5),
        st.record_id(),
        st.unique(text),
        st.unique(keep="last"),
    ]


@pytest.mark.parametrize("step", steps("^g$"), ids=repr)
def test_columns_are_known_before_a_run_and_names_are_not_patterns(step):
    table = random_table(1, 20).rename({"g": "^g$"}).with_columns(g=0).rename({"x": "*"})
    expected = step.output_schema([table.schema], None)
    assert output(step, table).schema == expected
    empty = sp.map(lambda rows: rows.clear()) | step
    assert output(empty, table).schema == expected
    assert not len(output(step, []))


@pytest.mark.parametrize("step", [s for s in steps("gg") if ("gg",) in s.uses], ids=repr)
def test_a_wrong_name_fails_before_a_run(step):
    with pytest.raises(sp.PipelineError, match="no field 'gg'"):
        step.output_schema([random_table(1, 0).schema], None)


@pytest.mark.parametrize("step", steps(), ids=repr)
def test_records_one_at_a_time_equal_a_whole_table(step):
    table = random_table(4, 12).drop_nulls().vstack(random_table(5, 12))
    whole, counts = outputs(step, table)
    assert outputs(step, table.to_dicts(), 1) == (whole, counts)
    assert counts.processed == (len(table) if step.kind == "explode" else len(whole["main"]))


def test_fields_that_come_late_through_crashes():
    rows = [{"a": 1}, {"a": None, "x1": " p"}, {"a": 2.5, "x2": "q ", "secret": 1}]
    chain = st.drop(re.compile("^s")) | st.cleanse() | st.rename(str.upper) | st.cast({"A": str})
    assert keeps_promises(chain, rows) == [
        {"A": "1"},
        {"A": None, "X1": "p"},
        {"A": "2.5", "X1": None, "X2": "q"},
    ]


def test_equals_pandas():
    equals_pandas(st.select(re.compile("delay|^dest$")), lambda f: f.filter(regex="delay|^dest$"))
    equals_pandas(st.select(["dest", "day"]), lambda f: f[["dest", "day"]])
    equals_pandas(st.drop(Number), lambda f: f.select_dtypes(exclude="number"))
    swap = {"origin": "dest", "dest": "origin"}
    equals_pandas(st.rename(swap), lambda f: f.rename(columns=swap))


@pytest.mark.parametrize(
    "step", [st.select("a"), st.drop(re.compile("b")), st.schema({"a": int})], ids=repr
)
def test_a_field_that_is_left_out_need_not_fit_a_column(step):
    assert output(step, [{"b": [1, "x"]}, {"a": 1, "b": object()}]).rows() == [(None,), (1,)]


def test_a_rename_never_loses_a_column():
    with pytest.raises(sp.DataError, match="'A' and 'a' would have the same name"):
        output(st.rename(str.lower), pl.DataFrame({"A": [1], "a": [2]}))


def test_a_description_follows_its_column():
    texts = st.describe({"x": "Metres", Number: "A count", "g": "A group"})
    rows = sp.read.from_iterable(random_table(1, 3)) | texts | st.rename({"x": "far"})
    found = (rows | st.drop("id", "g") | st.record_id("id")).schema()
    assert found.descriptions == {"far": "Metres", "n": "A count"}
    assert "far     Metres" in repr(found)


def test_a_reader_may_skip_columns_only_if_they_are_chosen_by_name():
    assert st.select("a", "b").needs(None) == {"a", "b"}
    assert st.cast({"a": int}).needs(frozenset("b")) == {"a", "b"}
    assert st.unique().needs(frozenset("b")) is None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: st.select(), "at least one column"),
        (lambda: st.drop(None), "takes names"),
        (lambda: st.rename({"a": 1}), "dict of old names"),
        (lambda: st.describe(), "sp.table.profile"),
        (lambda: st.cast({"a": "int"}), "not a dict of column types"),
        (lambda: st.cast({"a": int}, errors="coerce"), "'fail', 'null'"),
        (lambda: st.cleanse(remove="digit"), "'digits'"),
        (lambda: st.replace({None: 1}), "sp.table.fill"),
        (lambda: st.replace({"a": {1: 2}}), "in one column"),
        (lambda: st.replace({"": "a"}, match="part"), "not empty"),
        (lambda: st.regex_match("a", "(?<=x)y", "b"), "look-around"),
        (lambda: st.regex_extract("a", "(x)(y)", "b"), "gives 2"),
        (lambda: st.regex_replace("a", "(x)", r"\2"), "no group 2"),
        (lambda: st.split("a", re.compile(",*"), ["b", "c"]), "never empty"),
        (lambda: st.split("a", ",", "b"), "sp.table.explode"),
        (lambda: st.json_fields("a", {"b[": int}), "not a path"),
        (lambda: st.parse_dates("a", "%d/%m"), "needs a year"),
        (lambda: st.parse_dates("a", "%Y-%M-%d"), "a month, which is %m"),
        (lambda: st.parse_dates("a", "%F %T %Z"), "has %Z"),
        (lambda: st.parse_dates("a", timezone="Mars"), "not a zone"),
        (lambda: st.route({"unmatched": "a"}), "another name"),
        (lambda: st.validate(["a > 1"]), "named conditions"),
        (lambda: st.unique(keep="any"), "'first', 'last', False"),
        (lambda: st.head(-1), "from 0 up"),
        (lambda: st.sample(0.1), "frac=0.1"),
        (lambda: st.generate("n", 0, 5, 0), "must not be 0"),
        (lambda: st.generate("n", 0, "many"), "finite numbers"),
        (lambda: st.generate("t", "2024-01-01T00:00Z", "2024-01-02"), "time zone"),
    ],
)
def test_mistakes_are_refused_at_once(make, message):
    with pytest.raises(sp.PipelineError, match=message):
        make()
