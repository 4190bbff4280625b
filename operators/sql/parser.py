"""From text to trees, by way of sqlglot. Every function is parsed as a name and arguments."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from sqlglot import Dialect, TokenType, exp, parser, tokens
from sqlglot.errors import SqlglotError

from sp.errors import PipelineError
from sp.operators.sql import aggregates, functions, over, windows
from sp.operators.sql.tree import NULL, TRUE, Call, Column, Tree, Value, call
from sp.suggestions import nearest

MAX_LENGTH, MAX_DEPTH = 100_000, 100
Values = Mapping[str, Any] | None


class Sql(Dialect):
    NULL_ORDERING = "nulls_are_last"

    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS = ['"', ("[", "]")]  # noqa: RUF012
        SINGLE_TOKENS = {**tokens.Tokenizer.SINGLE_TOKENS, "$": TokenType.PARAMETER}  # noqa: RUF012

    class Parser(parser.Parser):
        FUNCTIONS = {}  # noqa: RUF012
        FUNCTION_PARSERS = {  # noqa: RUF012
            name: parser.Parser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST", "EXTRACT")
        }
        # As a function, it can take OVER.
        NO_PAREN_FUNCTION_PARSERS = {  # noqa: RUF012
            **parser.Parser.NO_PAREN_FUNCTION_PARSERS,
            "_PREV": lambda self: exp.Anonymous(this=self._prev.text),
        }

        def _warn_unsupported(self) -> None:
            """What it cannot parse is refused below, with no log line."""


_OPERATORS: dict[type, str] = {
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.DPipe: "||",
    exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=",
    exp.NullSafeEQ: "<=>", exp.Like: "like", exp.ILike: "ilike",
}  # fmt: skip
_ARITIES = {
    **{name: function.arity for name, function in functions.FUNCTIONS.items()},
    **{name: aggregate.arity for name, aggregate in aggregates.AGGREGATES.items()},
    **over.ARITIES,
}
_MOST_SHOWN = 200
_INTERVAL_UNITS = ("week", "day", "hour", "minute", "second", "millisecond", "microsecond")


def parse_expression(text: str, values: Values = None) -> Tree:
    reader = Reader(text, values)
    return reader.tree(reader.root)


def parse_formula(text: str, values: Values = None) -> Tree:
    """An expression that may have OVER, `_row` and `_prev`."""
    reader = Reader(text, values)
    tree = reader.with_windows(reader.root)
    for name in (each.name.removesuffix("_distinct") for each in aggregates.within([tree])):
        raise reader.error(f"{name} needs OVER; of all rows, it is {name}(...) OVER ()")
    return tree


class Reader:
    def __init__(self, text: str, values: Values) -> None:
        self._text, self._values, self._depth = text, values or {}, 0
        self._takes_windows = self._is_in_window = False
        if not isinstance(text, str):
            raise PipelineError(f"expected SQL as text, not {text!r}")
        if len(text) > MAX_LENGTH:
            raise self.error(f"it is longer than {MAX_LENGTH:,} characters; pass lists as values=")
        if any("\ud800" <= letter <= "\udfff" for letter in set(text)):
            raise self.error("it holds a byte that is not UTF-8, or half of a surrogate pair")
        try:
            statements = list(filter(None, Sql().parse(text)))
        except SqlglotError as error:
            if isinstance(error.__cause__, RecursionError):
                raise self.error("it is nested too deep") from None
            first, *_ = getattr(error, "errors", None) or [{}]
            where = f"near {first['highlight']!r}" if first.get("highlight") else "at its end"
            raise self.error(f"it is not valid {where}") from None
        if len(statements) != 1:
            raise self.error("expected one expression or query")
        self.root: Any = statements[0]

    def error(self, problem: str) -> PipelineError:
        line = " ".join(self._text.split())
        shown = line if len(line) <= _MOST_SHOWN else f"{line[:_MOST_SHOWN]}..."
        return PipelineError(f"cannot use the SQL {shown!r}: {problem}")

    def unsupported(self, node: Any) -> PipelineError:
        return self.error(f"{node.sql(Sql)!r:.80} is not supported")

    def tree(self, node: Any) -> Tree:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self.error(f"it is nested more than {MAX_DEPTH} deep")
        try:
            leaf = self._leaf(node)
        except PipelineError:
            raise
        except (ValueError, OverflowError):
            raise self.error(f"{node.sql(Sql)!r:.80} is no number, or is out of range") from None
        tree = leaf or self._operation(node) or self._function(node)
        self._depth -= 1
        return tree

    def with_windows(self, node: Any) -> Tree:
        self._takes_windows = True
        tree = self.tree(node)
        self._takes_windows = False
        return tree

    def _leaf(self, node: Any) -> Tree | None:
        match node:
            case exp.Column() if self._takes_windows and over.is_arrival(node):
                return windows.Window().tree()
            case exp.Column() if not node.is_star:
                return Column(tuple(part.name for part in node.parts))
            case exp.Null():
                return NULL
            case exp.Boolean():
                return Value.of(node.this)
            case exp.Literal():
                digits = node.this
                number = int if digits.isdigit() else float
                return Value.of(digits if node.is_string else number(digits))
            case exp.Placeholder() | exp.Parameter():
                return Value.of(self._bound(node))
            case exp.Interval():
                unit = node.text("unit").lower().removesuffix("s")
                if unit not in _INTERVAL_UNITS or not node.name.lstrip("-").isdigit():
                    raise self.error(f"an interval is a whole number and one of {_INTERVAL_UNITS}")
                return Value.of(timedelta(**{f"{unit}s": int(node.name)}))
        return None

    def _bound(self, node: Any) -> Any:
        if node.name not in self._values:
            raise self.error(f"values= has no {node.name!r}{nearest(node.name, self._values)}")
        return self._values[node.name]

    def _operation(self, node: Any) -> Tree | None:
        tree, parts = self.tree, node.args
        if type(node) in _OPERATORS:
            found = call(_OPERATORS[type(node)], tree(node.this), tree(node.expression))
            return call("not", found) if parts.get("negate") else found
        match node:
            case exp.Paren():
                return tree(node.this)
            case exp.And() | exp.Or():
                return Call(node.key, tuple(map(tree, node.flatten())))
            case exp.Not():
                return call("not", tree(node.this))
            case exp.Neg():
                inner = tree(node.this)
                is_number = isinstance(inner, Value) and type(inner.value) in (int, float)
                return Value.of(-inner.value) if is_number else call("negative", inner)  # type: ignore[union-attr]
            case exp.NullSafeNEQ():
                return call("not", call("<=>", tree(node.this), tree(node.expression)))
            case exp.Is():
                subject, other = tree(node.this), tree(node.expression)
                found = call("is null", subject) if other == NULL else call("<=>", subject, other)
                return call("not", found) if parts.get("negate") else found
            case exp.Between() if not parts.get("symmetric"):
                subject, low, high = tree(node.this), tree(parts["low"]), tree(parts["high"])
                return call("and", call(">=", subject, low), call("<=", subject, high))
            case exp.In():
                return self._membership(node)
            case exp.If():
                otherwise = tree(parts["false"]) if parts.get("false") else NULL
                return call("case", tree(node.this), tree(parts["true"]), otherwise)
            case exp.Case():
                return self._case(node)
            case exp.Cast():
                target = Value.of(node.to.sql().lower())
                return call(node.key.replace("try", "try_"), tree(node.this), target)
        return None

    def _membership(self, node: Any) -> Tree:
        subject, field = self.tree(node.this), node.args.get("field")
        if node.args.get("query") or node.args.get("unnest"):
            raise self.unsupported(node)
        items = [self.tree(each) for each in ([field] if field else node.expressions)]
        constants = [item.value for item in items if isinstance(item, Value)]
        if len(constants) < len(items):
            return Call("or", tuple(call("=", subject, item) for item in items))
        if len(constants) == 1 and isinstance(constants[0], list | tuple | set | frozenset | range):
            constants = sorted(constants[0], key=repr)
        return call("in", subject, Value.of(constants))

    def _case(self, node: Any) -> Tree:
        arguments: list[Tree] = []
        for branch in node.args["ifs"]:
            condition = self.tree(branch.this)
            if node.this is not None:
                condition = call("=", self.tree(node.this), condition)
            arguments += [condition, self.tree(branch.args["true"])]
        default = node.args.get("default")
        return call("case", *arguments, self.tree(default) if default else NULL)

    def _function(self, node: Any) -> Tree:
        if isinstance(node, exp.Window):
            return self._window(node)
        name, arguments, condition = self._applied(node)
        if name in aggregates.AGGREGATES:  # Its last argument says which rows it takes.
            return call(name, *arguments, condition)
        if name == windows.PREVIOUS:
            return windows.Window(name, ()).tree() if self._takes_windows else Column((node.name,))
        if name in over.ARITIES:
            raise self.error(f"{name} needs OVER, as in {name}(...) OVER (ORDER BY _row)")
        if condition != TRUE:
            raise self.unsupported(node)
        return Call(name, arguments)

    def _window(self, node: Any) -> Tree:
        if not self._takes_windows:
            raise self.error("OVER is only for sp.table.formula, and for what sp.sql selects")
        if self._is_in_window:
            raise self.error("one OVER is inside another; give the inner one a formula of its own")
        self._is_in_window = True
        try:
            return over.read(self._applied(node.this), node, self.tree)
        except windows.Misuse as error:
            raise self.error(str(error)) from None
        finally:
            self._is_in_window = False

    def _applied(self, node: Any) -> over.Applied:
        condition, skips_nulls = None, False
        while isinstance(node, exp.Filter | exp.IgnoreNulls | exp.RespectNulls):
            if isinstance(node, exp.Filter):
                condition = self.tree(node.expression.this)
            skips_nulls, node = skips_nulls or isinstance(node, exp.IgnoreNulls), node.this
        if isinstance(node, exp.Extract):
            name, given = node.name.lower(), [node.expression]
        elif isinstance(node, exp.Anonymous):
            name, given = node.name.lower(), list(node.expressions)
        else:
            raise self.unsupported(node)
        for at, argument in enumerate(given):
            if isinstance(argument, exp.IgnoreNulls | exp.RespectNulls):
                skips_nulls, given[at] = isinstance(argument, exp.IgnoreNulls), argument.this
        if name == "count" and len(given) == 1 and isinstance(given[0], exp.Distinct):
            name, given = "count_distinct", given[0].expressions
        name = "avg" if name == "mean" else name
        counts_rows = name == "count" and all(isinstance(each, exp.Star) for each in given)
        arguments = (TRUE,) if counts_rows else tuple(map(self.tree, given))
        self._check_call(name, len(arguments))
        if skips_nulls and arguments:
            present = call("not", call("is null", arguments[0]))
            condition = present if condition is None else call("and", condition, present)
        return over.Applied(name, arguments, condition or TRUE)

    def _check_call(self, name: str, given: int) -> None:
        if name not in _ARITIES:
            raise self.error(f"there is no function {name!r}{nearest(name, _ARITIES)}")
        if given not in (arity := _ARITIES[name]):
            expected = "one or more" if len(arity) > 3 else " or ".join(map(str, arity))
            raise self.error(f"{name} takes {expected} arguments, not {given}")
