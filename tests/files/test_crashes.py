"""File to file through simulated crashes, real kills and a full disk."""

import csv
import gzip
import json
import os
import random
import resource
import signal
import subprocess
import sys
from pathlib import Path

import msgpack
import pytest

import sp
from tests.files.support import csv_reader, json_reader, save

ROWS = [{"n": 1, "s": "a\nb"}, {"n": 2, "s": "007"}, {"n": 3.5, "s": "é"}]
AS_JSON = '{"n":1,"s":"a\\nb"}\n{"n":2,"s":"007"}\n{"n":3.5,"s":"é"}\n'
AS_CSV = 'n,s\n1.0,"a\nb"\n2.0,007\n3.5,é\n'


def content(path):
    with gzip.open(path) if path.suffix == ".gz" else open(path, "rb") as file:
        return file.read()


def checked(source, sink, name="out"):
    return sp.testing.check_runs(
        lambda folder, size: source(size) | sink(folder / name),
        lambda folder: content(folder / name),
        batch_sizes=(1, 1000),
        on_error="dead_letter",
    )


@pytest.mark.parametrize("layout", ["lines", "document"])
def test_json_survives_a_crash_anywhere(joined, layout):
    if layout == "lines":
        save("1.in", json.dumps(ROWS[0]) + "\n{oops\n\n" + json.dumps(ROWS[1]))
    else:
        save("1.in", "[\n" + json.dumps(ROWS[0]) + ",\n{oops},\n" + json.dumps(ROWS[1]) + "\n]")
    save("2.in.gz", gzip.compress(json.dumps(ROWS[2]).encode() + b"\n"))
    got = checked(lambda size: json_reader(joined, "*.in*", size), sp.write.to_json, "out.gz")
    assert got.decode() == AS_JSON


def test_csv_survives_a_crash_anywhere(joined):
    save("1.csv", '\ufeffn,s\r\n1,"a\nb"\r\nragged\r\n2,007')
    save("2.csv", "s,n\né,3.5\n")
    assert (
        checked(lambda size: csv_reader(joined, "*.csv", size), sp.write.to_csv).decode() == AS_CSV
    )


def test_msgpack_survives_a_crash_anywhere():
    packed = b"".join(map(msgpack.packb, [*ROWS, 10]))
    source = save("in", packed)
    got = checked(
        lambda size: sp.read.from_file(source, batch_size=size) | sp.decode.msgpack(),
        lambda path: sp.encode.msgpack() | sp.write.to_file(path),
    )
    assert got == packed


def test_text_survives_a_crash_anywhere():
    save("in", b"a\n\xff\n\nb")
    got = checked(lambda size: sp.read.from_file("in", "text", batch_size=size), sp.write.to_file)
    assert got == b"a\n\nb\n"


JOB = """
import itertools, signal, sys, sp
source, target, size = sys.argv[1:]
read = sp.read.from_csv if ".csv" in source else sp.read.from_json
write = sp.write.to_csv if ".csv" in target else sp.write.to_json

def count(total, row):
    return total + 1, {**row, "count": total + 1}

def announce(gap, batches=itertools.count()):
    number = next(batches) if gap == "batch" else None
    if number == 0:
        print("reading", flush=True)
    if number == 100 and size == "20":  # However late the kill comes, input is left.
        signal.pause()

with sp.testing.on_gap(announce):
    sp.run(read(source, batch_size=int(size)) | sp.scan(count, state=0) | write(target),
           checkpoint="ck" if int(size) < 10**6 else None, checkpoint_interval="2ms")
"""


def make_input(name, count):
    rows = [{"n": n, "text": f"é,\n{n * 7919 % 10007:x}z"} for n in range(count)]
    with (gzip.open if name.endswith(".gz") else open)(name, "wt", newline="") as file:
        if ".csv" in name:
            csv.writer(file).writerows([rows[0], *map(dict.values, rows)])
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return [{**row, "count": row["n"] + 1} for row in rows]


def load_output(name):
    lines = content(Path(name)).decode().splitlines(keepends=True)
    if ".csv" not in name:
        return list(map(json.loads, lines))
    return [
        {**row, "n": int(row["n"]), "count": int(row["count"])} for row in csv.DictReader(lines)
    ]


@pytest.mark.parametrize(
    ("source", "target"),
    [("in.jsonl", "out.jsonl"), ("in.csv", "out.csv"), ("in.jsonl.gz", "out.csv.gz")],
)
def test_kill_9_at_random_moments_loses_and_repeats_nothing(source, target):
    expected = make_input(source, 20_000)
    command = [sys.executable, "-c", JOB, source, target, "20"]
    rng, seen = random.Random(source), [b""]
    for _ in range(8):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
            assert job.stdout.readline() == b"reading\n"
            with pytest.raises(subprocess.TimeoutExpired):
                job.wait(rng.uniform(0.001, 0.03))
            job.kill()
        if os.path.exists(target):
            seen.append(Path(target).read_bytes())
    subprocess.run([*command[:-1], "5000"], check=True, stdout=subprocess.DEVNULL)
    assert load_output(target) == expected
    final = Path(target).read_bytes()
    assert 0 < len(seen[-1]) < len(final)
    assert all(map(final.startswith, seen)), "output was withdrawn"


def run_with_room_for(size, *arguments):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    command = [sys.executable, "-c", JOB, *arguments]
    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)


def test_a_full_disk_stops_the_run_and_the_next_finishes_it():
    expected = make_input("in.jsonl", 30_000)
    failed = run_with_room_for(1_000_001, "in.jsonl", "out.jsonl", "500")
    assert "ConnectorError: cannot write out.jsonl: File too large" in failed.stderr
    assert os.path.getsize("out.jsonl") == 1_000_001
    assert run_with_room_for(1 << 30, "in.jsonl", "out.jsonl", "500").returncode == 0
    assert load_output("out.jsonl") == expected


def test_a_full_disk_with_no_folder_leaves_the_old_file():
    make_input("in.jsonl", 5000)
    save("out.jsonl", "old\n")
    failed = run_with_room_for(100_000, "in.jsonl", "out.jsonl", str(10**6))
    assert "ConnectorError: cannot write out.jsonl: File too large" in failed.stderr
    assert Path("out.jsonl").read_text() == "old\n"
    assert sorted(os.listdir()) == ["in.jsonl", "out.jsonl"]
