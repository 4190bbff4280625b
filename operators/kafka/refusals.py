"""Finds the messages that a broker refused. It fails a whole batch, and does not say for which."""

from collections.abc import Iterator, Sequence

from sp.operators.kafka.client import Refused
from sp.operators.kafka.destination import Destination
from sp.operators.kafka.outgoing import columns
from sp.operators.message import Message


def find_refused(
    destination: Destination, messages: Sequence[Message], among: Sequence[int]
) -> Iterator[tuple[int, str]]:
    """The index of each refused message and the reason, by halving. Every trial is aborted."""
    reason = _trial(destination, [messages[index] for index in among]) if among else None
    if reason is None:
        return
    if len(among) == 1:
        yield among[0], reason
        return
    middle = len(among) // 2
    yield from find_refused(destination, messages, among[:middle])
    yield from find_refused(destination, messages, among[middle:])


def _trial(destination: Destination, messages: Sequence[Message]) -> str | None:
    try:
        with destination.producer() as producer:
            producer.begin()
            producer.send(columns(messages))
            producer.flush()
            producer.abort()
    except Refused as refusal:
        return str(refusal)
    return None
