"""What DuckDB makes of each query, from the same files."""

from pathlib import Path

import duckdb

from benchmarks.nexmark.events import KINDS

WON = """
    SELECT b.auction, bidder, price, b.time, b.extra, item, description, initial_bid, reserve,
        a.time AS time_right, expires, seller, category, a.extra AS extra_right
    FROM auctions a JOIN bids b ON a.id = b.auction AND b.time BETWEEN a.time AND a.expires
    QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY price DESC, b.time, b.rowid) = 1"""
BANDS = ["", "price < 1e4", "price BETWEEN 1e4 AND 1e6 - 1", "price >= 1e6"]
DAY = "date_trunc('day', time)::TIMESTAMP AS window_start"


def counts(name: str, what: str) -> str:
    ranks = (f"count({what}) FILTER ({BANDS[n]}) AS rank{n}_{name}" for n in (1, 2, 3))
    return ", ".join([f"count({what}) AS total_{name}", *ranks])


BIDS = counts("bids", "*")
BIDDING = (
    f"{BIDS}, {counts('bidders', 'DISTINCT bidder')}, {counts('auctions', 'DISTINCT auction')}"
)
EXPECTED = {
    "q0": "SELECT auction, bidder, price, time, extra FROM bids",
    "q1": "SELECT auction, bidder, price * 0.908::DOUBLE AS price, time, extra FROM bids",
    "q2": "SELECT auction, price FROM bids WHERE auction % 123 = 0",
    "q3": """SELECT name, city, state, a.id FROM auctions a JOIN people p ON seller = p.id
        WHERE category = 10 AND state IN ('OR', 'ID', 'CA')""",
    "q4": f"""SELECT category, avg(price) OVER (PARTITION BY category ORDER BY expires, auction)
        AS average FROM ({WON})""",
    "q5": """SELECT auction, count(*) AS num,
            time_bucket(INTERVAL 2 SECOND, time) - to_seconds(2 * back) AS window_start
        FROM bids, range(5) hops(back) GROUP BY auction, window_start
        QUALIFY rank() OVER (PARTITION BY window_start ORDER BY num DESC) = 1""",
    "q6": f"""SELECT seller, auction, avg(price) OVER
        (PARTITION BY seller ORDER BY expires, auction ROWS 9 PRECEDING) AS average FROM ({WON})""",
    "q7": """SELECT auction, bidder, price, time, extra FROM bids QUALIFY
        rank() OVER (PARTITION BY time_bucket(INTERVAL 10 SECOND, time) ORDER BY price DESC) = 1""",
    "q8": """SELECT id, name, time_bucket(INTERVAL 10 SECOND, time) AS window_start FROM people
        WHERE (id, window_start) IN
            (SELECT (seller, time_bucket(INTERVAL 10 SECOND, time)) FROM auctions)""",
    "q9": WON,
    "q10": """SELECT auction, bidder, price, time, extra, time::DATE::TEXT AS day,
        date_trunc('minute', time)::TIME AS minute FROM bids""",
    "q11": """
        WITH gaps AS (SELECT bidder, time,
                time - lag(time) OVER (PARTITION BY bidder ORDER BY time) AS gap FROM bids),
            numbered AS (SELECT *, count(*) FILTER (gap >= INTERVAL 10 SECOND)
                OVER (PARTITION BY bidder ORDER BY time) AS session FROM gaps)
        SELECT bidder, min(time) AS window_start, max(time) + INTERVAL 10 SECOND AS window_end,
            count(*) AS bids FROM numbered GROUP BY bidder, session""",
    "q12": "SELECT bidder, count(*) AS bids FROM bids GROUP BY bidder",
    "q13": """SELECT auction, bidder, price, time, value
        FROM bids JOIN side ON auction % 10000 = key""",
    "q14": """SELECT auction, bidder, price * 0.908::DOUBLE AS price, time, extra,
            CASE WHEN hour(time) IN (7, 19) THEN 'otherTime'
                WHEN hour(time) BETWEEN 8 AND 18 THEN 'dayTime' ELSE 'nightTime' END AS time_of_day,
            len(regexp_extract_all(extra, 'c')) AS c_count
        FROM bids WHERE bids.price * 0.908 > 1e6 AND bids.price * 0.908 < 5e7""",
    "q15": f"SELECT {DAY}, {BIDDING} FROM bids GROUP BY ALL",
    "q16": f"""SELECT channel, {DAY}, max(date_trunc('minute', time)::TIME) AS minute, {BIDDING}
        FROM bids GROUP BY ALL""",
    "q17": f"""SELECT auction, {DAY}, {BIDS}, min(price) AS min_price, max(price) AS max_price,
        avg(price) AS avg_price, sum(price) AS sum_price FROM bids GROUP BY ALL""",
    "q18": """FROM bids QUALIFY
        row_number() OVER (PARTITION BY bidder, auction ORDER BY time DESC, rowid DESC) = 1""",
    "q19": """SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, rowid) AS rank
        FROM bids QUALIFY rank <= 10""",
    "q20": """SELECT b.*, a.* EXCLUDE (id, time, extra), a.time AS time_right,
            a.extra AS extra_right
        FROM bids b JOIN auctions a ON auction = id WHERE category = 10""",
    "q21": """SELECT auction, bidder, price, channel, coalesce(
            (list_position(['apple', 'google', 'facebook', 'baidu'], lower(channel)) - 1)::TEXT,
            string_split(url, '&channel_id=')[2]) AS channel_id
        FROM bids WHERE channel_id IS NOT NULL""",
    "q22": """SELECT auction, bidder, price, channel, string_split(url, '/')[4] AS dir1,
        string_split(url, '/')[5] AS dir2, string_split(url, '/')[6] AS dir3 FROM bids""",
}
#: Where the output is a series of updates, the rows that they come to.
SETTLED = {
    "q12": "SELECT bidder, sum(bids) AS bids FROM written GROUP BY bidder",
    **dict.fromkeys(["q15", "q16", "q17"], "FROM written WHERE final"),
    "q18": """FROM written
        QUALIFY row_number() OVER (PARTITION BY bidder, auction ORDER BY rowid DESC) = 1""",
    "q19": """SELECT unnest(top, recursive := true), generate_subscripts(top, 1) AS rank
        FROM written WHERE rowid IN (SELECT max(rowid) FROM written GROUP BY auction)""",
}


class Answers:
    def __init__(self, folder: Path) -> None:
        self._db = duckdb.connect()
        for name in KINDS:
            self._load(name, folder / f"{name}.jsonl")

    def check(self, query: str, output: Path) -> int:
        """Raise unless `output` has the query's rows, in any order. Gives their number."""
        self._load("written", output)
        self._db.execute(f"CREATE OR REPLACE TABLE expected AS {EXPECTED[query]}")
        self._db.execute(f"CREATE OR REPLACE TABLE found AS {SETTLED.get(query, 'FROM written')}")
        expected = self._db.table("expected")
        columns = ", ".join(map(_comparable, expected.columns, expected.types))
        missing, extra = (
            self._db.sql(
                f"SELECT {columns} FROM {one} EXCEPT ALL SELECT {columns} FROM {other} LIMIT 3"
            ).fetchall()
            for one, other in [("expected", "found"), ("found", "expected")]
        )
        if missing or extra or not len(expected):
            raise AssertionError(f"{query} lacks {missing}, and should not have {extra}")
        return len(expected)

    def _load(self, table: str, path: Path) -> None:
        self._db.execute(f"CREATE OR REPLACE TABLE {table} AS FROM read_json(?)", [str(path)])
        # Times with and without a fraction, in one column, are taken for text.
        for column in set(self._db.table(table).columns) & {"time", "expires"}:
            self._db.execute(f"ALTER TABLE {table} ALTER {column} TYPE TIMESTAMP")


def _comparable(column: str, kind: object) -> str:
    value = f'"{column}"::{kind}'
    return f"printf('%.11e', {value})" if kind == "DOUBLE" else value
