"""What people type: SQL, durations, sizes, URLs, schedules and parameters."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from random import Random
from typing import Any

import polars as pl

import sp
from benchmarks.fuzz.inputs import mistyped, no_refusal
from sp import units
from sp.operators.sql.aggregates import AGGREGATES
from sp.operators.sql.functions import FUNCTIONS
from sp.params.conversion import as_text
from sp.schedule.calendars import Cron, zone_named
from sp.stores import url

_ROWS = [
    {"n": 3, "x": 0.5, "s": "ab", "b": True, "t": datetime(2030, 1, 31, 9), "d": date(2030, 1, 1)},
    {"n": -7, "x": -2.0, "s": "", "b": False, "t": datetime(1960, 2, 29), "d": date(1999, 12, 31)},
    dict.fromkeys("nxsbtd"),
]
_NUMBERS = [*"nnxx012", "NULL", "-1", "1.5", "1e308", "9223372036854775807", "-9223372036854775807"]
_TEXTS = [*"sssn012", "NULL", "-1", "9223372036854775807", "''", "'a'", "'%'", "'('", "'\\'"]
_TIMES = [
    *"ttddn",
    "'day'",
    "'%Y'",
    "'%'",
    "'2030-01-01'",
    "INTERVAL 1 DAY",
    "INTERVAL 99999999 DAY",
]
_ODD = ["b", "TRUE", "1e999", "9" * 20, "s.a", "INTERVAL '9999999999' WEEK", ":v", "*"]
_TERMS = [*_NUMBERS, *_TEXTS, *_TIMES, *_ODD]
_FORMS = [
    *(
        f"({{}} {op} {{}})"
        for op in [*"+-*/%<=", "||", "<>", "AND", "OR", "LIKE", "IS DISTINCT FROM"]
    ),
    *(f"CAST({{}} AS {to})" for to in ["INT", "DOUBLE", "TEXT", "DATE", "TIMESTAMP", "BOOLEAN"]),
    *("-{}", "NOT {}", "({} IS NULL)", "({} IN ({}, {}))", "({} BETWEEN {} AND {})"),
    *("CASE WHEN {} THEN {} ELSE {} END", "EXTRACT(YEAR FROM {})", "TRY_CAST({} AS DECIMAL(9, 2))"),
]
_QUERIES = [
    "SELECT {0} AS a, n FROM $1 WHERE {1} IS NOT NULL ORDER BY {0} DESC LIMIT 2",
    "SELECT s, {2}({0}) AS a FROM $1 GROUP BY s HAVING count(*) > {1}",
    "SELECT DISTINCT {2}({0}, {1}) FROM $1",
    "SELECT {2}({0}) OVER (PARTITION BY b ORDER BY {1} ROWS 2 PRECEDING) AS a FROM $1",
]


def _expression(rng: Random, depth: int = 2, terms: Sequence[str] = ()) -> str:
    """Mostly of one kind of term, or few would get past the check of types."""
    terms = terms or rng.choice([_TERMS, _NUMBERS, _NUMBERS, _TEXTS, _TIMES])
    if not depth or rng.random() < 0.35:
        return rng.choice(terms)
    parts = [_expression(rng, depth - 1, terms) for _ in range(3)]
    if rng.random() < 0.5:
        return rng.choice(_FORMS).format(*parts)
    name = rng.choice([name for name in FUNCTIONS if name.isidentifier()])
    return f"{name}({', '.join(parts[: rng.choice(FUNCTIONS[name].arity[:3])])})"


def _output(rows: Any, step: Any) -> list[Any]:
    run = sp.run(sp.read.from_iterable(rows) | step | sp.write.to_variable("out"))
    return list(sp.batches.records(run.variables["out"]))


def sql_expressions(rng: Random) -> None:
    """As a condition too, where a few records and a table take different paths."""
    text = (
        _expression(rng) if rng.random() < 0.7 else mistyped(rng, [_expression(rng) for _ in "ab"])
    )
    Path("input").write_text(ascii(text))
    _output(pl.DataFrame(_ROWS), sp.table.formula({"y": text}))
    condition = sp.filter(rng.choice(["{}", "({}) IS NULL", "({}) > 0"]).format(text))
    assert _output(_ROWS[:2], condition) == _output(pl.DataFrame(_ROWS[:2]), condition)


def sql_queries(rng: Random) -> None:
    parts = _expression(rng, 1), _expression(rng, 1), rng.choice(list(AGGREGATES))
    queries = [query.format(*parts) for query in _QUERIES]
    text = mistyped(rng, queries) if rng.random() < 0.3 else rng.choice(queries)
    Path("input").write_text(ascii(text))
    _output(pl.DataFrame(_ROWS), sp.sql(text))


def durations_and_sizes(rng: Random) -> None:
    number = rng.choice([0, 5, 0.25, 1e-05, 1e16, Decimal("1.5")])
    with no_refusal():
        assert units.nanoseconds((number, "s")) == Fraction(str(number)) * 10**9
    read, scales = rng.choice(
        [(units.nanoseconds, {"ms": 10**6, "h": 36 * 10**11}), (units.byte_count, {"KB": 1024})]
    )
    found = read(text := mistyped(rng, [f"{n}{unit}" for n in ("5", "1.25 ") for unit in scales]))
    amount, unit = re.split(r"(?=[A-Za-z])", text.strip(), maxsplit=1)
    assert unit not in scales or found == int(Fraction(amount) * scales[unit]), text


def urls(rng: Random) -> None:
    """Only described: nothing is opened."""
    describe, *examples = rng.choice(
        [
            (url.parse, "s3://bucket/a/b.csv", "sftp://ann:hunter22@[::1]:2222/x"),
            (sp.read.from_json, "gs://bucket/*/b[0-9].json", "sftp://ann:hunter22@host.invalid/x"),
            (sp.write.to_csv, "az://box/{scenario}/a.csv", "out/a.csv.gz"),
            (sp.read.from_http, "https://ann:hunter22@host.invalid:8/a?b=1#c", "http://[::1]/%41"),
            (sp.write.to_http, "https://host.invalid/a/{id}?b={n}", "http://[::1]:80/"),
            (
                lambda text: sp.read.from_database(text, table="t"),
                *("postgresql://ann:hunter22@host.invalid:5432/db?a=b", "sqlite:///a.db"),
            ),
            (lambda text: sp.read.from_mqtt("t", text), "mqtts://host.invalid:8883", "[::1]:1883"),
            (lambda text: sp.read.from_kafka("t", text), "a.invalid:9092,b.invalid:9093"),
        ]
    )
    Path("input").write_text(ascii(text := mistyped(rng, examples)))
    try:
        shown = repr(describe(text))
    except sp.Error as error:
        shown = str(error)
    if re.match(r"\w+://ann:hunter22@", text) and text.count("hunter22") == 1:
        assert "hunter22" not in shown, shown


def schedules(rng: Random) -> None:
    lines = ["30 2 * * MON-FRI", "*/15 0-6/2 1,L JAN *", "0 0 29 2 5#2", "@daily", "5 4 LW * 5L"]
    names = ["Europe/Berlin", "Australia/Lord_Howe", "UTC"]
    Path("input").write_text(ascii(line := mistyped(rng, lines)))
    cron = Cron(
        line, zone_named(mistyped(rng, names) if rng.random() < 0.02 else rng.choice(names))
    )
    known = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(minutes=rng.randrange(10**6))
    following = cron.after(known)
    assert cron.before(following) <= known < following == cron.latest(known, following), line


def parameters(rng: Random) -> None:
    """A value that is taken must come back from the text that it is recorded as."""
    kind, *examples = rng.choice(
        [
            (int, "12", "-1_000"),
            (float, "1.5e3"),
            (bool, "true", "0"),
            (Decimal, "1.50"),
            (date, "2030-01-31"),
            (time, "09:30:01.5"),
            (datetime, "2030-01-31T09:30+01:00"),
            (timedelta, "5s", "1.5us", "999999999d"),
            (Path, "a/b"),
            (list[int], "1, 2", "[1, 2]"),
            (tuple[str, date], "a,2030-01-31"),
            (list[timedelta], "5s,1h"),
            (dict[str, float], '{"a": 1.5}'),
        ]
    )
    Path("input").write_text(ascii((kind, text := mistyped(rng, examples))))
    value = _parameter(kind, text)
    with no_refusal():
        assert _parameter(kind, as_text(value)) == value or value != value


def _parameter(kind: Any, text: str) -> Any:
    def build() -> Any:
        found.append(sp.param("p", type=kind))
        return sp.read.from_iterable([]) | sp.write.to_variable("none")

    found: list[Any] = []
    sp.run(build, params={"p": text})
    return found[0]


TARGETS = sql_expressions, sql_queries, durations_and_sizes, urls, schedules, parameters
