import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

import sp
from sp.errors import ConnectorError
from sp.operators.kafka.fetcher import gather_seconds
from tests.kafka.cluster import CLIENTS, CODECS
from tests.kafka.wire import send_with_header_name, starts_with_empty_marker
from tests.support import eventually
from tests.versions.support import in_staging

pytestmark = pytest.mark.xdist_group("kafka")


def numbers(*span):
    return [b"%d" % number for number in range(*span)]


def read(kafka, topic, checkpoint=None, **options):
    reader = kafka.from_kafka(topic, bounded=True, **options)
    return sp.run(reader | sp.write.to_variable("out"), checkpoint=checkpoint).variables["out"]


def follow(kafka, topic, **options):
    reader = kafka.from_kafka(topic, **options)
    pipeline = reader | sp.write.to_variable("out")
    return sp.run(pipeline, name="job", checkpoint="folder", checkpoint_interval="50ms")


def wait_for(run, count):
    eventually(lambda: len(run.variables["out"]) >= count)
    return list(run.variables["out"])


def test_a_batch_is_one_partition_and_knows_its_offsets(kafka):
    first, second = kafka.topic(3), kafka.topic()
    kafka.send(first, numbers(5000), partition=0)
    kafka.send(first, numbers(3), partition=2)
    kafka.send(second, numbers(4))
    seen = {}

    def note(md, data):
        assert [b"%d" % offset for offset in md["offsets"]] == data
        assert md["offset"] == md["offsets"][0]
        seen.setdefault(md["partition"], []).extend(data)

    reader = kafka.from_kafka([first, second], bounded=True)
    sp.run(reader | sp.map(note, params=["metadata", "data"]) | sp.write.to_variable("out"))
    assert seen == {
        f"{first}:0": numbers(5000),
        f"{first}:2": numbers(3),
        f"{second}:0": numbers(4),
    }


def test_offsets_stay_right_across_the_gaps_that_transactions_leave(kafka):
    topic, spans = kafka.topic(), [(0, 500), (501, 1200), (1201, 1900)]
    for span in spans:
        kafka.transaction(topic, [(None, each) for each in numbers(*span)]).commit_transaction()
        kafka.settled_values(topic)
    offsets = sp.map(lambda md, data: list(md["offsets"]), params=["metadata", "data"])
    run = sp.run(kafka.from_kafka(topic, bounded=True) | offsets | sp.write.to_variable("out"))
    assert run.variables["out"] == [offset for span in spans for offset in range(*span)]


def test_messages_have_keys_headers_and_timestamps(kafka):
    topic, headers = kafka.topic(2), [("a", b"1"), ("a", None), ("é", b"")]
    kafka.send(topic, [b"v"], partition=1, key=b"k", headers=headers, timestamp=1234)
    assert read(kafka, topic, messages=True) == [
        sp.read.Message(b"v", b"k", headers, 1234, topic, 1, 0)
    ]


def test_null_empty_bytes_and_json_null_stay_distinct(kafka):
    topic = kafka.topic()
    kafka.send(topic, [None, b"", b"null"])
    assert read(kafka, topic) == [None, b"", b"null"]
    messages = read(kafka, topic, messages=True)
    assert [message.tombstone for message in messages] == [True, False, False]


def test_a_tombstone_survives_decoding_and_deletes_its_key(kafka):
    topic, table = kafka.topic(), {}
    pairs = [(b"k", b"1"), (b"k", None), (b"j", b"2"), (b"n", b"null")]
    kafka.transaction(topic, pairs).commit_transaction()
    kafka.settled_values(topic)
    for message in read(kafka, topic, messages=True, format="json"):
        if message.tombstone:
            del table[message.key]
        else:
            table[message.key] = message.value
    assert table == {b"j": 2, b"n": None}


def test_format_with_a_schema_gives_typed_records(kafka):
    @dataclass
    class Trade:
        size: int

    topic = kafka.topic()
    kafka.send(topic, [b'{"size": 3}'])
    assert read(kafka, topic, format="json", schema=Trade) == [Trade(3)]


def test_a_poison_message_is_a_dead_letter_with_its_bytes_and_offset(kafka):
    topic = kafka.topic()
    kafka.transaction(topic, [(None, b'{"v":1}')]).commit_transaction()
    kafka.settled_values(topic)
    kafka.send(topic, [b"{oops", b'{"v":2}'])
    run = follow(kafka, topic, format="json")
    assert wait_for(run, 2) == [{"v": 1}, {"v": 2}]
    run.checkpoint()
    (letter,) = run.dead_letters
    assert letter.data == b"{oops"
    assert letter.position == {"partition": f"{topic}:0", "offset": 2}


def test_a_header_name_that_is_not_text_stops_kafka_python_and_is_a_dead_letter(cluster, broker):
    kafka, topic = cluster.through("confluent-kafka"), cluster.topic()
    kafka.send(topic, [b"first"])
    send_with_header_name(broker.address, topic, b"bad", b"\xff")
    kafka.send(topic, [b"good"])
    with pytest.raises(ConnectorError, match=f"{topic}:0 at offset 1: .*UTF-8.*confluent-kafka"):
        read(cluster.through("kafka-python"), topic, messages=True)
    run = follow(kafka, topic, messages=True)
    assert [message.value for message in wait_for(run, 2)] == [b"first", b"good"]
    run.checkpoint()
    assert [letter.data for letter in run.dead_letters] == [b"bad"]


def test_only_committed_messages_are_read(kafka):
    topic = kafka.topic()
    kafka.transaction(topic, [(None, b"aborted")]).abort_transaction()
    kafka.transaction(topic, [(None, b"committed")]).commit_transaction()
    kafka.settled_values(topic)
    undecided = kafka.transaction(topic, [(None, b"open")])
    assert read(kafka, topic, "folder") == [b"committed"]
    undecided.commit_transaction()
    kafka.settled_values(topic)
    assert read(kafka, topic, "folder") == [b"open"]


def test_an_aborted_transaction_hides_only_its_own_messages(kafka):
    topic = kafka.topic()
    first = kafka.transaction(topic, [(None, b"aborted")])
    second = kafka.transaction(topic, [(None, b"between")])
    assert read(kafka, topic, "folder") == []
    first.abort_transaction()
    kafka.send(topic, [b"plain"])
    first.begin_transaction()
    first.produce(topic, b"again")
    first.commit_transaction()
    second.commit_transaction()
    kafka.settled_values(topic)
    assert read(kafka, topic, "folder") == [b"between", b"plain", b"again"]


def test_topics_that_the_broker_compresses_and_stamps(kafka):
    stamped, began = {"message.timestamp.type": "LogAppendTime"}, time.time() * 1000
    topics = [kafka.topic(settings={"compression.type": each, **stamped}) for each in CODECS]
    for topic in topics:
        kafka.send(topic, numbers(3000), timestamp=5)
    messages = read(kafka, topics, messages=True)
    for topic in topics:
        assert [each.value for each in messages if each.topic == topic] == numbers(3000)
    assert min(each.timestamp for each in messages) > began


def test_a_full_partition_starves_no_other(kafka):
    topic = kafka.topic(2)
    for partition in 0, 1:
        kafka.send(topic, [bytes(600_000)] * 8, partition)
    small = {"fetch.max.bytes": 1_000_000, "queued.max.messages.kbytes": 1000}
    order = [each.partition for each in read(kafka, topic, messages=True, options=small)]
    assert sorted(order) == [0] * 8 + [1] * 8
    assert set(order[:8]) == {0, 1}


def test_a_compacted_topic_that_ends_in_a_marker_is_read_to_lag_zero(kafka):
    settings = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    topic = kafka.topic(settings=settings)
    pairs = [(b"a", b"0"), (b"b", b"1"), (b"b", b"2"), (b"c", b"3"), (b"c", b"4")]
    kafka.transaction(topic, pairs).commit_transaction()
    kafka.transaction(topic, [(b"d", b"last")]).commit_transaction()
    eventually(lambda: kafka.settled_values(topic) == [b"0", b"2", b"4", b"last"])
    expected = [(message.offset(), message.value()) for message in kafka.messages(topic)]

    def with_offsets(md, data):
        return list(zip(md["offsets"], data, strict=True))

    reader = kafka.from_kafka(topic, group="watchers")
    step = sp.map(with_offsets, params=["metadata", "data"])
    run = sp.run(reader | step | sp.write.to_variable("out"), checkpoint_interval="50ms")
    assert wait_for(run, 4) == expected
    eventually(lambda: kafka.committed("watchers") == {(topic, 0): kafka.ends(topic)[0]})
    assert len(read(kafka, topic)) == 4


def test_staging_neither_fences_production_nor_commits_for_it(cluster):
    cluster = cluster.through(CLIENTS[0])
    source, target = cluster.topic(), cluster.topic()
    pipeline = cluster.from_kafka(source, group=source) | cluster.to_kafka(target)
    production = sp.run(pipeline, name=source, checkpoint_interval="50ms")
    with in_staging():
        staging = sp.run(pipeline, name=source, checkpoint_interval="50ms")
    cluster.send(source, [b"a"])
    eventually(lambda: cluster.values(target) == [b"a", b"a"])
    eventually(lambda: cluster.committed(f"{source}@staging") == {(source, 0): 1})
    assert production.live and staging.live


def test_a_marker_that_compaction_has_emptied_is_passed(cluster, broker):
    settings = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    topic = cluster.topic(settings=settings | {"delete.retention.ms": "0"})
    cluster.transaction(topic, [(b"k", b"aborted")], transactional_id=topic)
    cluster.transaction(topic, [], transactional_id=topic)  # A fenced producer's marker is kept.

    def emptied():
        cluster.send(topic, [b"v"], key=b"k")  # Each new segment brings another cleaning.
        return starts_with_empty_marker(broker.folder / f"data/{topic}-0")

    eventually(emptied)
    for client in CLIENTS:
        assert set(read(cluster.through(client), topic)) == {b"v"}


def test_a_bounded_read_stops_at_the_end_it_started_with(kafka):
    topic = kafka.topic(2)
    kafka.send(topic, numbers(80_000))

    def add_more(data):
        if data[0] == b"0":
            kafka.send(topic, [b"later"] * 10)
        return data

    small = {"queued.min.messages": 100, "max.partition.fetch.bytes": 20_000}
    reader = kafka.from_kafka(topic, bounded=True, options=small)
    pipeline = reader | sp.map(add_more) | sp.write.to_variable("out")
    assert sp.run(pipeline, checkpoint="folder").variables["out"] == numbers(80_000)
    assert sp.run(pipeline, checkpoint="folder").variables["out"] == [b"later"] * 10


def test_a_look_acknowledges_nothing_and_a_run_commits_to_its_group(kafka):
    topic = kafka.topic()
    kafka.send(topic, numbers(3))
    pipeline = kafka.from_kafka(topic, bounded=True) | sp.write.to_variable("out")
    sp.run(pipeline, name=topic, checkpoint=False)
    grouped = kafka.from_kafka(topic, group=f"sp.{topic}")
    assert grouped.fetch(2).equals(grouped.fetch(3)[:2])
    assert kafka.committed(f"sp.{topic}") == {}
    sp.run(pipeline, name=topic, checkpoint="folder")
    assert kafka.committed(f"sp.{topic}") == {(topic, 0): 3}


def test_the_end_is_where_the_first_start_found_it(kafka):
    topic = kafka.topic()
    kafka.send(topic, [b"old"])
    follow(kafka, topic, start="end").stop()
    kafka.send(topic, [b"while down"])
    assert wait_for(follow(kafka, topic, start="end"), 1) == [b"while down"]


def test_starting_at_a_time(kafka):
    topic = kafka.topic(2)
    for second in (1, 2, 3):
        kafka.send(topic, [b"%d" % second], timestamp=second * 1000)
    kafka.send(topic, [b"all too early"], partition=1, timestamp=1000)
    assert read(kafka, topic, start=datetime.fromtimestamp(2, UTC)) == [b"2", b"3"]
    assert read(kafka, topic, start=datetime.fromtimestamp(2.0001, UTC)) == [b"3"]


def test_new_partitions_are_read_from_their_beginning(kafka):
    topic = kafka.topic()
    run = follow(kafka, topic, start="end")
    kafka.send(topic, [b"first"])
    kafka.grow(topic, 2)
    kafka.send(topic, [b"added while up"], partition=1)
    assert sorted(wait_for(run, 2)) == [b"added while up", b"first"]
    run.stop()
    kafka.grow(topic, 3)
    kafka.send(topic, [b"added while down"], partition=2)
    assert wait_for(follow(kafka, topic, start="end"), 1) == [b"added while down"]


def test_an_expired_offset_names_what_was_lost_and_skipping_is_a_choice(kafka, caplog):
    topic = kafka.topic()
    kafka.send(topic, numbers(5))
    assert read(kafka, topic, "folder") == numbers(5)
    kafka.send(topic, numbers(5, 12))
    kafka.expire(topic, before=10)
    with pytest.raises(ConnectorError, match=rf"offsets 5\.\.9 of {topic}:0 .*on_data_loss"):
        read(kafka, topic, "folder")
    assert read(kafka, topic, "folder", on_data_loss="skip") == [b"10", b"11"]
    assert "offsets 5..9" in caplog.text


def test_offsets_that_expire_during_a_run_stop_it(kafka):
    topic, seen = kafka.topic(), []
    kafka.send(topic, [bytes(100_000)] * 400)

    def expire_the_rest(data):
        if not seen:
            kafka.expire(topic, before=399)
        seen.extend(data)

    reader = kafka.from_kafka(topic, options={"queued.max.messages.kbytes": 100})
    with pytest.raises(ConnectorError, match="were deleted") as error:
        sp.run(reader | sp.map(expire_the_rest) | sp.write.to_variable("out")).wait()
    assert f"offsets {len(seen)}..398 " in str(error.value)


def test_a_topic_made_again_while_down_is_not_misread(kafka):
    topic = kafka.topic()
    kafka.send(topic, numbers(3))
    read(kafka, topic, "folder")
    kafka.delete(topic)
    kafka.send(kafka.topic(name=topic), numbers(10, 20))
    with pytest.raises(ConnectorError, match="deleted and made again"):
        read(kafka, topic, "folder")
    assert read(kafka, topic, "folder", on_data_loss="skip") == numbers(10, 20)


@pytest.mark.parametrize("choice", ["stop", "skip"])
def test_a_topic_made_again_during_a_run_is_not_misread(kafka, choice, monkeypatch):
    # However long the test takes to make it again, the topic is not to be taken for missing.
    monkeypatch.setattr("sp.operators.kafka.problems._NEW_TOPIC_SECONDS", 60)
    topic = kafka.topic()
    kafka.send(topic, numbers(3))
    run = follow(kafka, topic, on_data_loss=choice)
    wait_for(run, 3)
    kafka.delete(topic)
    kafka.send(kafka.topic(name=topic), numbers(10, 20))
    if choice == "skip":
        assert wait_for(run, 13) == numbers(3) + numbers(10, 20)
    else:
        with pytest.raises(ConnectorError, match="deleted and made again"):
            run.wait()
        assert run.variables["out"] == numbers(3)


def test_a_record_slower_than_the_poll_interval_is_handled_once(kafka):
    topic = kafka.topic()
    kafka.send(topic, numbers(3))

    def slow(value):
        if value == b"1":
            time.sleep(1.2)
        return json.loads(value)

    impatient = {"max.poll.interval.ms": 500, "session.timeout.ms": 500}
    reader = kafka.from_kafka(topic, options=impatient)
    run = sp.run(reader | sp.each(slow) | sp.write.to_variable("out"))
    wait_for(run, 3)
    kafka.send(topic, numbers(3, 5))
    assert wait_for(run, 5) == [0, 1, 2, 3, 4]


def test_the_wait_to_fill_a_batch_is_short_beside_the_checkpoint_interval():
    waits = [gather_seconds(ms * 10**6) for ms in (0, 100, 60_000)]
    assert waits == pytest.approx([0.005, 0.02, 0.05])
