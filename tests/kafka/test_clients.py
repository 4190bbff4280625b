"""Choosing a client, and going from one to the other."""

import random
import sys
import threading
from pathlib import Path

import pytest

import sp
from sp.errors import MissingExtra, PipelineError
from tests.kafka.cluster import CLIENTS, MODULES
from tests.kafka.sums import Sums
from tests.support import open_files

pytestmark = pytest.mark.xdist_group("kafka")


def look(nobody, **options):
    sp.run(sp.read.from_kafka("topic", nobody, bounded=True, **options) | sp.write.to_console())


def other_than(kafka):
    (other,) = set(CLIENTS) - {kafka.client}
    return kafka.through(other)


@pytest.mark.parametrize("gap", ["decided", "published"])
def test_one_client_finishes_the_commit_that_the_other_began(kafka, gap):
    job = Sums(kafka)
    job.feed(1, 2)
    job.crash(gap)
    job.kafka = other_than(kafka)
    job.feed(3)
    job.run()
    assert job.output() == [1, 3, 6]
    assert kafka.committed(f"sp.{job.target}") == {(job.source, 0): 3}


def test_both_clients_spell_a_topics_id_alike(cluster):
    """Else a change of client is taken for a topic made again. Half of all ids have a + or a /."""
    topics = [cluster.topic() for _ in range(12)]
    for client in CLIENTS:
        cluster.send(topics[0], [client.encode()])
        reader = cluster.through(client).from_kafka(topics, bounded=True)
        run = sp.run(reader | sp.write.to_variable("out"), checkpoint="folder")
        assert run.variables["out"] == [client.encode()]


def test_both_clients_send_a_key_to_the_same_partition(cluster):
    topic = cluster.topic(7)
    keys = [random.Random(size).randbytes(size) for size in range(100)]
    for client in CLIENTS:
        writer = cluster.through(client).to_kafka(topic, key=lambda key: key)
        sp.run(sp.read.from_iterable(keys) | writer)
    assert sorted(cluster.settled_values(topic)) == sorted(2 * keys)
    assert len({(each.key(), each.partition()) for each in cluster.messages(topic)}) == len(keys)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
def test_kafka_python_leaves_no_thread_or_socket_behind(cluster):
    def held():
        links = [path.name for path in open_files()]
        return {link for link in links if link.startswith("socket:")}, set(threading.enumerate())

    job = Sums(cluster.through("kafka-python"))
    job.feed(1)
    sockets, threads = held()
    run = job.run(bounded=False)
    assert held()[0] - sockets
    run.stop()
    assert not held()[0] - sockets
    assert not [each for each in held()[1] - threads if "kafka" in each.name]


@pytest.mark.parametrize(
    ("client", "extra"), [("confluent-kafka", "kafka"), ("kafka-python", "kafka-python")]
)
def test_a_missing_client_names_its_extra(client, extra, nobody, monkeypatch):
    monkeypatch.setitem(sys.modules, MODULES[client], None)
    with pytest.raises(MissingExtra, match=rf"sp-stream\[{extra}\]"):
        look(nobody, client=client)


def test_with_no_client_at_all_both_extras_are_named(nobody, monkeypatch):
    for module in MODULES.values():
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtra, match=r"sp-stream\[kafka\].*sp-stream\[kafka-python\]"):
        look(nobody)


def test_with_both_installed_the_default_is_confluent_kafka(nobody):
    with pytest.raises(PipelineError, match="No such configuration property"):
        look(nobody, options={"unheard.of": 1})


def test_a_missing_codec_names_the_extra(cluster, monkeypatch):
    topic = cluster.topic(settings={"compression.type": "zstd"})
    cluster.send(topic, [b"x"])
    reader = cluster.through("kafka-python").from_kafka(topic, bounded=True)
    monkeypatch.setattr("kafka.codec.zstd", None)
    with pytest.raises(MissingExtra, match=r"zstd.*sp-stream\[kafka-python\]"):
        sp.run(reader | sp.write.to_console())


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"security_protocol": "SSL"}, "did you mean 'security.protocol'"),
        ({"partitioner": "random"}, "no 'partitioner'; it takes client.id, "),
        ({"batch.size": "large"}, r"Expected `int`.*batch\.size"),
        ({"security.protocol": "SASL_SSL"}, "needs a 'sasl.mechanism'"),
        ({"security.protocol": "SASL_SSL", "sasl.mechanisms": "PLAIN"}, "needs 'sasl.username'"),
        ({"security.protocol": "SSL", "ssl.ca.location": "gone.pem"}, "load 'ssl.ca.location'"),
    ],
)
def test_kafka_python_explains_wrong_options(options, complaint, nobody):
    with pytest.raises(PipelineError, match=complaint):
        look(nobody, client="kafka-python", options=options)
