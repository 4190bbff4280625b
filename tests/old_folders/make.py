"""Make the folders of the present format: python -m tests.old_folders.make.

Run it once for a new format. The folders of a released one are never made again.
"""

import multiprocessing
import os
import signal
import tarfile
import tempfile
from pathlib import Path

import sp
from sp.runs import workers
from sp.storage.folder import FORMAT
from tests.cluster.threads import ThreadCrew
from tests.old_folders import app

#: A start needs none of these, and they name the machine or its processes.
LEFT_OUT = "LOG*", "LOCK", "OPTIONS-*", "sp-history", "*sp-lock"


def die(gap="decided"):
    if gap == "decided":
        os.kill(os.getpid(), signal.SIGKILL)


def crash(folder, kind):
    os.chdir(folder)
    workers.hire = ThreadCrew
    app.write_names()
    with sp.testing.FakeClock():
        run = app.start(workers=2 if kind == "workers" else None)
        app.publish(run, 0, app.COMMITTED)
        run.checkpoint()
        app.publish(run, app.COMMITTED, app.PUBLISHED)
        if kind == "unpublished":
            with sp.testing.on_gap(die):
                run.checkpoint()
        die()


def anonymous(member):
    if any(Path(member.name).match(pattern) for pattern in LEFT_OUT):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    home = Path(__file__).with_name(f"format-{FORMAT}")
    home.mkdir(exist_ok=True)
    for kind in ("journal", "unpublished", "workers"):
        with tempfile.TemporaryDirectory() as folder:
            process = multiprocessing.get_context("fork").Process(target=crash, args=(folder, kind))
            process.start()
            process.join()
            assert process.exitcode == -signal.SIGKILL
            with tarfile.open(home / f"{kind}.tar.xz", "x:xz") as archive:
                archive.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    main()
