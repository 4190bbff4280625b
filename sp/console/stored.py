"""State and dead letters as text. Nothing is unpickled, and no class of the user's is looked up."""

import json
from collections.abc import Hashable, Iterable
from contextlib import suppress
from urllib.parse import urlencode

from sp import batches, portable, previews
from sp.console.source import Json, Query
from sp.engine.dead_letter_store import Stored
from sp.engine.letter_requests import Request
from sp.portable import stand_ins
from sp.secrecy import scrubbed, without_known
from sp.terminal import cut

MOST_LETTERS, MOST_KEYS, MOST_ROWS = 50, 30, 50
_LARGEST, _LONGEST_STATE, _LONGEST_LETTER = 4 << 20, 20_000, 1000


def key_query(query: Query) -> bytes:
    """As `/state` takes it."""
    return urlencode({"key": query["key"]} if "key" in query else {}).encode()


def key_texts(keys: Iterable[Hashable]) -> list[str]:
    """What to type for each key that can be typed."""
    texts = []
    for key in keys:
        with suppress(TypeError, ValueError):
            texts.append(key if type(key) is str else json.dumps(key, ensure_ascii=False))
    return sorted({text for text in texts if cut(text, 100) == text})[:MOST_KEYS]


def value(packed: bytes | None) -> Json | None:
    if packed is None:
        return None
    if note := why_not(packed):
        return {"note": note}
    opened = portable.unpack(packed, stand_ins.always)
    shown = {"text": previews.text_of(opened, _LONGEST_STATE), "bytes": len(packed)}
    if batches.is_many(opened) and not isinstance(opened, list | range):
        shown["rows"] = previews.rows_of(opened, 0, MOST_ROWS)
    return shown


def letter(number: int, stored: Stored) -> Json:
    return {
        "number": number,
        "node": stored.step,
        "reason": cut(scrubbed(stored.reason[: 2 * _LONGEST_LETTER]), _LONGEST_LETTER),
        "position": scrubbed(_position(stored.position)),
        "data": _text(stored.data, stored),
        "can_replay": stored.side is not None,
    }


def replay_request(query: Query, identity: str, upgrades: Iterable[str]) -> Request:
    steps = [query["node"]] if "node" in query else []
    numbers = [query.number("number")] if "number" in query else []
    return Request("replay", identity, query.number("below"), steps, numbers, list(upgrades))


def _position(packed: bytes) -> str:
    if why_not(packed):
        return ""
    parts = portable.unpack(packed, stand_ins.always).items()
    return ", ".join(f"{name} {previews.text_of(part)}" for name, part in parts if part is not None)


def _text(packed: bytes, of: Stored) -> str:
    if note := why_not(packed):
        return note
    opened = of.shown(portable.unpack(packed, stand_ins.always))
    if batches.is_many(opened) and not isinstance(opened, list | range):
        first = batches.take(opened, range(min(batches.count(opened), MOST_ROWS)))
        opened = list(batches.records(first))
    text = without_known(previews.text_of(opened, 2 * _LONGEST_LETTER))
    return cut(text, _LONGEST_LETTER)


def why_not(packed: bytes) -> str | None:
    if packed[:1] and portable.pickle_in(packed[:1]) is not None:
        return f"A pickle of {len(packed) - 1:,} bytes, which the console does not load."
    return f"{len(packed):,} bytes, too many to show." if len(packed) > _LARGEST else None
