"""Reads trace files as users save them. Every format is translated to OTLP requests."""

from otel_paef.otlp.files.reading import FORMATS, FileRequest, Unreadable, read_requests

__all__ = ["FORMATS", "FileRequest", "Unreadable", "read_requests"]
