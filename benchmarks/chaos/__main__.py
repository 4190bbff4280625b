"""Kill runs of random graphs with SIGKILL, and compare each with a run that was never killed."""

import argparse
import gc
import importlib
import logging
import os
import pkgutil
import shutil
import signal
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import sp
from benchmarks.chaos import servers
from benchmarks.chaos.graphs import server_of
from benchmarks.chaos.rounds import Failure, Round

_PACKAGES = "engine", "storage", "portable", "cluster", "stores", "runs", "tables"
_OPERATORS = "files formats parquet database kafka sql table time windows joins functions workflows"


def preload() -> None:
    """Import here what each start would otherwise import again."""
    for name in (*_PACKAGES, *(f"operators.{each}" for each in _OPERATORS.split())):
        package = importlib.import_module(f"sp.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"sp.{name}."):
            if not module.name.endswith(
                ("snowflake", "sqlserver", "azure", "google", "s3", "sftp")
            ):
                importlib.import_module(module.name)
    for name in ("rocksdict", "sqlalchemy.dialects.sqlite", "sqlalchemy.dialects.postgresql"):
        importlib.import_module(name)
    gc.freeze()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1, help="of the first round")
    parser.add_argument("--without", action="append", default=[], choices=["postgres", "kafka"])
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.rounds)
    logging.getLogger(sp.__name__).setLevel(logging.CRITICAL)
    os.environ["POLARS_MAX_THREADS"] = "1"  # More only spin, on so few rows.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    preload()
    folder, tally = Path(tempfile.mkdtemp(prefix="sp-chaos-")), Counter[str]()
    with ExitStack() as cleanup:
        cleanup.callback(lambda: print(dict(sorted(tally.items()))))
        addresses: dict[str, str] = {}
        for seed in (seed for seed in seeds if server_of(seed) not in options.without):
            if (server := server_of(seed)) and server not in addresses:
                addresses[server] = servers.start(server, folder, cleanup)
            tally += play(Round(seed, folder / str(seed), addresses))
            tally.update(["rounds", f"rounds with {server or 'no server'}"])
            if tally["rounds"] % 50 == 0:
                print(f"to seed {seed}: {dict(sorted(tally.items()))}", flush=True)
    print(f"{sum(os.times()[:4]):.0f} s of CPU, servers included")
    if tally["failures"]:
        sys.exit(f"FAILED: the folders are in {folder}; --seed N --rounds 1 plays a round again")
    shutil.rmtree(folder)


def play(round: Round) -> Counter[str]:
    try:
        round.play()
    except Failure as failure:
        print(f"FAILED seed {round.seed}", *round.story, failure, sep="\n  ", flush=True)
        return round.tally + Counter(failures=1)
    os.chdir(round.folder.parent)
    shutil.rmtree(round.folder)
    return round.tally


if __name__ == "__main__":
    main()
