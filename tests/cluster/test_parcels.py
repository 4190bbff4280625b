"""What members send each other comes whole, and by the way that suits its size."""

import msgspec
import pytest

from sp.cluster import parcels
from sp.cluster.parcels import EVERYONE, Outbox
from tests.cluster.threads import Depot


class Nothing(msgspec.Struct):
    pass


class One(msgspec.Struct):
    pair: tuple


class Three(msgspec.Struct):
    number: int
    tags: list
    inner: One


@pytest.mark.parametrize(
    "rows",
    [
        [Nothing(), Nothing()],
        [One((1, 2)), One(())],
        [Three(n, ["a", n], One((n,))) for n in range(5)],
        [One((1,)), Three(1, [], One(())), None],
    ],
)
def test_compact_rows_come_back_equal(rows):
    assert parcels.unpack(parcels.pack(parcels.compact(rows))) == rows


def test_a_value_may_end_like_the_mark_of_a_function():
    assert parcels.unpack(parcels.pack(b"v")) == b"v"
    assert parcels.unpack(parcels.pack(lambda: "v"))() == "v"


@pytest.mark.parametrize(
    ("to", "sizes", "stored"),
    [
        (2, [1 << 20], [False]),
        (2, [5 << 20], [True]),
        (2, [1 << 20] * 9, [True, True, False]),
        (EVERYONE, [1000], [False]),
        (EVERYONE, [1 << 20], [True]),
    ],
)
def test_only_so_much_goes_through_the_driver(to, sizes, stored):
    outbox = Outbox(1, depot := Depot())
    items = [("step", bytes([number]) * size) for number, size in enumerate(sizes)]
    for channel, item in items:
        outbox.post(to, channel, item, 1000)
    sent = outbox.take()[to]
    assert [type(parcel) is not bytes for parcel in sent] == stored
    assert list(parcels.opened(sent, depot)) == items
