"""Each table operator beside DuckDB's way to say it, over the tables `t` and `u`.

Both have `id`, text `g`, integers `n`, floats `x` and dates `day`. Some of `u`'s rows are in `t`.
"""

import re
from datetime import date
from numbers import Number

import polars as pl

import sp
from sp import table as st

RUNNING = "OVER (PARTITION BY g ORDER BY id)"
JSON = """'{"a": [{"n": ' || coalesce(n::TEXT, 'null') || '}], "g": "' || g || '"}'"""
STATISTICS = """SELECT '{0}' AS "column", count({0}) AS count, count(*) - count({0}) AS nulls,
    count(DISTINCT {0}) AS "distinct", avg({0}) AS mean, stddev({0}) AS stddev,
    quantile_cont({0}, 0.25) AS p25, median({0}) AS median FROM t"""
#: Which rows a seed picks is the operator's choice. `got` has those that it gave.
SAMPLED = "FROM t WHERE id IN (SELECT id FROM got) AND (SELECT count(*) FROM got) {}"

#: By the operator's name, and after a space what sets the case apart. In place of steps there may
#: be a function of the two inputs and the table `t`.
STREAMING = {
    "across": (
        st.across(["n", "x"], "coalesce(_column, 0) * 2", into="{}2"),
        "SELECT *, coalesce(n, 0) * 2 AS n2, coalesce(x, 0) * 2 AS x2 FROM t",
    ),
    "cast": (
        st.cast({"n": float, date: str}),
        "SELECT * REPLACE (n::DOUBLE AS n, day::TEXT AS day) FROM t",
    ),
    "cleanse": (
        st.cleanse(remove="digits", case="lower", null_values=["", "n"]),
        r"""SELECT * REPLACE (nullif(nullif(lower(regexp_replace(g, '\d', '', 'g')), ''), 'n') AS g)
            FROM t""",
    ),
    "describe": (st.describe({"g": "A group", Number: "A measure"}), "FROM t"),
    "drop": (st.drop("g", re.compile("^d")), "SELECT id, n, x FROM t"),
    "explode": (
        st.explode("g", re.compile("[1 ]")),
        "SELECT * REPLACE (unnest(coalesce(regexp_split_to_array(g, '[1 ]'), [NULL])) AS g) FROM t",
    ),
    "fill": (
        st.fill({"g": "?", "n": 0}),
        "SELECT * REPLACE (coalesce(g, '?') AS g, coalesce(n, 0) AS n) FROM t",
    ),
    "fill forward": (
        st.fill("n", method="forward", by="g"),
        f"SELECT * REPLACE (last_value(n IGNORE NULLS) {RUNNING} AS n) FROM t",
    ),
    "format_dates": (
        st.format_dates("day", "%a %d %B %Y"),
        "SELECT * REPLACE (strftime(day, '%a %d %B %Y') AS day) FROM t",
    ),
    "formula": (
        st.formula(y="n * x", sign="CASE WHEN y < 0 THEN '-' WHEN y > 0 THEN '+' END"),
        "SELECT *, n * x AS y, CASE WHEN y < 0 THEN '-' WHEN y > 0 THEN '+' END AS sign FROM t",
    ),
    "formula over": (
        st.formula(a="sum(n) OVER (PARTITION BY g ORDER BY _row)", b="lag(x) OVER (ORDER BY _row)"),
        f"SELECT *, (sum(n) {RUNNING})::BIGINT AS a, lag(x) OVER (ORDER BY id) AS b FROM t",
    ),
    # A level that cannot go below zero is the running sum less its lowest point so far.
    "formula _prev": (
        st.formula(level="GREATEST(0, COALESCE(_prev, 0) + COALESCE([n], 0) - 7)"),
        """SELECT * EXCLUDE (s), (s - least(0, min(s) OVER (ORDER BY id)))::BIGINT AS level
           FROM (SELECT *, sum(coalesce(n, 0) - 7) OVER (ORDER BY id) AS s FROM t)""",
    ),
    "generate": (
        lambda _, __, t: st.generate("day", t["day"].min(), t["day"].max(), "9d", inclusive=True),
        "SELECT unnest(generate_series(min(day), max(day), INTERVAL 9 DAY))::DATE AS day FROM t",
    ),
    "head": (st.head(3), "FROM t ORDER BY id LIMIT 3"),
    "json_fields": (
        st.formula(j=JSON) | st.json_fields("j", {"p": ("a[0].n", int), "q": ("g", str)}),
        f"SELECT *, {JSON} AS j, (j->>'$.a[0].n')::INT AS p, j->>'$.g' AS q FROM t",
    ),
    "parse_dates": (
        st.formula(p="(n + 2000)::TEXT || '/31/01'") | st.parse_dates("p", "%Y/%d/%m"),
        "SELECT *, strptime((n + 2000)::TEXT || '/31/01', '%Y/%d/%m')::DATE AS p FROM t",
    ),
    "record_id": (
        st.record_id("r", start=1),
        "SELECT row_number() OVER (ORDER BY id) AS r, * FROM t",
    ),
    "regex_extract": (
        st.regex_extract("g", r"([aN])(.{2})", ["p", "q"]),
        """SELECT *, nullif(regexp_extract(g, '([aN])(.{2})', 1), '') AS p,
           nullif(regexp_extract(g, '([aN])(.{2})', 2), '') AS q FROM t""",
    ),
    "regex_match": (
        st.regex_match("g", "^a|A$", "p"),
        "SELECT *, regexp_matches(g, '^a|A$') AS p FROM t",
    ),
    "regex_replace": (
        st.regex_replace("g", r"([a1])(.?)", r"\2<\1>"),
        r"SELECT * REPLACE (regexp_replace(g, '([a1])(.?)', '\2<\1>', 'g') AS g) FROM t",
    ),
    "rename": (
        st.rename({"n": "x", "x": "n"}) | st.rename(str.upper, re.compile("g")),
        'SELECT id, g AS "G", n AS x, x AS n, day FROM t',
    ),
    "replace": (
        st.replace({3: None, -1: 0}, "n") | st.replace({"a": "$0", "N1": "-"}, "g", match="part"),
        """SELECT * REPLACE (replace(replace(g, 'a', '$0'), 'N1', '-') AS g,
           CASE n WHEN 3 THEN NULL WHEN -1 THEN 0 ELSE n END AS n) FROM t""",
    ),
    "route": (
        lambda rows, *_: (rows | st.route({"high": "n > 15", "rest": "n > 0 OR x > 0"}))["rest"],
        "FROM t WHERE (n > 15) IS NOT TRUE AND (n > 0 OR x > 0)",
    ),
    "sample frac": (
        st.sample(frac=0.7),
        SAMPLED.format(
            "IN (SELECT unnest(range((0.7 * k - 2 * sqrt(k))::INT, (0.7 * k + 2 * sqrt(k))::INT))"
            "FROM (SELECT count(*) AS k FROM t))"
        ),
    ),
    "schema": (
        st.schema({"id": float, "n": str, "new": int}),
        "SELECT id::DOUBLE AS id, n::TEXT AS n, NULL::INT AS new FROM t",
    ),
    "select": (st.select("id", "day", re.compile("^[gx]")), "SELECT id, day, g, x FROM t"),
    "split": (
        st.split("g", re.compile("[1 ]"), ["p", "q"]),
        """SELECT *, regexp_extract(g, '^[^1 ]*') AS p,
           if(regexp_matches(g, '[1 ]'), regexp_extract(g, '[1 ](.*)', 1), NULL) AS q FROM t""",
    ),
    "unique": (st.unique("g"), f"FROM t QUALIFY row_number() {RUNNING} = 1"),
    "unpivot": (
        st.unpivot(["n", "x"], by="id"),
        """SELECT id, variable, value
           FROM (SELECT id, n::DOUBLE AS n, x FROM t)
           UNPIVOT INCLUDE NULLS (value FOR variable IN (n, x)) ORDER BY id, variable""",
    ),
    "validate": (
        lambda rows, *_: (rows | st.validate({"a": "n > 9", "b": "x < 0"}))["rejected"],
        """SELECT *, concat_ws('; ', if(n > 9, NULL, 'a'), if(x < 0, NULL, 'b')) AS reason
           FROM t WHERE reason != ''""",
    ),
}
GATHERING = {
    "collect": (
        sp.collect(lambda table: table.filter(pl.col("n") > pl.mean("n")), format="polars"),
        "FROM t WHERE n > (SELECT avg(n) FROM t)",
    ),
    "compare": (
        lambda rows, other, _: rows | st.compare(other, "id", columns=["n"]) | st.drop("columns"),
        """SELECT id, CASE WHEN u.id IS NULL THEN 'missing' WHEN t.id IS NULL THEN 'extra'
           ELSE 'changed' END AS difference, t.n AS n_left, u.n AS n_right
           FROM t FULL JOIN u USING (id)
           WHERE t.id IS NULL OR u.id IS NULL OR t.n IS DISTINCT FROM u.n""",
    ),
    "fill median": (
        st.fill("x", method="median", by="g"),
        "SELECT * REPLACE (coalesce(x, median(x) OVER (PARTITION BY g)) AS x) FROM t",
    ),
    "fuzzy_match": (
        lambda rows, other, _: (
            rows
            | st.fuzzy_match(
                other, "g", scorer="levenshtein", threshold=66, clean=False, columns=["id"]
            )
            | st.select("id", "id_right", "score")
        ),
        """SELECT t.id, u.id AS id_right,
           100 * (1 - levenshtein(t.g, u.g) / greatest(length(t.g), length(u.g))) AS score
           FROM t, u WHERE t.g != '' AND u.g != '' AND score >= 66
           QUALIFY row_number() OVER (PARTITION BY t.id ORDER BY score DESC, u.id) = 1""",
    ),
    "join": (
        lambda rows, other, _: rows | st.join(other, "g", how="left", columns=["id"]),
        "SELECT t.*, u.id AS id_right FROM t LEFT JOIN u USING (g) ORDER BY t.id, u.id",
    ),
    "pivot": (
        st.formula(is_late="if(n > 0, 'late', 'early')")
        | st.pivot("is_late", by="day", agg="max(x)", labels=["early", "late"])
        | st.sort("day"),
        """SELECT day, max(x) FILTER ((n > 0) IS NOT TRUE) AS early, max(x) FILTER (n > 0) AS late
           FROM t GROUP BY day ORDER BY day""",
    ),
    "profile": (
        st.profile(["n", "x"]) | st.drop("type", "min", "max", "p75"),
        f"FROM ({STATISTICS.format('n')} UNION ALL {STATISTICS.format('x')}) ORDER BY 1",
    ),
    "sample": (st.sample(3), SAMPLED.format("= 3")),
    "sort": (st.sort(["g", "n"], descending=True), "FROM t ORDER BY g DESC, n DESC, id"),
    "sql": (
        sp.sql("SELECT g, count(x) AS k, max(day) AS last FROM $1 GROUP BY g ORDER BY k DESC, g"),
        "SELECT g, count(x) AS k, max(day) AS last FROM t GROUP BY g ORDER BY k DESC, g",
    ),
    "summarize": (
        st.summarize("g", {"k": "count(*)", "mean": "avg(x)", "kinds": "count(DISTINCT n)"}),
        """SELECT g, count(*) AS k, avg(x) AS mean, count(DISTINCT n) AS kinds
           FROM t GROUP BY g ORDER BY g""",
    ),
    "tail": (st.tail(3), "FROM t ORDER BY id OFFSET (SELECT count(*) - 3 FROM t)"),
    "union": (
        lambda rows, other, _: rows | st.union(other | st.drop("x")),
        """SELECT * EXCLUDE (side) FROM (SELECT *, 0 AS side FROM t
           UNION ALL BY NAME SELECT * EXCLUDE (x), 1 AS side FROM u) ORDER BY side, id""",
    ),
    "unique last": (
        st.unique("g", keep="last"),
        "FROM t QUALIFY id = max(id) OVER (PARTITION BY g)",
    ),
}
CASES = STREAMING | GATHERING
