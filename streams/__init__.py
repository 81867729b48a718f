"""All of the I/O: Kafka, the worker, the ways in and the commands."""
