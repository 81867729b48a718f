"""Measurements, each run by its own command. No test depends on them."""
