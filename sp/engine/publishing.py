"""Input from callers: run on their thread, then journaled, under one lock."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sp import batches
from sp.batches import SINGLES, count
from sp.clock import NEVER
from sp.engine.reader_node import ReaderNode
from sp.engine.threads import refuse_inside_step
from sp.errors import DataError, RunError, StateError
from sp.portable import MAX_INPUT_DEPTH, pack, pack_pickled
from sp.storage.journal import INPUT, MAX_ENTRY


class Inlet:
    """A callback, with all that a publish needs in quick reach."""

    __slots__ = ("append", "edge", "engine", "lock", "pickle", "reader", "wall")

    def __init__(self, reader: ReaderNode) -> None:
        self.attach(reader)
        self.engine = engine = reader.engine
        self.lock, self.wall = engine.gate.lock, engine.clock.wall
        self.append = engine.appender(INPUT, str(reader.operator.callback))

    def attach(self, reader: ReaderNode) -> None:
        self.reader, self.edge, self.pickle = reader, reader.edges[None], reader.operator.pickle

    def pack(self, data: Any) -> bytes:
        """The input as the journal will hold it, taken before a step can change it."""
        try:
            packed = pack_pickled(data) if self.pickle else pack(data, MAX_INPUT_DEPTH)
        except StateError as error:
            raise _unjournaled(str(self.reader.operator.callback), error) from None
        if len(packed) > MAX_ENTRY:
            raise DataError(f"{len(packed):,} bytes are too many to publish; the limit is 1 GB")
        return packed


#: The callbacks of the process's runs.
inlets: dict[str, Inlet] = {}


# `Engine.turn` is written out here, since every further call would add a twentieth to the cost.
def publish(callback: str, data: Any, _among: dict[str, Inlet] = inlets) -> Any:
    """Run `data` through the pipelines that read `callback`; return what reaches `to_caller`.

    With a checkpoint folder, the input survives `kill -9` once this returns.
    """
    try:
        inlet = _among[callback]
    except KeyError:
        raise no_such_callback(callback, _among) from None
    engine, lock = inlet.engine, inlet.lock
    packed = inlet.append and inlet.pack(data)
    if contended := engine.busy or engine.contended:
        refuse_inside_step("publish")
        engine.before_publish()
    try:
        if contended:
            engine.gate.wait()
        else:
            lock.acquire()
        if engine.due is NEVER:
            now, overdue = None, False
        elif overdue := (now := inlet.wall()) >= engine.due:  # Always so once the run has closed.
            engine.raise_if_closed()
        try:
            engine.busy = engine.changed = True
            if overdue:
                engine.catch_up(now)  # type: ignore[arg-type]
            engine.arrival = now
            engine.publishing = True
            edge = inlet.edge
            md = {"partition": callback, "offset": edge.rows}
            edge.rows += 1 if type(data) in SINGLES else count(data)
            receive = edge.receive
            try:
                receive(data, md)
            except Exception as error:
                edge.on_raise(error, data, md)
            except (KeyboardInterrupt, SystemExit) as interrupt:
                if packed:
                    raise
                # With no folder to go back to, failing the run would lose all its output.
                engine.raised, engine.attention = interrupt, True
            if packed:
                if engine.error is not None:
                    raise engine.error
                append, now = inlet.append, engine.arrival
                append(inlet.wall() if now is None else now, packed)  # type: ignore[misc]
            if not engine.attention:
                return None
            engine.settle()
            replies, outcome = engine.replies, engine.raised
            engine.replies, engine.raised = [], None
        except BaseException as error:
            engine.abort(error)
        finally:
            engine.busy = engine.publishing = False
        failed = engine.error is not None
    finally:
        try:  # noqa: SIM105 - as in `Gate.hold`.
            lock.release()
        except RuntimeError:
            pass
    if failed:
        engine.raise_once_closed()
    if outcome is not None:
        raise outcome
    return batches.join_losslessly(replies) if replies else None


def no_such_callback(callback: str, known: Mapping[str, object]) -> RunError:
    return RunError(
        f"no run reads the callback {callback!r}; "
        + (f"there are {sorted(known)}" if known else "start one with sp.run(...) first")
    )


def _unjournaled(callback: str, error: StateError) -> DataError:
    return DataError(
        f"cannot journal what was published to {callback!r}: {error}; publish plain data, or give "
        "from_callback pickle=True"
    )
