"""A built wheel and a git URL both install, and run away from the checkout."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
APP = """
import operators, sp, sys
assert operators.MINE and "site-packages" in sp.__file__
sp.run(sp.read.from_csv("in.csv") | sp.scan(lambda t, r: (t + r["n"],) * 2, state=0)
       | sp.write.to_console(), checkpoint="state")
try:
    sp.run(sp.read.from_kafka("t", sys.argv[1]) | sp.write.to_console())
except ImportError as error:
    print(error)
"""


def run(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd)
    assert result.returncode == 0, result.stderr
    return result.stdout


def files_in(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


@pytest.fixture
def checkout(tmp_path):
    """The work tree's files, committed to a repository of their own."""
    copy = tmp_path / "checkout"
    ignored = shutil.ignore_patterns(".*", "__pycache__")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=ignored)
    run("git", "init", "-q", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "test", cwd=copy)
    return copy


@pytest.mark.timeout(600)
@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_it_installs_and_runs(source, checkout):
    requirement = f"git+{checkout.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", checkout)  # By way of the sdist.
        (requirement,) = Path("dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(sys.executable, "-m", "pip", "--python", "env", "install", "--no-compile", requirement)
    shutil.rmtree(checkout)
    Path("operators.py").write_text("MINE = True")
    Path("in.csv").write_text("n\n1\n2\n")
    Path("app.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as ours:
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        first, second, missing = run("env/bin/sp", "run", "app.py", address).splitlines()
    assert (first, second) == ("1", "3")
    (page,) = Path("env").glob("lib/*/site-packages/sp/console/static")
    assert files_in(page) == files_in(ROOT / "sp/console/static")
    assert 'pip install "sp-stream[kafka]"' in missing
