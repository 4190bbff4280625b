"""The check of a script that has more than one run, or whose folder a schedule has chosen."""

import json

import pytest

from tests.commands import sp_command
from tests.support import script
from tests.versions.support import arrive, files, totals, versions

TWO_RUNS = """
    import os, shutil, sqlite3
    from pathlib import Path
    def total(name):
        return sp.scan(lambda total, n: (total + n,) * 2, key=bool, state=0, name=name)
    run = sp.run(sp.read.from_json("in/*.jsonl") | sp.write.to_json("copy.jsonl"))
    {between}
    sp.run(sp.read.from_json("copy.jsonl") | total({step!r}) | sp.write.to_json("out.jsonl"),
           checkpoint=True)
"""


def test_promotion_checks_the_state_and_the_outputs_of_a_later_run():
    arrive(1)
    for step in ("sum", "other"):
        script(TWO_RUNS.format(between="print(f'{Path(str(1)).name}'.upper())", step=step))
        versions("record", "app.py")
    assert "out.jsonl" in versions("promote", "app@1", "production")
    sp_command("run", "app@production")
    assert "'sum' has state" in versions("promote", "app@2", "production", status=1)
    assert "+ other in run 2" in versions("diff", "app@1", "app@2")
    assert "fits its folder" in sp_command("check", "app@production")


@pytest.mark.parametrize(
    "between",
    [
        "shutil.move('in', 'done')",
        "list(map(os.remove, ['in/1.jsonl']))",
        "Path('in/1.jsonl').unlink()",
        "sqlite3.connect('made.db').execute('CREATE TABLE t (n)')",
        "print(run.variables)",
    ],
)
def test_a_check_ends_before_the_script_acts_on_a_run_that_never_was(between):
    arrive(1)
    script(TWO_RUNS.format(between=between, step="sum"))
    before = files(".")
    assert "later sp.run is not checked" in sp_command("check", "app.py", status=1)
    assert files(".") == before


def test_a_nightly_job_is_checked_promoted_and_run_by_hand_on_its_schedules_folder():
    script("""
        day = sp.param("day")
        sp.run(sp.read.from_json(f"in/{day}.jsonl") | sp.write.to_json("out.jsonl", mode="append"))
    """)
    arrive(1)
    arrive(2)
    versions("record", "app.py")
    assert "Set SP_PARAM_DAY for the check" in versions("promote", "app@1", "production", status=1)
    versions("promote", "app@1", "production", SP_PARAM_DAY="1")

    orders = {"folder": ".", "lock": 1, "dated": ["day"], "name": None, "patterns": []}
    sp_command("run", "app@production", "-p", "day=1", SP_SCHEDULE_ORDERS=json.dumps(orders))
    assert "fits its folder" in versions("promote", "app@1", "production", SP_PARAM_DAY="2")
    for day in (2, 1):
        sp_command("run", "app@production", "-p", f"day={day}")
    assert totals() == [1, 2]
    assert "from_json" in sp_command("state", "list", "--checkpoint", "app@production")
