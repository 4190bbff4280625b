"""A running count for each key, topic to topic: python job.py BROKERS SOURCE TARGET."""

import sys

import sp


def count(seen, record):
    return seen + 1, {"id": record["id"], "key": record["key"], "count": seen + 1}


if __name__ == "__main__":
    brokers, source, target = sys.argv[1:]
    pipeline = (
        sp.read.from_kafka(source, brokers, format="json")
        | sp.scan(count, key="key", state=0)
        | sp.write.to_kafka(target, brokers, key="key")
    )
    run = sp.run(pipeline, name=target, checkpoint="folder", checkpoint_interval="10ms")
    print("running", flush=True)
    run.wait()
