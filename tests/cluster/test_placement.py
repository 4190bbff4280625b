"""Where steps run, as `sp explain` tells it."""

import functools
import json
import re

import pytest

import sp
from sp.cluster.placement import place
from sp.engine import graph
from sp.engine.forking import settled
from sp.runs.start import look_options
from tests.cluster.cases import CASES, SUMS, TIMED, by_symbol, by_user, read
from tests.support import add, python, script


def where(steps, writer=None, source=None):
    pipeline = (source or read("trades")) | steps | (writer or sp.write.to_json("out.jsonl"))
    vertices = settled(graph.build([pipeline]))
    return place(vertices, look_options(vertices, None, False))["it"].where


WINDOW = sp.window.tumbling("5s", "t", agg=SUMS, **TIMED)
ROWS = sp.window.tumbling("5s", "t", time_unit="s")
BY_SYMBOL, IN_ORDER = "the workers, by the key sym", ", and then back in order"
UNORDERED = "the driver, as a later step or writer depends on the order of its rows"


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (by_symbol(), BY_SYMBOL),
        (by_symbol() | by_user(), BY_SYMBOL + IN_ORDER),
        (by_symbol() | sp.window.tumbling("5s", "t", time_unit="s"), BY_SYMBOL + IN_ORDER),
        (WINDOW, BY_SYMBOL + ", after aggregating where the rows are"),
        (WINDOW | sp.table.sort("n"), "the driver, after aggregating where the rows are"),
        (by_symbol() | sp.map(len), BY_SYMBOL),
        (ROWS | by_symbol() | sp.each(str), BY_SYMBOL),
        (ROWS | by_symbol() | sp.each(str) | sp.map(len), BY_SYMBOL + IN_ORDER),
        (CASES["key_by"](), "the workers, by the batch's key"),
        (CASES["key_by"]() | by_user(), UNORDERED),
        (CASES["asof"]() | sp.scan(add, state=0), UNORDERED),
        (CASES["lookup"](), "the workers, each with a copy of the table"),
        (sp.scan(add, state=0, name="it"), "the driver, as its state has no key"),
        (sp.table.sort("t", name="it"), "the driver, as it needs all rows"),
        (sp.table.sort("t") | sp.filter("t > 1", name="it"), "the driver, where its rows are"),
        (sp.table.sort("t") | sp.map(len, name="it"), "the workers, a share of the batches each"),
    ],
)
def test_steps_are_shared_unless_that_would_change_an_answer(steps, expected):
    assert where(steps) == expected


def test_a_writer_says_which_order_it_needs():
    def to_kafka(key):
        return sp.write.to_kafka("out", "127.0.0.1:1", key=key)

    assert where(by_symbol(), to_kafka("sym")) == BY_SYMBOL
    assert where(by_symbol(), to_kafka(None)) == BY_SYMBOL + IN_ORDER
    assert where(by_symbol(), to_kafka("user")) == BY_SYMBOL + IN_ORDER
    assert where(by_symbol(), sp.write.to_variable("out", "overwrite")) == BY_SYMBOL + IN_ORDER


def test_the_right_input_of_a_join_keeps_the_order_of_its_own_key():
    def by(right_key):
        join = sp.join.asof(read("quotes") | WINDOW, "t", key="sym", right_key=right_key)
        return where(join)

    assert by("sym").startswith(BY_SYMBOL)
    assert by("n").startswith("the driver")


def test_a_lookup_that_makes_the_table_of_another_stays_on_the_driver():
    table = read("quotes") | CASES["lookup"]()
    assert "may have to wait" in where(sp.join.lookup(table, "sym", name="outer"))


def test_a_users_own_step_stays_on_the_driver():
    assert where(sp.Step(name="it")) == "the driver, as it must see every batch"


def test_explain_shows_it_without_starting_ray():
    script("""
        sys.modules["ray"] = None
        count = sp.scan(lambda n, _: (n, n), key="k", state=0)
        sp.run(sp.read.from_callback("in") | count | sp.write.to_variable("out"))
    """)
    shown = python("-m", "sp", "explain", "app.py", "--workers", "2", "--format", "json")
    places = [step["where"] for step in json.loads(shown.stdout)["steps"]]
    assert places == ["the driver", "the workers, by the key k", "the driver"]


SEEN, COUNTS, total = set(), {}, 0


def is_new(row):
    return row not in SEEN and not SEEN.add(row)


def count(row):
    COUNTS[row] += 1


def add_up(row):
    global total
    total += row


class Counter:
    def __call__(self, row):
        self.rows += 1


def collector():
    found = []
    return lambda rows: [found.append(row) for row in rows]


@functools.cache
def model():
    return {}


def only_reads(row):
    own = [COUNTS.get(row), row in SEEN, re.match("a", row), model().get(row)]
    own.append(total)
    row.seen = {}
    return own


@pytest.mark.parametrize(
    ("function", "changed"),
    [
        (is_new, "'SEEN'"),
        (lambda row: is_new(row), "'SEEN'"),
        (functools.partial(count), "'COUNTS'"),
        (add_up, "'total'"),
        (Counter(), "'self'"),
        (collector(), "'found'"),
        ([].append, "a list"),
    ],
)
def test_a_function_that_changes_the_programs_objects_stays_with_them(function, changed):
    assert where(sp.each(function, name="it")).startswith(
        f"the driver, as its function changes {changed},"
    )


@pytest.mark.parametrize("function", [only_reads, COUNTS.get, json.dumps, str.upper, int])
def test_one_that_only_reads_them_is_shared(function):
    assert where(sp.each(function, name="it")) == "the workers"
