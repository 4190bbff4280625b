"""`sp.table.regex_extract`, `regex_match` and `regex_replace`."""

import re
from collections.abc import Iterable

import polars as pl

from sp.errors import PipelineError
from sp.operators.table.base import names
from sp.operators.table.choosing import Choice, Columns
from sp.operators.table.columnwise import ColumnStep, as_text, column, column_name, one_column
from sp.operators.table.intake import POLARS_ERRORS
from sp.protocols import Step

Pattern = str | re.Pattern[str]
_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}
_REFERENCE = re.compile(r"\\(?:([0-9]{1,2})|g<(\w+)>|(.|$))|\$", re.DOTALL)
_ESCAPES = {"\\": "\\", "n": "\n", "r": "\r", "t": "\t"}


class Regex:
    """A pattern for Polars, whose engine takes linear time, and so cannot look around or back."""

    def __init__(self, given: Pattern) -> None:
        text, flags = (given.pattern, given.flags) if isinstance(given, re.Pattern) else (given, 0)
        if not isinstance(text, str) or flags & re.ASCII:
            raise PipelineError(
                f"a pattern is text, with no flags but I, M, S and X, not {given!r}"
            )
        letters = "".join(letter for flag, letter in _FLAGS.items() if flags & flag)
        # In a verbose pattern, the line break ends a last comment.
        self.text = f"(?{letters}:{text}{chr(10) * ('x' in letters)})" if letters else text
        try:
            self.matches_nothing = pl.Series([""]).str.contains(self.text).item()
            found = pl.Series([""]).str.extract_groups(f"(?<_whole>{self.text})")
        except POLARS_ERRORS as error:
            why = re.findall(r"^error: (.*)", str(error), re.MULTILINE) or str(error).splitlines()
            raise PipelineError(f"the pattern {text!r} cannot be used: {why[0]}") from None
        #: Each group's name, or `None`.
        self.groups = [None if name.isdigit() else name for name in found.struct.fields[1:]]

    def template(self, replacement: str) -> str:
        """A replacement as `re.sub` takes it, in Polars' spelling."""

        def translated(found: re.Match[str]) -> str:
            if (group := found[1] or found[2]) is None:
                if found[0] != "$" and found[3] not in _ESCAPES:
                    raise PipelineError(f"in {replacement!r}, write a backslash as two")
                return _ESCAPES.get(found[3], "$$")
            if not (int(group) <= len(self.groups) if group.isdigit() else group in self.groups):
                raise PipelineError(f"the pattern has no group {group} for {replacement!r}")
            return f"${{{group}}}"

        return _REFERENCE.sub(translated, replacement)


class Extract(ColumnStep):
    kind = "regex_extract"

    def __init__(self, choice: Choice, pattern: str, into: list[str], name: str | None) -> None:
        super().__init__(choice, name)
        self._pattern, self._into = pattern, into

    def transform(self, table: pl.DataFrame) -> pl.DataFrame:
        with column(table, self.subject) as values:
            groups = as_text(values).str.extract_groups(self._pattern).struct.unnest()
        return table.with_columns(map(pl.Series.alias, groups, self._into))


class Match(ColumnStep):
    kind = "regex_match"

    def __init__(self, choice: Choice, pattern: str, into: str, name: str | None) -> None:
        super().__init__(choice, name)
        self._pattern, self._into = pattern, into

    def transform(self, table: pl.DataFrame) -> pl.DataFrame:
        with column(table, self.subject) as values:
            return table.with_columns(as_text(values).str.contains(self._pattern).alias(self._into))


class Substitute(ColumnStep):
    kind = "regex_replace"

    def __init__(self, choice: Choice, pattern: str, template: str, name: str | None) -> None:
        super().__init__(choice, name)
        # Polars does not expand a template if the pattern looks like plain text.
        self._pattern, self._template = f"(?:{pattern})", template

    def changed(self, values: pl.Series) -> pl.Series:
        return as_text(values).str.replace_all(self._pattern, self._template)


def regex_extract(
    column: str,
    pattern: Pattern,
    into: str | Iterable[str] | None = None,
    *,
    name: str | None = None,
) -> Step:
    r"""Add a text column for each group of the first match, or for all of it if it has no groups.

    The columns are named by `into`, or else by the groups. They are null where nothing matches.

    >>> rows = sp.read.from_iterable([{"seat": "12C"}])
    >>> parts = rows | sp.table.regex_extract("seat", r"(?P<row>\d+)(?P<letter>\w)")
    >>> sp.run(parts | sp.write.to_variable("t")).variables["t"].to_dicts()
    [{'seat': '12C', 'row': '12', 'letter': 'C'}]
    """
    regex = Regex(pattern)
    made = names(into, "into") or [group for group in regex.groups if group]
    if len(made) != (count := len(regex.groups) or 1):
        raise PipelineError(
            f"the pattern gives {count} of the columns; list as many different names in into=, or "
            "name each group as in (?P<name>...)"
        )
    text = regex.text if regex.groups else f"({regex.text})"
    return Extract(one_column("sp.table.regex_extract", column), text, made, name)


def regex_match(column: str, pattern: Pattern, into: str, *, name: str | None = None) -> Step:
    """Add the column `into`: whether the pattern is found anywhere in the text. Null stays null.

    >>> rows = sp.read.from_iterable([{"tail": "N123"}, {"tail": "G-AB"}])
    >>> marked = rows | sp.table.regex_match("tail", "^N", "american")
    >>> sp.run(marked | sp.write.to_variable("t")).variables["t"]["american"].to_list()
    [True, False]
    """
    choice = one_column("sp.table.regex_match", column)
    return Match(choice, Regex(pattern).text, column_name("into=", into), name)


def regex_replace(
    columns: Columns, pattern: Pattern, replacement: str, *, name: str | None = None
) -> Step:
    r"""Replace every match. As for `re.sub`, `\1` and `\g<name>` stand for groups.

    >>> rows = sp.read.from_iterable([{"who": "Hopper, Grace"}])
    >>> turned = rows | sp.table.regex_replace("who", r"(\w+), (\w+)", r"\2 \1")
    >>> sp.run(turned | sp.write.to_variable("t")).variables["t"].item()
    'Grace Hopper'
    """
    if not isinstance(replacement, str):
        raise PipelineError(f"the replacement must be text, not {replacement!r}")
    regex, choice = Regex(pattern), Choice("sp.table.regex_replace", columns)
    return Substitute(choice, regex.text, regex.template(replacement), name)
