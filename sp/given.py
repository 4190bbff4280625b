"""The options that each operator was made with, as text that holds no secret."""

from __future__ import annotations

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any, Unpack, get_args, get_origin

from sp import keywords
from sp.pipeline import Chainable
from sp.secrecy import public_url, remember, scrubbed
from sp.terminal import cut

#: Names of options, and of keys inside them, whose values are secrets.
_SECRET = re.compile(r"token|pass(w|ph|$)|pwd|secret|^auth$|authoriz|cookie|credential", re.I)
#: Inside the options below, which may hold secrets under any name, so that only names are shown.
_LIKELY_SECRET = re.compile(rf"{_SECRET.pattern}|key|sas|signature|jaas|connection_string", re.I)
_NAMES_ONLY = frozenset({"env", "headers", "options", "storage_options", "url_params"})
_URL = re.compile(r"[\w+.-]+://")
_MASK, _MOST_ITEMS, _DEEPEST, _LONGEST = "***", 30, 3, 2000


def recorded(factory: Callable[..., Any], public_name: str) -> Callable[..., Any]:
    """A function that makes operators. It now checks its keywords, and fills in `given`."""

    @functools.wraps(factory)
    def make(*arguments: Any, **options: Any) -> Any:
        if known is not None:
            keywords.check(public_name, options, known)
        made = factory(*arguments, **options)
        if isinstance(made, Chainable):
            given = dict(_shown({**dict(zip(names, arguments, strict=False)), **options}))
            for link in made.as_pipeline.chain():
                is_ours = type(link.operator).__module__.startswith("sp.")
                if link.operator.given is None and is_ours:  # Not a step of a loop's body.
                    link.operator.given = given
        return made

    make.__module__ = public_name.rpartition(".")[0]  # Where pickle will look for it.
    code = factory.__code__
    names = code.co_varnames[: code.co_argcount]
    known = _options_of(factory)
    return make


def _options_of(factory: Callable[..., Any]) -> dict[str, Any] | None:
    """Its keywords, with those of `**options: Unpack[...]`. `None` if it takes any."""
    known: dict[str, Any] = {}
    for each in inspect.signature(factory).parameters.values():
        if each.kind is each.VAR_KEYWORD:
            hint = each.annotation
            hint = eval(hint, factory.__globals__) if isinstance(hint, str) else hint
            if get_origin(hint) is not Unpack:
                return None
            known |= get_args(hint)[0].__annotations__
        elif each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            known[each.name] = each.annotation
    return known


def is_factory(value: object) -> bool:
    return inspect.isfunction(value) and value.__annotations__.get("return") not in (None, "None")


def _shown(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in options.items():
        if name == "name" or isinstance(value, Chainable):  # The graph shows these.
            continue
        is_for_server = name == "values" and options.keys() & {"url", "connection"}
        if (name in _NAMES_ONLY or is_for_server) and isinstance(value, Mapping):
            remember(t for k, v in value.items() if _LIKELY_SECRET.search(str(k)) for t in _in(v))
            text = ", ".join(f"{key}: {_MASK}" for key in islice(value, _MOST_ITEMS))
        elif name == "command":  # Its arguments may hold a password.
            continue
        elif name == "handle":  # :host:port:user:password
            remember(str(value).split(":", 4)[4:])
            text = ":".join(str(value).split(":")[:3])
        else:
            text = _text(name, value, 0)
        yield name, cut(scrubbed(text[: 2 * _LONGEST]), _LONGEST)


def _in(value: object) -> list[str]:
    """With what follows `Bearer`, and without the user of a login."""
    value = value[-1] if isinstance(value, tuple) and value else value
    return [value, value.rpartition(" ")[2]] if isinstance(value, str) else []


def _text(name: object, value: Any, depth: int) -> str:
    if value is not None and isinstance(name, str) and _SECRET.search(name):
        if not depth:  # Further in, it may only be the name of a column.
            remember(t for each in _values(value) for t in _in(each))
        return _MASK
    if isinstance(value, str | os.PathLike):
        text = str(value)[: 2 * _LONGEST]
        text = scrubbed(text) if depth else text
        text = public_url(str(value)) if _URL.match(text) else text
        return repr(text) if depth else text
    if isinstance(value, int) and value.bit_length() > 1024:
        return "<int>"
    if value is None or isinstance(value, int | float | Decimal | date | time | timedelta | range):
        return str(value)
    if isinstance(value, dict | list | tuple | set | frozenset):
        return _items(value, depth + 1) if depth < _DEEPEST else "…"
    if callable(value) and isinstance(called := getattr(value, "__name__", None), str):
        return called
    # Nobody knows what its `repr` would give away.
    is_dtype = str(type(value).__module__).startswith("polars.datatypes")
    return str(value) if is_dtype else f"<{type(value).__name__}>"


def _values(value: object) -> list[object]:
    return list(value.values()) if isinstance(value, Mapping) else [value]


def _items(value: Any, depth: int) -> str:
    is_dict, texts, length = isinstance(value, dict), [], 0
    for item in islice(value, _MOST_ITEMS):
        text = _text(None, item, depth)
        texts.append(f"{text}: {_text(item, value[item], depth)}" if is_dict else text)
        if (length := length + len(texts[-1])) > _LONGEST // depth**2:
            break
    brackets = "[]" if isinstance(value, list) else "()" if isinstance(value, tuple) else "{}"
    return brackets[0] + ", ".join(texts + ["…"] * (len(texts) < len(value))) + brackets[1]
