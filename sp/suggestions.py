"""The nearest match to a name that was not found."""

from collections.abc import Collection, Iterable

from sp.errors import PipelineError

_SHOWN = 12
#: Options that mean the same, here or in pandas and Polars. An operator has one of each group.
_ALIKE = (
    ("key", "on", "by"),
    ("right_key", "right_on"),
    ("delimiter", "sep", "separator"),
    ("time_column", "time"),
    ("time_unit", "unit"),
    ("timezone", "tz", "time_zone"),
    ("values", "params"),
    ("schema", "dtype", "dtypes"),
)


def close_match(name: str, known: Iterable[object]) -> str | None:
    import difflib

    by_folded = {each.casefold(): each for each in known if isinstance(each, str)}
    found = difflib.get_close_matches(name.casefold(), by_folded, 1, 0.7)
    return by_folded[found[0]] if found else None


def nearest(name: str, known: Iterable[object]) -> str:
    """The end of a message: the nearest name, or else all of them if they are few."""
    known = list(known)
    if match := close_match(name, known):
        return f"; did you mean {match!r}?"
    return f"; there are {known}" if 0 < len(known) <= _SHOWN else ""


def refuse_unknown(taker: str, given: Iterable[str], known: Collection[str]) -> None:
    """Refuse an option that `taker` lacks, with the one that was probably meant, or else all."""
    for option in sorted(set(given).difference(known)):
        alike = [each for group in _ALIKE if option in group for each in group if each in known]
        meant = alike[0] if alike else close_match(option, known)
        advice = f"did you mean {meant!r}?" if meant else f"it has {', '.join(known)}"
        raise PipelineError(f"{taker} has no option {option!r}; {advice}")
