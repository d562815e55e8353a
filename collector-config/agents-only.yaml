# Sends only the named services through otel-paef; the spans of all others go straight to the
# backend. Name the services that run agents and those that serve their tools:
#
#   AGENT_SERVICES='support-agent|order-tools' otelcol-contrib --config collector.yaml --config agents-only.yaml
#
# The choice is by service. A filter on span attributes would cut holes in an agent's trace.

processors:
  filter/agents:
    trace_conditions:
      - not IsMatch(resource.attributes["service.name"], "^(${env:AGENT_SERVICES})$$")
  filter/others:
    trace_conditions:
      - IsMatch(resource.attributes["service.name"], "^(${env:AGENT_SERVICES})$$")

exporters:
  otlp_http/direct:
    endpoint: ${env:BACKEND_URL}
    sending_queue:
      storage: file_storage
    retry_on_failure:
      max_elapsed_time: 0s

service:
  pipelines:
    traces:
      processors: [memory_limiter, filter/agents]
    traces/others:
      receivers: [otlp]
      processors: [memory_limiter, filter/others]
      exporters: [otlp_http/direct, span_metrics]
