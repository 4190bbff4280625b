"""`sp.loop`, and what it refuses."""

from collections.abc import Mapping
from typing import Any, Literal, Unpack

from sp.errors import PipelineError
from sp.operators.functions.base import Function, Options
from sp.operators.options import check_choice, whole
from sp.operators.workflows.gathering_step import GatheringStep
from sp.operators.workflows.loops.body import Branching, after, steps_of
from sp.operators.workflows.loops.conditions import Condition, OfFunction
from sp.operators.workflows.loops.end import End
from sp.operators.workflows.loops.start import Start
from sp.pipeline import Chainable, Pipeline
from sp.protocols import Step

Per = Literal["row", "batch", "input"]


def loop(
    body: Chainable | Branching,
    condition: Function | str | Step | None = None,
    *,
    max_rounds: int = 1000,
    per: Per | None = None,
    values: Mapping[str, Any] | None = None,
    stop_code: int | None = None,
    **options: Unpack[Options],
) -> Pipeline:
    """Run `body`, and again on its own output for as long as `condition` holds.

    The condition is a function of that output, SQL that each row leaves by failing, or an `sp.tool`
    that ends with 0 for again and with `stop_code`, by default 1, to stop. `per` says what goes
    round together: each batch or window, unless the body needs all the rows of the input.
    `md["round"]` counts from 1, and going past `max_rounds` is an error. A body that
    branches is a function of the round: `lambda rows: rows | a | sp.union(rows | b)`.

    >>> doubled = sp.loop(sp.table.formula({"n": "n * 2"}), "n < 10")
    >>> (sp.read.from_iterable([{"n": 1}, {"n": 5}, {"n": 3}]) | doubled).fetch()["n"].to_list()
    [16, 10, 12]
    """
    whole(max_rounds, "max_rounds")
    check_choice(per, "per", ("row", "batch", "input", None))
    test, rows = _condition(condition, per, values, stop_code, options), Start("", None)
    steps = steps_of(after(rows.as_pipeline, body), rows)
    # A node takes a bounded input whole, and a stream a batch at a time.
    if_bounded = per is None and (test.prefers_all_rows or any(map(_prefers_all_rows, steps)))
    fixes_order = per is None and not if_bounded and test.is_of_rows and _changes_rows(steps)
    per = per or _usual_per(test, steps)
    end = End(test, max_rounds, per, steps, options.get("name"))
    start = Start(end.subject, end.name and f"{end.name}.start")
    start.stands_alone = start.own_partition = start.has_no_input = steps[0].stands_alone
    start.needs_all_rows, start.gathers_if_bounded = per == "input", if_bounded
    start.fixes_order = fixes_order and per == "batch"
    if isinstance(body, Chainable):
        return start | body | end
    end.branching = body
    return start | end


def _condition(
    given: object,
    per: Per | None,
    values: Mapping[str, Any] | None,
    stop_code: int | None,
    options: Options,
) -> Condition:
    is_tool = isinstance(given, Step) and given.kind == "tool"
    if values is not None and not isinstance(given, str):
        raise PipelineError("values= is for a SQL condition")
    if stop_code is not None and not is_tool:
        raise PipelineError("stop_code= is for a condition that is an sp.tool")
    if callable(given):
        return OfFunction(given, options, per == "row")
    if extra := sorted(options.keys() - {"name"}):
        raise PipelineError(f"{extra[0]}= is for a loop whose condition is a function")
    if given is None:
        return Condition()
    if isinstance(given, str):
        from sp.operators.workflows.loops.sql import OfSql

        return OfSql(given, values)
    if is_tool:
        from sp.operators.workflows.loops.tool import OfTool

        return OfTool(given, stop_code)  # type: ignore[arg-type]
    raise PipelineError(f"a loop's condition is a function, SQL or an sp.tool, not {given!r}")


def _prefers_all_rows(step: Step) -> bool:
    return isinstance(step, GatheringStep) and not step.per_batch


def _changes_rows(steps: list[Step]) -> bool:
    """What a function of a whole batch gives may depend on batch edges in any case."""
    return not all(step.one_for_one or step.kind in ("map", "node", "tool") for step in steps)


def _usual_per(condition: Condition, steps: list[Step]) -> Per:
    if any(step.needs_all_rows for step in steps):
        return "input"
    # Such a step would see the rounds of different rows in an order that depends on batch edges.
    remembers = any(step.stateful and not (step.side_inputs or step.nesting) for step in steps)
    return "row" if condition.is_of_rows and remembers else "batch"
