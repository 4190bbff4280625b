import inspect
from pathlib import Path

import msgspec
import pytest

import sp
from benchmarks.nexmark import events
from benchmarks.nexmark.answers import Answers
from benchmarks.nexmark.queries import QUERIES

pytestmark = pytest.mark.xdist_group("nexmark")
PARTS = 4


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("nexmark")
    events.write(made, 2500, rate=60)
    return made


@pytest.fixture(scope="module")
def answers(folder):
    return Answers(folder)


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_on_endless_streams_agrees_with_duckdb_across_a_restart(query, folder, answers):
    names = list(inspect.signature(QUERIES[query]).parameters)
    streams = {name: sp.read.from_callback(name) for name in names}
    rows = {
        name: msgspec.json.Decoder(events.KINDS[name]).decode_lines(
            (folder / f"{name}.jsonl").read_bytes()
        )
        for name in names
    }
    if "side" in streams:
        streams["side"] = sp.read.from_iterable(rows.pop("side"))
    pipeline = QUERIES[query](**streams) | sp.write.to_json("out.jsonl")
    for parts in (range(PARTS - 1), [PARTS - 1]):
        with sp.run(pipeline, checkpoint="state", on_error="stop") as run:
            for part in parts:
                for name, stream in rows.items():
                    run.publish(
                        name,
                        stream[part * len(stream) // PARTS : (part + 1) * len(stream) // PARTS],
                    )
            if part == PARTS - 1:
                run.finish()
    assert answers.check(query, Path("out.jsonl")) > 0


@pytest.mark.parametrize("change", [lambda rows: rows[1:], lambda rows: [*rows, rows[0]]])
def test_the_check_notices_a_lost_or_repeated_row(change, folder, answers):
    rows = (folder / "bids.jsonl").read_text().splitlines(keepends=True)
    Path("same.jsonl").write_text("".join(rows))
    Path("changed.jsonl").write_text("".join(change(rows)))
    assert answers.check("q0", Path("same.jsonl")) == len(rows)
    with pytest.raises(AssertionError, match="q0 lacks"):
        answers.check("q0", Path("changed.jsonl"))
