"""A run's shared parts, and the turns that threads take on them."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, TypeVar, cast

from sp import clock, portable
from sp.clock import ALWAYS, NEVER
from sp.engine import graph, manifest
from sp.engine.alone import Alone
from sp.engine.circuit import circuits
from sp.engine.commit import commit
from sp.engine.dead_letter_store import DeadLetterStore
from sp.engine.failures import Failures
from sp.engine.hooks import Hooks
from sp.engine.node import Node
from sp.engine.options import Options
from sp.engine.reader_node import ReaderNode
from sp.engine.requests import Requests
from sp.engine.step_node import StepNode
from sp.engine.tasks import Tasks
from sp.engine.threads import EventLoop, Gate, inside, refuse_inside_step
from sp.engine.writer_node import WriterNode
from sp.errors import EndOfTest, RunError, Unavailable
from sp.params.changes import mentioning_changes
from sp.pipeline import Operator
from sp.protocols import Reader, Writer
from sp.storage.cache import Cache
from sp.storage.folder import Folder, Scratch
from sp.storage.journal import Append, Journal
from sp.storage.store import Changes, RocksStore
from sp.units import SECOND

if TYPE_CHECKING:
    from sp.engine.backing_up import Backup
    from sp.engine.upgrade_plan import Plan
    from sp.engine.watch import Watch
    from sp.engine.watching import Glimpse

T = TypeVar("T")
#: `sp.testing` puts functions here to hear of each gap in which a crash could fall.
probes: list[Callable[[str], None]] = []


class Engine(Alone):
    # Every publish reads or sets these, and slots are quicker than a large dict.
    __slots__ = (
        "__dict__", "arrival", "attention", "busy", "changed", "contended", "due", "error",
        "publishing",
    )  # fmt: skip

    def __init__(
        self, vertices: list[graph.Vertex], options: Options, folder: Folder | Scratch
    ) -> None:
        self.vertices, self.options, self.folder = vertices, options, folder
        self.clock = clock.current
        self.durable = options.folder is not None
        self.bounded = all(reader.bounded for reader in graph.readers(vertices))
        self.gate, self.event_loop = Gate(), EventLoop(self)
        self.started, self.stop_requested = threading.Event(), threading.Event()
        self.wakeup, self.done = threading.Event(), threading.Event()
        self.running = self.finish_requested = self.closed = self.completed = self.cut_short = False
        self.error: BaseException | None = None
        self.error_seen = self.terminated = False
        #: The thread of the loop.
        self.driver: int | None = None
        #: The outage that a stop did not wait out. With a folder, that is no failure.
        self.unwaited_outage: Exception | None = None
        #: Whether it held up a step of a bounded run, whose stop discards the work in any case.
        self.gave_up = False
        self.variables: dict[str, Callable[[], Any]] = {}
        self.backup: Backup | None = None
        #: Closes the operators.
        self.opened = ExitStack()
        #: Called once they are open.
        self.on_open: Callable[[], None] = lambda: None
        self.nodes: dict[str, Node[Operator]] = {}
        self.requests = Requests(self)

        self.busy = self.publishing = self.replaying = False
        #: Whether the present input is a request, whose sender hears of each record that fails.
        self.answering = False
        #: Whether a stop may leave parked work for the next start: only when no input waits on it.
        self.may_park = False
        #: The output of a pulled run that its caller has yet to take. Parked work waits for that.
        self.untaken: deque[Any] = deque()
        #: When the present input arrived, or `None` if nobody has asked yet.
        self.arrival: int | None = None
        #: The time from which input must call `catch_up` first.
        self.due = ALWAYS
        #: Whether `settle` has anything to do after the present batch.
        self.attention = True
        self.changed = self.checkpoint_requested = False
        self.next_checkpoint = self._catch_up_until = NEVER
        #: When the run last had nothing that a checkpoint lacks.
        self.saved_at = self.clock.steady()
        #: What the present publisher is owed.
        self.replies: list[Any] = []
        self.raised: BaseException | None = None

        saved = manifest.load(folder.store)
        self.hooks = Hooks(saved, options)
        self.load(saved)
        self.journal = (
            Journal(folder.journal, self.checkpoint) if isinstance(folder, Folder) else None
        )
        #: Whether a publisher may find the loop reading, or be inside a step, while not `busy`.
        self.contended = any(reader.polled for reader in self.readers)

    def load(self, saved: dict[str, Any]) -> None:
        """Make all that comes from the last checkpoint."""
        options, folder = self.options, self.folder
        self.checkpoint: int = saved["checkpoint"]
        with mentioning_changes(saved.get("params", {}), options.params) as self._params:
            self.upgrade, entries = self.take_over(saved)
        #: Where the workers' state is, if the last checkpoint was made with any.
        self.shards: dict[str, Any] | None = saved.get("shards")
        #: With a backup: the start that had last added to it, and this one.
        self.starts: list[str] = saved.get("starts", [])
        #: By worker, what it last showed of itself to a watch.
        self.glimpses: dict[int, Glimpse] = {}
        self._upgrades_had = saved["upgrades"]
        #: The name that a callback's idempotency keys are filed under, if a rename has changed it.
        self.filed_as: dict[str, str] = saved["callbacks"]
        self.tasks = Tasks(self)
        self.cache = Cache(folder.store, options.state_cache, self.attend)
        self.failures, self.dead_letters = Failures(self), DeadLetterStore(self, saved)
        self.requests.load()
        for vertex in self.vertices:
            self.nodes[vertex.name] = self.node_class(vertex)(self, vertex, entries[vertex.name])
        self.readers = [node for node in self.nodes.values() if isinstance(node, ReaderNode)]
        self.steps = [node for node in self.nodes.values() if isinstance(node, StepNode)]
        self.writers = [node for node in self.nodes.values() if isinstance(node, WriterNode)]
        self.writers.sort(key=lambda node: node.operator.write_index)
        for step in self.steps:
            upstream = all(edge.source.keeps_offsets for edge in step.inputs)
            step.keeps_offsets = upstream and step.operator.keeps_order
        self.circuits = circuits(self)
        self.watch: Watch | None = None  # Last, or one could be made of the nodes before these.

    def take_over(self, saved: dict[str, Any]) -> tuple[Plan | None, dict[str, manifest.Entry]]:
        store, upgrades = self.folder.store, self.options.upgrades
        if isinstance(store, RocksStore) and (
            upgrades or saved["upgrades"] or store.get(manifest.LOOSE)
        ):
            from sp.engine import upgrading

            return upgrading.begin(upgrades, self.vertices, saved, store)
        return None, manifest.match(self.vertices, saved["steps"], store)

    def node_class(self, vertex: graph.Vertex) -> type[Node[Any]]:
        if isinstance(vertex.operator, Reader):
            return ReaderNode
        return WriterNode if isinstance(vertex.operator, Writer) else StepNode

    @property
    def now(self) -> int:
        if self.arrival is None:
            self.arrival = self.clock.wall()
        return self.arrival

    def turn(self, action: Callable[[], T]) -> T:
        """Run `action` with the graph to ourselves. If it raises, the run has failed."""
        refuse_inside_step("this")
        return self.gate.hold(lambda: self._act(action))

    def _act(self, action: Callable[[], T]) -> T:
        self.raise_if_closed()
        try:
            self.busy = True
            return action()
        except BaseException as error:
            self.abort(error)
        finally:
            self.busy = self.may_park = False
        assert self.error is not None
        raise self.error

    def visit(self, action: Callable[[], T]) -> T:
        """A turn for a thread other than the loop's, after the timers that are due."""

        def on_time() -> T:
            self.catch_up(self.clock.wall())
            return action()

        try:
            return self.turn(on_time)
        except BaseException as error:
            if error is self.error:
                self.raise_once_closed()
            raise

    def look(self, read: Callable[[], T]) -> T:
        """Read between batches, or after the end. If `read` raises, the run goes on."""
        if inside() is self:
            return read()
        refuse_inside_step("reading another run")
        self.sync()
        if not self.closed and self.clock.wall() >= self.due:
            with suppress(RunError):  # It has just ended.
                self.visit(lambda: None)
        if self.done.is_set() and self.folder.label() != self.folder.identity:
            raise RunError(f"the run {self.options.name!r} has ended, and its state is gone")
        return self.gate.hold(read)

    def read(self, names: Iterable[str]) -> bool:
        """Give each of these readers one batch's worth of time. Say whether any had one."""
        self.may_park = self.durable or self.options.is_pulled
        self.make_room()
        if self.attention or self.tasks.inbox:
            self.settle()
        any_read = False
        for name in names:
            reader = cast(ReaderNode, self.nodes[name])
            self.catch_up(self.clock.wall())
            rows_before = reader.edges[None].rows
            if reader.polled and not (self.untaken or self.stop_requested.is_set()):
                if reader.poll():
                    any_read = True
                    self.probe("batch")
                if self.attention:
                    self.settle()
            if self.options.test:
                reader.end_if_sampled(reader.edges[None].rows > rows_before)
        return any_read

    def catch_up(self, now: int) -> None:
        """Fire what is due by `now`, each timer at its own time, as a run that kept up would."""
        while self.due <= now:
            self.raise_if_failed()
            timer = min((step.next_timer() for step in self.steps), default=NEVER)
            self.arrival = min(timer, now)
            self.settle()
            if self.attention:
                break  # A stop left the rest for the next start.
            times = (min(step.next_timer(), step.next_expiry()) for step in self.steps)
            self.due = min(times, default=NEVER)
        self.arrival = now

    def settle(self) -> None:
        """Do all that waits between two batches, earlier steps first, committing as needed."""
        self.raise_if_failed()
        first, checkpoint = 0, self.checkpoint
        while not (self.may_park and self.must_park()):
            # Work only flows onward, except in a loop, from a task or before a commit. To look
            # from the start each time would take the square of the number of steps.
            if self.checkpoint != checkpoint:
                first, checkpoint = 0, self.checkpoint
            if self.tasks.deliver():
                first = 0
            elif (found := self._work(first)) is not None:
                first = found
            else:
                self.attention = False
                self.make_room()  # Steps may emit before a commit, and so leave more to do.
                if not self.attention:
                    return
                continue
            self.changed = True
            self.probe("batch")
            self.make_room()
        self.attention, self.due = True, ALWAYS

    def must_park(self) -> bool:
        return bool(self.untaken) or self.stop_requested.is_set()

    def _work(self, first: int) -> int | None:
        """Let one loop or step do a slice, and say which step is the first that may have more."""
        for circuit in self.circuits:  # First, so that no input piles up in front of one.
            if circuit.start.parked and not circuit.start.is_paused and circuit.work():
                return min(first, circuit.place)
        for number in range(first - len(self.steps), first):
            if self.steps[number].work():
                return number % len(self.steps)
        return None

    def make_room(self) -> None:
        # A checkpoint would drop the journal's remaining entries, and the first run needed none.
        if not self.replaying and (
            self.checkpoint_requested or self.checkpoint_is_due() or self.cache.crowded()
        ):
            commit(self)
        elif not self.changed:
            self.saved_at = self.clock.steady()
        self.cache.trim()

    def checkpoint_is_due(self) -> bool:
        if not self.changed or (now := self.clock.steady()) < self.next_checkpoint:
            return False
        return now >= self._catch_up_until or not self._has_backlog()

    def _has_backlog(self) -> bool:
        with suppress(Unavailable):
            return any(reader.lag() for reader in self.readers if not reader.operator.bounded)
        return False

    def schedule_checkpoint(self, commit_began: int) -> None:
        self.changed = self.checkpoint_requested = False
        self.saved_at = self.clock.steady()
        self.next_checkpoint = self.saved_at + self.options.checkpoint_interval
        # With an interval far shorter than a commit, a run would never work off what came during
        # the last one. So a backlog is given as long as that took.
        took = min(self.saved_at - commit_began, SECOND) if self.options.checkpoint_interval else 0
        self._catch_up_until = self.saved_at + took

    def save(self, is_amending: bool = False) -> None:
        """One atomic, synced write of positions, touched state, timers and writers' tokens.

        `is_amending` says that no step has run since the last one.
        """
        changes: Changes = {}
        self.cache.flush(changes, is_amending)
        changes[manifest.ADDRESS] = portable.pack(
            {
                "checkpoint": self.checkpoint,
                "steps": {name: node.saved() for name, node in self.nodes.items()},
                "time": self.clock.wall(),
                "upgrades": self._upgrades_had,
                "callbacks": self.filed_as,
                "starts": self.starts,
                "shards": self.shards,
                "params": self._params,
                "marker": self.hooks.marker,
                "dead_letters": self.dead_letters.saved(),
            }
        )
        self.folder.store.write(changes)
        self.cache.trim()
        self.back_up()

    def back_up(self) -> None:
        if self.backup is not None:
            self.backup.update()

    def appender(self, kind: int, name: str) -> Append | None:
        journal = self.journal
        return None if journal is None else journal.appender(kind, name, self.request_checkpoint)

    def state_size(self) -> int | None:
        """The bytes on disk, with a checkpoint folder."""
        return self.folder.state_size() if isinstance(self.folder, Folder) else None

    def expose(self, variable: str, read: Callable[[], Any]) -> None:
        self.variables[variable] = read

    def end_publish(self) -> None:
        self.publishing, self.replies, self.raised = False, [], None

    def attend(self) -> None:
        self.attention = True

    def request_checkpoint(self) -> None:
        self.checkpoint_requested = self.attention = True

    def due_by(self, time: int) -> None:
        if time < self.due:
            self.due = time
            self.wakeup.set()

    def probe(self, gap: str) -> None:
        for listener in probes:
            listener(gap)

    def abort(self, error: BaseException) -> None:
        """Fail the run. Nothing more is committed; the loop closes it."""
        if self.error is None:
            self.error = error
        self.closed = self.attention = True
        self.due = ALWAYS
        self.wakeup.set()

    def wait_until_done(self, timeout: float | None = None) -> bool:
        if threading.get_ident() == self.driver and not self.done.is_set():
            raise RunError("a hook cannot wait for its own run to end")
        return self.done.wait(timeout)

    def lost_its_work(self) -> bool:
        """Whether a bounded run ended early, with no folder to carry on from."""
        return self.bounded and not (self.durable or self.completed)

    def raise_if_failed(self) -> None:
        if self.error is not None:
            raise self.error

    def raise_once_closed(self) -> None:
        """Raise the failure when the folder is free, so that the caller can start again."""
        if threading.get_ident() != self.driver:  # Or this is the on_start hook.
            self.done.wait()
        self.error_seen = True
        self.raise_if_failed()
        self.raise_if_closed()

    def raise_if_closed(self) -> None:
        if self.closed:
            how = f"failed with {self.error!r}" if self.error else "ended"
            kind = EndOfTest if self.options.test and not self.error else RunError
            raise kind(f"the run {self.options.name!r} has {how}") from self.error
