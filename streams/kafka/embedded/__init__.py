"""Real Apache Kafka with nothing but pip: `jars` fetches it, `launch` runs a node, `broker` is the one of `up`."""

from streams.kafka.embedded.broker import EmbeddedKafka, free_port

__all__ = ["EmbeddedKafka", "free_port"]
