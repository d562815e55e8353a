"""Reads trace files as users save them. Every format is translated to OTLP requests."""

from otel_paef.otlp.files.reading import FORMATS, Request, Unreadable, read_requests

__all__ = ["FORMATS", "Request", "Unreadable", "read_requests"]
