"""Crashes of the run, restarts of the broker, and rivals."""

import os
import random
import shutil
import threading
import time
from pathlib import Path

import pytest

import sp
from sp.operators.mqtt import connection, inbox, ledger
from sp.operators.mqtt.reader import MqttReader
from tests.mqtt.clients import heard, listen, send, subscribed
from tests.support import eventually, script, spawn

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
APP = """
    from tests.mqtt.clients import subscribed
    address, protocol = sys.argv[1:]
    reader = sp.read.from_mqtt("t", address, format="json", protocol=protocol)
    run = sp.run(reader | sp.write.to_json("out.jsonl"), checkpoint_interval="50ms")
    print(subscribed(run).name, flush=True)
    run.wait()
"""


def written():
    path = Path("out.jsonl")
    return list(map(int, path.read_text().split())) if path.exists() else []


def to_file(broker, *steps, **options):
    pipeline = sp.read.from_mqtt("t", broker.address, format="json", **options)
    for step in steps:
        pipeline |= step
    return sp.run(pipeline | sp.write.to_json("out.jsonl"), checkpoint="state")


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_it_subscribes_again_when_the_broker_restarts(broker, protocol, how, caplog):
    run = listen(broker, protocol=protocol, on_data_loss="skip")
    send(broker, "t", [1])
    heard(run, 1)
    getattr(broker, how)()
    eventually(lambda: "cannot reach" in caplog.text)
    broker.start()
    subscribed(run)
    send(broker, "t", [2])
    assert heard(run, 2) == [1, 2]
    assert ("has no session" in caplog.text) == (how == "kill")


def test_a_lost_session_stops_the_run_once(broker):
    listen(broker).stop()
    broker.kill()
    broker.start()
    with pytest.raises(sp.ConnectorError, match="has no session"):
        to_file(broker, name="in").wait(60)
    run = listen(broker)
    send(broker, "t", [1])
    assert heard(run, 1) == [1]


def test_a_broker_that_only_gives_qos_0_needs_that_to_be_asked_for(start_broker):
    broker = start_broker(max_qos=0)
    with pytest.raises(sp.ConnectorError, match=r"only QoS 0.*pass qos=0"):
        to_file(broker, name="in").wait(60)
    run = listen(broker, qos=0)
    send(broker, "t", [1], qos=0)
    assert heard(run, 1) == [1]


def test_a_kept_backup_has_all_that_was_acknowledged(broker):
    numbers = sp.read.from_mqtt("t", broker.address, format="json")
    job = numbers | sp.write.to_variable("out"), numbers | sp.write.to_json("out.jsonl")
    options = {"checkpoint": "state", "checkpoint_interval": "1h", "backup": "kept"}
    run = subscribed(sp.run(*job, **options))
    send(broker, "t", range(50))
    heard(run, 49)
    sp.testing.kill(run)
    shutil.rmtree("state")
    assert written() == []
    with sp.run(*job, **options) as run:
        send(broker, "t", [50])
        heard(run, 50)
    assert written() == list(range(51))


def test_a_renamed_reader_keeps_its_session(broker):
    listen(broker).stop()
    send(broker, "t", [1])
    renamed = {"upgrades": {"v2": [sp.upgrade.rename("in", "sensors")]}}
    run = listen(broker, run_options=renamed, name="sensors")
    send(broker, "t", [2])
    assert heard(run, 2) == [1, 2]


@pytest.mark.parametrize(("old", "new"), [("a/x", "a/#"), ("a/+", "a/x")])
def test_a_change_to_an_overlapping_filter_loses_and_repeats_nothing(
    broker, protocol, old, new, monkeypatch
):
    listen(broker, old, protocol=protocol).stop()
    request, sent = connection.Connection._request, []

    async def after_a_message(self, awaited):
        sent.append(len(sent))
        send(broker, "a/x", sent[-1:], qos=2)
        return await request(self, awaited)

    monkeypatch.setattr(connection.Connection, "_request", after_a_message)
    run = listen(broker, new, protocol=protocol)
    send(broker, "a/x", [-1], qos=2)
    heard(run, -1)
    send(broker, "a/x", [-2], qos=0)
    assert len(sent) > 1 and heard(run, -2) == [*sent, -1, -2]


def test_a_wider_filter_reads_its_retained_messages(broker):
    send(broker, "a/y", [1], "-r")
    listen(broker, "a/x").stop()
    assert heard(listen(broker, "a/#"), 1) == [1]


@pytest.mark.parametrize("qos", [1, 2])
def test_kill_9_loses_and_repeats_nothing(broker, protocol, qos):
    """Each backlog is more than the broker lets be in flight."""
    rng, sent = random.Random(qos), 0
    for last in (False, False, False, True):
        with spawn(script(APP), broker.address, protocol, env=ENVIRONMENT) as app:
            try:
                app.stdout.readline()
                if not sent:
                    send(broker, "t", [sent], qos=qos)
                    sent = 1
                goal = sent if last else max(1, sent - rng.randrange(500, 1500))
                eventually(lambda goal=goal: len(written()) >= goal)
            finally:
                app.kill()
        if not last:
            send(broker, "t", range(sent, sent := sent + 2000), qos=qos)
    assert written() == list(range(sent))


@pytest.mark.parametrize("qos", [1, 2])
def test_a_crash_before_the_journal_loses_nothing(broker, protocol, qos):
    def crash(batch):
        time.sleep(0.1)  # Time for an early acknowledgement to get out.
        raise sp.testing.Crash

    subscribed(to_file(broker, protocol=protocol)).stop()
    send(broker, "t", [1, 2, 3], qos=qos)
    with pytest.raises(sp.testing.Crash):
        to_file(broker, sp.map(crash), protocol=protocol).wait(60)
    send(broker, "t", [4], qos=qos)
    with to_file(broker, protocol=protocol):
        eventually(lambda: 4 in written())
    assert written() == [1, 2, 3, 4]


@pytest.mark.parametrize("qos", [1, 2])
def test_a_crash_after_the_journal_repeats_nothing_and_keeps_equal_readings(
    broker, protocol, qos, monkeypatch
):
    monkeypatch.setattr(ledger, "HOLD_SECONDS", 600)
    with monkeypatch.context() as unheard:
        unheard.setattr(MqttReader, "acknowledge", lambda *_: None)
        run = subscribed(to_file(broker, protocol=protocol))
        send(broker, "t", [7] * 5, qos=qos)
        eventually(lambda: len(written()) == 5)
        sp.testing.kill(run)
    send(broker, "t", [7, 7, 8], qos=qos)
    with to_file(broker, protocol=protocol):
        eventually(lambda: 8 in written())
    assert written() == [7] * 7 + [8]


@pytest.mark.parametrize(("qos", "at"), [(1, 1200), (2, 0)])
def test_a_broker_restart_in_a_backlog_loses_and_repeats_nothing(broker, protocol, qos, at):
    """Later at QoS 2, Mosquitto 2.0.11 may publish again what it has released."""
    restarted = threading.Event()

    def restart_once(batch):
        if at in batch and not restarted.is_set():
            broker.restart()
            restarted.set()
        return batch

    subscribed(to_file(broker, protocol=protocol)).stop()
    send(broker, "t", range(2500), qos=qos)
    with to_file(broker, sp.map(restart_once), protocol=protocol):
        eventually(lambda: 2499 in written())
    assert restarted.is_set() and written() == list(range(2500))


def test_a_step_that_outlasts_the_keep_alive_loses_and_repeats_nothing(broker, monkeypatch):
    monkeypatch.setattr(connection, "KEEPALIVE_SECONDS", 1)
    monkeypatch.setattr(inbox, "MAX_EVENTS", 100)

    def stall(batch):
        eventually(lambda: "exceeded timeout" in broker.log.read_text())
        return batch

    subscribed(to_file(broker)).stop()
    send(broker, "t", range(1500))
    with to_file(broker, sp.map(stall)):
        eventually(lambda: 1499 in written())
    assert written() == list(range(1500))


def test_a_broker_that_allows_one_message_in_flight_does_not_stall(start_broker):
    broker = start_broker(max_inflight_messages=1)
    run = listen(broker, protocol="3.1.1")
    send(broker, "t", range(200))
    assert heard(run, 199) == list(range(200))


def test_a_rival_with_the_same_client_id_is_named(broker, protocol):
    reader = f'sp.read.from_mqtt("t", "{broker.address}", client_id="same", protocol="{protocol}")'
    source = f"sp.run({reader} | sp.write.to_console(), checkpoint=sys.argv[1]).wait()"
    with spawn(script(source), "one") as one, spawn("app.py", "two") as two:
        try:
            (loser, *_) = eventually(lambda: [app for app in (one, two) if app.poll()])
        finally:
            one.kill()
            two.kill()
        assert "nother client has the id 'same'" in loser.stderr.read()
