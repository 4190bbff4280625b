"""What happens when a function raises or a record is refused."""

import contextlib
import logging
from pathlib import Path

import polars as pl
import pytest

import sp
from sp.read import from_callback, from_iterable
from sp.testing.collector import Collector
from sp.write import to_variable
from tests.support import add, output, served


def invert(number):
    return 1 / number


def test_input_that_can_be_read_again_stops_the_run_and_is_not_skipped():
    published, broken = {}, {5}

    def once(number):
        if number in broken:
            broken.clear()
            raise KeyError(number)
        return number

    pipeline = from_iterable(range(1, 10), batch_size=3) | sp.each(once) | Collector(published)
    options = {"checkpoint": "state", "checkpoint_interval": "0s"}
    with pytest.raises(KeyError) as raised:
        sp.run(pipeline, **options)
    assert raised.value.__notes__ == ["in step 'each(once)', on input from 'iterable' at offset 4"]
    assert list(published.values()) == [[1, 2, 3]]
    sp.run(pipeline, **options)
    assert [n for rows in published.values() for n in rows] == list(range(1, 10))


def test_a_background_failure_reaches_wait_and_is_logged(caplog):
    run = sp.run(from_iterable([0], bounded=False) | sp.each(invert) | to_variable("out"))
    run.engine.done.wait()
    assert "ZeroDivisionError" in caplog.text
    with pytest.raises(ZeroDivisionError):
        run.wait()
    run.stop()


def test_published_input_becomes_a_dead_letter_and_the_rest_goes_on():
    source = from_callback("in")
    run = sp.run(source | sp.each(invert) | to_variable("out"), source | to_variable("all"))
    with pytest.raises(ZeroDivisionError) as raised:
        run.publish("in", [1, 0, 2])
    assert "each(invert)" in raised.value.__notes__[0]
    run.publish("in", 4)
    assert dict(run.variables) == {"out": [1, 0.5, 0.25], "all": [1, 0, 2, 4]}
    assert list(run.dead_letters) == [
        sp.DeadLetter(
            "each(invert)",
            "ZeroDivisionError: division by zero",
            0,
            {"partition": "in", "offset": 0},
        )
    ]
    counts = run.report["each(invert)"]
    assert (counts.rows_in, counts.rows_out, counts.rejected) == (4, 3, 1)


def test_a_batch_function_loses_the_batch_to_one_letter():
    run = served(sp.map(sum))
    with pytest.raises(TypeError):
        run.publish("in", [1, "a"])
    assert run.dead_letters[-1].data == [1, "a"]
    assert run.report["map(sum)"].rejected == 2


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_dead_letters_survive_a_restart_once(how):
    run = served(sp.each(invert), checkpoint="state")
    with contextlib.suppress(ZeroDivisionError):
        run.publish("in", 0)
    run.stop() if how == "stop" else sp.testing.kill(run)
    run = served(sp.each(invert), checkpoint="state")
    assert [letter.data for letter in run.dead_letters] == [0]


def test_on_error_stop_ends_the_run_and_keeps_what_was_answered():
    steps = sp.each(invert) | sp.scan(add, state=0, name="sum")
    run = served(steps, checkpoint="state", on_error="stop")
    run.publish("in", 1)
    with pytest.raises(ZeroDivisionError):
        run.publish("in", [1, 0])
    assert not run.live
    served(steps, checkpoint="state", on_error="stop")
    assert sp.state.get("sum") == 1


def test_on_error_dead_letter_gives_each_record_its_own_offset():
    pipeline = from_iterable([1, 0, 2, 0]) | sp.each(abs) | sp.each(invert) | to_variable("out")
    run = sp.run(pipeline, on_error="dead_letter", checkpoint="state")
    assert run.variables["out"] == [1, 0.5]
    assert [letter.position["offset"] for letter in run.dead_letters] == [1, 3]


def test_a_step_upstream_cannot_swallow_a_failure():
    def careless(op, md, data):
        with contextlib.suppress(BaseException):
            sp.push(op, md, data)

    with pytest.raises(ZeroDivisionError):
        output(sp.apply(careless) | sp.each(invert), [0])


def test_stop_iteration_in_a_function_does_not_cut_the_batch_short():
    with pytest.raises(StopIteration):
        output(sp.each(lambda _: next(iter(()))), [1, 2])


def test_a_replay_enters_at_the_failed_step():
    first = sp.scan(add, state=0)
    with served(first | sp.each(invert, name="f"), checkpoint="state") as run:
        with contextlib.suppress(ZeroDivisionError):
            run.publish("in", 0)
        assert (run.dead_letters.replay(), len(run.dead_letters)) == (1, 1)
    run = served(first | sp.each(lambda n: [n], name="f"), checkpoint="state")
    assert run.dead_letters.replay() == 1
    assert (run.variables["out"], len(run.dead_letters)) == ([[0]], 0)
    assert run.report["scan(add)"].rows_in == run.report["f"].processed == 1


def test_the_cap_stops_the_run_and_clearing_makes_room():
    options = {"checkpoint": "state", "on_error": "dead_letter", "checkpoint_interval": "0s"}
    pipeline = from_iterable([0] * 30, batch_size=1) | sp.each(invert) | to_variable("out")
    with pytest.raises(sp.RunError, match="dead_letter_limit"):
        sp.run(pipeline, dead_letter_limit="1KB", **options)
    assert len(sp.run(pipeline, **options).dead_letters) == 30
    run = sp.run(pipeline, from_callback("idle") | to_variable("idle"), **options)
    run.dead_letters.clear()
    assert not run.dead_letters


def test_a_flood_of_dead_letters_is_not_a_flood_of_logs(caplog):
    with caplog.at_level(logging.WARNING):
        output(sp.each(invert), [0] * 5000, on_error="dead_letter")
    assert 10 <= len(caplog.records) < 25


def test_a_dead_letter_keeps_any_object():
    run = served(sp.each(invert))
    with contextlib.suppress(TypeError):
        run.publish("in", KeyError("kept"))
    assert run.dead_letters[0].data.args == ("kept",)


def test_input_that_cannot_be_journaled_is_refused_before_it_runs():
    with served(sp.split(), checkpoint="state") as run:
        with pytest.raises(sp.DataError, match=r"KeyError.*pickle=True"):
            run.publish("in", KeyError())
        assert run.variables["out"] == []
    keep = sp.scan(lambda _, error: (error.args, None), name="last")
    pipeline = from_callback("in", pickle=True) | keep | to_variable("out")
    run = sp.run(pipeline, checkpoint="state")
    run.publish("in", KeyError("x"))
    sp.testing.kill(run)
    sp.run(pipeline, checkpoint="state")
    assert sp.state.get("last") == ("x",)


class Picky(Collector):
    def publish(self, token):
        super().publish(token)
        rows = self.published[token[0]]
        self.published[token[0]] = []
        for index, row in enumerate(rows):
            if row == 2:
                self.ctx.refuse("too even", row, index)
            else:
                self.published[token[0]].append(row)


def test_a_record_refused_for_good_stops_the_run_but_not_for_ever():
    published = {}
    pipeline = from_iterable([1, 2, 3]) | Picky(published)
    for _ in range(2):
        with pytest.raises(sp.ConnectorError, match=r"too even: 2.*dead_letter"):
            sp.run(pipeline, checkpoint="state")
    with pytest.raises(sp.testing.Crash), sp.testing.crash_at("published"):
        sp.run(pipeline, checkpoint="state", on_error="dead_letter")
    run = sp.run(pipeline, checkpoint="state", on_error="dead_letter")
    assert list(published.values()) == [[1, 3]]
    assert [letter.data for letter in run.dead_letters] == [2]


@pytest.mark.parametrize("checkpoint", [None, "state"])
def test_an_outage_that_cannot_be_retried_fails_the_run(checkpoint):
    def unreachable(_):
        raise sp.Unavailable("503")

    with pytest.raises(sp.Unavailable, match="503"):
        output(sp.each(unreachable), [1], checkpoint=checkpoint)


@pytest.mark.parametrize("batch", [{"n": 1}, [{"n": 1}], pl.DataFrame({"n": [1]})], ids=type)
def test_a_replayed_record_has_the_shape_that_it_first_had(batch):
    allowed = {}
    run = served(sp.where(lambda row: allowed[row["n"]]) | sp.map(type))
    with pytest.raises(KeyError):
        run.publish("in", batch)
    assert run.dead_letters[0].data == {"n": 1}
    allowed[1] = True
    run.dead_letters.replay()
    assert run.variables["out"] == [type(batch)]


def test_a_failing_output_of_reduce_can_be_set_aside():
    steps = sp.key_by(int) | sp.reduce(lambda md, data, _: data[0], output=lambda n: 6 // n)
    assert output(steps, [0, 2], on_error="dead_letter") == [3]


def test_an_interrupt_with_no_folder_keeps_the_output_so_far():
    def interrupted_at_two(number):
        if number == 2:
            raise KeyboardInterrupt
        return number

    pipeline = sp.read.from_callback("in") | sp.each(interrupted_at_two) | sp.write.to_json("out")
    with pytest.raises(KeyboardInterrupt), sp.run(pipeline):
        for number in range(5):
            sp.publish("in", number)
    assert Path("out").read_text() == "0\n1\n"


def test_the_deepest_input_still_fits_inside_state():
    nested = 0
    for _ in range(200):
        nested = [nested]
    with served(
        sp.map(lambda op, md, d: sp.state.set(op, md, {"a": [d]}), state=0), checkpoint="s"
    ):
        sp.publish("in", nested)
        with pytest.raises(sp.DataError, match="nested more than 200"):
            sp.publish("in", [nested])
