"""The server: its receivers, spool, schedule, workers, exporters and own telemetry."""
