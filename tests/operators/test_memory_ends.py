"""from_iterable, to_variable and to_console."""

import itertools
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sp
from sp.read import Message, from_callback, from_iterable
from sp.write import to_console, to_variable
from tests.support import eventually, output


def variable(batches, *options, **named):
    with sp.run(from_callback("in") | to_variable("v", *options, **named)) as run:
        for batch in batches:
            run.publish("in", batch)
    return run.variables["v"]


@pytest.mark.parametrize(
    "make", [list, iter, np.array, lambda n: pl.DataFrame({"n": n}), pd.DataFrame]
)
def test_from_iterable_cuts_batches_and_continues(make):
    assert output(sp.map(len), make(range(5)), 2, checkpoint="state") == [2, 2, 1]
    assert output(sp.map(len), make(range(8)), 2, checkpoint="state") == [2, 1]


@pytest.mark.parametrize("other", [[1], [4, 5, 6, 7]])
def test_from_iterable_does_not_skip_records_that_it_never_read(other):
    output(sp.split(), [1, 2, 3], checkpoint="state")
    with pytest.raises(sp.StateError, match="does not start with the same"):
        output(sp.split(), other, checkpoint="state")


def test_from_iterable_reads_no_further_than_it_must():
    taken = []
    records = (taken.append(n) or n for n in range(100))
    assert max(output(sp.map(lambda data: len(taken) - data[0]), records, 10)) == 10


def test_append_joins_records_or_tables():
    assert variable([[1, 2], 3, range(4, 5), (5,)]) == [1, 2, 3, 4, (5,)]
    table = variable([pl.DataFrame({"a": [1]}), [], pd.DataFrame({"a": [1.5], "b": ["x"]})])
    assert table.to_dicts() == [{"a": 1, "b": None}, {"a": 1.5, "b": "x"}]


def test_append_falls_back_to_records_when_no_table_holds_them():
    assert variable([pl.DataFrame({"a": [1]}), 2]) == [{"a": 1}, 2]
    assert variable([pl.DataFrame({"a": [v]}) for v in (1, "x")]) == [{"a": 1}, {"a": "x"}]


def test_overwrite_and_upsert():
    assert variable([[1], [2, 3]], "overwrite") == [2, 3]
    rows = [{"k": "a", "n": 1}, {"k": "b", "n": 2}, {"k": "a", "n": 3}]
    assert variable([rows], "upsert", key="k") == {"a": rows[2], "b": rows[1]}
    with pytest.raises(sp.DataError, match="needs key="):
        variable([rows], "upsert")


def test_a_tombstone_deletes_and_a_null_does_not():
    messages = [Message(1, "k"), Message(None, "k", tombstone=True), Message(None, "j")]
    assert variable([messages], "upsert") == {"j": None}


def test_console_prints_records_and_keeps_text_from_steering_the_terminal(capsys):
    sp.run(from_iterable([{"a": 1}, "x\x1b[2Jy"]) | to_console("> "))
    sp.run(from_iterable([1, 2]) | to_console(split=False, timestamp="utc"))
    first, second, third = capsys.readouterr().out.splitlines()
    assert (first, second) == ("> {'a': 1}", "> x\\x1b[2Jy")
    assert third.endswith("+00:00 | [1, 2]")


def test_upsert_keeps_keys_as_they_were_given():
    assert repr(list(variable([[(Decimal("1.10"),)]], "upsert", key=0))) == "[Decimal('1.10')]"


@pytest.mark.parametrize(
    "make",
    [
        lambda ns: np.array([[n, n] for n in ns]),
        lambda ns: pd.DataFrame({"t": pd.to_datetime(ns)}),
        lambda ns: [SimpleNamespace(n=n) for n in ns],
    ],
)
def test_any_kind_of_record_tells_one_iterable_from_another(make):
    output(sp.map(len), make([1, 2]), checkpoint="state")
    assert output(sp.map(len), make([1, 2, 3]), checkpoint="state") == [1]
    with pytest.raises(sp.StateError, match="does not start with the same"):
        output(sp.map(len), make([7, 8, 9, 10]), checkpoint="state")


def test_a_stop_keeps_what_an_endless_generator_has_given():
    given = []
    records = (given.append(n) or n for n in itertools.count())
    run = sp.run(from_iterable(records, bounded=False) | to_variable("out"))
    eventually(lambda: len(run.variables["out"]) > 3000)
    run.stop()
    # The generator may be in the middle of one more, which is logged.
    assert run.variables["out"] in (given, given[:-1])


def test_a_background_run_ends_with_its_generator():
    total = sp.reduce(lambda md, data, acc: acc + sum(data), 0)
    run = sp.run(from_iterable(iter(range(5)), bounded=False) | total | to_variable("out"))
    assert run.wait(30)
    assert run.variables["out"] == [10]
