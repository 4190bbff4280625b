import json
import time

import msgpack
import polars as pl
import pytest

import sp
from sp.errors import ConnectorError, DataError
from sp.operators.kafka import writer as kafka_writer
from sp.operators.kafka.outgoing import Composer
from sp.read import Message
from tests.files.support import read
from tests.kafka.cluster import CODECS
from tests.servers.registry import SchemaRegistry
from tests.support import eventually

pytestmark = pytest.mark.xdist_group("kafka")


def write(kafka, topic, records, on_error=None, **options):
    writer = kafka.to_kafka(topic, **options)
    run = sp.run(sp.read.from_iterable(records) | writer, on_error=on_error)
    kafka.settled_values(topic)
    return run


def contents(kafka, topic):
    return [(each.key(), each.value(), each.headers()) for each in kafka.messages(topic)]


def test_bytes_pass_none_is_a_tombstone_and_the_rest_is_json(kafka):
    topic = kafka.topic()
    write(kafka, topic, [b"\xff", b"", None, bytearray(b"b"), {"a": 1}, "text", Message(None)])
    assert kafka.values(topic) == [b"\xff", b"", None, b"b", b'{"a":1}', b'"text"', b"null"]


def test_msgpack(kafka):
    topic = kafka.topic()
    write(kafka, topic, [{"a": b"\x00"}], format="msgpack")
    assert list(map(msgpack.unpackb, kafka.values(topic))) == [{"a": b"\x00"}]


def test_avro_keeps_the_key_of_a_field(kafka):
    topic, fields = kafka.topic(), [{"name": "a", "type": "string"}]
    options = {"format": "avro", "schema": {"type": "record", "name": "R", "fields": fields}}
    write(kafka, topic, [{"a": "x"}], key="a", **options)
    assert contents(kafka, topic) == [(b"x", b"\x02x", None)]
    source = kafka.from_kafka(topic, **options)
    with sp.run(source | sp.write.to_variable("out")) as run:
        assert eventually(lambda: run.variables["out"]) == [{"a": "x"}]


def test_avro_with_a_registry_keeps_keys_and_tombstones(kafka):
    topic, messages = kafka.topic(), [Message(1, key=b"k"), Message(key=b"k", tombstone=True)]
    with SchemaRegistry() as registry:
        encode = sp.encode.avro("int", registry=registry.url, subject="s")
        sp.run(sp.read.from_iterable(messages) | encode | kafka.to_kafka(topic))
        assert kafka.settled_values(topic) == [b"\0\0\0\0\1\2", None]
        source = kafka.from_kafka(topic, messages=True, bounded=True)
        found = read(source | sp.decode.avro(registry=registry.url))
    assert [(each.key, each.value) for each in found] == [(b"k", 1), (b"k", None)]


def test_a_table_is_a_message_for_each_row(kafka):
    topic = kafka.topic()
    writer = kafka.to_kafka(topic, key="a")
    with sp.run(sp.read.from_callback("in") | writer) as run:
        run.publish("in", pl.DataFrame({"a": [1, None]}))
    kafka.settled_values(topic)
    assert contents(kafka, topic) == [(b"1", b'{"a":1}', None), (None, b'{"a":null}', None)]


@pytest.mark.parametrize(
    ("options", "key", "headers"),
    [
        ({"key": "id", "headers": ["n"]}, "é".encode(), [("n", b"7")]),
        ({"key": lambda r: b"", "headers": {"h": "id"}}, b"", [("h", "é".encode())]),
        ({"key": "n", "headers": lambda r: {"h": None}}, b"7", [("h", None)]),
    ],
)
def test_keys_and_headers_come_from_fields_or_functions(kafka, options, key, headers):
    topic = kafka.topic()
    write(kafka, topic, [{"id": "é", "n": 7}], **options)
    assert contents(kafka, topic) == [(key, '{"id":"é","n":7}'.encode(), headers)]


def test_copying_messages_keeps_key_headers_timestamp_and_tombstone(kafka):
    source, target = kafka.topic(), kafka.topic()
    kafka.send(source, [b'{"a":1}', b"null"], key=b"k", headers=[("h", b"1")] * 2, timestamp=5)
    kafka.send(source, [None], key=b"", timestamp=6)
    reader = kafka.from_kafka(source, bounded=True, messages=True, format="json")
    sp.run(reader | kafka.to_kafka(target))
    kafka.settled_values(target)
    assert contents(kafka, target) == contents(kafka, source)
    assert [message.timestamp()[1] for message in kafka.messages(target)] == [5, 5, 6]


def test_fields_of_a_message_are_those_of_its_value(kafka):
    topic = kafka.topic()
    own = [("id", b"old"), ("kept", b"1")]
    records = [Message({"id": "a"}, b"k", own), Message(key=b"gone", tombstone=True)]
    write(kafka, topic, records, key="id", headers=["id"])
    assert contents(kafka, topic) == [
        (b"a", b'{"id":"a"}', [("kept", b"1"), ("id", b"a")]),
        (b"gone", None, [("id", None)]),
    ]


def test_keys_go_to_the_partition_that_java_would_choose(kafka):
    topic = kafka.topic(15)
    write(kafka, topic, [{"id": "TT0124"}], key="id")
    assert [message.partition() for message in kafka.messages(topic)] == [10]


def test_records_that_cannot_be_sent_are_dead_letters_and_the_rest_go(kafka):
    topic = kafka.topic(settings={"cleanup.policy": "compact", "max.message.bytes": "2000"})
    tomorrow = int(time.time() + 86_400) * 1000
    bad = {
        "has no field 'id'": {"other": 1},
        "cannot encode as JSON": {"id": "a", "x": object()},
        "too large": {"id": "a", "x": "x" * 2000},
        "needs a key": {"id": None},
        "too far from the present": Message({"id": "a"}, timestamp=tomorrow),
        "whole milliseconds": Message({"id": "a"}, timestamp=1.5),
    }
    good = [{"id": str(number), "x": "x" * 1870} for number in range(4)]
    run = write(kafka, topic, [*good[:2], *bad.values(), *good[2:]], "dead_letter", key="id")
    assert list(map(json.loads, kafka.values(topic))) == good
    for reason, letter in zip(bad, run.dead_letters, strict=True):
        assert reason in letter.reason


def test_by_default_such_a_record_stops_the_run_before_anything_is_sent(kafka):
    topic = kafka.topic()
    with pytest.raises(DataError, match=f"too large for topic '{topic}'"):
        write(kafka, topic, [b"fine", bytes(2 << 20)])
    assert kafka.values(topic, "read_uncommitted") == []


def test_a_topic_that_takes_large_messages_gets_them(kafka):
    topic = kafka.topic(settings={"max.message.bytes": str(4 << 20)})
    write(kafka, topic, [bytes(3 << 20)])
    assert kafka.values(topic) == [bytes(3 << 20)]


@pytest.mark.parametrize("codec", CODECS)
def test_compression_lets_a_message_fit_that_otherwise_would_not(kafka, codec):
    topic = kafka.topic(settings={"max.message.bytes": "5000"})
    options = {"compression.type": codec, "message.max.bytes": 100_000}
    write(kafka, topic, [bytes(50_000)], options=options)
    assert kafka.values(topic) == [bytes(50_000)]


def test_a_record_that_only_the_broker_refuses_is_named_and_can_be_passed(kafka):
    topic = kafka.topic(settings={"max.message.bytes": "2000"})
    records = [b"%d" % number for number in range(20)]
    records[13] = b"large" * 1000
    writer = kafka.to_kafka(topic, options={"message.max.bytes": 100_000})
    pipeline = sp.read.from_iterable(records) | writer
    with pytest.raises(ConnectorError, match="largelarge"):
        sp.run(pipeline, checkpoint="folder")
    assert kafka.settled_values(topic) == []
    run = sp.run(pipeline, checkpoint="folder", on_error="dead_letter")
    assert kafka.settled_values(topic) == records[:13] + records[14:]
    (letter,) = run.dead_letters
    assert letter.data.value == records[13]
    assert "too large" in letter.reason


@pytest.mark.parametrize("wrap", [dict, Message])
@pytest.mark.parametrize("option", ["key", "headers"])
def test_a_function_that_raises_stop_iteration_cuts_no_batch_short(option, wrap):
    def first(record):
        return {"name": next(iter(getattr(record, "value", record)))}

    options = {"key": None, "headers": None, option: first}
    with pytest.raises(StopIteration):
        Composer(**options, format="json", schema=None).compose([wrap({}), wrap({"a": 1})])


def test_a_topic_that_turns_stricter_during_a_run_refuses_only_what_it_must(kafka):
    topic = kafka.topic()
    pipeline = sp.read.from_callback("in") | kafka.to_kafka(topic, key="id")
    with sp.run(pipeline, checkpoint="folder", on_error="dead_letter") as run:
        kafka.configure(topic, "cleanup.policy", "compact")
        run.publish("in", [{"id": "a"}, {"id": None}, {"id": "b"}])
    assert kafka.settled_values(topic) == [b'{"id":"a"}', b'{"id":"b"}']
    assert [letter.data.value for letter in run.dead_letters] == [b'{"id":null}']


def test_much_pending_output_is_cut_into_several_transactions(kafka, monkeypatch):
    monkeypatch.setattr(kafka_writer, "TRANSACTION_BYTES", 100_000)
    topic, records = kafka.topic(), [b"%09d" % number for number in range(40_000)]
    reader = sp.read.from_iterable(records, batch_size=1000)
    sp.run(reader | kafka.to_kafka(topic), checkpoint_interval="1h")
    assert kafka.settled_values(topic) == records
    assert kafka.ends(topic) == [40_000 + 4]  # Each transaction ends in a marker.
