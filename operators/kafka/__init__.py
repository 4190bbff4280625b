"""Apache Kafka, exactly once from topic to topic."""

from sp.operators.kafka.reader import from_kafka
from sp.operators.kafka.writer import to_kafka

__all__ = ["from_kafka", "to_kafka"]
