"""Learns from labelled runs which runs are worth a look. It never changes a verdict."""
