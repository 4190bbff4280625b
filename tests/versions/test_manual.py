"""The commands of docs/parameters.md and docs/versions.md print what the pages show."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support import python

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", ["parameters.md", "versions.md"])
def test_the_page_runs_from_top_to_bottom(name, monkeypatch):
    page = (DOCS / name).read_text()
    Path("app.py").write_text(re.search(r"^```python app.py\n(.*?)^```", page, re.M | re.S)[1])
    commands = re.findall(r"^\$ (?:(\w+)=(\S+) )?(.*)\n((?:[^$`].*\n)*)", page, re.M)
    for variable, value, line, shown in commands:
        if variable:
            monkeypatch.setenv(variable, value)
        result = python(*shlex.split(line.removeprefix("python ").replace("sp ", "-m sp ", 1)))
        assert result.returncode == 0, result.stderr
        assert result.stdout.replace(f"{Path.cwd()}/", "") == shown
    assert len(commands) == page.count("\n$ ") > 0
