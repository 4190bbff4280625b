import itertools
import json
import os
import signal
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sp
from sp.versions import gathering
from sp.versions.gathering import gather
from sp.versions.registry import Registry
from tests.commands import sp_command
from tests.operations.support import command
from tests.versions.support import record, versions, write

PRIVATE_KEY = "-----BEGIN " + "OPENSSH PRIVATE KEY-----"
PROJECT = {
    "jobs/app.py": """
        import importlib, os, sys
        from pathlib import Path
        HERE = Path(__file__).resolve().parent
        sys.path.insert(0, str(HERE.parent / "lib"))
        import sp, shared.money
        importlib.import_module("plugin")
        texts = [(HERE / "query.sql").read_text(), open(os.path.join(HERE, ".env")).read()]
        texts += [path.read_text() for path in HERE.glob("rules/*.txt")] + [open("live.txt").read()]
        sp.run(sp.read.from_iterable([*texts, shared.money.RATE]) | sp.write.to_console())
    """,
    "jobs/plugin.py": "",
    "jobs/unused.py": "",
    "jobs/query.sql": "old query",
    "jobs/rules/a.txt": "old rule",
    "jobs/.env": "old secret",
    "lib/shared/__init__.py": "",
    "lib/shared/money.py": "from .rates import RATE",
    "lib/shared/rates.py": "RATE = 'old rate'",
    "live.txt": "old live",
}


def create(project):
    for name, text in project.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text))


def recorded(includes=(), excludes=()):
    version = gather(Path("app.py"), includes, excludes, "").version
    return list(version.files), version.links


def test_a_version_has_what_the_script_needs_and_the_rest_stays_live():
    create(PROJECT)
    printed = versions("record", "jobs/app.py", "-m", "First")
    assert "live      live.txt" in printed and "linked    jobs/.env" in printed
    (version,) = json.loads(versions("list", "--json"))["versions"]
    assert {*version["files"]} == PROJECT.keys() - {"jobs/unused.py", "jobs/.env", "live.txt"}
    assert "nothing has changed" in versions("record", "jobs/app.py")
    create({name: text.replace("old", "new") for name, text in PROJECT.items()})
    printed = sp_command("run", "app@1", "-q", "--log-level=error")
    assert printed.splitlines() == ["old query", "new secret", "old rule", "new live", "old rate"]
    assert "jobs/app.py so far" in versions("record", write() or "app.py", status=1)


def test_secrets_and_state_are_never_copied():
    names = ["app.py", "a.toml", ".env.prod", "tls.KEY", "db-password", ".git/config", "big/x.csv"]
    create(dict.fromkeys(names, "") | {"login": PRIVATE_KEY, "env/pyvenv.cfg": ""})
    Path("plain.txt").symlink_to(".env.prod")
    sp.run(sp.read.from_iterable([1]) | sp.write.to_variable("out"), checkpoint="state")
    linked = [".env.prod", "big/x.csv", "db-password", "login", "plain.txt", "tls.KEY"]
    assert (
        recorded(["."], ["big"]) == recorded(["**/*"], ["big/"]) == (["a.toml", "app.py"], linked)
    )
    assert "matches no file" in versions("record", "app.py", "--include", "state", status=1)


def test_a_folder_beside_the_script_must_be_decided_on():
    create({"app.py": "import os; os.path.join(os.path.dirname(__file__), 'sql')", "sql/a": ""})
    with pytest.raises(sp.VersionError, match=r"--include sql, or .* --exclude sql"):
        recorded()
    assert recorded(excludes=["sql"]) == (["app.py"], ["sql"])
    command("versions", "record", "app.py", "--include", "sql")
    create({"sql/b": ""})
    assert "recorded  sql/b" in command("versions", "record", "app.py").output


def test_a_package_installed_from_the_project_is_recorded(monkeypatch):
    create({"app.py": "import shop.prices", "src/shop/__init__.py": "", "src/shop/prices.py": ""})
    monkeypatch.syspath_prepend(Path("src").resolve())
    assert recorded() == (["app.py", "src/shop/__init__.py", "src/shop/prices.py"], [])


def test_what_cannot_be_recorded(monkeypatch, tmp_path):
    create({"app.py": "import broken", "broken.py": "def", "sub/x": ""})
    with pytest.raises(sp.VersionError, match=r"broken\.py is not valid Python"):
        recorded()
    create({"broken.py": "#" * 100})
    monkeypatch.setattr(gathering, "MOST_BYTES", 100)
    with pytest.raises(sp.VersionError, match=r"the largest being broken\.py"):
        recorded()
    monkeypatch.chdir("sub")
    with pytest.raises(sp.VersionError, match="outside the working directory"):
        gather(tmp_path / "app.py", (), (), "")
    with pytest.raises(sp.VersionError, match="cannot name a pipeline"):
        Registry("../app")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("1/files/rules.py", "FACTOR = 2", "rules.py: it has changed"),
        ("1/files/rules.py", None, "rules.py: it is missing"),
        ("1/files/json.py", "", "json.py: it was not recorded"),
        ("1/version.json", "{}", "version.json: it has changed"),
        ("index.json", '{"format": 1, "ver', "damaged at .*index.json"),
        pytest.param("index.json", '{"a":' * 9999, "damaged at .*index.json", id="nested"),
        ("index.json", None, "index.json: it is missing"),
        ("index.json", '{"format": 2}', "has format 2, .* upgrade sp"),
    ],
)
def test_damage_is_found_before_use(name, text, message):
    write(), command("versions", "record", "app.py")
    (path := Path(".sp/versions/app", name)).unlink(missing_ok=True)
    if text is not None:
        path.write_text(text)
    with pytest.raises(sp.VersionError, match=message):
        Registry("app").verified(Registry("app").index(), 1)
    assert command("run", "app@1", status=1).output.count("\n") == 1


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("ap@1", "did you mean 'app'"),
        ("app@2", "the latest is 1"),
        ("app@prodution", "did you mean 'production'"),
        ("app@staging", "no version of 'app' is in staging"),
    ],
)
def test_a_version_that_is_not_there(reference, message):
    write(), command("versions", "record", "app.py")
    assert message in command("run", reference, status=1).output


def killed_at(turn):
    def prepare():
        turns, fsync = itertools.count(), os.fsync
        os.fsync = lambda f: os.kill(os.getpid(), 9) if next(turns) == turn else fsync(f)

    return prepare


def test_a_kill_leaves_a_whole_version_or_none():
    write()
    for turn in itertools.count():
        versions("record", "app.py", prepare=killed_at(turn), status=-signal.SIGKILL)
        if (registry := Registry("app")).exists() and registry.index().versions:
            break
    assert turn > 3
    assert record(2) == "app@2"
    assert [len(registry.verified(registry.index(), n).files) for n in (1, 2)] == [2, 2]
    assert sorted(os.listdir(registry.path)) == ["1", "2", "index.json", "lock"]


def test_commands_at_once_lose_nothing():
    create({f"v{n}.py": f"N = {n}" for n in range(6)})
    with ThreadPoolExecutor(6) as pool:
        printed = pool.map(lambda n: versions("record", f"v{n}.py", "--name=app"), range(6))
    numbers = [int(each.rpartition("@")[2]) for each in printed]
    index = Registry("app").index()
    scripts = [Registry("app").verified(index, number).script for number in numbers]
    assert scripts == [f"v{n}.py" for n in range(6)]


def test_diff_shows_the_source_and_the_graph():
    record(), write(2, "total")
    printed = versions("diff", "app@1", "app.py")
    assert (
        "--- app@1/rules.py\n+++ app.py/rules.py\n@@ -1 +1 @@\n-FACTOR = 1\n+FACTOR = 2" in printed
    )
    assert printed.partition("Graph:\n")[2].splitlines() == [
        "- sum, which keeps state",
        "+ total, after from_json(in/*.jsonl)",
        "~ out: input was sum, and is now total",
    ]
    assert versions("diff", "app@1", "app@latest", "--no-graph") == "Source: no change\n"
