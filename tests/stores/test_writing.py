import gzip
import io
import random
import tracemalloc
from contextlib import closing
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import sp
from sp.stores import Address
from sp.stores.uploads import Exists, Source, uploads_to
from sp.testing.crashes import Crash
from tests.operations.support import command

ROWS = [{"n": n, "text": f"é {n}"} for n in range(6)]
DURABLE = {"checkpoint": "state", "checkpoint_interval": "1h"}


def to(writer, folder, name, **options):
    return getattr(sp.write, writer)(folder.url(name), storage_options=folder.options, **options)


def rows(some=ROWS):
    return sp.read.from_iterable(some, batch_size=2)


def live(writer, **options):
    return sp.run(sp.read.from_callback("in") | writer, **{**DURABLE, **options})


def contents(folder):
    return {name: folder.get(name) for name in folder.names()}


def uploads_in(folder):
    location = Address(folder.url(), folder.options).locate()
    return closing(uploads_to(location.store)), location.key


@pytest.fixture
def bucket(folder_on):
    return folder_on("s3")


def test_every_writer_makes_one_object_that_others_can_read(remote):
    readers = {
        ("to_json", "a/b c+%20#.jsonl"): lambda file: pd.read_json(file, lines=True),
        ("to_csv", "t.csv.gz"): lambda file: pd.read_csv(file, compression="gzip"),
        ("to_parquet", "t.parquet"): pd.read_parquet,
        ("to_excel", "t.xlsx"): lambda file: pd.read_excel(file, engine="calamine"),
    }
    remote.put("t.parquet", b"old")
    source = rows()
    empty = source | sp.where(lambda row: False) | to("to_file", remote, "empty")
    sp.run(*(source | to(writer, remote, name) for writer, name in readers), empty)
    assert remote.names() == sorted(["empty", *(name for _, name in readers)])
    assert remote.get("empty") == b""
    for (_, name), read in readers.items():
        assert read(io.BytesIO(remote.get(name))).to_dict("records") == ROWS


@pytest.mark.parametrize(
    ("writer", "name", "options"),
    [
        ("to_json", "old.json", {}),
        ("to_parquet", "old.parquet", {}),
        ("to_excel", "old.xlsx", {}),
        ("to_csv", "old-00000001.csv", {"roll_size": 1}),
    ],
)
def test_a_failed_run_leaves_the_old_object_alone(bucket, writer, name, options):
    bucket.put(name, b"old")
    failing = rows() | sp.each(lambda row: {"n": 1 / (5 - row["n"])})
    with pytest.raises(ZeroDivisionError):
        sp.run(
            failing | to(writer, bucket, name.replace("-00000001", ""), **options),
            checkpoint_interval="0s",
        )
    assert contents(bucket) == {name: b"old"}


def test_a_continued_run_writes_a_workbook_again_only_if_it_has_gone(bucket):
    job = rows() | to("to_excel", bucket, "t.xlsx")
    sp.run(job, **DURABLE)
    bucket.put("t.xlsx", b"edited")
    sp.run(job, **DURABLE)
    assert contents(bucket) == {"t.xlsx": b"edited"}
    opened, prefix = uploads_in(bucket)
    with opened as uploads:
        uploads.remove(f"{prefix.rstrip('/')}/t.xlsx")
    sp.run(job, **DURABLE)
    assert len(pd.read_excel(io.BytesIO(bucket.get("t.xlsx")), engine="calamine")) == len(ROWS)


def test_a_large_object_goes_up_in_blocks_and_only_whole(remote, monkeypatch):
    data = random.Random(1).randbytes((8 << 20) + 1000)
    remote.put("large", b"old")

    def fail_at_the_second(length, at):
        if at:
            raise Crash
        return data[:length]

    opened, prefix = uploads_in(remote)
    with opened as uploads:
        with pytest.raises(Crash):
            uploads.put(f"{prefix}large", Source(len(data), fail_at_the_second), replace=True)
        assert contents(remote) == {"large": b"old"}
        if remote.server.scheme == "s3":
            assert not remote.server.files().list_multipart_uploads("bucket")
        if remote.server.scheme in ("s3", "az"):  # The servers that enforce it.
            monkeypatch.setattr(uploads, "find", lambda key: None)
            for content in (b"small", data):
                with pytest.raises(Exists):
                    uploads.put(f"{prefix}large", Source.of(content), replace=False)
        uploads.put(f"{prefix}large", Source.of(data), replace=True)
    assert contents(remote) == {"large": data}


def test_memory_does_not_follow_the_size_of_the_output(bucket):
    sp.run(rows() | to("to_json", bucket, "loads the libraries"))
    tracemalloc.start()
    try:
        blocks = sp.read.from_iterable([bytes(1 << 20)] * 64, batch_size=1)
        sp.run(blocks | to("to_file", bucket, "large"))
        assert tracemalloc.get_traced_memory()[1] < 40 << 20
    finally:
        tracemalloc.stop()
    assert bucket.server.files().size(f"bucket/{bucket.name}/large") == 64 << 20


def test_a_start_discards_the_uploads_that_a_killed_run_began_and_no_others(bucket, folder_on):
    s3, host = bucket.server.files(), folder_on("sftp")
    for name in ("whole", "n-00000007.csv", "whole of another"):
        s3.call_s3("create_multipart_upload", Bucket="bucket", Key=f"{bucket.name}/{name}")
        host.put(f".{name}.sp-0123456789ab", b"half")
    for folder in (bucket, host):
        sp.run(rows() | to("to_json", folder, "whole"))
        sp.run(rows() | to("to_csv", folder, "n.csv", roll_size="1MB"))
    (left,) = s3.list_multipart_uploads("bucket")
    s3.abort_mpu("bucket", left["Key"], left["UploadId"])
    assert left["Key"] == f"{bucket.name}/whole of another"
    assert host.names() == [".whole of another.sp-0123456789ab", "n-00000001.csv", "whole"]


def test_a_run_that_would_append_is_refused_with_the_fix(bucket):
    for source, mode, options, why in [
        (rows(), "append", {}, "is to append"),
        (rows(), None, DURABLE, "keeps a checkpoint folder"),
        (sp.read.from_callback("in"), None, {}, "has no end"),
    ]:
        with pytest.raises(sp.PipelineError, match=f"{why}; give roll_size= or roll_every="):
            sp.run(source | to("to_csv", bucket, "a.csv", mode=mode), **options)
    bucket.put("folder/a", b"")
    with pytest.raises(sp.ConnectorError, match="folder is a folder"):
        sp.run(rows() | to("to_csv", bucket, "folder"))


def test_parts_close_on_time_and_numbering_outlasts_a_job_that_takes_them(remote, clock):
    writer = to("to_csv", remote, "n.csv.gz", roll_every="1m")
    for number in (1, 2):
        with live(writer) as run:
            run.publish("in", [{"n": number}])
        assert remote.names() == []
        with live(writer) as run:
            run.publish("in", [{"n": 0}])
            clock.advance("1m")
            run.checkpoint()
        (name,) = remote.names()
        assert name == f"n-{number:08}.csv.gz"
        assert gzip.decompress(remote.get(name)) == f"n\n{number}\n0\n".encode()
        remote.remove(name)
    assert not [path for path in Path("state/sp-pending").rglob("*") if path.is_file()]


@pytest.mark.parametrize("theirs", [b"theirs\n", b"ours\n"])
def test_another_runs_part_is_never_overwritten(remote, theirs):
    writer = to("to_file", remote, "n.txt", roll_size=1)
    run = live(writer)
    remote.put("n-00000001.txt", theirs)
    run.publish("in", ["ours"])
    with pytest.raises(sp.ConnectorError, match=r"n-00000001\.txt was written by something else"):
        run.checkpoint()
    assert contents(remote) == {"n-00000001.txt": theirs}
    remote.remove("n-00000001.txt")
    live(writer).stop()
    assert contents(remote) == {"n-00000001.txt": b"ours\n"}


def test_parts_that_are_there_are_replaced_added_to_or_refused(bucket):
    def write(lines, **options):
        sp.run(rows(lines) | to("to_file", bucket, "n", roll_size=1, **options))
        return b"".join(contents(bucket).values())

    assert write(["a", "b", "c"]) == b"a\nb\nc\n"
    assert write(["d"]) == b"d\n"
    assert write(["e"], mode="append") == b"d\ne\n"
    with pytest.raises(sp.ConnectorError, match="knows nothing of"):
        live(to("to_file", bucket, "n", roll_size=1))


@pytest.mark.parametrize("is_same", [True, False])
def test_a_parquet_part_that_went_up_before_a_crash_is_known_by_its_rows(bucket, is_same):
    job = rows() | to("to_parquet", bucket, "t")
    with sp.testing.crash_at("published"), pytest.raises(Crash):
        sp.run(job, **DURABLE)
    (name,) = bucket.names()
    pl.DataFrame(ROWS if is_same else ROWS[:-1]).write_parquet(
        other_bytes := io.BytesIO(), compression="snappy"
    )
    bucket.put(name, other_bytes.getvalue())
    if is_same:
        sp.run(job, **DURABLE)
    else:
        with pytest.raises(sp.ConnectorError, match="written by something else"):
            sp.run(job, **DURABLE)
    assert contents(bucket) == {"t/part-00000001.parquet": other_bytes.getvalue()}


def test_an_open_part_is_in_a_tar_backup(bucket):
    writer = to("to_file", bucket, "n", roll_size="1MB")
    with live(writer) as run:
        run.publish("in", ["a"])
    command("backup", "b.tar")
    command("restore", "b.tar", "--checkpoint", "copy")
    live(writer, checkpoint="copy").finish()
    assert contents(bucket) == {"n-00000001": b"a\n"}


def test_a_connection_supplies_the_bucket_and_the_credentials(remote):
    sp.connections.add("lake", remote.url(), **remote.options)
    sp.run(rows(["a"]) | sp.write.to_file("day/a.txt", connection="lake"))
    assert contents(remote) == {"day/a.txt": b"a\n"}


def test_parquet_parts_that_are_added_keep_the_columns_of_the_folder(bucket):
    sp.run(rows([{"a": 1.5}]) | to("to_parquet", bucket, "t/"))
    sp.run(rows([{"b": "x", "a": 2}]) | to("to_parquet", bucket, "t", mode="append"))
    added = pl.read_parquet(bucket.get("t/part-00000002.parquet"))
    assert (added.schema, added.rows()) == ({"a": pl.Float64, "b": pl.String}, [(2.0, "x")])
    bucket.put("t/theirs.parquet", bucket.get("t/part-00000001.parquet"))
    with pytest.raises(sp.ConnectorError, match=r"theirs\.parquet is not a part"):
        sp.run(rows() | to("to_parquet", bucket, "t"))


def test_one_object_needs_only_the_right_to_write(bucket):
    dropper = {**bucket.options, "key": "dropper"}
    sp.run(rows(["a"]) | sp.write.to_file(bucket.url("a"), storage_options=dropper))
    assert contents(bucket) == {"a": b"a\n"}
    with pytest.raises(sp.ConnectorError, match=r"cannot list .* access was refused"):
        sp.run(
            rows(["a"]) | sp.write.to_file(bucket.url("a"), storage_options=dropper, roll_size=1)
        )


def test_a_run_may_not_read_what_it_writes(bucket):
    bucket.put("a.jsonl", b"1\n")
    source = sp.read.from_json(bucket.url("*.jsonl"), storage_options=bucket.options)
    for options in ({}, {"roll_size": 1}):
        with pytest.raises(sp.PipelineError, match="read its own output"):
            sp.run(source | to("to_json", bucket, "b.jsonl", **options))
    sp.run(source | sp.each(str) | to("to_json", bucket, "a.jsonl", mode="replace"))
    assert contents(bucket) == {"a.jsonl": b'"1"\n'}


def test_sftp_replaces_a_file_where_a_plain_rename_will_not(folder_on, monkeypatch):
    def as_openssh(*_):
        raise OSError("Failure")

    (host := folder_on("sftp")).put("a", b"old")
    monkeypatch.setattr("paramiko.SFTPClient.rename", as_openssh)
    sp.run(rows(["new"]) | to("to_file", host, "a"))
    assert contents(host) == {"a": b"new\n"}


def test_each_scenario_has_its_own_object(bucket):
    sp.run(
        rows([1]) | sp.link(scenarios=["a b", "c+d"]) | to("to_json", bucket, "{scenario}.jsonl")
    )
    assert contents(bucket) == {"a b.jsonl": b"1\n", "c+d.jsonl": b"1\n"}
