"""The server: receivers, spool, release rules, exporters and its own telemetry."""
