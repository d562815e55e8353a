"""Delivers the queued spans to each backend."""
