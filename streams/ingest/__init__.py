"""The ways in: transcript readers and the shipper."""
