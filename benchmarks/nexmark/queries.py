"""Each query takes the streams that it names, and works on endless ones."""

from datetime import datetime

import sp

#: The event time of the suite's definitions trails the newest row by 4 s.
ON_TIME = {"time_column": "time", "lateness": "4s"}
#: How long a join keeps a row, where the definition keeps it for ever.
KEPT = "1h"
RANKS = {
    "total": "true",
    "rank1": "price < 10000",
    "rank2": "price >= 10000 AND price < 1000000",
    "rank3": "price >= 1000000",
}


def q0(bids):
    """Pass through"""
    return bids | sp.table.select("auction", "bidder", "price", "time", "extra")


def q1(bids):
    """Currency conversion"""
    return bids | sp.sql("SELECT auction, bidder, 0.908 * price AS price, time, extra FROM $1")


def q2(bids):
    """Selection"""
    return bids | sp.sql("SELECT auction, price FROM $1 WHERE auction % 123 = 0")


def q3(auctions, people):
    """Local item suggestion"""
    local = people | sp.filter("state IN ('OR', 'ID', 'CA')")
    return (
        auctions
        | sp.filter("category = 10")
        | sp.join.interval(local, within=KEPT, key="seller", right_key="id", **ON_TIME)
        | sp.table.select("name", "city", "state", "id")
    )


def winning_bids(bids, auctions):
    """Each auction's best bid, once the auction has closed, in order of closing."""
    return (
        bids
        | sp.table.drop("channel", "url")
        | sp.join.asof(auctions, key="auction", right_key="id", how="inner", **ON_TIME)
        | sp.filter("time <= expires")
        | sp.window.tumbling("1s", "expires")
        | sp.sql("""
            SELECT * FROM $1
            QUALIFY row_number() OVER (PARTITION BY auction ORDER BY price DESC, time) = 1
            ORDER BY expires, auction""")
    )


def q4(bids, auctions):
    """Average price for a category"""
    return winning_bids(bids, auctions) | sp.scan(average_so_far, key="category", state=(0, 0))


def average_so_far(sums, won):
    total, count = sums[0] + won["price"], sums[1] + 1
    return (total, count), {"category": won["category"], "average": total / count}


def q5(bids):
    """Hot items"""
    return (
        bids
        | sp.window.sliding("2s", "10s", key="auction", agg={"num": "count(*)"}, **ON_TIME)
        | sp.window.tumbling("2s", "window_end")
        | sp.sql("SELECT auction, num, window_start FROM $1 QUALIFY num = max(num) OVER ()")
    )


def q6(bids, auctions):
    """Average selling price by seller"""
    return (
        winning_bids(bids, auctions)
        | sp.stats.sma("price", 10, "average", key="seller")
        | sp.table.select("seller", "auction", "average")
    )


def q7(bids):
    """Highest bid"""
    return (
        bids
        | sp.table.drop("channel", "url")
        | sp.window.tumbling("10s", **ON_TIME)
        | sp.sql("SELECT * FROM $1 QUALIFY price = max(price) OVER ()")
    )


def q8(people, auctions):
    """Monitor new users"""
    count = {"agg": {"n": "count(*)"}, **ON_TIME}
    sellers = auctions | sp.window.tumbling("10s", key="seller", **count)
    return (
        people
        | sp.window.tumbling("10s", key=["id", "name"], **count)
        | sp.join.interval(sellers, "window_end", "0s", key="id", right_key="seller")
        | sp.table.select("id", "name", "window_start")
    )


def q9(bids, auctions):
    """Winning bids"""
    return winning_bids(bids, auctions)


def q10(bids):
    """Log to files"""
    return bids | sp.sql("""
        SELECT * EXCLUDE (channel, url),
            strftime(time, '%Y-%m-%d') AS day, strftime(time, '%H:%M') AS minute
        FROM $1""")


def q11(bids):
    """User sessions"""
    return bids | sp.window.session("10s", key="bidder", agg={"bids": "count(*)"}, **ON_TIME)


def q12(bids):
    """Processing time windows"""
    return bids | sp.window.timer("10s", key="bidder", agg={"bids": "count(*)"})


def q13(bids, side):
    """Bounded side input join"""
    return (
        bids
        | sp.sql("SELECT auction, bidder, price, time, auction % 10000 AS key FROM $1")
        | sp.join.lookup(side, "key", how="inner")
        | sp.table.drop("key")
    )


def q14(bids):
    """Calculation"""
    return bids | sp.sql("""
        SELECT auction, bidder, 0.908 * price AS price, time, extra,
            CASE WHEN hour(time) BETWEEN 8 AND 18 THEN 'dayTime'
                WHEN hour(time) <= 6 OR hour(time) >= 20 THEN 'nightTime'
                ELSE 'otherTime' END AS time_of_day,
            length(extra) - length(replace(extra, 'c', '')) AS c_count
        FROM $1 WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000""")


def by_rank(**counted):
    return {
        f"{rank}_{name}": f"count({what}) FILTER (WHERE {condition})"
        for name, what in counted.items()
        for rank, condition in RANKS.items()
    }


def daily(agg, key=None):
    """Each day's figures so far, every second."""
    return sp.window.tumbling("1d", key=key, agg=agg, emit="1s", **ON_TIME)


BIDDING = by_rank(bids="*", bidders="DISTINCT bidder", auctions="DISTINCT auction")


def q15(bids):
    """Bidding statistics"""
    return bids | daily(BIDDING)


def q16(bids):
    """Channel statistics"""
    return bids | daily({"minute": "strftime(max(time), '%H:%M')", **BIDDING}, key="channel")


def q17(bids):
    """Auction statistics"""
    prices = {f"{name}_price": f"{name}(price)" for name in ("min", "max", "avg", "sum")}
    return bids | daily(by_rank(bids="*") | prices, key="auction")


def q18(bids):
    """Find last bid"""
    return bids | sp.scan(if_latest, key=["bidder", "auction"], state=datetime.min)


def if_latest(latest, bid):
    return (bid.time, bid) if bid.time >= latest else (latest, None)


def q19(bids):
    """Auction top 10 prices"""
    return bids | sp.scan(top_ten, key="auction", state=[])


def top_ten(top, bid):
    """Emits an auction's ten whenever they change."""
    if len(top) == 10 and bid.price <= top[-1].price:
        return top, None
    top = sorted([*top, bid], key=lambda each: -each.price)[:10]
    return top, {"auction": bid.auction, "top": top}


def q20(bids, auctions):
    """Expand bid with auction"""
    chosen = auctions | sp.filter("category = 10")
    return bids | sp.join.interval(chosen, within=KEPT, key="auction", right_key="id", **ON_TIME)


def q21(bids):
    """Add channel id"""
    return (
        bids
        | sp.sql("""
            SELECT auction, bidder, price, channel,
                CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1'
                    WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
                    ELSE regexp_extract(url, '(&|^)channel_id=([^&]*)', 2) END AS channel_id
            FROM $1""")
        | sp.filter("channel_id <> ''")
    )


def q22(bids):
    """Get URL directories"""
    return bids | sp.sql("""
        SELECT auction, bidder, price, channel, split_part(url, '/', 4) AS dir1,
            split_part(url, '/', 5) AS dir2, split_part(url, '/', 6) AS dir3
        FROM $1""")


QUERIES = {f"q{n}": globals()[f"q{n}"] for n in range(23)}
