"""A mounted share may lack hard links, permissions, and the syncing of folders."""

import errno
import os
import shutil
import stat
from pathlib import Path

import polars as pl
import pytest

import sp
from tests.operations.support import command


@pytest.fixture(autouse=True)
def share(monkeypatch):
    def refusing(code):
        def call(*arguments, **options):
            raise OSError(code, os.strerror(code))

        return call

    def sync_only_files(descriptor, fsync=os.fsync):
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        (refusing(errno.EINVAL) if is_folder else fsync)(descriptor)

    monkeypatch.setattr(os, "link", refusing(errno.ENOTSUP))
    monkeypatch.setattr(os, "chmod", refusing(errno.EPERM))
    monkeypatch.setattr(os, "fsync", sync_only_files)


@pytest.mark.parametrize("options", [{}, {"checkpoint": "state", "backup": "kept"}])
def test_writers_and_backups_do_without(options):
    Path("old.csv").write_text("old")
    rows = sp.read.from_iterable([{"n": 1}])
    for _ in range(2):
        sp.run(
            rows | sp.write.to_csv("old.csv"),
            rows | sp.write.to_json("new.jsonl"),
            rows | sp.write.to_csv("n.csv", roll_size=1),
            rows | sp.write.to_parquet("t.parquet"),
            rows | sp.write.to_parquet("parts", roll_size=1),
            rows | sp.write.to_excel("t.xlsx"),
            **options,
        )
        if options:
            command("backup", "state.tar", "--replace")
        shutil.rmtree("state", ignore_errors=True)
    assert Path("old.csv").read_text() == Path("n-00000001.csv").read_text() == "n\n1\n"
    assert Path("new.jsonl").read_text() == '{"n":1}\n'
    assert pl.read_parquet("t.parquet").rows() == pl.read_parquet("parts").rows() == [(1,)]
    assert sp.read.from_excel("t.xlsx").fetch().rows() == [(1,)]
