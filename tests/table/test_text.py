"""`cleanse`, `replace`, the regular expressions, `split`, `explode` and `json_fields`."""

import json
import re
from datetime import date
from decimal import Decimal

import polars as pl
import pytest

from sp import table as st
from tests.support import output
from tests.table.frames import equals_pandas, outcome
from tests.table.support import agrees, duck, random_table

TEXTS = ["a, b,,c", "", " É$1\\ ", None, "one\ntwo, 3", "A.b"]


@pytest.mark.parametrize(
    ("step", "answer"),
    [
        (st.cleanse("dest", case="title"), lambda f: f.assign(dest=f.dest.str.title())),
        (st.replace({"JFK": "NY", 1: 0}), lambda f: f.astype(object).replace({"JFK": "NY", 1: 0})),
        (
            st.replace({"N1": "$0"}, "tailnum", match="part"),
            lambda f: f.assign(tailnum=f.tailnum.str.replace("N1", "$0")),
        ),
        (
            st.regex_extract("tailnum", r"(?P<a>\d+)(?P<b>[A-Z]{2})"),
            lambda f: f.join(f.tailnum.str.extract(r"(?P<a>\d+)(?P<b>[A-Z]{2})")),
        ),
        (
            st.regex_match("tailnum", "A$", "m"),
            lambda f: f.assign(m=f.tailnum.str.contains("A$")),
        ),
        (
            st.split("tailnum", "1", ["a", "b"]),
            lambda f: f.join(
                f.tailnum.str.split("1", n=1, expand=True).set_axis(["a", "b"], axis=1)
            ),
        ),
        (
            st.explode("tailnum", "1"),
            lambda f: f.assign(tailnum=f.tailnum.str.split("1")).explode("tailnum"),
        ),
    ],
    ids=lambda given: getattr(given, "kind", ""),
)
def test_equals_pandas(step, answer):
    equals_pandas(step, answer)


def test_equals_duckdb():
    table = random_table(1, 60)
    chain = st.cleanse(case="upper", null_values="") | st.replace({3: None, 0.5: 2, "B": "c"})
    query = """SELECT nullif(id, 3) AS id,
               CASE g WHEN 'b' THEN 'c' ELSE nullif(upper(g), '') END AS g,
               nullif(n, 3) AS n, CASE x WHEN 0.5 THEN 2 ELSE nullif(x, 3) END AS x, day FROM t"""
    agrees(chain, table, duck(query, t=table))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "É-1 \t$b\u200b"),
        ({"trim": False, "squeeze": True}, " É-1 $b\u200b "),
        ({"remove": ["punctuation", "invisible"]}, "É1 \tb"),
        ({"remove": ["letters", "digits", "whitespace"]}, "-$\u200b"),
    ],
)
def test_cleanse(options, expected):
    assert outcome(st.cleanse(**options), ["\xa0É-1 \t$b\u200b "]) == ([expected], [])


def test_text_operators_do_not_retype_numbers():
    assert "cast them to str" in outcome(st.cleanse("v"), [7])[1][0]


def test_replacements_are_made_once_and_the_longest_wins():
    pairs = {"a": "b", "b": "a", "a b": "!"}
    assert outcome(st.replace(pairs), ["a", "b", "ab", None])[0] == ["b", "a", "ab", None]
    assert outcome(st.replace(pairs, match="part"), ["ab a b", None])[0] == ["ba !", None]
    words = st.replace(pairs, match="word", ignore_case=True)
    assert outcome(words, ["ab A B, B", None])[0] == ["ab !, a", None]
    assert outcome(st.replace({"É": "e"}, ignore_case=True), ["é", "X"])[0] == ["e", "X"]


def test_a_replacement_is_never_bent():
    step = st.replace({1: 0.5, 2.5: 9, "3": "x", 4: "four"})
    passed, reasons = outcome(step, [1, 2, 3, 4], pl.Int64)
    assert passed == [2, 3]
    assert "0.5 does not fit Int64" in reasons[0]
    assert "'four' does not fit Int64" in reasons[1]
    assert outcome(st.replace({float("nan"): None}), [float("nan"), 1.5])[0] == [None, 1.5]


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ("a", "$1 $$"),
        (r"(\w)(?P<x>,)?", r"\g<x>\1a\\\n"),
        (re.compile("^[aé t]", re.I | re.M), r"<\g<0>>"),
        (re.compile(", # a comma", re.X), ""),
    ],
)
def test_regex_replace_equals_python(pattern, replacement):
    expected = [text and re.sub(pattern, replacement, text) for text in TEXTS]
    assert outcome(st.regex_replace("v", pattern, replacement), TEXTS) == (expected, [])


@pytest.mark.parametrize("delimiter", [",", ".", re.compile(r",\s*"), re.compile("B|\n", re.I)])
def test_splitting_equals_python(delimiter):
    pattern = re.escape(delimiter) if isinstance(delimiter, str) else delimiter
    table = pl.DataFrame({"v": TEXTS})
    parts = [[] if text is None else re.split(pattern, text, maxsplit=2) for text in TEXTS]
    got = output(st.split("v", delimiter, ["v", "b", "c"]), table)
    assert got.rows() == [(*each, None, None, None)[:3] for each in parts]
    rows = [p for text in TEXTS for p in ([None] if text is None else re.split(pattern, text))]
    assert outcome(st.explode("v", delimiter), TEXTS) == (rows, [])


def test_explode_keeps_a_row_with_no_items():
    assert outcome(st.explode("v"), [None, [1, 2], [], [3]]) == ([None, 1, 2, None, 3], [])


def test_json_fields_equal_duckdb():
    table = random_table(2, 60)
    texts = [json.dumps({"a": [row], "b.c": row["n"]}, default=str) for row in table.to_dicts()]
    wanted = {"g": ("a[0].g", str), "x": ("a[-1].x", float), "day": ("a[0].day", date)}
    step = st.json_fields("j", wanted | {"n": ('["b.c"]', int), "a[1].x": int}) | st.drop("j")
    query = """SELECT j->>'$.a[0].g' AS g, (j->>'$.a[#-1].x')::DOUBLE AS x,
        (j->>'$.a[0].day')::DATE AS day, (j->>'$."b.c"')::INT AS n, NULL AS "a[1].x" FROM t"""
    source = pl.DataFrame({"j": texts})
    agrees(step, source, duck(query, t=source))


@pytest.mark.parametrize(
    ("dtype", "fits", "misfits"),
    [
        (
            int,
            {"9007199254740993": 2**53 + 1, "1e3": 1000},
            ["1.5", "{oops", "[" * 9999, "1e999999"],
        ),
        (pl.Decimal(38, 20), {"0.12345678901234567891": Decimal("0.12345678901234567891")}, ["[]"]),
        (str, {'{"a": [1.50, true]}': '{"a":[1.50,true]}', '"007"': "007"}, []),
        (list[int], {"[1, null]": [1, None], "[]": []}, ["1", "[0.5]"]),
        (pl.Struct({"a": int}), {'{"a": 1}': {"a": 1}, "null": None}, ["1"]),
    ],
)
def test_json_values_are_exact(dtype, fits, misfits):
    texts = [f'{{"v": {text}}}' for text in [*misfits, *fits]]
    passed, reasons = outcome(st.json_fields("v", {"v": dtype}), texts)
    assert (passed, len(reasons)) == (list(fits.values()), len(misfits))


def test_json_fields_of_nested_records():
    assert outcome(st.json_fields("v", {"v": ("a.b", int)}), [{"a": {"b": 1}}, {}])[0] == [1, None]
