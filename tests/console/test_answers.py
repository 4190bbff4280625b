"""What the console's server says of a live run, and to whom."""

import json
import logging
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

import sp
from sp.console import app
from sp.console.drawing import drawing
from sp.engine import graph
from sp.retrieval.plan import outline_of
from sp.runs.start import look_options
from tests.console.support import api, order, shop
from tests.service.support import serving

DATA = ["status", "graph", "history", "letters", "state?node=spent"]
SECRET = "s3cr3t-hunter2"


def test_with_a_token_only_the_page_itself_needs_none():
    shop()
    with serving("open sesame") as client:
        assert client.get("/console/").status_code == 200
        for path in DATA:
            for address in (f"/console/api/{path}", "/console/api/status?token=open+sesame"):
                assert client.get(address).status_code == 401
            right = {"Authorization": "Bearer open sesame"}
            assert client.get(f"/console/api/{path}", headers=right).status_code == 200
        assert client.post("/console/api/replay?below=9").status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"X-Forwarded-For": "192.0.2.1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_strangers_and_other_sites_are_refused(web, headers):
    shop()
    for path in ["", "main.js", *(f"api/{each}" for each in DATA)]:
        assert web.get(f"/console/{path}", headers=headers).status_code == 403
    assert web.post("/console/api/replay?below=9", headers=headers).status_code == 403


def test_a_link_leads_to_the_page_but_not_to_data(web):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    page = web.get("/console", headers=link, follow_redirects=True)
    assert (page.status_code, page.url.path) == (200, "/console/")
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert web.get("/console/api/status", headers=link).status_code == 403


@pytest.mark.parametrize(
    ("request_line", "status"),
    [
        ("GET /console/%2e%2e/app.py", 404),
        ("GET /console/api/close", 404),
        ("GET /console/api/replay?below=1", 405),
        ("POST /console/api/replay?below=soon", 400),
        ("POST /console/api/replay?below=1&run=gone", 404),
        ("GET /console/api/state", 400),
        ("GET /console/api/state?node=nobody", 404),
        ("GET /console/api/state?node=checked", 404),
        ("POST /console/api/test", 404),
    ],
)
def test_a_wrong_request_is_told_why(web, request_line, status):
    shop()
    answer = web.request(*request_line.split())
    assert (answer.status_code, list(answer.json())) == (status, ["error"])


def test_no_option_shows_a_secret():
    source, url = sp.read.from_callback("in"), f"ann:{SECRET}@127.0.0.1:1"
    ends = [
        sp.write.to_http(f"http://127.0.0.1:1/in?sig={SECRET}", headers={"X-Own": SECRET}),
        sp.write.to_http("http://127.0.0.1:1/b", token=SECRET, secret_params={"k": SECRET}),
        sp.write.to_http("http://127.0.0.1:1/c", auth=("ann", SECRET), url_params={"k": SECRET}),
        sp.write.to_database(f"postgresql://{url}/shop", table="orders"),
        sp.write.to_kafka("t", "127.0.0.1:1", options={"sasl.password": SECRET}),
        sp.write.to_mqtt("t", "127.0.0.1:1", username="ann", password=SECRET),
        sp.write.to_json("s3://bucket/a.jsonl", storage_options={"secret": SECRET}),
        sp.write.to_process(f":127.0.0.1:1:ann:{SECRET}", "trades"),
        sp.tool(["load", "--password", SECRET], env={"OWN": SECRET}),
    ]
    query = sp.read.from_database("sqlite:///a.db", query="SELECT :a", values={"a": "only-here"})
    assert query.given["values"] == "a: ***"
    vertices = graph.build([source | end for end in ends])
    shown = drawing(outline_of(vertices, look_options(vertices, None, False)), vertices)["nodes"]
    assert "hunter2" not in json.dumps(shown)
    options = [dict(node["options"]) for node in shown]
    assert {"url": "postgresql://127.0.0.1:1/shop", "table": "orders"} in options
    assert {"url": "http://127.0.0.1:1/in", "headers": "X-Own: ***"} in options


def test_no_option_shows_a_secret_that_nothing_else_has_named():
    made = [
        sp.write.to_http("http://127.0.0.1:1/a?sig=only-one", headers={"X-Own": "only-two"}),
        sp.write.to_database("postgresql://ann:only three@127.0.0.1:1/shop", table="t"),
        sp.tool(["load", "-p", "only-four"], env={"OWN": "only-five"}),
        sp.map(lambda op, md, data: data, state={"api_token": "only-six"}),
    ]
    assert "only" not in str([each.as_pipeline.operator.given for each in made])


def test_no_message_shows_a_secret(web):
    sp.connections.add("db", "postgresql://ann:of-a-connection@127.0.0.1:1/shop")
    password = sp.connections.get("db").password

    def fail(data):
        logging.getLogger("mine").warning("sent Bearer abc.def.123 with %s", password)
        raise OSError(f"no answer from redis://:in-a-url@cache/0 for {password}")

    sp.run(sp.read.from_callback("in") | sp.map(fail, name="f") | sp.write.to_caller())
    api(web, "status")
    with suppress(OSError):
        sp.publish("in", {"password": password})
    (letter,) = api(web, "letters")["letters"]
    own, ours = api(web, "status", logs="f")["logs"]
    assert letter["reason"] == "OSError: no answer from redis://cache/0 for ***"
    assert letter["data"] == "{'password': '***'}"
    assert own["text"] == "sent Bearer *** with ***"
    assert ours["text"].endswith(letter["reason"])


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


@dataclass
class Basket:
    items: int


def test_nothing_is_unpickled_to_be_shown(web):
    def fail(_):
        raise ValueError

    source = sp.read.from_callback("in")
    trap = sp.map(lambda op, md, _: sp.state.set(op, md, Trap()), state=0, pickle=True, name="p")
    basket = sp.scan(lambda _, n: (Basket(n), n), key=lambda n: (n, "x"), state=0, name="b")
    sp.run(
        source | trap | sp.map(fail) | sp.write.to_caller(),
        source | basket | sp.write.to_variable("out"),
    )
    with suppress(ValueError):
        sp.publish("in", 7)
    assert "pickle of" in api(web, "state", node="p")["value"]["note"]
    assert "pickle of" in api(web, "letters")["letters"][0]["data"]
    assert not Path("unpickled").exists()
    (key,) = api(web, "state", node="b")["keys"]
    assert api(web, "state", node="b", key=key)["value"]["text"] == "Basket(items=7)"


def test_letters_come_newest_first_and_only_those_seen_are_replayed(web):
    run = shop()
    with suppress(ZeroDivisionError):
        sp.publish("orders", [order(str(number), 0) for number in range(60)])
    found = api(web, "letters", node="spent")
    assert [letter["number"] for letter in found["letters"]] == list(range(59, 9, -1))
    assert found["has_more"] and not api(web, "letters", node="checked")["letters"]
    assert api(web, "replay", below=60, node="checked")["replayed"] == 0
    assert api(web, "replay", below=3, node="spent")["new_letters"] == 3
    assert [letter.data["user"] for letter in run.dead_letters][-4:] == ["59", "0", "1", "2"]


def test_it_answers_while_the_run_is_stuck(web, monkeypatch):
    monkeypatch.setattr(app, "_PATIENCE", 0.02)
    entered, freed = threading.Event(), threading.Event()
    stuck = sp.map(lambda op, md, _: entered.set() or freed.wait(), state=0, name="stuck")
    sp.run(sp.read.from_callback("in") | stuck | sp.write.to_caller())
    publisher = threading.Thread(target=sp.publish, args=("in", 1))
    publisher.start()
    try:
        entered.wait()
        for _ in range(6):  # More than there are threads.
            refused = web.get("/console/api/state?node=stuck")
            assert refused.status_code == 503 and "busy in a step" in refused.text
        assert api(web, "status", rows="stuck")["nodes"]["stuck"]["counts"]["rows_in"] == 1
        assert len(api(web, "graph")["nodes"]) == 3
        assert api(web, "history")["runs"][0]["outcome"] == "running"
    finally:
        freed.set()
        publisher.join()


def test_each_run_of_a_process_can_be_chosen(web):
    shop(name="shop")
    sp.run(sp.read.from_iterable([1]) | sp.write.to_variable("out"), name="job")
    status = api(web, "status")
    assert (status["name"], [name for _, name in status["runs"]]) == ("shop", ["shop", "job"])
    assert api(web, "status", run=status["runs"][1][0])["phase"] == "finished"
