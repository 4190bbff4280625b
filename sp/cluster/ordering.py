"""Which order a step's output must keep, for all that comes after it to give the same answers."""

from collections.abc import Iterable
from typing import NamedTuple

from sp.engine.graph import Vertex
from sp.protocols import Writer
from sp.sharing import BATCH_KEY, Sharing


class Order(NamedTuple):
    """That of the rows of each key, within a partition."""

    key: str
    #: Whether the name alone will do, although a function between may have given it other values.
    by_name: bool = False


Orders = frozenset[Order]
#: That of all rows, and the same unless they come with an event time that none is behind.
WHOLE, TIMELY = Order("\0all rows"), Order("\0event time")


def of_writer(writer: Writer) -> Orders:
    if isinstance(field := writer.order_matters, str):
        return frozenset({Order(field, by_name=True)})
    return frozenset({WHOLE} if field else ())


def of_input(vertex: Vertex, sharing: Sharing, after: Orders) -> Orders:
    """What a shared step needs of its main input, given what is needed `after` it."""
    if sharing.by == "nothing":
        return frozenset(_before(vertex, sharing, order) for order in after)
    own = {TIMELY} if sharing.by == "front" else set()
    if not sharing.is_commutative:
        own.add(Order(sharing.key) if sharing.key else WHOLE)
    return frozenset(own if keeps(vertex, sharing, after) else {*own, WHOLE})


def keeps(vertex: Vertex, sharing: Sharing, orders: Iterable[Order]) -> bool:
    """Whether these hold although each member emits the rows of its own keys."""
    operator = vertex.operator

    def holds(order: Order) -> bool:
        if order == TIMELY:
            return operator.own_partition and sharing.by == "front"
        if order.key == BATCH_KEY:
            return bool(operator.keys_by) or (operator.keys_by, sharing.key) == (None, BATCH_KEY)
        return order.key == sharing.key and (sharing.keeps_key or order.by_name)

    return all(map(holds, orders))


def _before(vertex: Vertex, sharing: Sharing, order: Order) -> Order:
    if order.key == BATCH_KEY:
        if vertex.operator.keys_by is None:
            return order
        return Order(sharing.key) if sharing.key else WHOLE
    is_same = order == TIMELY or order.by_name or sharing.keeps_fields
    return order if is_same else WHOLE
