"""Real `kill -9`, of the run and of the broker, while messages keep arriving."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from confluent_kafka import Producer

from tests.kafka.cluster import CLIENTS
from tests.kafka.job import MOMENTS, main
from tests.kafka.together import with_both_clients
from tests.processes import in_new_process
from tests.support import eventually

pytestmark = pytest.mark.xdist_group("kafka")

PARTITIONS = 3


@contextmanager
def feeding(kafka, topic):
    """Keep sending numbered records. Yields the list of those sent."""
    sent, failures, done = [], [], threading.Event()
    producer = Producer({**kafka.config, "enable.idempotence": True, "linger.ms": 1})

    def report(error, _):
        if error:
            failures.append(error)

    def feed():
        keys = random.Random(0)
        while not done.wait(0.002):
            for _ in range(3):
                record = {"id": len(sent), "key": keys.randrange(50)}
                partition = record["key"] % PARTITIONS
                producer.produce(topic, json.dumps(record), partition=partition, callback=report)
                sent.append(record)
            producer.poll(0)

    thread = threading.Thread(target=feed)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()
    assert producer.flush(60) == 0
    assert not failures


class Job:
    def __init__(self, kafka):
        self.kafka = kafka
        self.source, self.target = kafka.topic(PARTITIONS), kafka.topic(PARTITIONS)
        self.arguments = kafka.client, kafka.address, self.source, self.target

    @contextmanager
    def running(self):
        """Start the job, and kill it on leaving. It must not have ended by itself with an error."""
        command = [sys.executable, "-m", "tests.kafka.job", *self.arguments]
        environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            try:
                yield process
            finally:
                process.kill()
        assert process.returncode in (0, -9)

    def wait_for_output(self, process):
        before = self.kafka.ends(self.target, "read_uncommitted")
        assert process.stdout.readline() == b"running\n"
        eventually(
            lambda: process.poll() or self.kafka.ends(self.target, "read_uncommitted") != before
        )

    def wait_for_more_than(self, count, process):
        """The ends are cheap to ask for, but count markers and aborted messages too."""
        kafka = self.kafka
        while process.poll() is None and (short := count - len(kafka.values(self.target))) >= 0:
            end = sum(kafka.ends(self.target)) + short
            eventually(lambda end=end: process.poll() or sum(kafka.ends(self.target)) > end)

    def finish(self, process, sent):
        """Let the job catch up, stop it, and compare its output with a plain count."""
        self.kafka.reconnect()
        self.kafka.send(self.source, [json.dumps(last := {"id": len(sent), "key": 0})])
        ends = {(self.source, n): end for n, end in enumerate(self.kafka.ends(self.source))}
        eventually(lambda: process.poll() or self.kafka.committed(f"sp.{self.target}") == ends)
        process.terminate()
        assert process.wait(60) == 0
        counts, expected = Counter(), []
        for record in [*sent, last]:
            counts[record["key"]] += 1
            expected.append({**record, "count": counts[record["key"]]})
        output = list(map(json.loads, self.kafka.settled_values(self.target)))
        # A stable sort by key keeps, and so checks, the order within each key.
        assert sorted(output, key=lambda r: r["key"]) == sorted(expected, key=lambda r: r["key"])


@pytest.mark.parametrize("client", [CLIENTS[0], pytest.param(CLIENTS[1], marks=pytest.mark.long)])
def test_killing_the_run_loses_and_repeats_nothing(kafka):
    job, moments = Job(kafka), random.Random(1)
    with feeding(kafka, job.source) as sent:
        for life, moment in enumerate(MOMENTS):
            assert in_new_process(main, *job.arguments, moment) == -signal.SIGKILL, moment
            with job.running() as process:
                if life % 4 != 3:  # The other lives end while starting or recovering.
                    job.wait_for_output(process)
                time.sleep(moments.uniform(0, 0.4))
    with job.running() as process:
        job.finish(process, sent)


@pytest.mark.long
def test_killing_the_broker_too_loses_and_repeats_nothing(cluster, broker):
    def scenario(kafka, broker):
        job, moments = Job(kafka), random.Random(2)
        with feeding(kafka, job.source) as sent:
            with job.running() as process:
                job.wait_for_output(process)
                time.sleep(moments.uniform(0, 0.3))
                broker.kill()
            with job.running() as process:  # This life starts with the broker down.
                broker.start()
                kafka.reconnect()
                job.wait_for_output(process)
                time.sleep(moments.uniform(0, 0.3))
                broker.restart()  # And outlives a crash of it.
                kafka.reconnect()
                before = len(kafka.values(job.target))
                job.wait_for_more_than(before + 2000, process)
        with job.running() as process:
            job.finish(process, sent)

    with_both_clients(scenario, cluster, broker)
