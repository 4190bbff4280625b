import random
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import unquote

import pandas as pd
import polars as pl
import pytest

import sp
from sp.testing.crashes import Crash
from tests.http.support import numbered
from tests.servers.web import Reply
from tests.support import output, served

both = pytest.mark.parametrize("kind", ["api", "api_batch"])


def doubling(web, kind, **options):
    def answer(asked):
        rows = asked.json["rows"] if asked.body else [{"n": int(asked.path[1:])}]
        if {"n": -1} in rows:
            return Reply(422, {"error": "negative"})
        answers = [{"twice": 2 * row["n"], "unused": 0} for row in rows]
        return answers if asked.body else answers[0]

    web.answer = answer
    if kind == "api":
        return sp.lookup.api(web.url + "/{n}", columns={"twice": int}, **options)
    return sp.lookup.api_batch(web.url, columns={"twice": int}, batch_size=2, **options)


def doubled(rows):
    return [{**row, "twice": 2 * row["n"]} for row in rows]


@both
def test_any_batch_size_and_a_crash_anywhere(web, kind):
    rows = numbered(3)
    assert sp.testing.check(doubling(web, kind), rows, batch_sizes=[1, 1000]) == doubled(rows)


@both
def test_tables_stay_tables_and_the_schema_knows_the_columns(web, kind):
    step = doubling(web, kind, effect="calculates")
    table = pl.DataFrame({"n": pl.Series([1, 2, 3], dtype=pl.Int8)})
    pipeline = sp.read.from_iterable(table) | step
    assert pipeline.schema().output == {"n": pl.Int8, "twice": pl.Int64}
    assert not web.asked
    assert pipeline.fetch().schema == pipeline.schema().output
    with served(step) as run:
        for batch in (table, table.clear(), [], pd.DataFrame({"n": [4]})):
            run.publish("in", batch)
        assert run.variables["out"].to_dicts() == doubled(numbered(4, 1))
    with pytest.raises(sp.PipelineError, match="has a column 'twice'"):
        (pipeline | doubling(web, kind)).schema()


def test_requests_overlap_up_to_the_limit_and_order_is_kept(web):
    together, running, most = threading.Barrier(3, timeout=60), set(), []

    def answer(asked):
        running.add(asked.path)
        most.append(len(running))
        together.wait()
        running.remove(asked.path)
        return 2 * int(asked.path[1:])

    step = doubling(web, "api", concurrency=3, effect="calculates")
    web.answer = answer
    assert output(step, numbered(30)) == doubled(numbered(30))
    assert max(most) == 3


def test_values_stay_values(web, other):
    texts = ["a/b", "a?b#c", "a&x=1", "%2F", "a b+", "é😀", "x\r\nX-Admin: 1", "{v}", "..."]
    texts += [f"@127.0.0.1:{other.port}", other.url, "\\", "\0"]
    rng = random.Random(1)
    texts += ["x" + "".join(rng.choices("/?#&=%+ :@;\\\n{}é", k=6)) for _ in range(40)]
    web.answer = lambda asked: [*map(unquote, asked.path.split("/")[1:]), *asked.query.values()]
    url = web.url + "/{v}/{{x}}?a={v}&b=1"
    step = sp.lookup.api(url, url_params={"c": "&{v}"}, columns={"seen": pl.List(pl.String)})
    found = output(step, [{"v": text} for text in texts])
    assert [row["seen"] for row in found] == [[v, "{x}", v, "1", f"&{v}"] for v in texts]
    assert len({tuple(asked.headers) for asked in web.asked}) == 1
    assert not other.asked


@pytest.mark.parametrize(
    "value",
    ["..", ".", "", "../admin", "a\\..", "..;x", None, [1], float("nan"), "x" * 9000],
    ids=lambda value: repr(value)[:12],
)
def test_a_value_that_no_path_can_hold_fails_its_row(web, value):
    step = sp.lookup.api(web.url + "/users/{v}/name", columns={"name": str})
    with pytest.raises(sp.DataError, match=r"no answer for .*'v'"):
        output(step, [{"v": value}])
    assert not web.asked


def test_how_values_are_written(web):
    values = {"": "", "..": "..", True: "true", 1e21: "1" + "0" * 21, Decimal("1.50"): "1.50"}
    values[datetime(2020, 1, 2, tzinfo=UTC)] = "2020-01-02T00:00:00+00:00"
    web.answer = lambda asked: {"seen": asked.query["q"]}
    step = sp.lookup.api(web.url + "?q={v}", columns={"seen": str})
    assert [row["seen"] for row in output(step, [{"v": v} for v in values])] == [*values.values()]


@pytest.mark.parametrize(
    "url", ["https://{h}.invalid", "https://a.invalid{p}", "https://a.invalid:{p}", "{url}",
            "https://a.invalid?{name}=1", "https://a.invalid/{", "https://a.invalid/fixed"],
)  # fmt: skip
def test_a_row_cannot_choose_the_host_or_a_parameter(url):
    with pytest.raises(sp.PipelineError):
        sp.lookup.api(url, columns={"a": int})


def test_missing_gives_nulls_for_a_404_and_a_null(web):
    web.answer = lambda asked: {"a": 1} if asked.path == "/1" else Reply(404)
    step = sp.lookup.api(web.url + "/{n}", columns={"a": int}, missing="null")
    assert [row["a"] for row in output(step, [{"n": 1}, {"n": 2}, {"n": None}])] == [1, None, None]
    assert len(web.asked) == 2


def test_answers_are_typed_as_declared(web):
    web.answer = lambda asked: b'{"r": {"p": 0.10, "d": "2020-01-02", "f": 1, "in": {"c": "007"}}}'
    columns = {"p": pl.Decimal(38, 2), "d": date, "f": float, "code": str, "rare": int}
    options = {"answer": "r", "paths": {"code": "in.c"}, "optional": ["rare"], "send": ["n"]}
    step = sp.lookup.api(web.url, method="POST", columns=columns, **options)
    (row,) = output(step, [{"n": 1, "private": 2}])
    assert repr(list(row.values())[2:]) == repr(
        [Decimal("0.10"), date(2020, 1, 2), 1.0, "007", None]
    )
    assert web.asked[0].json == {"n": 1}


@pytest.mark.parametrize(
    ("dtype", "answer"),
    [
        (int, 1.5), (int, "1"), (int, True), (pl.Int8, 300), (pl.UInt64, "1"), (str, 1), (bool, 1),
        (float, 2**53 + 1), (pl.List(pl.Float64), [2**53 + 1]), (pl.Float32, 2**24 + 1),
        (pl.Decimal(9, 2), 0.125), (date, "2020-02-30"), (datetime, "2020-01-01T00:00:00+02:00"),
        (pl.Categorical(), [1]), (int, {"b": 1}),
    ],
    ids=str,
)  # fmt: skip
def test_an_answer_is_never_bent(web, dtype, answer):
    web.answer = lambda asked: [None, answer]
    step = sp.lookup.api_batch(web.url, columns={"a": dtype})
    with pytest.raises(sp.DataError, match=r"no answer for \{'n': 1\}: .*\ba\b"):
        output(step, numbered(2))


@both
def test_a_failure_stops_naming_the_rows_or_keeps_them(web, kind, caplog):
    rows = [{"n": n} for n in (1, 2, -1, 4)]
    failed = rows[2:3] if kind == "api" else rows[2:]
    with pytest.raises(sp.ConnectorError, match=r"422 .*negative") as raised:
        output(doubling(web, kind), rows)
    assert f"no answer for {str(failed)[1:-1]}:" in str(raised.value)
    kept = output(doubling(web, kind, errors="null", reason_column="why"), rows)
    assert [row["twice"] for row in kept] == [None if r in failed else 2 * r["n"] for r in rows]
    assert ["422" in (row["why"] or "") for row in kept] == [row in failed for row in rows]
    assert f"{len(failed)} rows have empty answers" in caplog.text
    source = sp.read.from_iterable(rows) | doubling(web, kind, name="ask")
    run = sp.run(source | sp.write.to_variable("out"), on_error="dead_letter")
    assert [letter.data for letter in run.dead_letters] == failed
    assert run.variables["out"] == doubled(row for row in rows if row not in failed)
    assert run.report["ask"].rejected == len(failed)


def test_a_stop_comes_before_the_rest_of_the_batch_is_sent(web):
    with pytest.raises(sp.ConnectorError):
        output(doubling(web, "api", concurrency=1), numbered(50, -1))
    assert len(web.asked) == 1


def test_keep_hides_neither_a_wrong_credential_nor_a_wrong_name(web):
    step = doubling(web, "api", errors="null")
    with pytest.raises(sp.DataError, match="no field 'n'"):
        output(step, [{"m": 1}])
    for status in (401, 403):
        web.answer = lambda asked, status=status: Reply(status)
        with pytest.raises(sp.ConnectorError, match=str(status)):
            output(step, numbered(1))


def test_the_shape_of_a_batch_and_of_its_answer(web):
    web.answer = lambda asked: {"predictions": [0.5, 1]}
    options = {"columns": {"p": float}, "field": "instances"}
    step = sp.lookup.api_batch(web.url, answer="predictions", **options)
    assert [row["p"] for row in output(step, numbered(2))] == [0.5, 1.0]
    assert web.asked[0].json == {"instances": numbered(2)}
    with pytest.raises(sp.ConnectorError, match=r"and the 2 after them: .* 2 answers for 5 rows"):
        output(step, numbered(5))
    with pytest.raises(sp.ConnectorError, match=r"\['predictions'\]; say with answer="):
        output(sp.lookup.api_batch(web.url, **options), numbered(2))


@both
@pytest.mark.parametrize("effect", [None, "changes", "calculates"])
def test_a_test_run_calls_only_an_endpoint_that_calculates(web, kind, effect):
    pipeline = sp.read.from_iterable(numbered(1, 2)) | doubling(web, kind, effect=effect, name="a")
    expected = [{"n": 2, "twice": 4 if effect == "calculates" else None}]
    assert sp.run(pipeline | sp.write.to_http(web.url), test=True).samples["a"] == expected
    if effect is None:
        with pytest.raises(sp.PipelineError, match="does not say what its endpoint does"):
            pipeline.fetch()
    else:
        assert pipeline.fetch().to_dicts() == expected
    assert len(web.asked) == (2 if effect == "calculates" else 0)


@both
def test_a_replay_repeats_each_rows_key_however_it_is_cut(web, kind):
    options = {"idempotency_field": "id"} if kind == "api_batch" else {}
    step = doubling(web, kind, effect="changes", concurrency=1, **options)

    def keys(batch_size, **options):
        web.asked.clear()
        output(step, [{"n": 7}] * 5, batch_size, **options)
        return sent()

    def sent():
        if kind == "api":
            return [asked.key for asked in web.asked]
        return [row["id"] for asked in web.asked for row in asked.json["rows"]]

    def crash(gap):
        if gap == "batch":
            raise Crash

    with pytest.raises(Crash), sp.testing.on_gap(crash):
        keys(3, checkpoint="state")
    before, replayed = sent(), keys(2, checkpoint="state")
    assert (len(before), len(set(replayed))) == (3, 5)
    assert replayed[:3] == before
    assert set(keys(2, checkpoint="state", fresh=True)).isdisjoint(replayed)


def test_the_keys_of_published_input_survive_in_the_journal(web):
    step = doubling(web, "api", effect="changes")

    def crash(gap):
        raise Crash

    run = served(step, checkpoint="state", checkpoint_interval="1h")
    run.publish("in", {"n": 1})
    with pytest.raises(Crash), sp.testing.on_gap(crash):
        run.checkpoint()
    with served(step, checkpoint="state") as run:
        run.publish("in", {"n": 1})
    first, replayed, second = (asked.key for asked in web.asked)
    assert first == replayed != second


def test_a_key_from_fields_is_the_same_in_every_run(web):
    for _ in range(2):
        output(doubling(web, "api", idempotency_key="n", concurrency=1), numbered(2))
    a, b, c, d = (asked.key for asked in web.asked)
    assert a == c != b == d


def test_rows_from_a_window_and_a_union_each_get_their_own_key(web):
    source = sp.read.from_iterable([{"t": 1}, {"t": 2}, {"t": 11}])
    counts = source | sp.window.tumbling("10s", "t", time_unit="s", agg={"n": "count(*)"})
    counts |= sp.table.select("n")
    run = sp.run(counts | sp.union(counts) | doubling(web, "api") | sp.write.to_variable("out"))
    assert sorted(run.variables["out"]["twice"]) == [2, 2, 4, 4]
    assert len({asked.key for asked in web.asked}) == 4


def test_a_fetch_asks_only_about_the_rows_that_it_takes(web):
    pipeline = sp.read.from_iterable(numbered(50)) | doubling(web, "api", effect="calculates")
    assert pipeline.fetch(2).to_dicts() == doubled(numbered(2))
    assert len(web.asked) == 2
