import enum
import json
import logging
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import cloudpickle
import msgspec
import pytest

import sp
from sp.params import adopt, handed_out, values
from sp.params.conversion import as_text
from sp.runs import history
from tests.support import output, served


class Side(enum.Enum):
    BUY = "buy"


def echoing(*items):
    return sp.read.from_iterable(items) | sp.write.to_variable("out")


def daily():
    return echoing(sp.param("day", default=date(2024, 1, 1)))


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (str, "007", "007"),
        (str, "[x", "[x"),
        (str | None, "null", "null"),
        (int, "01", 1),
        (int, "9007199254740993", 9007199254740993),
        (Annotated[int, msgspec.Meta(ge=1)], "5", 5),
        (float, ".5", 0.5),
        (bool, "False", False),
        (Decimal, "0.10", Decimal("0.10")),
        (date, "2024-01-31", date(2024, 1, 31)),
        (datetime, "20240102", datetime(2024, 1, 2)),
        (datetime, "2024-01-02T09:30Z", datetime(2024, 1, 2, 9, 30, tzinfo=UTC)),
        (time, "09:30", time(9, 30)),
        (timedelta, "1.5m", timedelta(seconds=90)),
        (Path, "[a]/b", Path("[a]/b")),
        (Side, "buy", Side.BUY),
        (Literal[1, 2], "2", 2),
        (list[int], "01, 2", [1, 2]),
        (list[str], '["a,b"]', ["a,b"]),
        (list[str], "", []),
        (tuple[date, int], "2024-01-31,3", (date(2024, 1, 31), 3)),
        (dict[str, float], '{"EUR": 1.1}', {"EUR": 1.1}),
    ],
)
def test_text_is_read_as_the_type(kind, text, value, monkeypatch):
    for each in (text, as_text(value)):
        monkeypatch.setenv("SP_PARAM_X", each)
        assert repr(sp.param("x", type=kind)) == repr(value)


@pytest.mark.parametrize(
    ("options", "text", "why"),
    [
        ({"type": date}, "01/02/2024", "a date such as"),
        ({"default": date(2024, 1, 1)}, "", "a date such as"),
        ({"default": 0}, "1.5", "a whole number"),
        ({"default": [1]}, "1,x", "a whole number"),
        ({"default": False}, "no", "true or false"),
        ({"type": timedelta}, "5", "a duration"),
        ({"default": Path("out")}, "", "not a path"),
        ({"type": Annotated[int, msgspec.Meta(ge=1)]}, "0", ">= 1"),
        ({"choices": ["eu", "us"]}, "EU", "one of eu, us"),
        ({"type": dict}, "{", "Expecting property name"),
        ({"type": logging.Logger}, "x", "cannot be a Logger"),
    ],
)
def test_a_bad_value_names_the_parameter_and_its_source(options, text, why, monkeypatch):
    monkeypatch.setenv("SP_PARAM_X", text)
    with pytest.raises(sp.PipelineError, match=f"'x' cannot be '{text}', from SP_PARAM_X: .*{why}"):
        sp.param("x", **options)


@pytest.mark.parametrize(
    ("kind", "text", "shown"),
    [
        (float, "-inf", "-inf"),
        (timedelta, "9999999999999995us", "9999999999.999995s"),
        (datetime, "2030-01-31T09:30+02:40:39", "2030-01-31T09:30:00+02:40:39"),
        (list[str], "caf\udce9,b", '["caf\udce9","b"]'),
    ],
)
def test_rare_values_are_recorded_as_they_are(kind, text, shown, monkeypatch):
    monkeypatch.setenv("SP_PARAM_X", text)
    assert as_text(sp.param("x", type=kind)) == shown


def test_defaults_are_checked_too():
    assert sp.param("x", type=date, default="2024-01-31") == date(2024, 1, 31)
    assert sp.param("x", type=date, default=None) is None
    with pytest.raises(sp.PipelineError, match="from the default: it must be one of a"):
        sp.param("x", default="b", choices=["a"])
    with pytest.raises(sp.PipelineError, match="'x' is required: give --param x=VALUE"):
        sp.param("x")
    with pytest.raises(sp.PipelineError, match="letters, digits and underscores"):
        sp.param("a-b")


def test_a_function_is_described_anew_for_each_run(monkeypatch, caplog):
    assert sp.run(daily).variables["out"] == [date(2024, 1, 1)]
    monkeypatch.setenv("SP_PARAM_DAY", "2024-02-02")
    assert sp.run(daily).params == {"day": date(2024, 2, 2)}
    for given in ("2024-03-03", date(2024, 3, 3)):
        assert sp.run(daily, params={"day": given}).variables["out"] == [date(2024, 3, 3)]
    assert "'day' is set by sp.run(params=), not by SP_PARAM_DAY" in caplog.text
    with pytest.raises(sp.PipelineError, match=r"from sp.run\(params=\): Expected `date`"):
        sp.run(daily, params={"day": datetime(2024, 3, 3, 12)})
    with pytest.raises(sp.PipelineError, match=r"no parameter 'days'.*did you mean 'day'"):
        sp.run(daily, params={"days": "2024-03-03"})


def test_a_value_that_comes_too_late_is_refused():
    pipeline = daily()
    with pytest.raises(sp.PipelineError, match=r"too late for 'day'.*test_param.py:\d+"):
        sp.run(pipeline, params={"day": "2024-03-03"})
    assert sp.run(pipeline, params={"day": "2024-01-01"}).params == {"day": date(2024, 1, 1)}
    assert sp.run(daily, params={"day": "2024-03-03"}).params == {"day": date(2024, 3, 3)}


def test_a_pipeline_made_earlier_is_not_excused_by_a_function_beside_it():
    earlier = daily()
    with pytest.raises(sp.PipelineError, match="too late for 'day'"):
        sp.run(earlier, daily, params={"day": "2024-03-03"})


def test_a_function_cannot_mix_its_value_with_an_earlier_one(monkeypatch):
    outer = sp.param("day", default=date(2024, 1, 1))
    with pytest.raises(sp.PipelineError, match="too late"):
        sp.run(lambda: echoing(outer, sp.param("day", type=date)), params={"day": "2024-03-03"})
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)  # The cell has been rewritten.
    assert sp.run(daily, params={"day": "2024-03-03"}).params == {"day": date(2024, 3, 3)}


def test_a_module_that_a_function_imports_cannot_keep_one_runs_value():
    def importing():
        exec("import sp; N = sp.param('n', default=1)", module := {})
        return echoing(module["N"])

    with pytest.raises(sp.PipelineError, match="too late for 'n'"):
        sp.run(importing, params={"n": 2})


def test_a_step_cannot_ask():
    async def later(_):
        return sp.param("n", default=1)

    for function in (later, lambda _: sp.param("n", default=1)):
        with pytest.raises(sp.PipelineError, match="from inside a step"):
            output(sp.each(function), [1])


def test_a_worker_gets_the_same_values(monkeypatch):
    module = "import sp; N = sp.param('n', default=1)"
    monkeypatch.setenv("SP_PARAM_N", "2")
    exec(module, here := {})
    sent = cloudpickle.dumps(handed_out())
    monkeypatch.delenv("SP_PARAM_N")
    values.lasting.clear()
    adopt(cloudpickle.loads(sent))
    exec(module, there := {})
    assert here["N"] == there["N"] == 2


@pytest.mark.parametrize(("given", "message"), [(len, "no arguments"), (lambda: None, "return")])
def test_a_function_must_describe_pipelines(given, message):
    with pytest.raises(sp.PipelineError, match=message):
        sp.run(given)


def test_a_variable_with_a_slip_is_mentioned(monkeypatch, caplog):
    monkeypatch.setenv("SP_PARAM_DAYY", "2024-03-03")
    sp.run(daily)
    assert "SP_PARAM_DAYY sets no parameter, and 'day' has its default" in caplog.text


def test_a_secret_is_never_shown(monkeypatch, caplog):
    monkeypatch.setenv("SP_PARAM_KEY", "hunter2-hunter2")
    with pytest.raises(sp.PipelineError, match="secret parameter 'key'") as refused:
        sp.param("key", type=int, secret=True)
    assert "hunter2" not in repr([refused.value, refused.value.__context__])
    key, _ = sp.param("key", secret=True), sp.param("n", default=1)
    with served(sp.each(lambda _: int(key)), checkpoint="state") as run:
        with pytest.raises(ValueError, match="invalid literal"):
            run.publish("in", "x")
        assert run.params == {"n": 1}
        assert run.dead_letters[0].reason.endswith("'***'")
    logging.getLogger("sp.to_http").warning("%s", key)
    assert "***" in caplog.text and "hunter2" not in caplog.text
    assert history.read(Path("state"))[0].details == {"params": {"n": "1"}}
    assert not any(b"hunter2" in f.read_bytes() for f in Path("state").rglob("*") if f.is_file())
    with pytest.raises(sp.PipelineError, match=r"'to_json\(\*\*\*.json\)' would show a secret"):
        sp.run(sp.read.from_iterable([1]) | sp.write.to_json(f"{key}.json"))


def test_a_password_in_a_url_is_neither_stored_nor_logged(caplog):
    for host in ("one", "two"):
        given = {"db": f"postgres://ann:hunter2@{host}/shop"}
        sp.run(lambda: echoing(len(sp.param("db"))), params=given, checkpoint="state")
    assert "was postgres://one/shop, and is now postgres://two/shop" in caplog.text
    assert not any(b"hunter2" in f.read_bytes() for f in Path("state").rglob("*") if f.is_file())


def test_a_changed_parameter_and_a_folder(caplog):
    def load(name=None):
        path = f"{sp.param('n', default=1)}.jsonl"
        return sp.read.from_json(path, name=name) | sp.write.to_json(f"{name}.out")

    for n in (1, 2):
        Path(f"{n}.jsonl").write_text(f"{n}\n")
    sp.run(load, checkpoint="plain")
    with pytest.raises(sp.StateError, match="no longer in the pipeline") as refused:
        sp.run(load, checkpoint="plain", params={"n": 2})
    assert "'n' was 1, and is now 2" in refused.value.__notes__[0]
    for n in (1, 2, 2):
        sp.run(lambda: load("in"), checkpoint="named", params={"n": n})
    assert list(map(json.loads, Path("in.out").read_text().split())) == [1, 2]
    assert caplog.text.count("'n' was 1, and is now 2") == 1


def test_a_value_that_nests_too_deep_names_the_parameter(monkeypatch):
    monkeypatch.setenv("SP_PARAM_X", "[" * 9999)
    with pytest.raises(sp.PipelineError, match=r"(?s)SP_PARAM_X.*depth"):
        sp.param("x", type=list)
