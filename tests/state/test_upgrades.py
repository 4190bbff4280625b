"""State belongs to a name, and a start that would lose or misplace it is refused."""

import pytest

import sp
from tests.support import count, counter, output, served


def count_twice(steps):
    with served(steps, checkpoint="state") as run:
        run.publish("in", [("a", "x"), ("a", "x")])


def test_adding_stateless_steps_keeps_all_state():
    count_twice(counter())
    run = served(sp.map(lambda d: d) | counter() | sp.map(lambda d: d), checkpoint="state")
    run.publish("in", ("a", "x"))
    assert run.variables["out"] == [(("a", "x"), 3)]


def test_a_stateless_twin_does_not_take_the_name():
    stateful = sp.map(lambda op, md, _: sp.state.set(op, md, sp.state.get(op, md) + 1), state=0)
    count_twice(stateful)
    served(sp.map(lambda data: data) | stateful, checkpoint="state").publish("in", 1)
    assert sp.variables["out"] == [2]


def fold(md, data, acc):
    return acc + 1


CHANGES = {
    "'old' has state, but is no longer.*\n.*'new' is new": (
        counter(name="old"),
        counter(name="new"),
    ),
    "'scan.count.' has state": (counter(), sp.split()),
    "state of a scan, but is now a accumulate": (counter(name="x"), sp.accumulate(fold, name="x")),
    "key='0', but now has '1'": (sp.scan(count, 0, state=0), sp.scan(count, 1, state=0)),
    "key='1', but now has None": (sp.key_by(1) | sp.accumulate(fold, 0), sp.accumulate(fold, 0)),
}


@pytest.mark.parametrize("difference", CHANGES)
def test_a_start_that_would_orphan_state_is_refused_and_harms_nothing(difference):
    before, after = CHANGES[difference]
    count_twice(before)
    with pytest.raises(sp.StateError, match=difference):
        served(after, checkpoint="state")
    count_twice(before)
    assert sp.variables["out"][-1] in (2, (("a", "x"), 4))


def test_the_old_name_takes_the_state_along():
    count_twice(counter())
    count_twice(sp.scan(lambda n, _: (n + 1, n + 1), key=tuple, state=0, name="scan(count)"))
    assert sp.variables["out"] == [3, 4]


def test_a_step_that_holds_nothing_can_go():
    count_twice(sp.scan(lambda _, record: (None, record)))
    count_twice(sp.split())
    assert len(sp.variables["out"]) == 2


def test_a_renamed_reader_would_read_everything_again():
    output(counter(), "ab", checkpoint="state")
    pipeline = sp.read.from_iterable("ab", name="letters") | counter() | sp.write.to_console()
    with pytest.raises(sp.StateError, match=r"'from_iterable\(\)' has state"):
        sp.run(pipeline, checkpoint="state")


def test_journaled_input_needs_its_callback():
    run = served(counter(), checkpoint="state", checkpoint_interval="1h")
    run.publish("in", "a")
    sp.testing.kill(run)
    with pytest.raises(sp.StateError, match="journal holds input for 'in'"):
        sp.run(sp.read.from_callback("x") | counter() | sp.write.to_console(), checkpoint="state")
    served(counter(), checkpoint="state").publish("in", "a")
    assert sp.variables["out"] == [("a", 2)]


def test_a_step_cannot_quietly_give_up_its_state():
    count_twice(sp.map(lambda op, md, _: sp.state.set(op, md, 1), state=0, name="x"))
    with pytest.raises(sp.StateError, match="'x' has state, but no longer keeps any"):
        served(sp.map(len, name="x"), checkpoint="state")


def test_another_lambda_does_not_inherit_state_and_an_edited_one_can_keep_it():
    def after_one_more(function, name=None, **options):
        with served(sp.accumulate(function, 0, name=name), checkpoint="state", **options) as run:
            run.publish("in", 5)
        return run.variables["out"]

    assert after_one_more(lambda md, n, total: total + n) == [5]
    assert after_one_more(lambda _, value, so_far: so_far + value) == [10]
    with pytest.raises(sp.StateError, match=r"other code.*name='accumulate\(<lambda>\)'"):
        after_one_more(lambda md, n, total: total * n)
    kept = {"v2": sp.upgrade.keep("accumulate(<lambda>)")}
    assert after_one_more(lambda md, n, total: total * n, upgrades=kept) == [50]
    with pytest.raises(sp.StateError, match="other code"):
        after_one_more(lambda md, n, total: total - n, upgrades=kept)
    assert after_one_more(lambda md, n, total: total - n, "accumulate(<lambda>)") == [45]
