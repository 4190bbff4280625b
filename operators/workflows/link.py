"""`sp.link`."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Literal

from sp.errors import PipelineError
from sp.operators.branches import Split
from sp.operators.options import names_of
from sp.operators.workflows.alternatives import Select, Selection
from sp.operators.workflows.choosing import Choice, Names, Scenarios, source_of
from sp.operators.workflows.datapackage.packing import Pack
from sp.operators.workflows.delivery import Delivery, Purge
from sp.operators.workflows.scenarios import Forking, ScenarioLink
from sp.operators.workflows.tools.memory import InMemory
from sp.pipeline import Chainable


def link(
    *,
    alternatives: Names | None = None,
    scenarios: Scenarios = None,
    key: str | Sequence[str] | Literal[False] | None = None,
    select: Names | None = None,
    axis: str | None = None,
    column: str = "alternative",
    optional: str | Iterable[str] = (),
    take_new: bool = True,
    from_now: bool = False,
    require: bool = False,
    write_index: int | None = None,
    purge: Purge = False,
    datapackage: bool = False,
    memory: bool = False,
    name: str | None = None,
) -> Chainable:
    """Give the edge between two steps properties.

    alternatives: pass the rows whose `column` has one of these names. A dict turns names on or
        off, and others follow `take_new`.
    scenarios: run what follows once for each. A dict of ordered alternatives; a table, or a bounded
        pipeline, of `scenario`, `alternative` and perhaps `rank`; or names, to share all rows.
    key: the columns by which a scenario's later alternative overrides an earlier. `False` for none.
    select: which scenarios to run, given as `alternatives` is.
    axis: links with one axis pair up by scenario, as those of one reader do. Others multiply.
    optional: the alternatives that need have no rows. Any other that has none is an error.
    take_new: whether to take names that the dict, or else the checkpoint folder, does not have.
    from_now: let a new scenario join a continued run, without the earlier rows of its streams.
    require: refuse a selection with no scenario, or no row.
    write_index: the writer after this waits for those with a smaller one. By default 1.
    purge: empty the writer's destination, or these tables of it, with its first write.
    datapackage: hand on one `datapackage.json` in place of the CSV files among path records.
    memory: the tool after this gets a temporary copy, in memory, of each SQLite file.
    name: of the first step that the link makes.

    >>> rows = [{"alternative": "base", "k": 1, "v": 10}, {"alternative": "dear", "k": 1, "v": 12}]
    >>> cases = sp.link(scenarios={"now": ["base"], "later": ["base", "dear"]}, key="k")
    >>> (sp.read.from_iterable(rows) | cases).fetch().select("scenario", "v").rows()
    [('now', 10), ('later', 12)]
    """
    if alternatives is not None and scenarios is not None:
        raise PipelineError("a link takes alternatives= or scenarios=, not both")
    for_scenarios = {"key": key, "select": select, "axis": axis, "from_now": from_now or None}
    for option, value in for_scenarios.items() if scenarios is None else ():
        if value is not None:
            raise PipelineError(f"sp.link uses {option}= only with scenarios=")
    if not (isinstance(column, str) and isinstance(axis, str | None)):
        raise PipelineError("column= and axis= each take one name")
    choice = Choice.of("alternatives=", () if alternatives is None else alternatives, take_new)
    selection = Selection(column, choice, require, Choice.of("optional=", optional, False).on)

    steps: list[Chainable] = []
    if scenarios is not None:
        chosen = None if select is None else Choice.of("select=", select, take_new)
        forking = Forking(source_of(scenarios), chosen, take_new, from_now, axis, _key(key, column))
        steps.append(ScenarioLink(forking, selection, name))
    elif require and not (choice.on or choice.takes_others):
        raise PipelineError("the link selects no alternative or scenario, and has require=True")
    elif alternatives is not None:
        steps.append(Select(selection, name))
    if datapackage:
        steps.append(Pack(per_batch=False, appends=False, name=None if steps else name))
    if memory:
        steps.append(InMemory(name=None if steps else name))
    if write_index is not None or purge is not False:
        steps.append(Delivery(write_index, purge, None if steps else name))
    return reduce(or_, steps) if steps else Split(name=name)


def _key(given: object, column: str) -> tuple[str, ...] | None:
    if given is None or given is False:
        return None if given is None else ()
    names = names_of(given, "key", "column")
    if not names or column in names:
        raise PipelineError(f"key={given!r} must name columns other than {column!r}, or be False")
    return tuple(dict.fromkeys(names))
