"""The nearest match to a name that was not found."""

from collections.abc import Iterable

_SHOWN = 12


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
