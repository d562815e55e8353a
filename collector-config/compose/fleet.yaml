# Three replicas of otel-paef behind a Collector, with one history in PostgreSQL, in front of Jaeger.
# Send OTLP to localhost:4317 or :4318 and open http://localhost:16686. Keep the two secrets: the history needs them again.
#
#   printf 'PAEF_HASH_KEY=%s\nPOSTGRES_PASSWORD=%s\n' $(openssl rand -hex 32) $(openssl rand -hex 16) > collector-config/compose/.env
#   docker compose -f collector-config/compose/fleet.yaml up --build
#   docker compose -f collector-config/compose/fleet.yaml exec paef-0 otel-paef report
name: otel-paef-fleet

x-replica: &replica
  build: ../..
  command: [serve, --export, "http://collector:4319"]
  environment:
    PAEF_HASH_KEY: ${PAEF_HASH_KEY:?see the top of fleet.yaml}
    PAEF_HISTORY_URL: postgresql://paef:${POSTGRES_PASSWORD:?see the top of fleet.yaml}@postgres/paef
  stop_grace_period: 30s
  restart: unless-stopped
  depends_on:
    postgres:
      condition: service_healthy

services:
  paef-0:
    <<: *replica
    volumes: ["paef-0:/data"]
  paef-1:
    <<: *replica
    volumes: ["paef-1:/data"]
  paef-2:
    <<: *replica
    volumes: ["paef-2:/data"]

  postgres:
    image: postgres:17.6-bookworm
    environment:
      POSTGRES_USER: paef
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see the top of fleet.yaml}
    volumes: ["history:/var/lib/postgresql/data"]
    shm_size: 256mb
    healthcheck:
      # Over TCP, since the server that first sets the database up listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, paef]
      interval: 2s
      retries: 30
    restart: unless-stopped

  collector:
    image: otel/opentelemetry-collector-contrib:0.163.0
    command: [--config, /etc/otelcol/collector.yaml, --config, /etc/otelcol/replicas.yaml]
    environment:
      LISTEN_HOST: 0.0.0.0
      BACKEND_URL: http://jaeger:4318
      REPLICAS: "[paef-0:4317, paef-1:4317, paef-2:4317]"
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    volumes:
      - ../collector.yaml:/etc/otelcol/collector.yaml:ro
      - ../replicas.yaml:/etc/otelcol/replicas.yaml:ro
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

  # Keeps traces in memory only.
  jaeger:
    image: jaegertracing/jaeger:2.12.0
    ports: ["127.0.0.1:16686:16686"]
    restart: unless-stopped

volumes:
  paef-0:
  paef-1:
  paef-2:
  history:
  collector-queue:
