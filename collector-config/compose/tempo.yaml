# A Collector with otel-paef as a stage, Tempo, Prometheus and Grafana.
# Send OTLP to localhost:4317 or :4318 and open http://localhost:3000.
#
#   docker compose -f collector-config/compose/tempo.yaml up --build
name: otel-paef-tempo

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.163.0
    command: [--config, /etc/otelcol/collector.yaml]
    environment:
      LISTEN_HOST: 0.0.0.0
      BACKEND_URL: http://tempo:4318
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    volumes:
      - ../collector.yaml:/etc/otelcol/collector.yaml:ro
      - collector-queue:/var/lib/otelcol
    restart: unless-stopped
    depends_on:
      queue-owner:
        condition: service_completed_successfully

  # A new volume belongs to root, and the Collector's image has no shell with which to change that.
  queue-owner:
    image: busybox:1.37.0
    command: [chown, "10001:10001", /queue]
    volumes: ["collector-queue:/queue"]

  otel-paef:
    build: ../..
    command: [serve, --export, "http://collector:4319"]
    volumes: ["paef-data:/data"]
    stop_grace_period: 30s
    restart: unless-stopped
    depends_on: [collector, tempo]

  tempo:
    image: grafana/tempo:2.9.0
    command: [-config.file=/etc/tempo.yaml]
    volumes:
      - ../grafana/tempo.yaml:/etc/tempo.yaml:ro
      - tempo-data:/var/tempo
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus-data:/prometheus
    restart: unless-stopped

  # The first login is admin / admin.
  grafana:
    image: grafana/grafana:12.2.0
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/datasources.yaml:/etc/grafana/provisioning/datasources/otel-paef.yaml:ro
      - ../grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/otel-paef.yaml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/otel-paef.json:ro
    restart: unless-stopped

volumes:
  collector-queue:
  paef-data:
  prometheus-data:
  tempo-data:
