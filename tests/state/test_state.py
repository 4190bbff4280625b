"""sp.state, inside and outside the pipeline."""

import pickle
import threading

import pytest

import sp
from sp.state import Pickle, Unpickle
from tests.support import add, counter, output, served, slot


def keep(op, md, data):
    return sp.state.set(op, md, data)


def append(op, md, data):
    sp.state.get(op, md).append(data)
    return sp.state.get(op, md)


def restart(run, steps, how):
    run.stop() if how == "stop" else sp.testing.kill(run)
    return served(steps, checkpoint="state")


def test_the_enums():
    assert [int(member) for member in Pickle] == [0, 1]
    assert {member.name: int(member) for member in Unpickle} == {"false": 0, "true": 1, "auto": 2}


def test_slots_are_apart_and_start_from_their_own_copy():
    served(sp.map(append, state=[], name="log"))
    sp.state.set("log", None, [0, 1])
    sp.state.set("log", {"key": "one"}, [5])
    sp.state.set("log", {"key": None}, [None])
    assert [slot("log", key) for key in ("one", "two", None)] == [[5], [], [None]]
    assert sp.state.get("log", {}) == sp.state.get({"name": "log"}) == [0, 1]
    sp.state.delete("log", {"key": "one"})
    assert slot("log", "one") == []


def test_nested_initial_values_are_not_shared_between_keys():
    def note(op, md, data):
        sp.state.get(op, md)["seen"] += data
        return [sp.state.get(op, md)["seen"]]

    assert output(sp.key_by(abs) | sp.map(note, state={"seen": []}), [1, 2, -1]) == [[1, -1], [2]]


def test_a_change_in_place_is_saved_and_earlier_output_is_not_changed():
    step = sp.map(append, state=[], name="log")
    run = sp.run(sp.read.from_callback("in") | step | sp.write.to_caller(), checkpoint="state")
    first = run.publish("in", 1)
    run.checkpoint()
    run.publish("in", 2)
    run.checkpoint()
    restart(run, step, "kill")
    assert (first, sp.state.get("log")) == ([1], [1, 2])


def test_from_outside_values_are_copies():
    served(sp.map(append, state=[], name="log"))
    mine = sp.state.set("log", None, [1])
    mine.append(2)
    sp.state.get("log").append(3)
    assert sp.state.get("log") == [1]


def test_a_change_from_outside_is_as_durable_as_a_publish_and_keeps_its_order():
    run = served(counter(name="count"), checkpoint="state", checkpoint_interval="1h")
    run.publish("in", ["a", "b"])
    sp.state.set("count", {"key": "a"}, 10)
    sp.state.delete("count", {"key": "b"})
    run.publish("in", "a")
    restart(run, counter(name="count"), "kill")
    assert (slot("count", "a"), slot("count", "b")) == (11, 0)


def test_a_step_reads_another_by_name():
    peek = sp.map(lambda _: sp.state.get("sum"))
    assert output(sp.scan(add, state=0, name="sum") | peek, [1, 2]) == [3]


def test_none_is_a_value_for_set():
    run = served(sp.map(keep, state="initial", name="last"), checkpoint="state")
    run.publish("in", None)
    restart(run, sp.map(keep, state="initial", name="last"), "stop")
    assert sp.state.get("last") is None


class Model:
    weight = 1


def test_what_is_not_portable_is_refused_by_the_checkpoint():
    with pytest.raises(sp.StateError, match=r"'fit'.*Model.*pickle=True"):
        output(sp.map(lambda op, md, _: keep(op, md, [Model()]), state=None, name="fit"), [1])


def test_a_bad_value_from_outside_leaves_the_run_alone():
    run = served(counter(name="count"))
    with pytest.raises(sp.StateError, match="Model"):
        sp.state.set("count", None, Model())
    with pytest.raises(sp.StateError, match="list cannot be a key"):
        sp.state.set("count", {"key": []}, 1)
    with pytest.raises(sp.StateError, match=r"no step is named 'cont'.*'count'"):
        sp.state.get("cont")
    run.checkpoint()


@pytest.mark.parametrize("how", ["stop", "kill"])
@pytest.mark.parametrize("where", ["call", "step"])
def test_pickled_state_keeps_any_object_and_its_changes(how, where):
    def train(op, md, data):
        model = sp.state.get(op, md) or sp.state.set(op, md, Model(), pickle=where == "call")
        model.weight += data
        model.rule = lambda n: n + 1
        return model.weight

    step = sp.map(train, state=None, pickle=where == "step", name="fit")
    run = served(step, checkpoint="state")
    for _ in range(3):
        run.publish("in", 1)
        run = restart(run, step, how)
    assert (sp.state.get("fit").weight, sp.state.get("fit").rule(1)) == (4, 2)
    assert pickle.loads(sp.state.get("fit", None, unpickle=False)).weight == 4


def test_bytes_that_look_like_a_pickle_are_only_run_on_request():
    wire = pickle.dumps({"a": 1})
    run = served(sp.map(keep, state=None, name="last"), checkpoint="state")
    sp.state.set("last", None, 0, pickle=Pickle.true)
    run.publish("in", wire)
    restart(run, sp.map(keep, state=None, name="last"), "stop")
    assert sp.state.get("last") == sp.state.get("last", unpickle=Unpickle.false) == wire
    assert sp.state.get("last", unpickle=True) == {"a": 1}


def test_what_cannot_be_pickled_is_named():
    with pytest.raises(sp.StateError, match="lock cannot be pickled"):
        output(sp.scan(lambda *_: (threading.Lock(), None), pickle=True), [1])


def test_a_key_in_place_of_metadata_is_refused():
    served(counter(name="n"))
    with pytest.raises(sp.StateError, match="for a key, pass"):
        sp.state.get("n", "a")
