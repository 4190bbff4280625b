"""Run sp beside its peers, check every output, and compare the rates with the targets.

A figure is the median over rounds, and each round runs every program once, so that they all meet
the same machine. Times are the whole process's CPU, start-up included.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from resource import struct_rusage
from typing import NamedTuple

from tests.servers.kafka import KafkaBroker

HERE = Path(__file__).parent
CACHE = HERE.parent / ".cache/benchmarks"
PEERS = {"bytewax": "bytewax==0.21.1", "quix": "quixstreams==3.28.1", "streamz": "streamz==0.6.6"}
AIRLINES = HERE.parent / "examples/data/airlines.csv"
FLIGHTS_IN_A_YEAR = 336_776
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


class Target(NamedTuple):
    ours: str
    peer: str
    ratio: float


TARGETS = [
    Target("etl: sp", "etl: bare loop", 0.95),
    Target("keyed: sp", "keyed: bare loop", 0.75),
    Target("keyed: sp", "keyed: Bytewax", 4),
    Target("window: sp", "window: bare loop", 0.85),
    Target("window: sp", "window: Bytewax", 6),
    Target("every 60s: 60-fold", "every 60s: tumbling", 0.5),
    Target("every 5s: 60-fold", "every 5s: tumbling", 0.5),
    Target("quantiles: 60-fold", "quantiles: tumbling", 0.5),
    Target("quantiles: 60-fold", "quantiles: 6-fold", 0.5),
    Target("Kafka window: sp", "Kafka window: Quix Streams", 10),
    Target("Kafka etl: sp", "Kafka etl: Quix Streams", 6),
    Target("Kafka keyed: sp", "Kafka keyed: Quix Streams", 10),
    Target("HTTP: sp", "HTTP: bare handler", 0.7),
    Target("MQTT backlog: sp", "MQTT backlog: aiomqtt", 0.7),
    Target("MQTT live: sp", "MQTT live: aiomqtt", 0.7),
    Target("five steps: sp", "five steps: pandas", 2),
    Target("five steps: sp", "five steps: Polars", 0.6),
    Target("publish: sp", "publish: streamz", 8),
    Target("publish: sp, journal on", "publish: streamz", 3),
]
Programs = dict[str, Callable[[], float]]


def python_of(peer: str | None) -> Path:
    """Each peer has an environment of its own, with the same msgspec as ours."""
    if peer is None:
        return Path(sys.executable)
    import msgspec

    folder, wanted = CACHE / peer, [PEERS[peer], f"msgspec=={msgspec.__version__}"]
    stamp = folder / " ".join(wanted)
    if not stamp.exists():
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *wanted], check=True)
        stamp.touch()
    return folder / "bin/python"


def execute(peer: str | None, *arguments: object, cwd: Path = HERE) -> tuple[str, struct_rusage]:
    command = [python_of(peer), *map(str, arguments)]
    process = subprocess.Popen(command, cwd=cwd, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True)
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed: {printed}")
    return printed, usage


def cpu_seconds(usage: struct_rusage) -> float:
    return usage.ru_utime + usage.ru_stime


class Bench:
    def __init__(self, rows: int, cleanup: ExitStack) -> None:
        self.rows, self.cleanup = rows, cleanup
        self.scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=CACHE)))
        self.trades = self.generated(rows)

    def generated(self, rows: int) -> Path:
        path = CACHE / f"trades-{rows}.jsonl"
        if not path.exists():
            execute(None, "generate.py", rows, self.scratch / "trades")
            (self.scratch / "trades").rename(path)
        return path

    def rate(self, peer: str | None, program: str, workload: str, *flags: str) -> float:
        outdir = Path(tempfile.mkdtemp(dir=self.scratch))
        run = partial(execute, peer, program, workload, self.trades, outdir, *flags)
        if "--broker" in flags:
            run("--phase", "load")
            _, usage = run("--phase", "run")
            run("--phase", "dump")
        else:
            _, usage = run()
        execute(None, "check.py", workload, self.trades, outdir)
        shutil.rmtree(outdir)
        return self.rows / cpu_seconds(usage)

    def files(self) -> Programs:
        builtin = ("--style", "builtin")
        return {
            "etl: sp": partial(self.rate, None, "sp_files.py", "etl"),
            "etl: bare loop": partial(self.rate, None, "peer_python.py", "etl"),
            "keyed: sp": partial(self.rate, None, "sp_files.py", "keyed"),
            "keyed: bare loop": partial(self.rate, None, "peer_python.py", "keyed"),
            "keyed: Bytewax": partial(self.rate, "bytewax", "peer_bytewax.py", "keyed", *builtin),
            "window: sp": partial(self.rate, None, "sp_files.py", "window"),
            "window: bare loop": partial(self.rate, None, "peer_python.py", "window"),
            "window: Bytewax": partial(self.rate, "bytewax", "peer_bytewax.py", "window", *builtin),
        }

    def kafka(self) -> Programs:
        broker = self.cleanup.enter_context(KafkaBroker(self.scratch / "broker"))
        return {
            f"Kafka {workload}: {name}": partial(
                self.rate, peer, f"kafka/{program}.py", workload, "--broker", broker.address
            )
            for workload in ("etl", "keyed", "window")
            for name, peer, program in [
                ("sp", None, "sp_topics"),
                ("Quix Streams", "quix", "peer_quix"),
            ]
        }

    def publish(self) -> Programs:
        def rate(peer: str | None, name: str) -> float:
            return float(execute(peer, "publish.py", name, self.rows)[0])

        return {
            "publish: sp": partial(rate, None, "sp"),
            "publish: sp, journal on": partial(rate, None, "sp-journal"),
            "publish: streamz": partial(rate, "streamz", "streamz"),
        }

    def http(self) -> Programs:
        def rate(peer: str) -> float:
            return float(execute(None, "http_service/load.py", peer, self.rows // 4)[0])

        return {"HTTP: sp": partial(rate, "sp"), "HTTP: bare handler": partial(rate, "bare")}

    def mqtt(self) -> Programs:
        def rate(peer: str, messages: int, pace: str) -> float:
            arguments = "-m", "benchmarks.mqtt", peer, self.trades, messages, pace
            return float(execute(None, *arguments, cwd=HERE.parent)[0])

        return {
            f"MQTT {pace}: {peer}": partial(rate, peer, self.rows // share, pace)
            for pace, share in [("backlog", 10), ("live", 100)]
            for peer in ("sp", "aiomqtt")
        }

    def windows(self) -> Programs:
        def rate(*arguments: object) -> float:
            return self.rows / float(execute(None, "sp_windows.py", *arguments)[0])

        return {
            "every 60s: tumbling": partial(rate, "60s", "60s", self.trades),
            "every 60s: 60-fold": partial(rate, "60s", "1h", self.trades),
            "every 5s: tumbling": partial(rate, "5s", "5s", self.trades),
            "every 5s: 60-fold": partial(rate, "5s", "5m", self.trades),
            "quantiles: tumbling": partial(rate, "5s", "5s", self.trades, "ranks"),
            "quantiles: 6-fold": partial(rate, "5s", "30s", self.trades, "ranks"),
            "quantiles: 60-fold": partial(rate, "5s", "5m", self.trades, "ranks"),
            "publish into a window": partial(rate, "publish", self.rows),
            "a window for each record": lambda: rate("close", self.rows // 500) / 500,
        }

    def tables(self) -> Programs:
        rows = 30 * FLIGHTS_IN_A_YEAR * self.rows // 1_000_000
        files = self.scratch / "flights.csv", AIRLINES, self.scratch / "out.csv"
        execute(None, "tables/data.py", "flights", rows, files[0])

        def rate(program: str) -> float:
            _, usage = execute(None, f"tables/{program}.py", *files)
            execute(None, "tables/data.py", "check-five-steps", *files)
            files[-1].unlink()
            return rows / cpu_seconds(usage)

        return {
            "five steps: sp": partial(rate, "sp_five_steps"),
            "five steps: pandas": partial(rate, "peer_pandas"),
            "five steps: Polars": partial(rate, "peer_polars"),
        }

    def spilling(self) -> Programs:
        files = [self.scratch / f"{name}.csv" for name in ("left", "right", "out")]
        execute(None, "tables/data.py", "sides", 3000 * self.rows, *files[:2])
        size = sum(path.stat().st_size for path in files[:2])
        for manner, state in [("without", []), ("with", [self.scratch / "state"])]:
            _, usage = execute(None, "tables/sp_join_sort.py", *files, *state)
            execute(None, "tables/data.py", "check-join-sort", *files)
            files[-1].unlink()
            print(
                f"joining and sorting {size / 1e9:.1f} GB {manner} checkpoints: "
                f"{usage.ru_maxrss / 1024:.0f} MB (target 1,000), {cpu_seconds(usage):.0f} s"
            )
        return {}

    def workers(self) -> Programs:
        print(execute(None, "workers.py", self.trades, self.scratch)[0], end="")
        return {}

    def growth(self) -> Programs:
        for rows in (self.rows, 10 * self.rows):
            source, outdir = self.generated(rows), self.scratch / str(rows)
            _, usage = execute(None, "sp_files.py", "window", source, outdir)
            execute(None, "check.py", "window", source, outdir)
            seconds, memory = cpu_seconds(usage), usage.ru_maxrss / 1024
            print(f"window, {rows:,} rows: {seconds:.2f} s, {memory:.0f} MB")
        print("  (target: at most 11 times as long, and no more memory)")
        return {}

    def footprint(self) -> Programs:
        keys = 10 * self.rows
        _, usage = execute(None, "sp_many_keys.py", keys, self.scratch / "keys")
        rate = 2 * keys / cpu_seconds(usage)
        print(f"{keys:,} keys: {usage.ru_maxrss / 1024:.0f} MB (target 500), {rate:,.0f} rows/s")
        timed = "import time; t = time.perf_counter(); import sp; print(time.perf_counter() - t)"
        seconds = statistics.median(float(execute(None, "-c", timed)[0]) for _ in range(9))
        print(f"import sp: {seconds:.3f} s (target 0.1)")
        return {}

    def nexmark(self) -> Programs:
        from benchmarks.nexmark import answers, events, queries

        events.write(self.scratch, self.rows // 5)
        expected = answers.Answers(self.scratch)
        for name, query in queries.QUERIES.items():
            outdir = Path(tempfile.mkdtemp(dir=self.scratch))
            program = "-m", "benchmarks.nexmark.one", name, self.scratch, outdir
            printed, usage = execute(None, *program, cwd=HERE.parent)
            rows, seconds = int(printed), cpu_seconds(usage)
            print(
                f"{name:<4}{query.__doc__:<32}{rows:>8,} rows in {seconds:5.2f} s,"
                f"{rows / seconds:>8,.0f} per CPU second;"
                f"{expected.check(name, outdir / 'out.jsonl'):>8,} rows agree with DuckDB"
            )
            shutil.rmtree(outdir)
        return {}

    def latency(self) -> Programs:
        broker = self.cleanup.enter_context(KafkaBroker(self.scratch / "broker"))
        for interval in ("none", "1s", "100ms", "10ms"):
            program = "-m", "benchmarks.latency", broker.address, self.scratch, self.rows // 100
            print(execute(None, *program, interval, cwd=HERE.parent)[0], end="")
        return {}

    def recovery(self) -> Programs:
        program = "-m", "benchmarks.recovery", 10 * self.rows, self.scratch / "keys"
        print(execute(None, *program, cwd=HERE.parent)[0], end="")
        return {}


def compare(programs: Programs, rounds: int) -> None:
    runs = [{name: program() for name, program in programs.items()} for _ in range(rounds)]
    rates = {name: statistics.median(run[name] for run in runs) for name in programs}
    for name, rate in rates.items():
        spread = ", ".join(f"{run[name] / 1000:,.0f}" for run in runs)
        print(f"{name:<28}{rate:>12,.0f} rows per CPU second  (thousands: {spread})")
    for ours, peer, target in TARGETS:
        if ours in rates:
            ratio = rates[ours] / rates[peer]
            verdict = "met" if ratio >= target else "MISSED"
            print(f"  {ours} / {peer.partition(': ')[2]}: {ratio:.2f} (target {target}, {verdict})")


def main() -> None:
    suites = ["files", "publish", "windows", "tables", "spilling", "growth", "footprint"]
    suites += ["http", "mqtt", "kafka", "nexmark", "latency", "recovery", "workers"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=suites, default=suites)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    execute(None, "-m", "compileall", "-q", HERE, HERE.parent / "sp", HERE.parent / "sp/operators/")
    for suite in options.only:
        with ExitStack() as cleanup:
            compare(getattr(Bench(options.rows, cleanup), suite)(), options.rounds)


if __name__ == "__main__":
    main()
