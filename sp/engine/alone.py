"""The moments at which a run with workers turns to them. A run in one process does nothing."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sp.context import Emit
    from sp.engine.node import Node


class Alone:
    __slots__ = ()
    #: This engine's number, and how many share the run.
    member, members = 0, 1
    #: How often a worker has been lost since this process began the run.
    losses = 0

    def way_in(self, node: Node[Any], index: int, receive: Emit) -> Emit:
        """What takes the batches for an input."""
        return receive

    def way_out(self, node: Node[Any], emit: Emit) -> Emit:
        """What takes a step's main output."""
        return emit

    def seen_by(self, node: Node[Any], other: Node[Any]) -> Any:
        """An earlier node, as far as its rows have reached this one."""
        return other

    def tell(self, node: Node[Any], topic: str, news: Any) -> None:
        """Let the node's copies on the other members know."""

    def claim_slot(self, name: str, key: Hashable, is_reading: bool) -> None:
        """From inside a turn. Raises if another member has it, out of the caller's reach."""

    def before_open(self) -> None:
        """No node is open yet."""

    def after_recovery(self) -> None:
        """The writers are ready, and the journal comes next."""

    def before_publish(self) -> None:
        """Between turns, on the publisher's thread."""

    def drain(self) -> None:
        """See all input so far through the whole graph."""

    def sync(self) -> None:
        """Between turns, before output is read or committed: `drain` what was published."""

    def cut(self) -> None:
        """A commit begins. Leave no row between members."""

    def save_others(self) -> None:
        """Make the workers' state durable. Nothing changes it until the commit has ended."""

    def after_commit(self) -> None:
        """The readers have been acknowledged."""

    def dismiss(self) -> None:
        """The run has ended."""
