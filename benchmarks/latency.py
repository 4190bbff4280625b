"""Latency from topic to topic: python -m benchmarks.latency BROKER FOLDER RATE INTERVAL.

Orders are sent at RATE a second, a run with that checkpoint INTERVAL keeps a total for each user,
and its output is read with read_committed. An order is timed from when it was due to be sent, so
a stall anywhere counts in full. With the INTERVAL `none` the orders are read straight back.
"""

import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

import sp

USERS = 100_000
WARMING_SECONDS, TIMED_SECONDS, PATIENCE = 5, 20, 30


class Order(msgspec.Struct):
    number: int
    user: str
    cost: int
    total: int = 0


def spend(total: int, order: Order) -> tuple[int, Order]:
    order.total = total + order.cost
    return order.total, order


def serve(broker: str, folder: str, name: str, interval: str) -> None:
    run = sp.run(
        sp.read.from_kafka(f"{name}-in", broker, format="json", schema=Order)
        | sp.scan(spend, key="user", state=0)
        | sp.write.to_kafka(f"{name}-out", broker, key="user"),
        name=name,
        checkpoint=f"{folder}/{name}",
        checkpoint_interval=interval,
    )
    print("live", flush=True)
    run.wait()


def order(number: int) -> Order:
    return Order(number, f"user{number * 7919 % USERS}", number % 100)


def exchange(client: dict, source: str, target: str, rate: int) -> list[tuple[Order, float]]:
    """Each order that came back, and the seconds that it took."""
    producer = Producer({**client, "linger.ms": 1, "enable.idempotence": True})
    options = {"group.id": target, "enable.auto.commit": False, "isolation.level": "read_committed"}
    consumer = Consumer({**client, **options, "fetch.queue.backoff.ms": 10})
    consumer.assign([TopicPartition(target, 0, OFFSET_BEGINNING)])
    count, sent, arrivals = rate * (WARMING_SECONDS + TIMED_SECONDS), 0, []
    start = time.monotonic()
    while len(arrivals) < count and (now := time.monotonic() - start) < count / rate + PATIENCE:
        while sent < count and sent <= now * rate:
            producer.produce(source, msgspec.json.encode(order(sent)))
            sent += 1
        producer.poll(0)
        messages = consumer.consume(500, 0.001)
        now = time.monotonic() - start
        arrivals += [(message.value(), now) for message in messages]
    producer.flush()
    consumer.close()
    if len(arrivals) != count:
        sys.exit(f"{len(arrivals):,} of {count:,} orders came back")
    found = [(msgspec.json.decode(value, type=Order), at) for value, at in arrivals]
    return [(each, at - each.number / rate) for each, at in found]


def check(orders: list[Order]) -> None:
    totals: Counter[str] = Counter()
    for number, found in enumerate(orders):
        totals[found.user], expected = spend(totals[found.user], order(number))
        if found != expected:
            sys.exit(f"expected {expected}, not {found}")


def main(broker: str, folder: str, rate: int, interval: str) -> None:
    name, is_direct = f"latency-{rate}-{interval}", interval == "none"
    client = {"bootstrap.servers": broker, "enable.metrics.push": False}
    admin, topics = AdminClient(client), [f"{name}-in", f"{name}-out"]
    for made in admin.create_topics([NewTopic(topic, 1) for topic in topics]).values():
        made.result()
    with ExitStack() as cleanup:
        if not is_direct:
            command = [sys.executable, "-m", __spec__.name, broker, folder, name, interval, "serve"]
            process = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            cleanup.callback(process.terminate)
            if not process.stdout.readline():
                sys.exit("the run did not start")
        timed = exchange(client, topics[0], topics[0 if is_direct else 1], rate)
    if not is_direct:
        check([each for each, _ in timed])
    waits = [1000 * seconds for _, seconds in timed[rate * WARMING_SECONDS :]]
    cuts = statistics.quantiles(waits, n=100)
    what = "the broker alone" if is_direct else f"checkpoints every {interval}"
    figures = f"p50 {cuts[49]:.0f} ms, p99 {cuts[98]:.0f} ms, longest {max(waits):.0f} ms"
    print(f"{rate:,} a second, {what}: {figures}")


if __name__ == "__main__":
    if sys.argv[5:]:
        serve(*sys.argv[1:5])
    else:
        main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])
