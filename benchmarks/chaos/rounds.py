"""One round: a calm run, the same run with mishaps, and their comparison."""

import faulthandler
import multiprocessing
import os
import pickle
import random
import shutil
import signal
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.chaos import starts
from benchmarks.chaos.graphs import Graph, Traits
from benchmarks.chaos.servers import Place
from benchmarks.chaos.starts import Mishap

HANG_SECONDS = 60
KILLED = object()
#: This process is the fork server, so it must start no thread: it does not even build a graph.
_FORK = multiprocessing.get_context("fork")


class Failure(Exception):
    pass


class Round:
    def __init__(self, seed: int, folder: Path, addresses: dict[str, str]) -> None:
        self.seed, self.folder, self._addresses = seed, folder, addresses
        self._rng = random.Random(f"mishaps {seed}")
        #: What has happened so far, in words and in numbers.
        self.story: list[str] = []
        self.tally: Counter[str] = Counter()

    def play(self) -> None:
        self._enter("calm")
        calm = self._start(Mishap())
        self._enter("killed")
        shown = [self._suffer(each) for each in self._mishaps(*calm["moments"])]
        outcome = self._start(Mishap(workers=self._workers()))["outcome"]
        problems = [*_differences(outcome, calm["outcome"]), *_withdrawals(shown)]
        if problems:
            raise Failure("\n".join(problems))

    def _enter(self, side: str) -> None:
        (self.folder / side).mkdir(parents=True)
        os.chdir(self.folder / side)
        self._place = Place(f"{side}{self.seed}", self._addresses)
        self._traits: Traits = _in_child(lambda: starts.prepare(Graph(self.seed, self._place)))
        self.story[:] = [self._traits.description]

    def _start(self, mishap: Mishap) -> Any:
        self.story.append(str(mishap))
        seconds = mishap.at if mishap.kind == "time" else None
        return _in_child(lambda: starts.start(Graph(self.seed, self._place), mishap), seconds)

    def _workers(self) -> int | None:
        return self._rng.choice([None, 2, 2, 3]) if self._traits.has_workers else None

    def _mishaps(self, recovered: dict[str, float], ended: dict[str, float]) -> Iterator[Mishap]:
        """At random places of the calm run's work, and at times in the recovery that follows."""
        rng = self._rng
        places = sorted(rng.random() for _ in range(rng.randint(2, 3)))
        shares: list[float | None] = [end - start for start, end in pairwise([0, *places])]
        shares.insert(rng.choice([0, 1, 1, 2, 2]), None)
        for share in shares:
            kind = rng.choice(["gap", "file", "time"] * 3 + ["stop"])
            first, last = (each["gap" if kind == "stop" else kind] for each in (recovered, ended))
            at = first * rng.uniform(0.2, 1.3) if share is None else first + share * (last - first)
            yield Mishap(kind, round(at, 4) if kind == "time" else 1 + int(at), self._workers())

    def _suffer(self, mishap: Mishap) -> dict[Path, bytes]:
        """Gives the output that could be seen afterwards."""
        loses_folder = self._rng.random() < 0.4 and self._traits.can_lose_folder
        if self._start(mishap) is KILLED:
            self.tally[f"kills by {mishap.kind}"] += 1
        else:
            self.tally["clean stops" if mishap.kind == "stop" else "starts that ended first"] += 1
        if loses_folder and Path("state").exists():
            self.story.append("the folder is lost")
            self.tally["lost folders"] += 1
            shutil.rmtree("state")
        return {path: path.read_bytes() for path in Path().glob("out*.*") if path.is_file()}


def _in_child(function: Callable[[], Any], cpu_seconds: float | None = None) -> Any:
    answer = Path("../answer")

    def call() -> None:
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)  # Shows where it hangs.
        try:
            result = function()
        except BaseException:
            result = Failure(traceback.format_exc())
        answer.write_bytes(pickle.dumps(result))

    process = _FORK.Process(target=call)
    process.start()
    try:
        if cpu_seconds is not None:
            _kill_after(process, cpu_seconds)
        process.join()
        status = process.exitcode
    finally:
        process.kill()
        process.join()
    if status == -signal.SIGKILL:
        return KILLED
    if status != 0:
        raise Failure(f"it hung, or ended with status {status}")
    if isinstance(result := pickle.loads(answer.read_bytes()), Failure):
        raise result
    return result


def _kill_after(process: Any, cpu_seconds: float) -> None:
    """By its own CPU time, so that a busy machine does not move the moment."""
    clock = ~process.pid << 3 | 2  # Linux's clock_getcpuclockid.
    while process.is_alive():
        if (left := cpu_seconds - time.clock_gettime(clock)) <= 0:
            process.kill()
            return
        time.sleep(max(left, 0.001))


def _differences(got: dict[str, Any], expected: dict[str, Any]) -> Iterator[str]:
    for name in got | expected:
        mine, theirs = got.get(name), expected.get(name)
        if mine == theirs:
            continue
        if isinstance(mine, list) and isinstance(theirs, list):
            pairs = enumerate(zip([*mine, None], [*theirs, None], strict=False))
            index, (first, other) = next(each for each in pairs if each[1][0] != each[1][1])
            name, mine, theirs = f"{name} ({len(mine)} for {len(theirs)}) at {index}", first, other
        yield f"{name}: {mine!r:.400} instead of {theirs!r:.400}"


def _withdrawals(shown: list[dict[Path, bytes]]) -> Iterator[str]:
    for path, content in (file for files in shown for file in files.items()):
        if not path.read_bytes().startswith(content):
            yield f"{path} showed output that was later withdrawn"
