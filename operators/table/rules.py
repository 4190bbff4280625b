"""`sp.table.route` and `validate`: named SQL conditions."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from sp.errors import DataError, PipelineError
from sp.operators import fields
from sp.operators.sql.parser import Values, parse_expression
from sp.operators.sql.program import Program
from sp.operators.sql.tree import Tree, optional_paths, paths
from sp.operators.sql.typed import family
from sp.operators.table.base import Result, RowStep
from sp.operators.table.columnwise import check_unused, column_name
from sp.protocols import Step


class RuleStep(RowStep):
    others = "carried"
    filters = keeps_order = True

    def __init__(self, rules: dict[str, Tree], name: str | None) -> None:
        super().__init__(name=name)
        self.rules = {rule: Program([tree]) for rule, tree in rules.items()}
        self.uses, self.optional = paths(rules.values()), optional_paths(rules.values())
        self.subject = ", ".join(rules)

    def holds(self, rule: str, table: pl.DataFrame) -> pl.Series:
        """Where the rule is true, and so neither false nor null."""
        program = self.rules[rule]
        (result,) = program.run(program.inputs(table, None), len(table))
        if result.dtype not in (pl.Boolean, pl.Null):
            raise DataError(f"the rule {rule!r} is {family(result.dtype)}, not a condition")
        return result.alias("").cast(pl.Boolean).fill_null(False)


class Route(RuleStep):
    kind = "route"

    def __init__(self, rules: dict[str, Tree], name: str | None) -> None:
        super().__init__(rules, name)
        self.outputs = (*rules, "unmatched")

    def transform(self, table: pl.DataFrame) -> Result:
        """A rule sees only the rows that are left, so it cannot fail on one that was taken."""
        result: dict[str | None, pl.DataFrame] = {}
        rest, places = table, pl.int_range(len(table), eager=True)
        for rule in self.rules:
            taken = self.holds(rule, rest)
            result[rule], rest, places = (
                rest.filter(taken),
                rest.filter(~taken),
                places.filter(~taken),
            )
        matched = pl.repeat(True, len(table), eager=True).scatter(places, False)
        return result | {"unmatched": rest, None: table.filter(matched)}


class Validate(RuleStep):
    kind = "validate"
    outputs = ("rejected",)

    def __init__(self, rules: dict[str, Tree], reason: str, name: str | None) -> None:
        super().__init__(rules, name)
        self._reason = reason

    def outline(self, *empty: pl.DataFrame) -> Result:
        for rule in self.rules:
            self.holds(rule, empty[0])
        return {None: empty[0], "rejected": empty[0].with_columns(self._reasons(empty[0]))}

    def transform(self, table: pl.DataFrame) -> Result:
        if self.ctx.output("rejected") is None:
            if broken := [rule for rule in self.rules if not self.holds(rule, table).all()]:
                raise DataError(f"a row breaks {self._shown(broken, table)}")
            return table
        check_unused(table, self._reason, "reason_column=")
        reasons = self._reasons(table)
        is_valid = reasons == ""
        return {
            None: table.filter(is_valid),
            "rejected": table.with_columns(reasons).filter(~is_valid),
        }

    def _shown(self, broken: list[str], table: pl.DataFrame) -> str:
        used = dict.fromkeys(path for rule in broken for path in self.rules[rule].paths)
        found = (f"{fields.dotted(p)} = {fields.values(table[:1], p)[0]!r:.60}" for p in used)
        return f"{', '.join(map(repr, broken))}: {', '.join(found)}"

    def _reasons(self, table: pl.DataFrame) -> pl.Series:
        each = pl.DataFrame(
            self._broken(rule, table).alias(str(index)) for index, rule in enumerate(self.rules)
        )
        joined = pl.concat_str(pl.all(), separator="; ", ignore_nulls=True)
        return each.select(joined).to_series().alias(self._reason)

    def _broken(self, rule: str, table: pl.DataFrame) -> pl.Series:
        """Null for a row that keeps the rule. One that it cannot be evaluated on breaks it."""
        parts: list[Any] = [pl.Series(dtype=pl.String)]

        def attempt(start: int, stop: int) -> pl.Series:
            return pl.Series([rule, None]).gather(
                self.holds(rule, table[start:stop]).cast(pl.UInt8)
            )

        def fail(_: int, error: DataError) -> None:
            parts.append(pl.Series([f"{rule} ({error})"]))

        for part in fields.in_parts(attempt, 0, len(table), fail) if len(table) else ():
            parts.append(part)
        return pl.concat(parts)  # type: ignore[no-any-return]


def route(rules: Mapping[str, str], *, values: Values = None, name: str | None = None) -> Step:
    """Send each row to the output of the first SQL condition that is true, else to `["unmatched"]`.

    The main output has every row that matched.

    >>> rows = sp.read.from_iterable([{"n": 500}, {"n": 50}, {"n": 5}])
    >>> sized = rows | sp.table.route({"large": "n > 100", "medium": "n > 10"})
    >>> sp.run(sized["medium"] | sp.write.to_variable("t")).variables["t"].rows()
    [(50,)]
    """
    trees = _trees("sp.table.route", rules, values)
    if "unmatched" in trees:
        raise PipelineError('"unmatched" is the output for the rest; give that rule another name')
    return Route(trees, name)


def validate(
    rules: Mapping[str, str],
    *,
    values: Values = None,
    reason_column: str = "reason",
    name: str | None = None,
) -> Step:
    """Pass the rows for which every named SQL condition is true. A null is not true.

    The others go to `["rejected"]`, with the rules that they break in `reason_column`. If that
    is not wired such a row fails, which by default stops a run on files.

    >>> rows = sp.read.from_iterable([{"age": 30}, {"age": -1}])
    >>> checked = rows | sp.table.validate({"born": "age >= 0"})
    >>> sp.run(checked["rejected"] | sp.write.to_variable("t")).variables["t"].to_dicts()
    [{'age': -1, 'reason': 'born'}]
    """
    return Validate(
        _trees("sp.table.validate", rules, values),
        column_name("reason_column=", reason_column),
        name,
    )


def _trees(kind: str, rules: Mapping[str, str], values: Values) -> dict[str, Tree]:
    if not (isinstance(rules, Mapping) and rules and all(isinstance(n, str) and n for n in rules)):
        raise PipelineError(f'{kind} takes named conditions, as in {{"positive": "n > 0"}}')
    return {rule: parse_expression(text, values) for rule, text in rules.items()}
