"""The New York flights: January's, or with `SP_TEST_FLIGHTS=folder` the whole year's."""

import json
import os
from pathlib import Path

import duckdb

from tests.support import eventually, python, script, spawn

EXAMPLES = Path(__file__).parent.parent / "examples"
_WHOLE = os.environ.get("SP_TEST_FLIGHTS")
FLIGHTS, WEATHER = (
    str(Path(_WHOLE, f"{name}.csv.gz") if _WHOLE else EXAMPLES / f"data/{name}-january.csv.gz")
    for name in ("flights", "weather")
)
TOTALS = """
import itertools, time
batches = itertools.count(1)

def totals(before, flight):
    flights, miles = before[0] + 1, before[1] + flight["distance"]
    return (flights, miles), [flight["tailnum"], flights, miles]

def midway(batch):
    if sys.argv[1] == "hang" and next(batches) == 5:
        open("midway", "w").close()
        time.sleep(600)
    return batch

steps = sp.scan(totals, key="tailnum", state=(0, 0)) | sp.map(midway)
sp.run({source} | steps | {writer}, checkpoint="state", checkpoint_interval="0s")
"""


def ask(query):
    with duckdb.connect() as db:
        db.execute("SET timezone = 'America/New_York'")
        for name, path in (("flights", FLIGHTS), ("weather", WEATHER)):
            db.execute(f"CREATE TABLE {name} AS FROM read_csv(?, nullstr = 'NA')", [path])
        return db.sql(query).fetchall()


def kill_midway_and_finish(source, writer, has_output):
    """Run the totals between two pieces of Python, with a `kill -9` in their fifth batch."""
    app = script(TOTALS.format(source=source, writer=writer))
    with spawn(app, "hang") as process:
        try:
            eventually(lambda: process.poll() is not None or Path("midway").exists(), 120)
        finally:
            process.kill()
    assert process.returncode == -9
    assert has_output()
    result = python(app, "finish")
    assert result.returncode == 0, result.stderr


def assert_totals(lines):
    expected = ask(
        """SELECT coalesce(tailnum, 'NA'), count(*) OVER w, sum(distance) OVER w FROM flights
           WINDOW w AS (PARTITION BY tailnum ORDER BY rowid) ORDER BY rowid"""
    )
    assert [tuple(json.loads(line)) for line in lines] == expected
