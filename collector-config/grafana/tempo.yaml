# Tempo 2.9 as one process with local storage.
server:
  http_listen_port: 3200

usage_report:
  reporting_enabled: false

distributor:
  # The default cuts every value at 2,048 bytes, which is less than most prompts.
  max_attribute_bytes: 0
  receivers:
    otlp:
      protocols:
        http:
          endpoint: 0.0.0.0:4318

storage:
  trace:
    backend: local
    wal:
      path: /var/tempo/wal
      # Searches can miss spans that arrive later than this, and otel-paef holds some spans for over two hours.
      # Raise it to the longest outage that the spool should bridge. Tempo 3 has it under live_store.wal too.
      ingestion_time_range_slack: 3h
    local:
      path: /var/tempo/blocks

overrides:
  defaults:
    global:
      # Every prompt repeats the conversation, so a long run passes the default of 5 MB.
      max_bytes_per_trace: 50000000
