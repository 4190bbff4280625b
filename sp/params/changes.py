"""Parameters that differ from those of a folder's last checkpoint."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sp.errors import StateError
from sp.secrecy import scrubbed

#: The parameters that a schedule changes for each run, which is nothing to warn of.
expected: frozenset[str] = frozenset()


def as_texts(params: Mapping[str, Any]) -> dict[str, str]:
    """For records and messages: a URL loses its password, although its parameter is no secret."""
    if not params:
        return {}
    from sp.params.conversion import as_text

    return {name: scrubbed(as_text(value)) for name, value in params.items()}


def between(before: Mapping[str, str], params: Mapping[str, Any]) -> list[str]:
    return [
        f"the parameter {name!r} was {before[name]}, and is now {text}"
        for name, text in as_texts(params).items()
        if before.get(name, text) != text
    ]


@contextmanager
def mentioning_changes(
    before: Mapping[str, str], params: Mapping[str, Any]
) -> Iterator[dict[str, str]]:
    """Around taking over a folder. Gives what its next checkpoint keeps."""
    changed = "; ".join(between(before, params))
    try:
        yield as_texts(params)
    except StateError as error:
        if changed:
            error.add_note(
                f"Since the last checkpoint, {changed}. Steps are named after their paths: give "
                "them a name= to carry on, or give each value its own checkpoint folder."
            )
        raise
    if changed := "; ".join(between(before, {n: params[n] for n in params if n not in expected})):
        logging.getLogger("sp").warning(
            "%s. State and output carry on, and what has been read is not read again; "
            "fresh=True (--fresh) starts over",
            changed,
        )
