"""Give sp's parsers and formats seeded, damaged input.

Each must give a right result or one of sp's own errors: no other exception, crash or hang, and no
memory out of proportion.
"""

import argparse
import logging
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from random import Random

import sp
from benchmarks.fuzz import decoders, stored, texts

TARGETS = {each.__name__: each for module in (stored, decoders, texts) for each in module.TARGETS}
#: What one case may take. No input is over 100 KB.
MOST_SECONDS, MOST_MEGABYTES = 10, 250
_TIMERS = signal.SIGPROF, signal.SIGALRM
_FORK = multiprocessing.get_context("fork")


class Campaign:
    """One target's cases, in a process that is replaced if a case ends it."""

    def __init__(self, target: Callable[[Random], None], first: int, folder: Path) -> None:
        self._target, self._first, self._folder = target, first, folder
        self._seed, self._refused, self.faults = (_FORK.RawValue("q") for _ in range(3))
        self._seed.value = first
        self._seen: set[object] = set()

    def run(self, seconds: float, cases: int) -> None:
        deadline = _children_seconds() + seconds
        while (
            self._seed.value < self._first + cases and (left := deadline - _children_seconds()) > 0
        ):
            process = _FORK.Process(target=self._work, args=(left, self._first + cases))
            process.start()
            process.join()
            if status := process.exitcode:
                self._report("a hang" if -status in _TIMERS else f"an exit with {status}")
                self._seed.value += 1
        print(
            f"{self._target.__name__}: {self._seed.value - self._first:,} cases, "
            f"{self._refused.value:,} refused, {self.faults.value} faults",
            flush=True,
        )

    def _work(self, seconds: float, end: int) -> None:
        os.chdir(tempfile.mkdtemp(dir=self._folder))
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
        while self._seed.value < end and time.process_time() < seconds:
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            signal.alarm(6 * MOST_SECONDS)  # For a hang that uses no CPU.
            self._try(Random(self._seed.value))
            self._seed.value += 1

    def _try(self, rng: Random) -> None:
        before = _peak_megabytes()
        try:
            self._target(rng)
        except sp.Error:
            self._refused.value += 1
        except BaseException as error:
            places = traceback.extract_tb(error.__traceback__)
            ours = [
                f"{Path(at.filename).name}:{at.lineno}" for at in places if "/sp/" in at.filename
            ]
            place = ours[-1] if ours else places[-1].lineno
            self._report(f"{error!r:.1000} at {place}", (type(error), place, str(error)[:12]))
        if (growth := _peak_megabytes() - before) > MOST_MEGABYTES:
            self._report(f"{growth} MB of memory")

    def _report(self, fault: str, kind: object = None) -> None:
        self.faults.value += 1
        if kind is None or kind not in self._seen:
            self._seen.add(kind)
            given = b"".join(path.read_bytes()[:300] for path in Path().glob("input"))
            name, seed = self._target.__name__, self._seed.value
            print(f"FAULT {name} --seed {seed}: {ascii(fault)[1:-1]} {given or ''}", flush=True)


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"by default all: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=20, help="of CPU, for each target")
    parser.add_argument("--seed", type=int, default=1, help="of the first case")
    parser.add_argument("--cases", type=int, default=sys.maxsize // 2)
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {', '.join(unknown)}")
    logging.getLogger("sp").setLevel(logging.CRITICAL)
    os.environ["POLARS_MAX_THREADS"] = "1"  # More only spin, on so few rows.
    with tempfile.TemporaryDirectory(prefix="sp-fuzz-") as folder:
        names = options.targets or TARGETS
        campaigns = [Campaign(TARGETS[name], options.seed, Path(folder)) for name in names]
        for campaign in campaigns:
            campaign.run(options.seconds, options.cases)
    sys.exit(any(campaign.faults.value for campaign in campaigns))


if __name__ == "__main__":
    main()
