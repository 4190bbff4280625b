"""A pipeline that sums what arrives in a folder, and the commands that manage it."""

import json
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from sp.runs import origin
from sp.versions.records import Move
from sp.versions.registry import Registry
from sp.versions.staging import Staged
from tests.commands import sp_command
from tests.operations.support import command
from tests.support import script

APP = """
    from rules import FACTOR
    add = sp.scan(lambda total, n: (total + FACTOR * n,) * 2, key=bool, state=0, name={step!r})
    out = sp.write.to_json(sp.param("out", default="out.jsonl"), name="out")
    sp.run(sp.read.from_json("in/*.jsonl") | add | out, {options})
"""


def versions(*arguments, **options):
    return sp_command("versions", *arguments, **options)


def record(factor=1, step="sum", options="checkpoint=True"):
    write(factor, step, options)
    return versions("record", "app.py").splitlines()[-1]


def write(factor=1, step="sum", options="checkpoint=True"):
    script(APP.format(step=step, options=options))
    Path("rules.py").write_text(f"FACTOR = {factor}\n")


def arrive(number):
    Path("in").mkdir(exist_ok=True)
    Path("in", f"{number}.jsonl").write_text(f"{number}\n")


def totals(name="out.jsonl"):
    return list(map(json.loads, Path(name).read_text().split()))


@contextmanager
def in_staging():
    """Runs of this process are started as `sp run app@staging --same-outputs` would start them."""
    script("")
    command("versions", "record", "app.py")
    registry = Registry("app")
    staged = Staged(registry, registry.index(), 1, Move("promote", "staging", 1, {}, True))
    with mock.patch.object(origin, "current", staged):
        yield


def stages():
    found = json.loads(versions("list", "--json"))["versions"]
    return {stage: version["number"] for version in found for stage in version["stages"]}


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
