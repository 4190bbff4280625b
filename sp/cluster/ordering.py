"""Which order a step's output must keep, for all that comes after it to give the same answers."""

from collections.abc import Iterable
from typing import NamedTuple

from sp.engine.graph import Vertex
from sp.protocols import Reader, Writer
from sp.sharing import BATCH_KEY, Sharing


class Order(NamedTuple):
    """That of the rows of each key, within a partition."""

    key: str
    #: Whether the name alone will do, although a function between may have given it other values.
    by_name: bool = False


Orders = frozenset[Order]
#: That of all rows, and the same unless they come with an event time that none is behind.
WHOLE, TIMELY = Order("\0all rows"), Order("\0event time")
#: That the rows of one window, or one publish, stay one batch.
UNCUT = Order("\0whole batches")


def of_writer(writer: Writer) -> Orders:
    if isinstance(field := writer.order_matters, str):
        return frozenset({Order(field, by_name=True)})
    return frozenset({WHOLE} if field else ())


def of_input(vertex: Vertex, sharing: Sharing, after: Orders) -> Orders:
    """What a shared step needs of its main input, given what is needed `after` it."""
    if sharing.by == "nothing":
        uncut = [UNCUT] if sharing.sees_batches else []
        return frozenset([*uncut, *(_before(vertex, sharing, order) for order in after)])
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
        if order == UNCUT:
            return sharing.by == "batch" or operator.own_partition or _is_cut_anywhere(vertex)
        if order.key == BATCH_KEY:
            return bool(operator.keys_by) or (operator.keys_by, sharing.key) == (None, BATCH_KEY)
        return order.key == sharing.key and (sharing.keeps_key or order.by_name)

    return all(map(holds, orders))


def _is_cut_anywhere(vertex: Vertex) -> bool:
    """Whether its batches are only as much as a reader happened to read."""
    if isinstance(operator := vertex.operator, Reader):
        return operator.callback is None
    sources = vertex.inputs if operator.merges_inputs else vertex.inputs[:1]
    return not operator.own_partition and all(_is_cut_anywhere(each) for each, _ in sources)


def _before(vertex: Vertex, sharing: Sharing, order: Order) -> Order:
    if order.key in (BATCH_KEY, UNCUT.key):
        if vertex.operator.keys_by is None:
            return order
        return Order(sharing.key) if sharing.key else WHOLE
    is_same = order == TIMELY or order.by_name or sharing.keeps_fields
    return order if is_same else WHOLE
