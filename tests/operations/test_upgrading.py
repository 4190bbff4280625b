"""Renaming, dropping and migrating state."""

import asyncio
import signal
from contextlib import suppress
from dataclasses import dataclass, make_dataclass
from pathlib import Path

import pytest

import sp
from sp.engine.publishing import inlets
from sp.testing.crashes import GAPS, Crash
from sp.upgrade import DELETE, OWN, drop, migrate, rename
from tests.operations.support import command, exported, keep, keeper, listed, start
from tests.support import counter, output, python, script, slot, stored_entries


def times_ten(key, value):
    return value * 10


def count(steps, data, **options):
    with start(steps, **options) as run:
        run.publish("in", list(data))
    return run


def test_a_refusal_names_the_remedies():
    count(counter(name="old"), "a")
    with pytest.raises(sp.StateError, match=r"upgrade.rename.*drop.*migrate.*sp check"):
        start(counter(name="new"))


def test_a_rename_takes_state_counts_and_letters_along_and_is_applied_once():
    with start(counter(name="old")) as run, pytest.raises(TypeError):
        run.publish("in", ["a", {}])
    upgrades = {"v2": rename("old", "new")}
    run = count(counter(name="new"), "a", upgrades=upgrades)
    assert run.variables["out"] == [("a", 2)]
    assert (run.report["new"].rows_in, run.dead_letters[0].step) == (3, "new")
    both = counter(name="new") | counter(name="old")
    assert count(both, "a", upgrades=upgrades).variables["out"] == [(("a", 3), 1)]


def test_two_steps_can_swap_names():
    count(counter(name="a") | sp.each(lambda pair: pair[0] * 2) | counter(name="b"), "x")
    swap = {"v2": [rename("a", "c"), rename("b", "a"), rename("c", "b")]}
    start(counter(name="b") | counter(name="a"), upgrades=swap).stop()
    assert (exported("b"), exported("a")) == ({"x": 1}, {"xx": 1})


@pytest.mark.parametrize("read", ["from_iterable", "from_json"])
def test_renamed_readers_and_writers_carry_on(read):
    def run(numbers, suffix, **options):
        Path("in.jsonl").write_text("".join(f"{number}\n" for number in numbers))
        source = numbers if read == "from_iterable" else "in.jsonl"
        reader = getattr(sp.read, read)(source, name="read" + suffix)
        sp.run(
            reader | sp.write.to_json("out", name="write" + suffix), checkpoint="state", **options
        )

    run([1, 2], "")
    run([1, 2, 3], "2", upgrades={"v2": [rename("read", "read2"), rename("write", "write2")]})
    assert Path("out").read_text() == "1\n2\n3\n"


@pytest.mark.parametrize("change", [rename("old", "new"), drop("old")], ids=repr)
def test_every_kind_of_a_windows_state_moves_or_goes(change):
    def window(name):
        agg = {"n": "count(*)", "mid": "median(t)"}
        return sp.window.sliding("1s", "9s", "t", time_unit="s", agg=agg, idle=None, name=name)

    rows = [{"t": t} for t in range(12)]
    with start(window("old")) as run:
        for row in rows[:6]:
            run.publish("in", row)
    assert {row["step"] for row in listed()["state"]} == {"old"}
    with start(window("new"), upgrades={"v2": change}) as run:
        assert (stored_entries(run) == 0) == (change.action == "drop")
        run.publish("in", rows[6:])
        run.finish()
    seen = rows[6:] if change.action == "drop" else rows
    expected = output(window("other"), seen).filter(window_end=9)
    assert run.variables["out"].filter(window_end=9).equals(expected)


def test_a_dropped_step_that_stays_starts_anew_once():
    count(counter(name="n"), "aa")
    for expected in (1, 2):
        run = count(counter(name="n"), "a", upgrades={"v2": drop("n")})
        assert run.variables["out"] == [("a", expected)]


def test_keep_accepts_a_renamed_key_field():
    def tally(field):
        return sp.scan(lambda n, _: (n + 1, n + 1), key=field, state=0, name="n")

    count(tally("user"), [{"user": "a"}])
    run = count(tally("id"), [{"id": "a"}], upgrades={"v2": sp.upgrade.keep("n")})
    assert run.variables["out"] == [2]


@pytest.mark.parametrize("keys", [10, 5000], ids=["entries", "a sheet"])
def test_a_migration_rewrites_or_deletes_every_slot_once(keys):
    keep((key, key) for key in range(keys))
    upgrades = {"v2": migrate("keep", lambda key, n: [n] if key % 2 else DELETE)}
    for _ in range(2):
        with start(keeper(), upgrades=upgrades) as run:
            assert stored_entries(run) == keys // 2
    assert exported("keep") == {key: [key] for key in range(1, keys, 2)}


def test_a_migration_sees_the_own_slot_and_can_leave_pickles_behind():
    step = sp.scan(lambda _, n: (n, None), name="own", pickle=True)
    count(step, [7])
    start(step, upgrades={"v2": migrate("own", lambda k, n: (k is OWN, n), pickle=False)}).stop()
    assert sp.state.get("own", None) == (True, 7)
    assert listed()["state"][0]["pickled"] == 0


@dataclass
class Total:
    cents: int


def test_a_migration_gets_the_fields_of_a_class_that_no_longer_fits(monkeypatch):
    keep([("a", Total(250))])
    new = make_dataclass("Total", ["euros"], namespace={"__module__": __name__})
    new.__module__ = __name__
    monkeypatch.setitem(globals(), "Total", new)
    start(keeper(), upgrades={"v2": migrate("keep", lambda _, old: new(old.cents / 100))})
    assert slot("keep", "a") == new(2.5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda key, n: 1 / n, "division by zero\nin the migration of 'keep', at the key 'b'"),
        (lambda key, n: None, "returned None"),
        (lambda key, n: object(), "pickle=True"),
    ],
)
def test_a_migration_that_fails_changes_nothing(function, message):
    keep([("a", 1), ("b", 0)])
    with pytest.raises(Exception, match=message):
        start(keeper("new"), upgrades={"v2": [migrate("keep", function), rename("keep", "new")]})
    with start(keeper()) as run:
        assert stored_entries(run) == 2
    assert exported("keep") == {"a": 1, "b": 0}


@pytest.mark.parametrize(
    ("upgrades", "message"),
    [
        ({"v2": drop("kep")}, "did you mean 'keep'"),
        ({"v2": migrate("to_variable(out)", times_ten)}, "holds no values of yours"),
        ({"v2": rename("to_variable(out)", "keep")}, "has state of its own"),
        ({"v2": []}, "needs the upgrade 'v2'"),
        ([drop("keep")], "takes a dict"),
        ({"v2": "keep"}, "needs a label of text and changes"),
    ],
)
def test_mistakes_are_refused(upgrades, message):
    keep([("a", 1)])
    with pytest.raises(sp.Error, match=message):
        start(keeper(), upgrades=upgrades)
    assert exported("keep") == {"a": 1}


def test_old_code_and_edited_upgrades_are_refused_after_a_migration():
    keep([("a", 1)])
    start(keeper(), upgrades={"v2": migrate("keep", times_ten)}).stop()
    with pytest.raises(sp.StateError, match="may be older than the state"):
        start(keeper())
    with pytest.raises(sp.StateError, match="a label of their own"):
        start(keeper(), upgrades={"v2": drop("keep")})
    start(keeper(), upgrades={"v2": []})
    assert slot("keep", "a") == 10


def test_a_new_folder_takes_upgrades_as_done():
    for _ in range(2):
        run = count(counter(name="n"), "a", upgrades={"v2": migrate("n", times_ten)})
    assert run.variables["out"] == [("a", 2)]


def version(callback, name, **options):
    pipeline = sp.read.from_callback(callback) | counter(name=name) | sp.write.to_json("out")
    return sp.run(pipeline, checkpoint="state", checkpoint_interval="1h", **options)


@pytest.mark.parametrize("has_journal", [True, False])
@pytest.mark.parametrize("gap", GAPS[1:])
def test_a_crash_anywhere_applies_it_once_with_a_journal_or_pending_output(gap, has_journal):
    with suppress(Crash), sp.testing.crash_at("decided", 2):
        run = version("in", "old")
        run.publish("in", list("ab"))
        run.checkpoint()
    if has_journal:  # A journal in place of the pending output.
        run = version("in", "old")
        run.publish("in", "c")
        sp.state.set("old", {"key": "b"}, 5)
        sp.testing.kill(run)
    upgrades = {"v2": [migrate("old", times_ten), rename("old", "new"), rename("in", "go")]}
    with pytest.raises(Crash), sp.testing.crash_at(gap):
        version("go", "new", upgrades=upgrades)
    with version("go", "new", upgrades=upgrades) as run:
        run.publish("go", "a")
        run.checkpoint()
        expected = {"a": 11, "b": 50, "c": 1} if has_journal else {"a": 11, "b": 10}
        assert (exported("new"), stored_entries(run)) == (expected, len(expected))
    middle = ['["c",1]'] * (has_journal)
    assert Path("out").read_text().split() == ['["a",1]', '["b",1]', *middle, '["a",11]']


KILLED = """
    import os
    done = []
    def grow(key, text):
        done.append(key)
        if len(done) == 150:  # Past the first write of migrated slots.
            os.kill(os.getpid(), 9)
        return text + "!"
    step = sp.scan(lambda _, pair: (pair[1], None), key=0, name="keep")
    sp.run(sp.read.from_callback("in") | step | sp.write.to_variable("out"), checkpoint="state",
           upgrades={"v2": sp.upgrade.migrate("keep", grow)})
"""


@pytest.mark.parametrize("goes_back", [True, False])
def test_after_kill_9_in_a_migration_either_version_can_start(goes_back):
    text = "x" * 100_000
    keep((key, text) for key in range(200))
    assert python(script(KILLED)).returncode == -signal.SIGKILL
    upgrades = {} if goes_back else {"v2": migrate("keep", lambda k, v: v + "!" if k else DELETE)}
    expected = dict.fromkeys(*((range(200), text) if goes_back else (range(1, 200), text + "!")))
    with start(keeper(), upgrades=upgrades) as run:
        assert stored_entries(run) == len(expected)
    assert exported("keep") == expected


SECOND_VERSION = """
    import os
    def counter(name):
        return sp.scan(lambda n, key: (n + 1, key), key=lambda key: key, state=0, name=name)
    up = sp.upgrade
    changes = [up.drop("a"), up.rename("b", "a"), up.migrate("a", lambda key, n: n * 10)]
    with sp.testing.on_gap(lambda gap: gap == sys.argv[1] and os.kill(os.getpid(), 9)):
        steps = counter("a") | counter("b")
        with sp.run(sp.read.from_callback("in") | steps | sp.write.to_variable("out"),
                    checkpoint="state", upgrades={"v2": changes}):
            sp.publish("in", "z")
"""


@pytest.mark.parametrize("gap", ["prepared", "decided"])
def test_kill_9_on_either_side_of_the_deciding_write_leaves_one_version_whole(gap):
    count(counter(name="a") | sp.each(lambda pair: "y") | counter(name="b"), "xx")
    assert python(script(SECOND_VERSION), gap).returncode == -signal.SIGKILL
    before, after = ({"x": 2}, {"y": 2}), ({"y": 20}, {})
    assert (exported("a"), exported("b")) == (before if gap == "prepared" else after)
    assert python("app.py", "never").returncode == 0
    assert (exported("a"), exported("b")) == ({"y": 20, "z": 1}, {"z": 1})
    assert stored_entries(start(counter(name="a") | counter(name="b"), upgrades={"v2": []})) == 3


def test_unpublished_output_goes_only_with_its_writer_and_only_if_told_to(caplog):
    with suppress(Crash), sp.testing.crash_at("decided", 2):
        run = version("in", "n")
        run.publish("in", "a")
        run.checkpoint()
    upgrades = {"v2": drop("to_json(out)")}
    with pytest.raises(sp.StateError, match="not yet published"):
        start(counter(name="n"))
    with pytest.raises(sp.StateError, match="not yet published"):
        version("in", "n", upgrades=upgrades)
    start(counter(name="n"), upgrades=upgrades).stop()
    assert "dropped with output" in caplog.text
    assert (exported("n"), list(Path("state/sp-pending").iterdir())) == ({"a": 1}, [])


def test_idempotency_keys_survive_a_restore_and_follow_a_renamed_callback():
    def send(callback, upgrades):
        async def ask():
            return await run.engine.requests.ask(inlets[callback], "a", key="once")

        readers = sp.read.from_callback(callback) | counter(name="n")
        pipeline = readers | sp.write.to_variable("out")
        with sp.run(pipeline, checkpoint="state", upgrades=upgrades) as run:
            asyncio.run(ask())
            command("backup", "backup.tar", "--replace")  # The key is still in the journal.
        command("restore", "backup.tar", "--replace")
        with sp.run(pipeline, checkpoint="state", upgrades=upgrades) as run:
            asyncio.run(ask())
            return slot("n", "a")

    assert send("first", {}) == 1
    skipping = {"v2": rename("first", "second"), "v3": rename("second", "third")}
    assert [send("third", skipping), send("third", {})] == [1, 1]
    assert send("first", {}) == 2
