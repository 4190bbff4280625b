"""The cost of publishing single events in one process: python publish.py PEER [EVENTS].

The pipeline is a source, a running count and sum for each key, and a list. Prints the events for
each second of CPU time, after checking the list.
"""

import gc
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

Event = tuple[str, int]
State = tuple[int, int]
Peer = Iterator[tuple[Callable[[list[Event]], None], list[State]]]


def step(states: dict[str, State], event: Event) -> State:
    key, size = event
    count, total = states.get(key, (0, 0))
    states[key] = state = (count + 1, total + size)
    return state


@contextmanager
def streamz() -> Peer:
    from streamz import Stream

    source, rows = Stream(), []
    running = source.accumulate(lambda s, e: (s, step(s, e)), start={}, returns_state=True)
    running.sink(rows.append)

    def feed(events: list[Event]) -> None:
        for event in events:
            source.emit(event)

    yield feed, rows


@contextmanager
def sp_map(journal: bool) -> Peer:
    import sp

    pipeline = (
        sp.read.from_callback("events")
        | sp.map(lambda op, md, event: step(sp.state.get(op, md), event), state={})
        | sp.write.to_variable("rows")
    )

    def feed(events: list[Event]) -> None:
        for event in events:
            sp.publish("events", event)

    with tempfile.TemporaryDirectory() as folder, sp.run(pipeline, checkpoint=journal and folder):
        yield feed, sp.variables["rows"]


PEERS = {"streamz": streamz, "sp": partial(sp_map, False), "sp-journal": partial(sp_map, True)}


def main() -> None:
    peer, size = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1_000_000
    gc.disable()  # For every peer: collections would mostly walk this program's own lists.
    rng = random.Random(42)
    events = [(f"k{rng.randrange(1000)}", rng.randint(1, 1000)) for _ in range(size)]
    with PEERS[peer]() as (feed, rows):
        start = time.process_time()
        feed(events)
        seconds = time.process_time() - start
    states: dict[str, State] = {}
    if rows != [step(states, event) for event in events]:
        sys.exit(f"{peer} gave wrong rows")
    print(round(size / seconds))


if __name__ == "__main__":
    main()
