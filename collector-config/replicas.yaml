# Spreads traces over several replicas of otel-paef. Give it after the main file:
#
#   REPLICAS='[paef-0:4317, paef-1:4317]' otelcol-contrib --config collector.yaml --config replicas.yaml

exporters:
  load_balancing:
    # Set for the sake of logs, which are otherwise routed by service, away from their spans.
    routing_key: traceID
    resolver:
      # A fixed list of stable names: a replica that restarts has half of its open traces on disk,
      # and the other half must wait for it.
      static:
        hostnames: ${env:REPLICAS}
    protocol:
      otlp:
        tls:
          insecure: true
        compression: none
        timeout: 30s
        # The queue of each replica can only be in memory, so the one below is used instead.
        sending_queue:
          enabled: false
        retry_on_failure:
          enabled: false
    sending_queue:
      enabled: true
      storage: file_storage
      sizer: bytes
      queue_size: 2147483648
    retry_on_failure:
      enabled: true
      initial_interval: 500ms
      multiplier: 1.5
      max_interval: 2s
      max_elapsed_time: 0s

service:
  pipelines:
    traces:
      exporters: [load_balancing, span_metrics]
    logs:
      exporters: [load_balancing]
