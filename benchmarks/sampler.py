"""Run a workload, and print its CPU seconds by part: python sampler.py PROGRAM ARGUMENTS."""

import signal
import sys
import time
from types import FrameType

#: The innermost of these functions on the stack decides a sample's part.
PARTS = {
    "Starting and importing": {"_find_and_load"},
    "Reading and decoding": {"BoundedReader.read", "read_batches"},
    "Checking the input": {"Lines.__init__", "Values._check_floats"},
    "The workload's function": {"etl", "running"},
    "State and windows": {"Scan.on_batch", "KeyedStep.on_batch", "StepNode.work"}
    | {"keyed", "Windows.add", "Windows.close"},
    "Encoding and writing": {"FileWriter.write", "main"},
    "Committing": {"commit"},
}
START, REST, EXIT = next(iter(PARTS)), "The rest", "Python's exit"
_PART_OF = {function: part for part, functions in PARTS.items() for function in functions}


def part_of(frame: FrameType | None) -> str:
    while frame and frame.f_code.co_qualname not in _PART_OF:
        frame = frame.f_back
    return _PART_OF[frame.f_code.co_qualname] if frame else REST


def sample_program() -> None:
    seconds = dict.fromkeys([*PARTS, REST], 0.0)

    def sample(signal_number: int, frame: FrameType | None) -> None:
        seconds[part_of(frame)] += time.process_time() - sum(seconds.values())

    # A commit for each second of CPU, as on an idle machine, however busy this one is.
    time.monotonic_ns = time.process_time_ns
    del sys.argv[0]
    seconds[START] = time.process_time()
    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
    with open(sys.argv[0]) as program:
        exec(compile(program.read(), sys.argv[0], "exec"), {"__name__": "__main__"})
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(*seconds.values())


if __name__ == "__main__":
    sample_program()
