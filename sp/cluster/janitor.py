"""A process that outlives a driver, however that ends, and clears its own Ray away.

After `kill -9` Ray's two agents would stay for minutes, trying to report it. This file is run as a
script, with Ray's folder and psutil's as arguments, and is told the ids of those agents.
"""

import shutil
import sys
from contextlib import suppress


def main(folder: str, libraries: str) -> None:
    sys.path.append(libraries)
    import psutil  # type: ignore[import-untyped]

    processes = []
    for line in sys.stdin:
        with suppress(psutil.Error):
            processes.append(psutil.Process(int(line)))
    for process in processes:
        with suppress(psutil.Error):  # It also tells a later process that has the same id.
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
