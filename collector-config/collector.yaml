# otel-paef as a stage of a Collector pipeline (otelcol-contrib 0.163):
#
#   applications ─ :4317/:4318 ─┬─ otel-paef ─ :4319 ─ backend
#                               └─ span metrics ─ :8889
#
#   BACKEND_URL   the backend's OTLP/HTTP base URL
#   SIDECAR_URL   otel-paef's OTLP/HTTP base URL; start it with --export http://COLLECTOR:4319
#   LISTEN_HOST   0.0.0.0 in a container
#   QUEUE_DIR     a folder that outlives the Collector

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4317
        # Spans that carry prompts pass gRPC's 4 MiB long before an SDK's batch is full.
        max_recv_msg_size_mib: 64
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4318
        max_request_body_size: 67108864
  # A receiver of its own: on the first one, annotated spans would go round again.
  otlp/annotated:
    protocols:
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4319
        max_request_body_size: 67108864

processors:
  # There is no batch processor, since it acknowledges spans that are only in memory.
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

connectors:
  # Derived before otel-paef, which holds each trace until it has ended.
  span_metrics:
    metrics_flush_interval: 15s

exporters:
  otlp_http/paef:
    endpoint: ${env:SIDECAR_URL:-http://otel-paef:4318}
    compression: none
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 2147483648
    retry_on_failure:
      initial_interval: 500ms
      # Below otel-paef's settle time, so that a trace's retried batches still arrive together.
      max_interval: 2s
      max_elapsed_time: 0s
  # No queue and no retry: the backend's answer goes back to otel-paef, which keeps the spans on
  # disk until they are taken. A Collector would drop them at an expired key.
  otlp_http/backend:
    endpoint: ${env:BACKEND_URL}
    sending_queue:
      enabled: false
    retry_on_failure:
      enabled: false
  prometheus:
    endpoint: ${env:LISTEN_HOST:-127.0.0.1}:8889
  nop:

extensions:
  file_storage:
    directory: ${env:QUEUE_DIR:-/var/lib/otelcol}
    create_directory: true
  health_check:
    endpoint: ${env:LISTEN_HOST:-127.0.0.1}:13133

service:
  extensions: [file_storage, health_check]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/paef, span_metrics]
    # Redaction and tail sampling belong here, after otel-paef has seen whole traces.
    traces/annotated:
      receivers: [otlp/annotated]
      processors: [memory_limiter]
      exporters: [otlp_http/backend]
    metrics:
      receivers: [otlp, otlp/annotated, span_metrics]
      exporters: [prometheus]
    # Some instrumentations put prompts and replies in log records, so otel-paef reads those too.
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/paef]
    # Jaeger and Tempo store no logs. To keep them, put your log backend in place of nop.
    logs/annotated:
      receivers: [otlp/annotated]
      exporters: [nop]
