import dataclasses
import json
from decimal import Decimal

import polars as pl
import pytest

import sp
from sp.operators.http.paging import next_link
from tests.http.support import STYLES, in_turn, numbered, paged, read
from tests.servers.web import Reply
from tests.support import eventually

each_style = pytest.mark.parametrize("style", STYLES)
CONTINUED = {"checkpoint": "state"}


@each_style
@pytest.mark.parametrize("count", [0, 6, 7])
def test_a_server_that_caps_the_page_size_loses_no_rows(web, style, count):
    web.answer = paged(numbered(count), style, cap=3)
    assert read(web.url, records="data", url_params={"size": 100}, **STYLES[style]) == numbered(
        count
    )


@pytest.mark.parametrize("style", ["page", "offset", "cursor", "link header"])
def test_a_crash_anywhere_loses_and_repeats_nothing(web, style):
    web.answer = paged(numbered(5), style, cap=2)
    source = sp.read.from_http(web.url, records="data", **STYLES[style])
    lines = sp.testing.check_runs(
        lambda folder, _: source | sp.write.to_json(folder / "out"),
        lambda folder: (folder / "out").read_text().splitlines(),
        batch_sizes=[2],
    )
    assert list(map(json.loads, lines)) == numbered(5)


@each_style
def test_a_continued_run_asks_from_the_last_page_and_gives_what_is_new(web, style):
    web.answer = paged(rows := numbered(7), style, cap=3)
    options = {"run": CONTINUED, "records": "data", **STYLES[style]}
    assert read(web.url, **options) == rows
    first_page, web.asked = web.asked[0].target, []
    rows[6] = {"n": "edited"}
    assert read(web.url, **options) == []
    rows += numbered(4, 7)
    assert read(web.url, **options) == numbered(4, 7)
    assert first_page not in [asked.target for asked in web.asked]


@each_style
def test_polling_follows_the_end(web, style, clock):
    web.answer = paged(rows := numbered(4), style, cap=3)
    source = sp.read.from_http(web.url, records="data", poll="1m", **STYLES[style])
    with sp.run(source | sp.write.to_variable("out"), checkpoint=False) as run:
        for more in (1, 5):
            eventually(lambda: run.engine.look(run.engine.readers[0].lag) == 0)
            assert run.variables["out"] == rows
            rows += numbered(more, len(rows))
            clock.advance("1m")
            eventually(lambda rows=rows: run.variables["out"] == rows)


def test_a_short_page_that_fills_before_the_next_is_read_loses_nothing(web):
    serve = paged(rows := numbered(4), "page", cap=3)

    def answer(asked):
        if asked.query["page"] == "3" and len(rows) == 4:
            rows.extend(numbered(3, 4))
        return serve(asked)

    web.answer = answer
    assert read(web.url, records="data", **STYLES["page"]) == numbered(7)


def test_one_page_gives_its_new_and_changed_records_or_all(web):
    web.answer = in_turn([1, 2, 2], [3, 2, 2, 2, 1])
    assert read(web.url, CONTINUED) == [1, 2, 2]
    assert read(web.url, CONTINUED) == [3, 2]
    for _ in range(2):
        assert read(web.url, {"checkpoint": "all"}, again="all") == [3, 2, 2, 2, 1]


def test_a_list_that_grows_at_its_start_is_refused(web):
    web.answer = paged(rows := numbered(5), "page", cap=3)
    read(web.url, CONTINUED, records="data", **STYLES["page"])
    for _ in range(3):  # In the end no record of the last page is still on it.
        rows.insert(0, {"n": -len(rows)})
        with pytest.raises(sp.ConnectorError, match="ask for the oldest first"):
            read(web.url, CONTINUED, records="data", **STYLES["page"])


@pytest.mark.parametrize("style", ["page", "offset", "cursor"])
def test_a_server_that_ignores_the_parameter_is_an_error(web, style):
    web.answer = lambda asked: {"data": [1, 2], "meta": {"after": len(web.asked)}}
    seen = []
    with pytest.raises(sp.ConnectorError, match=f"seems to ignore the parameter '{style}'"):
        sp.read.from_http(web.url, records="data", **STYLES[style]).for_each(seen.extend)
    assert seen == [1, 2]


def test_the_only_page_is_not_taken_for_the_first_of_several(web):
    body = {"a": [1, 2], "total": 2, "offset": 0, "meta": {"pages": 1, "cursor": None}}
    web.answer = lambda asked: Reply(200, body, {"X-Total-Count": "2", "X-Next-Page": ""})
    assert read(web.url, records="a") == [1, 2]


@pytest.mark.parametrize("cursors", ["aa", "aba"])
def test_a_loop_is_an_error(web, cursors):
    web.answer = in_turn(*({"data": [n], "meta": {"after": c}} for n, c in enumerate(cursors)))
    with pytest.raises(sp.ConnectorError, match="form a loop"):
        read(web.url, records="data", **STYLES["cursor"])


def test_pages_without_end_are_an_error(web):
    web.answer = lambda asked: [len(web.asked)]
    with pytest.raises(sp.ConnectorError, match="more than 4 pages"):
        read(web.url, paging="offset", max_pages=4)


def test_an_empty_page_with_a_cursor_is_not_the_end(web):
    pages = [([1], "a"), ([], "b +/="), ([2], "c"), ([], "c")]
    web.answer = in_turn(*({"data": data, "meta": {"after": after}} for data, after in pages))
    assert read(web.url, records="data", **STYLES["cursor"]) == [1, 2]
    assert [asked.query.get("cursor") for asked in web.asked] == [None, "a", "b +/=", "c"]


def test_a_cursor_may_be_the_last_records_id(web):
    web.answer = in_turn({"data": numbered(2), "more": True}, {"data": [{"n": 2}], "more": False})
    found = read(web.url, records="data", paging="cursor", next="data.-1.n", more="more")
    assert found == numbered(3)
    assert [asked.query for asked in web.asked] == [{}, {"cursor": "1"}]


def test_a_total_ends_the_pages_and_shows_a_loss(web):
    options = {"records": "data", "total": "count", **STYLES["page"]}
    web.answer = in_turn({"data": [1, 2], "count": 3}, {"data": [3], "count": 3})
    assert read(web.url, **options) == [1, 2, 3]
    web.answer = in_turn({"data": [1, 2], "count": 3}, {"data": [], "count": 3})
    with pytest.raises(sp.ConnectorError, match="end after 2 records, of a total of 3"):
        read(web.url, **options)


def test_a_status_ends_the_pages_only_if_it_is_said_to(web):
    web.answer = lambda asked: [1] if asked.query["page"] == "1" else Reply(404)
    with pytest.raises(sp.ConnectorError, match="give end_status=404"):
        read(web.url, **STYLES["page"])
    assert read(web.url, end_status=404, **STYLES["page"]) == [1]
    with pytest.raises(sp.ConnectorError, match="404"):
        read(web.url, end_status=404, paging="page", start=2)


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ({"items": []}, {}, r"an object with \['items'\]; say with records="),
        ({"items": []}, {"records": "item"}, "no 'item'.*'items'"),
        ({"a": [], "meta": {"next_cursor": "x"}}, {"records": "a"}, "'meta.next_cursor', so there"),
        ({"a": [], "next": "/x"}, {"records": "a", "next": "nxet"}, "'next', so there"),
        ({"a": [1], "total": 2}, {"records": "a"}, "'total', so there"),
        ({"a": [1], "meta": {"total_pages": 2}}, {"records": "a"}, "'meta.total_pages', so there"),
        ({"a": [1], "offset": "itr/rec"}, {"records": "a"}, "'offset', so there"),
        ({"a": [1], "continuationToken": "x"}, {"records": "a"}, "'continuationToken', so there"),
        ({"a": [1], "nextRecordsUrl": "/x"}, {"records": "a"}, "'nextRecordsUrl', so there"),
        (Reply(200, [1], {"X-Total-Count": "2"}), {}, "the header x-total-count, so there"),
        (Reply(200, [1], {"X-Next-Page": "2"}), {}, "the header x-next-page, so there"),
        ({"a": [], "to": 2}, {"records": "a", "next": "to"}, "'to' in the answer is no link"),
        ({"a": [1], "more": True}, {"records": "a", "more": "more"}, "more, but not where"),
        (b"<html>Log in</html>", {}, "not JSON.*<html>Log in"),
        (b"", {}, "not JSON"),
        (b"[" * 100_000, {}, "nested too deep"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_answer_of_another_shape_is_named(web, body, options, message):
    web.answer = lambda asked: body
    with pytest.raises(sp.ConnectorError, match=message):
        read(web.url, **options)


@pytest.mark.parametrize(
    ("reply", "options", "expected"),
    [
        (Reply(200, '\ufeff ["é"]\r\n'.encode()), {}, ["é"]),
        (Reply(200, b'["\xe9"]', {"Content-Type": "text/json; charset=ISO-8859-1"}), {}, ["é"]),
        (Reply(204), {"records": "data"}, []),
        ({"data": None}, {"records": "data"}, []),
        ({"a.b": [None, 2**70]}, {"records": ["a.b"]}, [None, 2**70]),
        ({"next": 1}, {"records": ".", "paging": "none"}, [{"next": 1}]),
    ],
)
def test_answers_as_servers_really_give_them(web, reply, options, expected):
    web.answer = lambda asked: reply
    assert read(web.url, **options) == expected


@pytest.mark.parametrize(
    ("header", "link"),
    [
        ('<a?x=1,2;3>; rel="next"', "a?x=1,2;3"),
        ("<a>; rel=prev, <b>;REL=Next", "b"),
        ('<a>; title="x, <c>; rel=next"; rel="prev", <b>; rel="last next"', "b"),
        ('<a>; rel="next-archive"', None),
    ],
)
def test_the_link_header(header, link):
    assert next_link(header) == link


def test_records_are_typed_as_declared_or_rejected(web):
    web.answer = lambda asked: b'[{"n": 1, "price": 0.10}, {"n": 1.5}, {"n": 3, "price": 1e2}]'
    source = sp.read.from_http(web.url, schema={"n": int, "price": pl.Decimal(38, 2)})
    assert source.schema().output == {"n": pl.Int64, "price": pl.Decimal(38, 2)}
    assert not web.asked
    with pytest.raises(sp.DataError, match="record 2: Expected `int"):
        source.fetch()
    table = source.fetch(on_error="dead_letter")
    assert table.rows() == [(1, Decimal("0.10")), (3, Decimal(100))]
    row = dataclasses.make_dataclass("Row", [("n", float)])
    assert read(web.url, schema=row, extra="ignore") == [row(1), row(1.5), row(3)]


def test_another_query_does_not_take_over_the_position(web):
    web.answer = lambda asked: [1]
    read(f"{web.url}?year=2020", CONTINUED)
    with pytest.raises(sp.StateError, match="query"):
        read(f"{web.url}?year=2021", CONTINUED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paging": "page"}, "start=1 or start=0"),
        ({"paging": "cursor"}, "needs its place"),
        ({"paging": "pages"}, "must be one of"),
        ({"records": 5}, "must be a path"),
        ({"headers": ["A: b"]}, "must be a dict"),
        ({"page_param": "page"}, "no meaning"),
        ({"record": "data"}, "no option 'record'"),
    ],
)
def test_mistakes_in_the_options(options, message):
    with pytest.raises(sp.PipelineError, match=message):
        sp.read.from_http("https://api.invalid", **options)


def test_a_float_column_does_not_round_an_integer(web):
    web.answer = lambda asked: [{"x": 2**53}, {"x": 2**53 + 1}]
    with pytest.raises(sp.DataError, match="record 2: a float would round 9007199254740993"):
        read(web.url, schema={"x": float})
