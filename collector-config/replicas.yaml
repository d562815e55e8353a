# Spreads traces over several replicas of otel-paef. Give it after the main file:
#
#   REPLICAS='[paef-0:4317, paef-1:4317]' otelcol-contrib --config collector.yaml --config replicas.yaml

# With `routing_key: traceID`, Collector 0.163 hashes a span's trace id as bytes and a log record's
# as hex, so prompts in log records miss their spans. Both are routed by an attribute instead.
processors:
  transform/route:
    trace_statements:
      - set(span.attributes["paef.route"], span.trace_id.string)
    log_statements:
      - set(log.attributes["paef.route"], log.trace_id.string)
  transform/unroute:
    trace_statements:
      - delete_key(span.attributes, "paef.route")
    log_statements:
      - delete_key(log.attributes, "paef.route")

connectors:
  forward/replicas:

exporters:
  load_balancing:
    routing_key: attributes
    routing_attributes: [paef.route]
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
      exporters: [forward/replicas, span_metrics]
    traces/replicas:
      receivers: [forward/replicas]
      processors: [transform/route]
      exporters: [load_balancing]
    traces/annotated:
      processors: [memory_limiter, transform/unroute]
    logs:
      processors: [memory_limiter, transform/route]
      exporters: [load_balancing]
    logs/annotated:
      processors: [transform/unroute]
