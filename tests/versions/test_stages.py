import os
import shutil
from pathlib import Path

import pytest

import sp
from sp.engine import graph
from sp.runs import history
from sp.versions import outputs
from sp.versions.registry import Registry
from tests.commands import sp_command
from tests.support import script
from tests.versions.support import arrive, files, record, stages, totals, versions, write


def test_production_carries_on_through_promotion_and_rollback():
    write(), arrive(1)
    sp_command("run", "app.py")
    assert (record(1), record(10), record(step="total")) == ("app@1", "app@2", "app@3")
    Path("rules.py").write_text("raise SystemExit('the working copy')")
    assert "fits its folder" in versions("promote", "app@1", "production")
    for number, move in [(2, ["promote", "app@2"]), (3, ["rollback", "app"])]:
        versions(*move, "production"), arrive(number)
        sp_command("run", "app@production")
    assert totals() == [1, 21, 24]
    refusal = versions("promote", "app@latest", "production", status=1)
    assert "'sum' has state, but is no longer" in refusal and "stays at app@1" in refusal
    assert "no earlier promotion" in versions("rollback", "app", "production", status=1)
    assert stages() == {"production": 1}
    assert sp_command("state", "get", "sum", "true", "--checkpoint", "app@production") == "24\n"
    assert "fits its folder" in sp_command("check", "app@production")
    assert history.read(Path(".sp/app"))[1].details == {
        "version": "app@2",
        "stage": "production",
        "params": {"out": "out.jsonl"},
    }


def test_a_rollback_is_checked_against_the_live_run():
    source = """
        step = sp.scan(lambda _, n: (n, n), key=bool, name={!r})
        sp.run(sp.read.from_callback("in") | step | sp.write.to_console())
    """
    for number, step in enumerate(["old", "new"], 1):
        versions("record", script(source.format(step)))
        assert "no state yet" in versions("promote", f"app@{number}", "production")
    step = sp.scan(lambda _, n: (n, n), key=bool, name="new")
    with sp.run(
        sp.read.from_callback("in") | step | sp.write.to_console(), checkpoint=".sp/app"
    ) as run:
        run.publish("in", 1), run.checkpoint()
        assert "'new' has state" in versions("rollback", "app", "production", status=1)
        assert "The live run goes on" in versions("promote", "app@2", "production")
    assert len(Registry("app").index().moves) == 2


@pytest.mark.parametrize(
    ("options", "variables", "folder"),
    [
        ("checkpoint=True", {}, ".sp/app"),
        ("checkpoint=__file__ + '/../own', backup='kept'", {}, "own"),
        ("", {"SP_CHECKPOINT": "volume", "SP_BACKUP": "kept"}, "volume"),
    ],
)
def test_nothing_else_touches_productions_state(options, variables, folder):
    record(options=options), arrive(1)
    versions("promote", "app@1", "production", **variables)
    sp_command("run", "app@production", **variables)
    before = files(folder) | files("kept")
    versions("promote", "app@1", "staging", "-p", "out=staged.jsonl", **variables), arrive(2)
    shared = {"SP_PARAM_OUT": "out.jsonl", "SP_FRESH": "1", **variables}
    assert "app@staging finished" in sp_command("run", "app@staging", **shared)
    sp_command("run", "app@1", "-p", "out=tried.jsonl", **shared)
    after = files(folder) | files("kept")
    assert {path: after[path] for path in after if "/@" not in str(path)} == before
    assert (totals(), totals("staged.jsonl"), totals("tried.jsonl")) == ([1], [1, 3], [1, 3])
    staging = f"{folder}/@staging"
    assert "not the state of" in sp_command("run", "app@1", "--checkpoint", staging, status=1)


def test_nothing_else_writes_where_production_does():
    record(), arrive(1)
    shared = f"would write where production does:\n  - {Path('out.jsonl').resolve()}"
    assert shared in versions("promote", "app@1", "staging", status=1)
    assert shared in sp_command("run", "app@1", status=1)
    assert shared in versions("promote", "app@1", "staging", "-p", "out=out.jsonl", status=1)
    versions("promote", "app@1", "staging", "-p", "out=staged.jsonl")
    assert "out.jsonl" in versions("promote", "app@staging", "production")
    assert shared in sp_command("run", "app@staging", "-p", "out=./out.jsonl", status=1)
    sp_command("run", "app@1", "--test")
    assert not Path("out.jsonl").exists()
    sp_command("run", "app@1", "--same-outputs")
    assert totals() == [1]


def test_state_is_not_left_behind_without_a_word():
    write(options=""), arrive(1)
    sp_command("run", "app.py", "--checkpoint", "old")
    record(options="")
    lost = f"but the state of production is in {Path('old').resolve()}"
    assert lost in versions("promote", "app@1", "production", status=1)
    versions("promote", "app@1", "production", "--checkpoint", "old"), arrive(2)
    sp_command("run", "app@production")
    assert lost in sp_command("run", "app@production", SP_CHECKPOINT="new", status=1)
    os.rename("old", "new"), arrive(3)
    sp_command("run", "app@production", SP_CHECKPOINT="new")
    assert totals() == [1, 3, 6]


def test_a_copy_of_the_project_keeps_to_itself(monkeypatch):
    Path("first").mkdir(), monkeypatch.chdir("first")
    record(), arrive(1), versions("promote", "app@1", "production", "--checkpoint", "state")
    shutil.copytree(".", "../second"), monkeypatch.chdir("../second")
    sp_command("run", "app@production")
    assert Path("state").exists() and not Path("../first/state").exists()


def test_a_version_with_another_folder_needs_leave():
    record(), arrive(1), record(options="name='renamed', checkpoint=True")
    versions("promote", "app@1", "production"), sp_command("run", "app@production")
    assert "would start empty" in versions("promote", "app@2", "production", status=1)
    shutil.copytree(".sp/app", ".sp/renamed")
    assert "would take the state in" in versions("promote", "app@2", "production", status=1)
    versions("promote", "app@2", "production", "--leave-state")
    assert stages() == {"production": 2}


def test_a_stage_keeps_its_parameters_and_no_secret():
    script("""
        n, key = sp.param("n", default=0), sp.param("k" + "ey", default="", secret=True)
        sp.run(sp.read.from_iterable([n]) | sp.write.to_console())
    """)
    versions("record", "app.py")
    refusal = versions("promote", "app@1", "production", "-p", "key=hunter2", status=1)
    assert "cannot store the secret" in refusal and "hunter2" not in refusal
    login = "n=postgres://ann:hunter2@db/shop"
    assert "the password in 'n'" in versions("promote", "app@1", "staging", "-p", login, status=1)
    versions("promote", "app@1", "production", "-p", "n=1")
    assert "in the stage production: 1" in sp_command("run", "app@production", "--help")
    versions("record", script("sp.run(sp.read.from_iterable([]) | sp.write.to_console())"))
    assert "no parameter 'n'" in versions("promote", "app@2", "production", status=1)
    versions("promote", "app@2", "production", "--unset", "n")
    versions("rollback", "app", "production")
    assert sp_command("run", "app@production", "-q", "--log-level=error") == "1\n"
    assert not any(b"hunter2" in content for content in files(".sp").values())


def test_data_cannot_live_inside_a_version():
    script("sp.run(sp.read.from_iterable([1]) | sp.write.to_json(__file__ + '.jsonl'))")
    versions("record", "app.py")
    assert "inside the version" in versions("promote", "app@1", "production", status=1)
    source = "import os; os.chdir(os.path.dirname(__file__)); sp.run({}, checkpoint=True)"
    versions("record", script(source.format("sp.read.from_iterable([]) | sp.write.to_console()")))
    assert "remove that os.chdir" in sp_command("run", "app@2", status=1)
    assert "as in app@1" in sp_command("run", ".sp/versions/app/1/files/app.py", status=2)


def test_a_promotion_that_another_overtakes_is_refused():
    script("""
        from sp.versions.records import Move
        from sp.versions.registry import Registry
        with Registry("app").changing() as index:
            index.moves.append(Move("promote", "production", 1, {"by": "the other"}, False))
        sp.run(sp.read.from_iterable([]) | sp.write.to_console())
    """)
    versions("record", "app.py")
    assert "meanwhile" in versions("promote", "app@1", "production", status=1)
    assert [move.params for move in Registry("app").index().moves] == [{"by": "the other"}]


def test_a_file_in_shared_memory_is_an_output_and_a_device_is_not():
    def written(path):
        return outputs.of(graph.build([sp.read.from_iterable([]) | sp.write.to_json(path)]))

    assert written("/dev/shm/out.jsonl") == ["/dev/shm/out.jsonl"]
    assert written("/dev/stdout") == written("/dev/null") == []
