"""Quix Streams, topic to topic: python peer_quix.py WORKLOAD INPUT OUTDIR --broker HOST:PORT.

RocksDB state and changelog topics are on. Delivery and commits are its defaults, at least once
and every 5 s, which cost it less than exactly once at 1 s would.
"""

from typing import Any

from confluent_kafka import Consumer, TopicPartition
from quixstreams import Application, State
from quixstreams.dataframe import StreamingDataFrame
from quixstreams.dataframe.windows import Count, Max, Sum
from topics import NO_TELEMETRY, Job, main

Row = dict[str, Any]


def with_notional(trade: Row) -> Row:
    trade["notional"] = trade["price"] * trade["size"]
    return trade


def etl(trades: StreamingDataFrame) -> StreamingDataFrame:
    return trades.filter(lambda trade: trade["size"] > 100).apply(with_notional)


def bar(row: Row, key: bytes, timestamp: int, headers: object) -> Row:
    row["sym"] = key.decode()
    row["vwap"] = row.pop("notional") / row["volume"]
    return row


def window(trades: StreamingDataFrame) -> StreamingDataFrame:
    return (
        trades.apply(with_notional)
        .tumbling_window(60_000, grace_ms=1_000)
        .agg(count=Count(), volume=Sum("size"), high=Max("price"), notional=Sum("notional"))
        .final(closing_strategy="partition")
        .apply(bar, metadata=True)
    )


def running(trade: Row, state: State) -> Row:
    count, total = state.get("running", (0, 0))
    count += 1
    total += trade["size"]
    state.set("running", (count, total))
    return {"user": trade["user"], "time": trade["time"], "count": count, "total": total}


def keyed(trades: StreamingDataFrame) -> StreamingDataFrame:
    return trades.apply(running, stateful=True)


def run(job: Job) -> None:
    def stop_at_end(topic: str, partition: int, offset: int) -> None:
        if offset == end - 1:
            app.stop()

    app = Application(
        broker_address=job.broker,
        consumer_group=job.name,
        auto_offset_reset="earliest",
        state_dir=job.outdir / "state",
        producer_extra_config={"linger.ms": 100, **NO_TELEMETRY},
        consumer_extra_config={"fetch.queue.backoff.ms": 10, **NO_TELEMETRY},
        on_message_processed=stop_at_end,
        loglevel="WARNING",
    )
    probe = Consumer({**job.client, "group.id": f"{job.name}-end"})
    _, end = probe.get_watermark_offsets(TopicPartition(job.source, 0), timeout=30)
    probe.close()
    workload = {"etl": etl, "keyed": keyed, "window": window}[job.workload]
    workload(app.dataframe(app.topic(job.source))).to_topic(app.topic(job.target))
    app.run()


if __name__ == "__main__":
    main(run)
