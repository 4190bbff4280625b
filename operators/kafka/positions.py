"""Where to read each partition from, and whether the broker still has what comes next."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple
from zlib import crc32

from sp.operators.kafka.client import Client, Partition, Topic

Start = Literal["beginning", "end"] | int


class Position(NamedTuple):
    """Saved in checkpoints as a plain tuple."""

    offset: int
    topic_id: str | None


def parse_partition(name: str) -> Partition:
    topic, _, number = name.rpartition(":")
    return Partition(topic, int(number))


def partitions_of(topics: Mapping[str, Topic]) -> list[Partition]:
    return [Partition(name, n) for name, topic in topics.items() for n in range(topic.partitions)]


def share_of(partition: Partition, shares: int) -> int:
    """A topic's partitions go round the workers, and topics begin at different ones."""
    return (crc32(partition.topic.encode()) + partition.number) % shares


def locate(
    client: Client,
    topics: Mapping[str, Topic],
    partitions: Collection[Partition],
    saved: Mapping[Partition, Position],
    known: Collection[str],
    start: Start,
    on_loss: Callable[[str], None],
) -> dict[Partition, Position]:
    """A position that can be read for each of `partitions`.

    `start` is for topics that are not `known`. A partition that is new to a known topic is read
    from its beginning. `on_loss` hears of each saved position that is gone, and may raise.
    """
    if not partitions:
        return {}
    firsts, ends = client.offsets(partitions, "beginning"), client.offsets(partitions, "end")
    new = [partition for partition in partitions if partition.topic not in known]
    offsets = firsts | _starts(client, new, start, ends)
    for partition in partitions:
        if partition in saved:
            held = range(firsts[partition], ends[partition])
            topic_id = topics[partition.topic].id
            offsets[partition], loss = _resume(partition, saved[partition], topic_id, held)
            if loss:
                on_loss(loss)
    return {each: Position(offsets[each], topics[each.topic].id) for each in partitions}


def _starts(
    client: Client, partitions: Collection[Partition], start: Start, ends: Mapping[Partition, int]
) -> dict[Partition, int]:
    if start == "beginning":
        return {}
    if start == "end":
        return {partition: ends[partition] for partition in partitions}
    # The ends were read first, so a message that has arrived since is not passed over.
    found = client.offsets(partitions, start)
    return {each: offset if offset >= 0 else ends[each] for each, offset in found.items()}


def _resume(
    partition: Partition, saved: Position, topic_id: str | None, held: range
) -> tuple[int, str | None]:
    """The nearest offset that can be read, and what was lost if that is not the saved one."""
    if saved.topic_id and topic_id and saved.topic_id != topic_id:
        return held.start, (
            f"topic {partition.topic!r} is not the one that was being read: it was deleted and "
            f"made again, or this is another cluster (its id was {saved.topic_id} and is "
            f"{topic_id}). What {partition} held from offset {saved.offset} on is lost"
        )
    if saved.offset < held.start:
        return held.start, (
            f"offsets {saved.offset}..{held.start - 1} of {partition} were deleted before they "
            "were read, as when a run is down for longer than the topic's retention"
        )
    if saved.offset > held.stop:
        return held.stop, (
            f"{partition} was read up to offset {saved.offset}, but now ends at {held.stop}: the "
            f"broker has lost offsets {held.stop}..{saved.offset - 1}"
        )
    return saved.offset, None
