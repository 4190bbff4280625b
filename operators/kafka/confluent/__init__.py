"""The client seam, filled with confluent-kafka (librdkafka)."""
