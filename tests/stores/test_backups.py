"""Backups in stores. tests/operations/test_kept_backup.py has the logic, on a plain folder."""

import io
import logging
import os
import shutil
import signal
from pathlib import Path

import polars as pl
import pytest

import sp
from sp.stores.uploads import Uploads
from tests.operations.support import command, exported, keeper, start
from tests.processes import in_new_process
from tests.support import add

WRONG = "d3JvbmctcGFzc3dvcmQ="


def kept_in(folder, **changes):
    return {"backup": folder.url("backup"), "backup_options": {**folder.options, **changes}}


def test_the_commands_take_a_tar_or_a_kept_backup_by_url(remote):
    sp.connections.add("safe", remote.url(), **remote.options)
    large = os.urandom(300_000).hex()
    with start(keeper(), backup="kept", backup_connection="safe") as run:
        run.publish("in", [("a", large)])
    command("backup", remote.url("b.tar"), "--connection", "safe")
    assert "--replace" in command("backup", "b.tar", "--connection", "safe", status=1).stderr
    command("backup", "b.tar", "--connection", "safe", "--replace")
    for source in ("b.tar", "kept"):
        shutil.rmtree("state")
        command("restore", source, "--connection", "safe")
        assert exported("keep") == {"a": large}
    nothing = command("restore", "other", "--connection", "safe", "--replace", status=1)
    assert "there is no backup at" in nothing.stderr


def test_a_second_run_takes_over_and_the_first_stops(remote):
    first = start(keeper(), **kept_in(remote))
    first.publish("in", [("a", 1)])
    first.checkpoint()
    source = sp.read.from_callback("in", name="in")
    job, options = source | keeper() | sp.write.to_variable("out"), kept_in(remote)
    with pytest.MonkeyPatch.context() as patch:  # As if in another process.
        patch.setattr("sp.runs.start._make_way", lambda *_: None)
        sp.run(job, checkpoint="other", **options).stop()
    assert exported("keep", "--checkpoint", "other") == {"a": 1}
    with pytest.raises(sp.CheckpointError, match="another run has taken over"):
        first.checkpoint()


def test_an_empty_folder_never_starts_without_its_backup(folder_on, nobody):
    bucket = folder_on("s3")
    with start(keeper(), **kept_in(bucket)) as run:
        run.publish("in", [("a", 1)])
    shutil.rmtree("state")
    for options, problem in [
        (kept_in(bucket, secret=WRONG), "access was refused"),
        (kept_in(bucket, endpoint_url=f"http://{nobody}"), "cannot be reached.*needs its backup"),
        (kept_in(bucket) | {"backup": "s3://nowhere/backup"}, "no bucket 'nowhere'"),
    ]:
        with pytest.raises(sp.ConnectorError, match=problem):
            start(keeper(), **options)
    start(keeper(), **kept_in(bucket)).stop()
    assert exported("keep") == {"a": 1}


def test_nothing_is_published_while_the_backup_is_down(folder_on):
    host, seen = folder_on("sftp"), []
    pipeline = sp.read.from_callback("in") | sp.write.to_file("out")
    run = sp.run(pipeline, checkpoint_interval="1h", **kept_in(host))

    class Restarter(logging.Handler):
        def emit(self, record):
            if "trying again" in record.getMessage():
                seen.append(Path("out").read_text())
                host.server.start()

    logging.getLogger("sp").addHandler(restarter := Restarter())
    try:
        with host.server.stopped():
            run.publish("in", ["a"])
            run.checkpoint()
    finally:
        logging.getLogger("sp").removeHandler(restarter)
    assert (set(seen), Path("out").read_text()) == ({""}, "a\n")


def totals(folder):
    url, options, backup = folder.url(), folder.options, kept_in(folder)

    def run():
        sums = (
            sp.read.from_iterable(range(32), batch_size=2)
            | sp.scan(add, key=lambda n: n % 3, state=0, name="sum")
            | sp.each(lambda total: {"total": total})
        )
        sp.run(
            sums | sp.write.to_csv(f"{url}csv/t.csv", roll_size=24, storage_options=options),
            sums | sp.write.to_parquet(f"{url}parquet", storage_options=options),
            checkpoint="state",
            checkpoint_interval="0s",
            **backup,
        )

    return run


def die_in_gap(run, fatal):
    """At the gap of this name and number after the start's own commit. Each upload is one."""
    gaps, send = [], Uploads.put

    def gap(name):
        if gaps or name == "batch":
            gaps.append(name)
        if (name, gaps.count(name)) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def put(self, key, *arguments, **options):
        send(self, key, *arguments, **options)
        gap("index" if "sp-index" in key else "part")

    Uploads.put = put
    with sp.testing.on_gap(gap):
        run()


def test_parts_are_written_once_though_every_kill_9_takes_the_folder(folder_on):
    bucket = folder_on("sftp")  # Its client is the quickest to start.
    run = totals(bucket)
    once = ["batch", "prepared", "decided", "part", "forgotten", "acknowledged"]
    twice = ["backing up", "index", "published"]
    for fatal in [(name, 1) for name in once] + [(name, n) for name in twice for n in (1, 2)]:
        assert in_new_process(die_in_gap, run, fatal) == -signal.SIGKILL
        shutil.rmtree("state")
    run()
    shutil.rmtree("state")
    run()
    expected = [sum(range(n % 3, n + 1, 3)) for n in range(32)]
    for kind, read in {"csv": pl.read_csv, "parquet": pl.read_parquet}.items():
        parts = [read(io.BytesIO(bucket.get(n))) for n in bucket.names() if n.startswith(kind)]
        assert pl.concat(parts)["total"].to_list() == expected
