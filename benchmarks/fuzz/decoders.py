"""Data from outside: written by another library, damaged, and read in pieces of several sizes."""

import csv
import io
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

import fastavro
import msgpack
import pyarrow as pa

import sp
from benchmarks.fuzz import inputs
from benchmarks.fuzz.inputs import damaged, no_refusal
from sp.qipc import incoming, outgoing, wire

_AVRO_FIELDS = {"n": "long", "x": "double", "s": ["null", "string"]}
_AVRO = {
    "type": "record",
    "name": "Row",
    "fields": [
        *({"name": name, "type": kind} for name, kind in _AVRO_FIELDS.items()),
        {"name": "l", "type": {"type": "array", "items": "long"}},
    ],
}


def _rows(rng: Random) -> list[dict[str, Any]]:
    return [
        {
            "n": inputs.long(rng),
            "x": inputs.real(rng),
            "s": rng.choice([None, inputs.text(rng), "a"]),
            "l": [inputs.long(rng) for _ in range(rng.randrange(3))],
        }
        for _ in range(rng.randrange(1, 8))
    ]


def _records(rng: Random) -> list[Any]:
    return [{"n": n, "v": inputs.json_value(rng)} for n in range(rng.randrange(1, 8))]


def _read(pipeline: Any) -> tuple[list[Any], bool]:
    """The records, and whether any was rejected. After a break, each later piece is."""
    found: list[Any] = []
    keep = sp.map(lambda data: found.extend(sp.batches.records(data)), name="keep")
    run = sp.run(pipeline | keep | sp.write.to_variable("none"), on_error="dead_letter")
    return found, bool(len(run.dead_letters))


def _check(
    rng: Random, content: bytes, records: list[Any], reading: Callable[[int | None], Any]
) -> list[Any] | None:
    """The right records if undamaged, and always the same in pieces as whole."""
    is_whole = rng.random() < 0.15
    Path("input").write_bytes(content if is_whole else damaged(rng, content))
    os.utime("input", (0, 0))  # A reader waits for a new file that seems unfinished.
    outcomes: list[Any] = []
    for size in (None, rng.choice([1, 2, 7, 50, 300]) + Path("input").stat().st_size // 40):
        try:
            outcomes.append(_read(reading(size)))
        except sp.Error as error:
            assert not is_whole, f"valid input is refused: {error}"
            outcomes.append(None)
    whole, in_pieces = (re.sub(r"Ext object at \w+", "", repr(each)) for each in outcomes)
    assert whole == in_pieces, f"pieces change the result: {outcomes!r:.900}"
    assert not is_whole or repr(outcomes[0]) == repr((records, False)), (outcomes[0], records)
    return outcomes[0] and outcomes[0][0]


def _through(decoder: Any) -> Callable[[int | None], Any]:
    return lambda size: sp.read.from_file("input", batch_size=size) | decoder


def json_lines(rng: Random) -> None:
    records, ending = _records(rng), rng.choice(["\n", "\r\n"])
    content = "".join(
        json.dumps(each, ensure_ascii=rng.random() < 0.5) + ending for each in records
    )
    found = _check(rng, content.encode(), records, _json_reading(rng, "lines"))
    lines = Path("input").read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()
    if found is not None and len(found) == len(lines):
        assert found == list(map(json.loads, lines))


def json_documents(rng: Random) -> None:
    records, indent = _records(rng), rng.choice([None, 1])
    values = rng.choice([[records], records])
    content = "\n".join(json.dumps(each, indent=indent, ensure_ascii=False) for each in values)
    _check(rng, content.encode(), records, _json_reading(rng, "auto"))


def _json_reading(rng: Random, layout: Any) -> Callable[[int | None], Any]:
    if rng.random() < 0.5:
        return _through(sp.decode.json(layout=layout))
    return lambda size: sp.read.from_json("input", layout=layout, batch_size=size)


def csv_files(rng: Random) -> None:
    rows = [row | {"s": f"a{inputs.text(rng)}b".replace("\0", ""), "l": "z"} for row in _rows(rng)]
    writer = csv.DictWriter(text := io.StringIO(), "nxsl", delimiter=rng.choice(",;\t"))
    writer.writeheader()
    writer.writerows(rows)
    options: dict[str, Any] = {"schema": rng.choice([None, {"n": int, "x": float}])}
    readings = [
        _through(sp.decode.csv(**options)),
        lambda size: sp.read.from_csv("input", batch_size=size, **options),
    ]
    _check(rng, text.getvalue().encode(), rows, rng.choice(readings))


def msgpack_files(rng: Random) -> None:
    records = _records(rng)
    _check(rng, b"".join(map(msgpack.packb, records)), records, _through(sp.decode.msgpack()))


def arrow_files(rng: Random) -> None:
    rows, content = _rows(rng), io.BytesIO()
    text = rng.choice([pa.string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())])
    schema = pa.schema({"n": pa.int64(), "x": pa.float64(), "s": text, "l": pa.list_(pa.int64())})
    options = pa.ipc.IpcWriteOptions(compression=rng.choice([None, None, "lz4", "zstd"]))
    with rng.choice([pa.ipc.new_stream, pa.ipc.new_file])(content, schema, options=options) as out:
        out.write_table(pa.Table.from_pylist(rows, schema), 3)
    _check(rng, content.getvalue(), rows, _through(sp.decode.arrow()))


def avro_files(rng: Random) -> None:
    rows, content = _rows(rng), io.BytesIO()
    codec = rng.choice(["null", "null", "deflate", "bzip2", "xz"])
    fastavro.writer(content, _AVRO, rows, codec, sync_interval=30, sync_marker=rng.randbytes(16))
    _check(rng, content.getvalue(), rows, _through(sp.decode.avro()))


def payloads(rng: Random) -> None:
    """Messages, as from a broker: a damaged one must not take its neighbours with it."""
    rows, avro, arrow = _rows(rng), io.BytesIO(), io.BytesIO()
    fastavro.schemaless_writer(avro, _AVRO, rows[0])
    with pa.ipc.new_stream(arrow, (table := pa.Table.from_pylist(rows[:1])).schema) as out:
        out.write_table(table)
    good, decoder = rng.choice(
        [
            (json.dumps(rows[0]).encode(), sp.decode.json),
            (msgpack.packb(rows[0]), sp.decode.msgpack),
            (avro.getvalue(), lambda: sp.decode.avro(_AVRO)),
            (arrow.getvalue(), sp.decode.arrow),
        ]
    )
    with no_refusal():
        found, _ = _read(sp.read.from_iterable([good, damaged(rng, good), good]) | decoder())
    assert found[0] == found[-1] == rows[0], found
    assert len(found) > 1


def q_messages(rng: Random) -> None:
    import polars as pl

    rows = _rows(rng)
    value = rng.choice([rows, inputs.portable_value(rng), pl.DataFrame(rows), inputs.atom(rng)])
    sent = outgoing.from_python(value)
    message = wire.encode(wire.ASYNC, sent)
    with no_refusal():
        assert wire.serialise(wire.decode(wire.Header.read(message), message[8:])) == message[8:]
    body = damaged(rng, message[8:])
    if is_compressed := rng.random() < 0.2:
        literals = b"".join(b"\0" + body[at : at + 8] for at in range(0, len(body), 8))
        body = damaged(rng, (len(body) + 8).to_bytes(4, "little") + literals)
    header = wire.Header(rng.random() < 0.9, wire.ASYNC, is_compressed, len(body))
    incoming.to_python(wire.decode(header, body))


TARGETS = (
    *(json_lines, json_documents, csv_files, msgpack_files),
    *(arrow_files, avro_files, payloads, q_messages),
)
