"""Seeded values, and damage to their bytes or text."""

import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from random import Random
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import sp

_EDGES = [0, 1, 127, 128, 255, 2**15, 2**16 - 1, 2**24, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1]
_BYTES = [*(bytes([each]) for each in b'\0\n\r",[]{}\\:-.e \xff\xc1\xdd'), b"\xef\xbb\xbf", b"\r\n"]
_LETTERS = [*"abZ01 ,;\"'\\\n\r\t{}[]é中😀\u2028", "\ufeff", "\0"]
_WORDS = [*" \t\n\0-+.,:;/\\%@?#*[](){}'\"=_e0²٣éİ", "\udc80", "9" * 30, "9" * 5000, "(" * 3000]
_ZONES = None, UTC, timezone(timedelta(minutes=-90), "odd"), ZoneInfo("Europe/Berlin")


@contextmanager
def no_refusal() -> Iterator[None]:
    """For input that is valid, where even one of our own errors is a fault."""
    try:
        yield
    except sp.Error as error:
        raise AssertionError(f"valid input is refused: {error}") from error


def damaged(rng: Random, data: bytes) -> bytes:
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at, span = rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 4, 8, 40])
        edge = rng.choice(_EDGES).to_bytes(8, "little")[: min(span, 8)][:: rng.choice([1, -1])]
        new, gone = rng.choice(
            [
                (bytes(each ^ 1 << rng.randrange(8) for each in data[at : at + 1]), 1),
                (rng.randbytes(1), 1),
                (edge, len(edge)),
                (edge, len(edge)),
                (rng.choice(_BYTES) * rng.choice([1, 1, 1, 2, 3000]), rng.randrange(2)),
                (data[rng.randrange(len(data) + 1) :][:span], 0),
                (b"", rng.choice([span, span, len(data)])),
            ]
        )
        data = data[:at] + new + data[at + gone :]
    return data


def mistyped(rng: Random, examples: Sequence[str]) -> str:
    text = rng.choice(examples)
    for _ in range(rng.choice([0, 1, 1, 2, 4])):
        at, other = rng.randrange(len(text) + 1), rng.choice(examples)
        new = rng.choice(["", rng.choice(_WORDS), other[rng.randrange(len(other)) :][:6]])
        text = text[:at] + new + text[at + rng.randrange(3) :]
    return text


def text(rng: Random) -> str:
    return "".join(rng.choices(_LETTERS, k=rng.choice([0, 1, 3, 8])))


def long(rng: Random) -> int:
    return rng.choice([1, -1]) * rng.choice([*_EDGES[:-1], 2**53 + 1, 2**63 - 2])


def real(rng: Random) -> float:
    return rng.choice([0.0, -0.0, 1.0, 0.1, 1e300, 5e-324, 2.0**63, rng.random()])


def json_value(rng: Random, depth: int = 3) -> Any:
    size = range(rng.randrange(4))
    if not depth or rng.random() < 0.5:
        return rng.choice([None, True, False, long(rng), real(rng), text(rng)])
    if rng.random() < 0.5:
        return [json_value(rng, depth - 1) for _ in size]
    return {text(rng): json_value(rng, depth - 1) for _ in size}


def atom(rng: Random) -> Any:
    moment = rng.choice(
        [datetime(2, 1, 1), datetime(2030, 10, 27, 2, 30, 0, 1), datetime(9998, 1, 1)]
    )
    zoned = {"tzinfo": rng.choice(_ZONES), "fold": rng.randrange(2)}
    return rng.choice(
        [
            json_value(rng, 0),
            json_value(rng, 0),
            rng.choice([2**63, 2**64, -(2**63) - 1, 10**400, math.inf, "\udc80", b"", b"\xc1"]),
            Decimal(rng.choice(["1", "1.0", "0.1", "-0", "1E+400", "0.5", "1E-400", "Infinity"])),
            Fraction(long(rng) * rng.choice([1, 1, 10**400]), rng.choice([1, 2, 3])),
            complex(real(rng), rng.choice([0.0, 1.0])),
            moment.replace(**zoned),
            rng.choice(
                [
                    date.min,
                    date.max,
                    time(rng.choice([0, 1, 23]), 30, **zoned),
                    UUID(int=_EDGES[-1]),
                ]
            ),
            rng.choice([timedelta.min, timedelta.max, timedelta(0), range(rng.randrange(3), 1)]),
        ]
    )


def key(rng: Random, depth: int = 2) -> Any:
    if not depth or rng.random() < 0.7:
        return atom(rng)
    return rng.choice([tuple, frozenset])(key(rng, depth - 1) for _ in range(rng.randrange(3)))


def portable_value(rng: Random, depth: int = 3) -> Any:
    if not depth or rng.random() < 0.3:
        return key(rng)
    items = [portable_value(rng, depth - 1) for _ in range(rng.choice([0, 1, 2, 2, 3]))]
    pairs = {key(rng): item for item in items}
    makers: list[Callable[[], Any]] = [
        lambda: items,
        lambda: tuple(items),
        lambda: tuple(atom(rng) for _ in range(rng.randrange(13, 18))),
        lambda: pairs,
        lambda: {key(rng)},
        lambda: deque(items, rng.choice([None, 5])),
        lambda: rng.choice([OrderedDict(pairs), defaultdict(list, pairs), Counter(list(pairs))]),
        lambda: bytearray(rng.randbytes(2)),
    ]
    return rng.choice(makers)()
