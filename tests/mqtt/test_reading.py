import re
import time
from pathlib import Path

import pytest

import sp
from sp.operators.mqtt import inbox, subscriber
from tests.mqtt.clients import client, heard, listen, send, subscribed
from tests.operations.support import command
from tests.support import eventually
from tests.versions.support import in_staging


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_wildcards_at_every_qos(broker, protocol, qos):
    run = listen(broker, ["rooms/+/heat", "doors/#"], protocol=protocol)
    for number, topic in enumerate(["rooms/a/heat", "rooms/a/light", "doors", "x", "doors/é/2"]):
        send(broker, topic, [number], qos=qos)
    assert heard(run, 4) == [0, 2, 4]


def test_messages_have_their_topic_and_user_properties(broker):
    send(broker, "t/old", [1], "-r")
    run = listen(broker, "t/+", messages=True)
    properties = [
        ("message-expiry-interval", 600),
        ("user-property", "long", "x" * 200),
        ("content-type", "text/plain"),
        ("payload-format-indicator", 1),
        ("user-property", "mark", "\ufeff"),
    ]
    send(broker, "t/new", [2], "-V", 5, *(a for p in properties for a in ("-D", "publish", *p)))
    eventually(lambda: len(run.variables["out"]) == 2)
    assert [(m.topic, m.value, m.retained, m.headers) for m in run.variables["out"]] == [
        ("t/old", 1, True, []),
        ("t/new", 2, False, [("long", b"x" * 200), ("mark", "\ufeff".encode())]),
    ]


def test_payloads_are_unchanged(broker):
    run = listen(broker, format=None)
    Path("large").write_bytes(large := bytes(range(256)) * 40_000)
    for how in (["-n"], ["-f", "large"], ["-m", "end"]):
        client("mosquitto_pub", broker, "-t", "t", "-q", 1, *how, check=True)
    assert heard(run, b"end") == [b"", large, b"end"]


def test_a_poison_message_is_a_dead_letter(broker):
    run = listen(broker)
    send(broker, "t", ['{"v":1}', "{oops", '{"v":2}'])
    assert heard(run, {"v": 2}) == [{"v": 1}, {"v": 2}]
    assert [(d.data, d.position["offset"]) for d in run.dead_letters] == [(b"{oops", 1)]


@pytest.mark.parametrize("retained", [True, False])
def test_a_retained_message_is_read_once_at_most(broker, protocol, retained):
    send(broker, "t", [1], "-r")
    for number, expected in [(2, [1] * retained + [2]), (3, [3])]:
        with listen(broker, protocol=protocol, retained=retained) as run:
            send(broker, "t", [number])
            assert heard(run, number) == expected


def test_a_filter_that_was_removed_is_unsubscribed(broker, protocol):
    listen(broker, ["a", "b"], protocol=protocol).stop()
    run = listen(broker, ["b"], protocol=protocol)
    eventually(lambda: run.engine.readers[0].positions["mqtt"][2] == ["b"])
    send(broker, "a", [1])
    send(broker, "b", [2])
    assert heard(run, 2) == [2]


def test_a_look_takes_nothing_from_the_real_run(broker):
    options = {"topic": "$share/group/t", "client_id": "real"}
    listen(broker, **options).stop()
    with listen(broker, run_options={"checkpoint": False}, **options) as look:
        send(broker, "t", [1, 2])
        assert heard(look, 2) == [1, 2]
    assert heard(listen(broker, **options), 2) == [1, 2]


@pytest.mark.parametrize("options", [{"client_id": "real"}, {"topic": "$share/group/t"}, {}])
def test_staging_takes_nothing_from_production(broker, options):
    listen(broker, **options).stop()
    # Even with a copy of production's folder, and so of its identity.
    command("backup", "copy.tar"), command("restore", "copy.tar", "--checkpoint", "state/@staging")
    production = listen(broker, **options)
    with in_staging():
        staging = listen(broker, **options)
    send(broker, "t", [1, 2])
    assert heard(staging, 2) == heard(production, 2) == [1, 2]


def test_a_fresh_start_discards_what_waited_for_its_client_id(broker):
    listen(broker, client_id="mine").stop()
    send(broker, "t", [1])
    run = listen(broker, client_id="mine", run_options={"fresh": True})
    send(broker, "t", [2])
    assert heard(run, 2) == [2]


def test_a_fresh_start_leaves_no_session_behind(broker):
    listen(broker).stop()
    (old_id,) = re.findall(r" as (\w+) \(", broker.log.read_text())
    listen(broker, run_options={"fresh": True}).stop()
    send(broker, "t", ["kept for nobody"])
    send(broker, "other", ["nothing before this"], "-r")
    first = client("mosquitto_sub", broker, "-c", "-i", old_id, "-t", "other", "-C", 1)
    assert first.stdout == "nothing before this\n"


def test_a_slow_pipeline_leaves_the_backlog_with_the_broker(broker, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_EVENTS", 100)
    sizes = []

    def slowly(batch):
        sizes.append(len(batch))
        time.sleep(0.01)
        return batch

    reader = sp.read.from_mqtt("t", broker.address, format="json")
    run = subscribed(sp.run(reader | sp.map(slowly) | sp.write.to_variable("out")))
    send(broker, "t", range(3000))
    assert heard(run, 2999) == list(range(3000))
    assert max(sizes) <= 100


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_silence_is_not_reported_while_the_broker_is_away(broker, clock, monkeypatch, outage):
    monkeypatch.setattr(subscriber, "PULSE_SECONDS", 0.2)
    reader = sp.read.from_mqtt("t", broker.address, format="json")
    run = subscribed(sp.run(reader | sp.silence("1m", key="id") | sp.write.to_variable("out")))
    send(broker, "t", ['{"id": "a"}'])
    eventually(lambda: run.report["silence(1m)"].rows_in)
    with getattr(broker, outage)():
        eventually(lambda: run.engine.look(run.engine.readers[0].lag) is None)
        clock.advance("10m")
        assert run.variables["out"] == []
    subscribed(run)
    clock.advance("50s")
    assert run.variables["out"] == []
    eventually(lambda: clock.advance("20s") or run.variables["out"])
    assert [(r["id"], r["status"]) for r in run.variables["out"]] == [("a", "quiet")]
