"""`sp.table.cleanse`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from sp.errors import PipelineError
from sp.operators.options import check_choice
from sp.operators.table.choosing import Choice, Columns
from sp.operators.table.columnwise import ColumnStep, as_text, evaluated
from sp.protocols import Step

Case = Literal["lower", "upper", "title"]
_CHARACTERS = {
    "letters": r"\p{L}\p{M}",
    "digits": r"\p{Nd}",
    "punctuation": r"\p{P}[:punct:]",
    "whitespace": r"\s",
    "invisible": r"[\p{Cc}\p{Cf}--\s]",
}


@dataclass(frozen=True)
class _Cleaning:
    remove: list[str]
    squeeze: bool
    trim: bool
    case: Case | None
    null_values: list[str]

    def __call__(self, text: pl.Expr) -> pl.Expr:
        if self.remove:
            text = text.str.replace_all(f"[{''.join(_CHARACTERS[n] for n in self.remove)}]+", "")
        if self.squeeze:
            text = text.str.replace_all(r"\s+", " ")
        if self.trim:
            text = text.str.strip_chars()
        if self.case:
            text = getattr(text.str, f"to_{self.case}case")()
        return pl.when(~text.is_in(self.null_values)).then(text) if self.null_values else text


class Cleanse(ColumnStep):
    kind = "cleanse"

    def __init__(self, choice: Choice, cleaning: _Cleaning, name: str | None) -> None:
        super().__init__(choice, name)
        self._cleaning = cleaning

    def changed(self, values: pl.Series) -> pl.Series:
        return evaluated(as_text(values), self._cleaning)


def cleanse(
    columns: Columns = str,
    *,
    remove: str | Iterable[str] = (),
    squeeze: bool = False,
    trim: bool = True,
    case: Case | None = None,
    null_values: str | Iterable[str] = (),
    name: str | None = None,
) -> Step:
    """Tidy text, by default in every text column. The options apply in the order that they have.

    `remove` takes "letters", "digits", "punctuation", "whitespace" and "invisible". `squeeze` makes
    each run of whitespace one space. Text that ends up as one of `null_values` becomes null.

    >>> rows = sp.read.from_iterable([{"city": " new   YORK "}, {"city": " "}])
    >>> tidy = rows | sp.table.cleanse(squeeze=True, case="title", null_values="")
    >>> sp.run(tidy | sp.write.to_variable("t")).variables["t"]["city"].to_list()
    ['New York', None]
    """
    cleaning = _Cleaning(
        _texts("remove", remove), squeeze, trim, case, _texts("null_values", null_values)
    )
    for each in cleaning.remove:
        check_choice(each, "remove", _CHARACTERS)
    check_choice(case, "case", (None, "lower", "upper", "title"))
    return Cleanse(Choice("sp.table.cleanse", columns), cleaning, name)


def _texts(option: str, given: str | Iterable[str]) -> list[str]:
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(each, str) for each in found):
        raise PipelineError(f"{option}= takes text or a list of it, not {given!r}")
    return list(map(str, found))
