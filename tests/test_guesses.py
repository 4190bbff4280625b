"""A newcomer's wrong guess is answered with the right one."""

import inspect
import re

import pytest

import sp
from sp.given import _options_of, is_factory

SPACES = [sp, sp.read, sp.write, sp.decode, sp.encode, sp.window, sp.join, sp.table, sp.stats]
OPERATORS = [
    found
    for space in [*SPACES, sp.lookup]
    for name in dir(space)
    if is_factory(found := getattr(space, name)) and hasattr(found, "__wrapped__")
]
rows = sp.read.from_iterable([{"a": 1}])


@pytest.mark.parametrize(
    ("space", "guess", "advice"),
    [
        (sp.read, "csv", "sp.read.from_csv?"),
        (sp, "read_csv", "sp.read.from_csv?"),
        (sp, "to_json", "sp.write.to_json?"),
        (sp.write, "json", "sp.write.to_json?"),
        (sp.write, "to_sql", "sp.write.to_database?"),
        (sp.table, "filter", "sp.filter?"),
        (sp.table, "groupby", "sp.table.summarize?"),
        (sp.read, "from_jsonl", "'from_json'?"),
        (sp.write, "to_redis", "it has to_caller, to_console"),
    ],
)
def test_a_wrong_name(space, guess, advice):
    with pytest.raises(AttributeError, match=re.escape(advice)):
        getattr(space, guess)


@pytest.mark.parametrize(
    ("guess", "advice"),
    [
        (
            lambda: sp.table.join(rows, on="a"),
            "sp.table.join has no option 'on'; did you mean 'key'",
        ),
        (lambda: sp.join.lookup(rows, on="a"), "did you mean 'key'"),
        (lambda: sp.table.summarize(key="a"), "did you mean 'by'"),
        (lambda: sp.table.pivot("a", index="b"), "did you mean 'by'"),
        (lambda: sp.table.pivot("a", values="b"), "did you mean 'value_columns'"),
        (lambda: sp.read.from_http("", params={}), "did you mean 'url_params'"),
        (lambda: sp.window.tumbling("1m", time="t"), "did you mean 'time_column'"),
        (lambda: sp.read.from_csv("a.csv", sep=";"), "did you mean 'delimiter'"),
        (lambda: sp.table.sort("a", reverse=True), "it has by, descending, nulls, name"),
        (lambda: sp.run(rows | sp.write.to_caller(), checkpoints="x"), "did you mean 'checkpoint'"),
        (lambda: sp.table.fill(value={"a": 0}), "as sp.table.fill({'a': 0})"),
        (lambda: sp.decode.csv(header="none"), "must be one of True, False, 'always'"),
        (lambda: sp.encode.csv(header="none"), "must be one of True, False, 'always'"),
        (lambda: sp.read.from_csv("a.csv", header="none"), "header='none' must be True or False"),
        (lambda: sp.window.tumbling("1m", "t", sort="no"), "must be True or False"),
        (lambda: sp.run(rows | sp.write.to_caller(), fresh="false"), "must be True or False"),
        (lambda: sp.where("a > 1"), "sp.filter('a > 1')"),
    ],
)
def test_a_wrong_option(guess, advice):
    with pytest.raises(sp.PipelineError, match=re.escape(advice)):
        guess()


def test_every_operator_refuses_an_unknown_option():
    assert len(OPERATORS) > 90
    for operator in OPERATORS:
        if operator not in (sp.gather, sp.table.formula):  # Their keywords are the user's names.
            with pytest.raises(sp.PipelineError, match=f"{operator.__name__} has no option 'xyz'"):
                operator(xyz=1)


def test_an_option_has_one_name_and_one_meaning_everywhere():
    """The rule is in docs/pipelines.md."""
    synonyms = re.compile(
        r"(.*_)?on|index|sep(arator)?|unit|tz|time_zone|on_failure|.+_name|answers"
    )
    for operator in OPERATORS:
        options = _options_of(operator.__wrapped__) or inspect.get_annotations(operator)
        assert not list(filter(synonyms.fullmatch, options)), operator
        assert not {"key", "by"} <= options.keys(), operator
        for name, kind in {"values": "Mapping|Values", "params": "Sequence|Params"}.items():
            assert name not in options or re.search(kind, str(options[name])), operator
        assert "Literal" not in str(options.get("by")), operator


def test_an_option_has_one_default_everywhere():
    defaults = {"connect_timeout": "15s", "errors": "fail", "nan": "fail", "extra": "reject"}
    for operator in OPERATORS:
        for name, each in inspect.signature(operator).parameters.items():
            assert each.default == defaults.get(name, each.default), operator


@pytest.mark.parametrize(("step", "meant"), [(sp.map, "sp.each"), (sp.filter, "sp.where")])
def test_a_function_of_one_record_given_a_batch(step, meant):
    with pytest.raises(TypeError) as caught:
        (rows | step(lambda row: row["a"] > 0)).fetch()
    assert caught.value.__notes__[0].endswith(f"of one record, use {meant}")


def test_other_errors_of_a_batch_function_get_no_such_advice():
    with pytest.raises(TypeError) as caught:
        (rows | sp.map(lambda batch: batch[0]["a"] + "")).fetch()
    assert len(caught.value.__notes__) == 1


def test_the_log_gives_a_dead_letter_no_number_to_mistake_for_that_of_the_list(caplog):
    (sp.read.from_iterable("xy") | sp.each(int)).count(on_error="dead_letter")
    first, second = caplog.messages
    assert first.startswith("dead letter from each(int) at ")
    assert "(2 from this step so far)" in second


def test_there_is_no_state_without_a_step():
    with pytest.raises(sp.StateError, match="belongs to a step"):
        sp.state.get(None)
