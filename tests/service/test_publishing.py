"""`POST /publish/NAME`."""

import os
import pickle
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import msgpack
import polars as pl
import pytest

import sp
from sp.engine import requests
from sp.service import wire
from sp.storage import journal
from tests.service.support import serving
from tests.support import add, eventually

JSON, LINES, MSGPACK = "application/json", "application/x-ndjson", "application/msgpack"


def start(step=None, **options):
    step = step or sp.scan(add, state=0, name="sum")
    options = {"checkpoint": "state", "checkpoint_interval": "1h"} | options
    return sp.run(sp.read.from_callback("in") | step | sp.write.to_caller(), **options)


def post(web, body, media_type=JSON, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.post("/publish/in", content=body, headers={"content-type": media_type} | headers)


@pytest.mark.parametrize(
    ("media_type", "body", "answer"),
    [
        (JSON, b"5", 5),
        (JSON, b"[]", None),
        ("Application/JSON; charset=utf-8", b"\xef\xbb\xbf[1, 2]\r\n", [1, 3]),
        (JSON, b"[18446744073709551617]", [2**64 + 1]),
        (LINES, b"\xef\xbb\xbf1\r\n\r\n2.5", [1, 3.5]),
        (LINES, b"7\n", [7]),
        (MSGPACK, msgpack.packb([1, 2]), [1, 3]),
    ],
)
def test_a_body_is_one_batch_and_its_answer_comes_back(web, media_type, body, answer):
    start()
    response = post(web, body, media_type)
    assert (response.status_code, response.json()) == (200, answer)


def test_an_answer_that_json_cannot_hold_is_not_bent(web):
    start(sp.map(lambda _: float("inf")))
    refused = post(web, b"1")
    assert (refused.status_code, refused.json()["journaled"]) == (406, True)
    assert msgpack.unpackb(post(web, b"1", accept=MSGPACK).content) == float("inf")


class Bomb:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


BAD = {
    "cut JSON": (400, JSON, b'{"a":', "ends too soon"),
    "no body": (400, JSON, b"", "empty"),
    "not UTF-8": (400, JSON, b'"\xe9"', "UTF-8"),
    "one bad line": (400, LINES, b"1\n\n" * 1000 + b"{oops\n3", "line 2001"),
    "deep": (400, JSON, b"[" * 201 + b"]" * 201, "nested"),
    "very deep": (400, JSON, b"[" * 10**6, "nested"),
    "deep msgpack": (400, MSGPACK, b"\x91" * 10**6, "nested"),
    "a length that lies": (400, MSGPACK, b"\xdd\x7f\xff\xff\xff", "cannot be decoded"),
    "the state's extensions": (400, MSGPACK, sp.portable.pack({1}), "Ext"),
    "the state's pickles": (400, MSGPACK, sp.portable.pack_pickled(Bomb()), "cannot be decoded"),
    "those from a client": (400, wire.MEDIA_TYPE, sp.portable.pack_pickled(Bomb()), "decode"),
    "a stray tag": (400, wire.MEDIA_TYPE, b"\xc7\x00\x08", "cannot journal"),
    "an empty time": (400, wire.MEDIA_TYPE, b"\xc7\x00\x07", "cannot decode"),
    "a pickle": (415, "application/python-pickle", pickle.dumps(Bomb()), "Content-Type"),
    "a form": (415, "application/x-www-form-urlencoded", b"1", "Content-Type"),
    "too large": (413, JSON, b" " * (4 << 20) + b"1", "4,194,304 bytes"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_body_is_refused_whole(web, case):
    status, media_type, body, reason = BAD[case]
    run = start()
    response = post(web, body, media_type)
    assert response.status_code == status
    assert reason in response.json()["error"]
    assert post(web, b"1").json() == 1
    assert not run.dead_letters
    assert not os.path.exists("unpickled")


def test_damaged_bodies_never_stop_the_run(web):
    run, rng = start(sp.scan(lambda _, row: (row, row), key="k")), random.Random(1)
    good = [{"k": "a", "v": [1.5, None, {"x": 2**40}]}, {"k": 7, "v": "é"}]
    fancy = [{"k": ("a", 1), "v": {sp.now(), 2**80}}]
    bodies = {MSGPACK: msgpack.packb(good), JSON: b'[{"k":"a","v":[1.5,null]},{"k":7}]'}
    statuses = set()
    for media_type, body in [*bodies.items(), (wire.MEDIA_TYPE, wire.pack(fancy))] * 200:
        damaged = bytearray(body)
        for _ in range(rng.randint(1, 2)):
            damaged[rng.randrange(len(body))] = rng.randrange(256)
        statuses.add(post(web, bytes(damaged), media_type).status_code)
    run.checkpoint()
    assert {200, 400, 422} <= statuses <= {200, 400, 406, 422}


def test_a_body_of_no_stated_length_is_limited_too():
    start()
    with serving(max_body=1000) as web:
        assert post(web, iter([b" " * 600, b"1"])).json() == 1
        assert post(web, iter([b" " * 600, b" " * 600, b"1"])).status_code == 413


def test_a_body_that_is_cut_short_is_not_published(web):
    start()
    with socket.create_connection((web.base_url.host, web.base_url.port)) as link:
        link.sendall(
            b"POST /publish/in HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Content-Length: 3\r\n\r\n12"
        )
        link.shutdown(socket.SHUT_WR)
        link.recv(1000)
    assert post(web, b"1").json() == 1


def test_a_failing_record_is_told_of_and_the_others_go_on(web):
    run = start()
    response = post(web, b'[1, "two", 3]')
    assert response.status_code == 422
    assert response.json()["answer"] == [1, 4]
    assert response.json()["error"].startswith("TypeError")
    assert [letter.data for letter in run.dead_letters] == ["two"]


def test_so_is_a_record_that_a_step_cannot_read(web):
    start(sp.window.tumbling("1s", "time"))
    response = post(web, b'{"time": "soon"}')
    assert response.status_code == 422
    assert "soon" in response.json()["error"]


def test_a_flood_of_bad_records_does_not_reach_the_limit_of_dead_letters(web):
    run = start(dead_letter_limit="4KB")
    statuses = {post(web, b'"not a number"').status_code for _ in range(100)}
    assert statuses == {422}
    kept = len(run.dead_letters)
    sp.testing.kill(run)
    run = start(dead_letter_limit="4KB")
    assert 0 < len(run.dead_letters) == kept < 100 == run.report["sum"].rejected
    assert post(web, b"1").json() == 1


def test_the_answer_waits_for_a_sync_that_requests_share(web, monkeypatch):
    run, syncs, disk = start(), [], threading.Event()
    monkeypatch.setattr(journal, "_sync_data", lambda _: syncs.append(1) or disk.wait())
    with ThreadPoolExecutor(9) as pool:
        first = pool.submit(post, web, b"1")
        eventually(lambda: syncs)
        others = [pool.submit(post, web, b"1") for _ in range(8)]
        eventually(lambda: len(run.engine.requests._queue) == 8)
        assert not first.done()
        disk.set()
    assert sorted(each.result().json() for each in [first, *others]) == list(range(1, 10))
    assert len(syncs) == 2


def test_overload_gets_429_and_has_no_effect(web, monkeypatch):
    monkeypatch.setattr(requests, "MOST_WAITING", 2)
    entered, go = threading.Event(), threading.Event()
    start(sp.map(lambda n: entered.set() or (go.wait() and n)) | sp.scan(add, state=0, name="sum"))
    with ThreadPoolExecutor(6) as pool:
        sent = [pool.submit(post, web, b"1")]
        entered.wait()
        sent += [pool.submit(post, web, b"1") for _ in range(5)]
        eventually(lambda: sum(each.done() for each in sent) == 3)
        assert "sp_checkpoint_age_seconds{" in web.get("/metrics").text
        go.set()
    responses = sorted((each.result() for each in sent), key=lambda each: each.status_code)
    assert [each.status_code for each in responses] == [200] * 3 + [429] * 3
    assert responses[-1].headers["retry-after"] == "1"
    assert sp.state.get("sum") == 3


@pytest.mark.parametrize("between", ["nothing", "a crash", "a checkpoint and a crash", "a stop"])
def test_a_repeated_key_gets_the_first_answer(web, between):
    run = start()
    post(web, b"[1, 2]", idempotency_key="good")
    failed = post(web, b'[3, "x"]', idempotency_key="bad")
    if "checkpoint" in between:
        run.checkpoint()
    if between != "nothing":
        sp.testing.kill(run) if "crash" in between else run.stop()
        assert post(web, b"1").status_code == 503
        run = start()
    again = post(web, b"[1,2]", idempotency_key="good")
    assert (again.json(), again.headers["idempotent-replayed"]) == ([1, 3], "true")
    assert post(web, b'[3, "x"]', idempotency_key="bad").json() == failed.json()
    assert post(web, b"[1, 3]", idempotency_key="good").status_code == 409
    assert (sp.state.get("sum"), len(run.dead_letters)) == (6, 1)


@pytest.mark.parametrize("gap", sp.testing.GAPS[1:3] + sp.testing.GAPS[-1:])
def test_a_key_is_saved_with_its_effect_when_the_request_itself_forces_a_commit(web, gap):
    def greedy(op, md, data):
        op.engine.checkpoint_requested = op.engine.attention = True
        return sp.state.set(op, md, sp.state.get(op, md) + data)

    run = start(sp.map(greedy, state=0))
    with sp.testing.crash_at(gap):
        assert post(web, b"5", idempotency_key="k").status_code == 503
    assert web.get("/healthz").status_code == 503
    assert not run.live
    start(sp.map(greedy, state=0))
    assert post(web, b"5", idempotency_key="k").json() == 5
    assert post(web, b"1").json() == 6


@pytest.mark.parametrize("more", [None, 2**70, {1: 2, "a": 3}], ids=str)
def test_a_repeat_may_have_its_fields_and_sets_in_another_order(web, more):
    def send(value):
        return post(web, wire.pack(value), wire.MEDIA_TYPE, idempotency_key="k").status_code

    assert list({0, 8}) != list({8, 0})
    start(sp.map(lambda row: row.clear()))
    assert send({"a": {0, 8}, "b": [1, 2], "c": more}) == 200
    assert send({"c": more, "b": [1, 2], "a": {8, 0}}) == 200
    assert send({"a": {0, 8}, "b": [2, 1], "c": more}) == 409
    assert send({"b": {0, 8}, "a": [1, 2], "c": more}) == 409


class Retired:
    def __reduce__(self):
        return int, ("gone",)


def test_a_repeat_whose_answer_no_longer_loads_does_not_stop_the_run(web):
    run = start(sp.map(lambda _: Retired()))
    post(web, b"1", idempotency_key="k")
    again = post(web, b"1", idempotency_key="k")
    assert (again.status_code, again.json()["journaled"], run.live) == (422, True, True)
    assert "no longer loads" in again.json()["error"]


def test_answers_that_no_one_table_holds_come_as_rows(web):
    tables = sp.key_by("k") | sp.map(lambda rows: pl.DataFrame(rows))
    run, rows = start(tables), [{"k": 1}, {"k": "a"}]
    assert web.post("/publish/in", json=rows).json() == rows
    sp.testing.kill(run)
    assert start(tables).publish("in", rows) == rows


def test_slow_requests_are_answered_as_they_end(web, clock):
    entered, turns = threading.Event(), threading.Semaphore(0)

    def slow(n):
        entered.set()
        turns.acquire()
        clock._now += 10**9
        return n

    run = start(sp.map(slow))
    with ThreadPoolExecutor(4) as pool:
        sent = [pool.submit(post, web, b"0")]
        entered.wait()
        for n in (1, 2, 3):
            sent.append(pool.submit(post, web, b"%d" % n))
            eventually(lambda n=n: len(run.engine.requests._queue) == n)
        try:
            for n, response in enumerate(sent):
                turns.release()
                assert response.result(20).json() == n
        finally:
            turns.release(4)


def test_keys_expire_and_leave_nothing_behind(web, clock):
    run = start()
    post(web, b"1", idempotency_key="day")
    post(web, b"1", idempotency_key="minute", idempotency_keep="60")
    run.checkpoint()
    clock.advance("2m")
    run.checkpoint()
    assert post(web, b"1", idempotency_key="day").json() == 1
    assert post(web, b"1", idempotency_key="minute").json() == 3
    for _ in range(2):
        run.checkpoint()
        clock.advance("1d")
    run.checkpoint()
    assert run.engine.folder.store.scan(b"\0\0\2", b"\0\1", 1) == []


def test_old_keys_are_on_disk_and_not_in_memory(web):
    run = start()
    for number in range(8):
        post(web, b"1", idempotency_key=str(number))
        run.checkpoint()
    slots = run.engine.requests.receipts._slots
    assert len({**slots._young, **slots._old, **slots.settled}) <= 2
    assert post(web, b"1", idempotency_key="0").json() == 1


@pytest.mark.parametrize(
    "headers", [{"idempotency_key": "k" * 256}, {"idempotency_key": "k", "idempotency_keep": "1d"}]
)
def test_a_bad_key_is_refused(web, headers):
    start()
    assert post(web, b"1", **headers).status_code == 400


def test_a_run_with_no_journal_takes_requests_only_if_it_says_so(web):
    with start(checkpoint=None):
        assert "checkpoint=True" in post(web, b"1").json()["error"]
    with start(checkpoint=False):
        assert post(web, b"1").json() == 1
