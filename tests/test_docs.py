"""Every example in the README, the docs and the docstrings runs."""

import doctest
import importlib
import linecache
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import sp
from tests.support import python

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [m.name for m in pkgutil.walk_packages(sp.__path__, "sp.") if m.name != "sp.__main__"]


def blocks(page):
    """Those marked as needing a broker run with that server's tests."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page):
    Path("page.py").write_text("\n".join(blocks(page)))
    result = python("page.py")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\| \[[^]]+\]\(docs/([\w-]+\.md)\) \|", prose(PAGES[0]))
    assert sorted(listed) == [page.name for page in PAGES[1:]]


def test_every_connector_has_its_guarantee():
    rows = re.findall(r"^\| (.*?) \|", prose(ROOT / "docs/guarantees.md"), re.MULTILINE)
    listed = set(re.findall(r"`((?:from|to)_\w+)`", " ".join(rows)))
    assert listed == {*dir(sp.read), *dir(sp.write)} - {"Message"}


def test_docstring_examples():
    modules = map(importlib.import_module, MODULES)
    results = []
    for module in modules:
        if "__getattr__" in vars(module):  # It only gathers functions, which their homes test.
            continue
        linecache.clearcache()  # Or each docstring's run checks every file that is in it.
        results.append(doctest.testmod(module, extraglobs={"sp": sp}))
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 10


def test_the_example_agrees_with_duckdb_and_the_readme():
    printed = python("-m", "sp", "run", ROOT / "examples/aircraft.py").stdout
    leaders = duckdb.execute(
        "SELECT tailnum, count(*), sum(distance) FROM read_csv(?) GROUP BY 1 ORDER BY 2 DESC, 1",
        [str(ROOT / "examples/data/flights-january.csv.gz")],
    ).fetchall()[:5]
    rows = [line.replace(",", "").split() for line in printed.splitlines()]
    assert [(row[0], int(row[1]), int(row[3])) for row in rows] == leaders
    assert printed in (ROOT / "README.md").read_text()


def test_a_pipeline_of_records_loads_nothing_heavy():
    Path("in.jsonl").write_text('{"a": 1}\n')
    code = """if True:
        import sys, sp
        assert not {"msgspec", "rocksdict", "asyncio", "cloudpickle", "click"} & set(sys.modules)
        assert not {"sp.previews", "sp.given", "tempfile"} & set(sys.modules)
        sp.run(sp.read.from_json("in.jsonl") | sp.scan(lambda _, r: (1, r), key="a")
               | sp.write.to_json("out.jsonl"), checkpoint="state")
        assert not {"polars", "numpy"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)
