"""Steps that have much to emit at once, as when the input ends."""

import pytest

import sp
from sp.cluster.worker import Worker
from sp.engine import threads
from sp.testing.collector import Collector
from sp.testing.crashes import Crash, on_gap

pytestmark = pytest.mark.usefixtures("on_threads")
ROWS = [{"k": key, "t": t} for t in range(0, 40, 5) for key in range(16 if t < 10 else 6)]


@pytest.fixture(autouse=True)
def _small_slices(monkeypatch):
    monkeypatch.setattr("sp.cluster.worker._MOST_UNSENT", 4)
    monkeypatch.setattr("sp.cluster.driver._MOST_UNSENT", 2)
    monkeypatch.setattr("sp.operators.windows.periodic.PAGE", 2)
    monkeypatch.setattr("sp.storage.queues.PAGE", 2)
    monkeypatch.setattr("sp.engine.step_node._SLICE", 2)


def rows_of(steps, output, ordered=False, **options):
    writer = Collector(output)
    writer.order_matters = ordered
    sp.run(sp.read.from_iterable(ROWS) | steps | writer, **options)
    return [row for _, rows in sorted(output.items()) for row in rows]


def crash_after(commits, steps, output, **options):
    """After so many commits that have output."""

    def crash(gap):
        if not threads.inside().member and len(output) >= commits:
            raise Crash

    with on_gap(crash), pytest.raises(Crash):
        rows_of(steps, output, checkpoint="state", checkpoint_interval="0s", **options)


def sliding():
    return sp.window.sliding("5s", "10s", "t", time_unit="s", key="k")


def test_a_worker_closes_only_so_many_windows_in_a_round(monkeypatch):
    def take_parcels(worker):
        sent.append(worker.outbox.rows if worker.steps[0].event_time else 0)
        return plain(worker)

    sent, plain = [], Worker.take_parcels
    monkeypatch.setattr(Worker, "take_parcels", take_parcels)
    assert len(rows_of(sliding(), {}, workers=2)) == 2 * len(ROWS)
    assert 0 < max(sent) < 10


@pytest.mark.parametrize(("commits", "workers"), [(2, 3), (3, 0), (4, 2)])
def test_workers_that_are_at_different_windows_are_gathered(commits, workers):
    output = {}
    steps = sliding() | sp.each(
        lambda md, row: repr((md["window"], row)), params=["metadata", "data"]
    )
    crash_after(commits, steps, output, workers=3)
    found = rows_of(steps, output, checkpoint="state", workers=workers)
    assert sorted(found) == sorted(rows_of(steps, {}))


def test_what_a_start_takes_up_again_waits_for_the_table_in_order():
    def steps():
        names = sp.read.from_iterable([{"k": 1, "name": "one"}], name="names")
        return (
            sp.window.tumbling("1s", "t", time_unit="s", lateness="0s")
            | sp.each(dict)
            | sp.join.lookup(names, "k")
        )

    output = {}
    crash_after(1, steps(), output)
    found = rows_of(steps(), output, True, checkpoint="state", workers=3)
    assert found == rows_of(steps(), {})
