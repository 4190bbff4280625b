"""Pauses and restarts with many keys: python -m benchmarks.recovery KEYS FOLDER.

One process stores every key. The next goes on counting them while it is timed, and is then killed
and started again, several times. Every count is checked, so lost or repeated work fails the run.
"""

import statistics
import subprocess
import sys
import time
from itertools import pairwise

import sp

BATCH = 2000
SETTLING_SECONDS, TIMED_SECONDS, RESTARTS = 5, 30, 5
#: With all keys in memory the first pass needs no reads, which keeps the benchmark short.
STORING_CACHE, DEFAULT_CACHE = "8GB", "192MB"


class Numbers(sp.Reader):
    """0, 1, 2 and so on. Like a topic, it goes straight to a position."""

    def partitions(self):
        return ["numbers"]

    def assign(self, partition, position):
        self.next = position or 0

    def read(self):
        self.next += BATCH
        return sp.Batch("numbers", range(self.next - BATCH, self.next), position=self.next)


def count_for_ever(keys: int, folder: str, cache: str) -> None:
    """Prints the time and the rows done after each batch, and around each commit."""

    def user(n: int) -> str:
        return f"user{n * 1_000_003 % keys}"  # The stride is prime, so each pass has every key.

    def count(seen: int, n: int) -> tuple[int, int]:
        if seen != n // keys:
            raise AssertionError(f"row {n} found a count of {seen}")
        return seen + 1, n

    def note(event: str, rows: int = 0) -> None:
        print(event, time.time(), rows, flush=True)

    sp.on_checkpoint(lambda: note("committing"))
    sp.on_post_checkpoint(lambda _: note("committed"))
    sp.run(
        Numbers()
        | sp.scan(count, key=user, state=0)
        | sp.map(lambda done: note("batch", done[-1] + 1))
        | sp.write.to_variable("nothing"),
        checkpoint=folder,
        state_cache=cache,
    )


def watch(
    keys: int, folder: str, seconds: float, cache: str = DEFAULT_CACHE
) -> tuple[float, list[tuple[str, float, int]]]:
    """Start, and kill so long after every key is in. Gives the start's time and what followed."""
    command = [sys.executable, "-m", "benchmarks.recovery", str(keys), folder, cache]
    started, events = time.time(), []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            for event, at, rows in map(str.split, process.stdout):
                if events or int(rows) > keys:
                    events.append((event, float(at), int(rows)))
                    if events[-1][1] - events[0][1] >= seconds:
                        return started, events
        finally:
            process.kill()
    sys.exit("the run failed")


def main(keys: int, folder: str) -> None:
    watch(keys, folder, 0, STORING_CACHE)
    watch(keys, folder, SETTLING_SECONDS)
    _, events = watch(keys, folder, TIMED_SECONDS)
    batches = [(at, rows) for event, at, rows in events if event == "batch"]
    rate = (batches[-1][1] - batches[0][1]) / (batches[-1][0] - batches[0][0])
    print(f"{keys:,} keys: {rate:,.0f} rows a second")
    commits = [b[1] - a[1] for a, b in pairwise(events) if a[0] == "committing"]
    print(f"checkpoint pause, of {len(commits)}: {spread(commits)}")
    print(
        f"longest time between two batches: {max(b[0] - a[0] for a, b in pairwise(batches)):.2f} s"
    )
    # Each run lasts longer, so that the kills fall at different points between two commits.
    runs = [watch(keys, folder, 1.5 + 0.3 * n) for n in range(RESTARTS)]
    waits = [events[0][1] - started for started, events in runs]
    print(f"from a start after kill -9 to the first batch, of {RESTARTS}: {spread(waits)}")


def spread(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s"


if __name__ == "__main__":
    (count_for_ever if sys.argv[3:] else main)(int(sys.argv[1]), *sys.argv[2:])
