"""Reads trace files as users save them. Every format is translated to OTLP requests."""
