"""An operator is about to send its whole output anew, so what was made of the old must go.

All of this comes straight after a commit. A refusal must end the run, as some have started over.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sp.errors import StateError

if TYPE_CHECKING:
    from sp.engine.node import Node


def withdraw(first: Node[Any]) -> None:
    _start_over([first], first)


def redo(node: Node[Any]) -> None:
    _start_over(_able_to_feed_again(node), None)


def _start_over(senders: list[Node[Any]], renewed: Node[Any] | None) -> None:
    """`senders` grows by those whose rows are lost too. Only `renewed` will have a new version."""
    done = set[tuple["Node[Any]", int]]()
    for sender in senders:
        for node, index, has_version in _reached(sender):
            if (node, index) in done or not node.total_counts().rows_in:
                continue
            is_table, (source, output) = _is_table(node, index), node.vertex.inputs[index]
            if is_table:  # What was worked out with it is out of date.
                senders += [each for each in _able_to_feed_again(node) if each not in senders]
                if source.operator.resends(output) or (has_version and sender is renewed):
                    continue  # It tells the new from the old by itself.
            done.add((node, index))
            forgets = not (is_table and has_version) and node.start_over(index)
            if forgets is False:
                raise StateError(f"{node.name!r} still has the old output of {sender.name!r}")
            if forgets:
                for other in _origins([node.inputs[index].source]):
                    if other.operator.can_send_again and other not in senders:
                        senders.append(other)
                    elif other not in senders and other.total_counts().rows_out:
                        raise StateError(f"{node.name!r} also has the rows of {other.name!r}")
    for sender in senders:
        if sender.operator.can_send_again:
            sender.operator.send_again()


def _is_table(node: Node[Any], index: int) -> bool:
    """Whether the operator keeps this input, and does not pass its rows on."""
    return node.operator.can_send_again or node.vertex.is_table(index)


def _reached(sender: Node[Any]) -> Iterator[tuple[Node[Any], int, bool]]:
    """Each input that its rows come to, and whether they still have its version there."""
    waiting, seen = [(edge, True) for edge in sender.edges.values()], set[Any]()
    for edge, has_version in waiting:
        for node, index in edge.consumers:
            yield node, index, has_version
            onward = node, has_version and not node.operator.own_partition
            if not (_is_table(node, index) or onward in seen):
                seen.add(onward)
                waiting += [(each, onward[1]) for each in node.edges.values()]


def _feeders(node: Node[Any]) -> list[Node[Any]]:
    return [edge.source for index, edge in enumerate(node.inputs) if not _is_table(node, index)]


def _origins(waiting: list[Node[Any]]) -> Iterator[Node[Any]]:
    for node in waiting:
        if node.operator.can_send_again or not node.inputs:
            yield node
        waiting += [each for each in _feeders(node) if each not in waiting]


def _able_to_feed_again(node: Node[Any]) -> list[Node[Any]]:
    """Where the rows that pass through it come from, unless some cannot come again."""
    found = list(_origins(_feeders(node)))
    return found if all(each.operator.can_send_again for each in found) else []
