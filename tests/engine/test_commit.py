"""A failure in each gap of the commit, and an outside system that is down."""

import os
import re
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

import sp
from sp.read import from_callback, from_iterable
from sp.storage.store import RocksStore
from tests.support import add, eventually, served


class Ledger(sp.Writer):
    """A user's own exactly-once writer: one file for each checkpoint."""

    def write(self, data, md):
        self.ctx.pending.append("".join(f"{n}\n" for n in data).encode())

    def prepare(self, checkpoint):
        return checkpoint if self.ctx.pending.size else None

    def publish(self, token):
        if Path("down").exists():
            raise sp.Unavailable("the ledger is down")
        Path(f"{self.name}-{token:04}").write_bytes(self.ctx.pending.path.read_bytes())


def ledger(name):
    return [int(n) for path in sorted(Path().glob(f"{name}-*")) for n in path.read_text().split()]


class Acknowledged(sp.Reader):
    def __init__(self, log):
        super().__init__()
        self.log = log

    def partitions(self):
        return ["p"]

    def assign(self, partition, position):
        self.next = position or 0

    def read(self):
        self.next += 1
        return sp.Batch(
            "p", [self.next] if self.next <= 4 else None, min(self.next, 4), last=self.next > 4
        )

    def acknowledge(self, positions):
        assert len(ledger("a")) == positions["p"], "acknowledged before it was published"
        self.log.append(positions["p"])


@pytest.mark.parametrize("occurrence", [1, 2, 3, 4])
@pytest.mark.parametrize("gap", sp.testing.GAPS)
def test_a_crash_in_each_gap_loses_and_doubles_nothing(gap, occurrence):
    acknowledged = []
    totals = Acknowledged(acknowledged) | sp.scan(add, state=0)
    pipelines = totals | [Ledger(name="a"), Ledger(name="b")]
    with pytest.raises(sp.testing.Crash), sp.testing.crash_at(gap, occurrence):
        sp.run(pipelines, checkpoint="state", checkpoint_interval="0s")
    seen = ledger("a")
    run = sp.run(pipelines, checkpoint="state")
    assert ledger("a") == ledger("b") == [1, 3, 6, 10]
    assert ledger("a")[: len(seen)] == seen
    assert acknowledged[-1] == run.report["a"].rows_in == 4
    assert not list(Path("state/sp-pending").iterdir())


@pytest.mark.parametrize("gap", sp.testing.GAPS[1:])
def test_published_input_survives_a_crash_in_each_gap(gap):
    pipeline = from_callback("in") | sp.scan(add, state=0) | Ledger(name="a")
    run = sp.run(pipeline, checkpoint="state", checkpoint_interval="1h")
    run.publish("in", [1, 2, 3])
    with pytest.raises(sp.testing.Crash), sp.testing.crash_at(gap):
        run.checkpoint()
    with sp.run(pipeline, checkpoint="state") as run:
        run.publish("in", [4])
    assert ledger("a") == [1, 3, 6, 10]


@contextmanager
def crash_before_write(occurrence):
    """The last moment before a write to the store, which is later than any gap before it."""
    write, writes = RocksStore.write, []

    def counted(store, changes):
        writes.append(changes)
        if len(writes) == occurrence:
            raise sp.testing.Crash
        write(store, changes)

    with patch.object(RocksStore, "write", counted), pytest.raises(sp.testing.Crash):
        yield


@pytest.mark.parametrize(("write", "shown"), [(1, []), (2, [1, 3, 6])], ids=["decide", "forget"])
def test_nothing_is_shown_or_dropped_ahead_of_the_write_that_allows_it(write, shown):
    pipeline = from_callback("in") | sp.scan(add, state=0) | Ledger(name="a")
    run = sp.run(pipeline, checkpoint="state", checkpoint_interval="1h")
    run.publish("in", [1, 2, 3])
    with crash_before_write(write):
        run.checkpoint()
    assert ledger("a") == shown
    with sp.run(pipeline, checkpoint="state") as run:
        run.publish("in", [4])
    assert ledger("a") == [1, 3, 6, 10]


def test_a_power_cut_finds_the_side_file_and_then_the_decision_on_disk(monkeypatch):
    """A kill loses nothing that was written, so only the calls can show what was synced."""
    run = sp.run(
        from_callback("in") | Ledger(name="a"), checkpoint="state", checkpoint_interval="1h"
    )
    run.publish("in", [1, 2, 3])
    (side_file,) = Path("state/sp-pending").iterdir()
    needed = {(each.stat().st_ino, each.stat().st_size) for each in (side_file, side_file.parent)}
    fsync, synced, at = os.fsync, set(), {}

    def watched_fsync(descriptor):
        fsync(descriptor)
        synced.add((os.fstat(descriptor).st_ino, os.fstat(descriptor).st_size))

    def look(gap):
        statistics = run.engine.folder.store._db.property_value("rocksdb.dbstats")
        log_syncs = int(re.search(r"Cumulative WAL: \d+ writes, (\d+) syncs", statistics)[1])
        at[gap] = needed <= synced, log_syncs

    monkeypatch.setattr(os, "fsync", watched_fsync)
    with sp.testing.on_gap(look):
        run.checkpoint()
    side_file_is_safe, before = at["prepared"]
    assert side_file_is_safe
    assert [at[gap][1] - before for gap in ("decided", "forgotten")] == [1, 2]


def test_the_last_record_is_not_read_again():
    run = served(sp.scan(add, state=0), checkpoint="state")
    for number in (1, 2, 3):
        run.publish("in", number)
    run.checkpoint()
    sp.testing.kill(run)
    served(sp.scan(add, state=0), checkpoint="state").publish("in", 4)
    assert sp.variables["out"] == [10]


def test_output_is_invisible_until_the_commit(clock):
    run = sp.run(from_callback("in") | Ledger(name="a"), checkpoint="state")
    run.publish("in", [1])
    clock.advance("999ms")
    assert ledger("a") == []
    clock.advance("1ms")
    assert ledger("a") == [1]


def test_much_pending_output_forces_a_commit(monkeypatch):
    monkeypatch.setattr("sp.storage.pending.PENDING_CAP", 10)
    run = sp.run(from_callback("in") | Ledger(name="a"), checkpoint_interval="1h")
    run.publish("in", [1, 2])
    assert ledger("a") == []
    run.publish("in", [3, 4, 5])
    assert ledger("a") == [1, 2, 3, 4, 5]


def test_a_destination_that_is_down_is_retried_and_does_not_hang_a_stop(caplog):
    pipeline = from_callback("in") | Ledger(name="a")
    Path("down").touch()
    run = sp.run(pipeline, checkpoint="state", checkpoint_interval="1ms")
    run.publish("in", [1])
    eventually(lambda: caplog.text.count("the ledger is down") >= 2)
    run.stop()
    run = sp.run(pipeline, checkpoint="state")
    assert ledger("a") == []
    Path("down").unlink()
    run.publish("in", [2])
    run.stop()
    assert ledger("a") == [1, 2]


def test_with_no_folder_output_that_cannot_be_published_is_an_error():
    Path("down").touch()
    run = sp.run(from_callback("in") | Ledger(name="a"), checkpoint_interval="1h")
    run.publish("in", [1])
    with pytest.raises(sp.Unavailable):
        run.stop()


def test_removing_a_writer_with_unpublished_output_is_refused():
    source = from_iterable([1])
    with pytest.raises(sp.testing.Crash), sp.testing.crash_at("decided", 2):
        sp.run(source | Ledger(name="a"), checkpoint="state")
    with pytest.raises(sp.StateError, match="'a' has output that is not yet published"):
        sp.run(source | Ledger(name="b"), checkpoint="state")


def test_a_missing_side_file_is_damage():
    pipeline = from_iterable([1]) | Ledger(name="a")
    with pytest.raises(sp.testing.Crash), sp.testing.crash_at("decided", 2):
        sp.run(pipeline, checkpoint="state")
    next(Path("state/sp-pending").iterdir()).unlink()
    with pytest.raises(sp.CheckpointError, match="unpublished output"):
        sp.run(pipeline, checkpoint="state")


@pytest.mark.parametrize(
    ("interval", "backlog", "batches"), [("10ms", 1, 20), ("10ms", 0, 2), ("0s", 1, 1)]
)
def test_slow_commits_leave_a_backlog_half_of_the_time(monkeypatch, interval, backlog, batches):
    now, read, commits = [0], [], []
    monkeypatch.setattr("sp.clock.current", sp.clock.Clock(lambda: now[0], lambda: now[0]))

    class Topic(sp.Reader):
        bounded = False

        def partitions(self):
            return ["only"]

        def assign(self, partition, position):
            pass

        def lag(self, partition):
            return backlog

        def read(self):
            if len(commits) > 3:
                return None
            now[0] += 5_000_000
            read.append(1)
            return sp.Batch("only", [1], len(read))

    @sp.on_checkpoint
    def take_100_ms():
        now[0] += 100_000_000
        commits.append(len(read))

    with sp.run(Topic() | sp.write.to_variable("out"), checkpoint_interval=interval):
        eventually(lambda: len(commits) > 3)
    assert commits[:4] == [0, batches, 2 * batches, 3 * batches]
