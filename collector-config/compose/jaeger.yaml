# otel-paef in front of Jaeger. Send OTLP to localhost:4317 or :4318 and open http://localhost:16686.
#
#   docker compose -f collector-config/compose/jaeger.yaml up --build
name: otel-paef-jaeger

services:
  otel-paef:
    build: ../..
    command: [serve, --export, "http://jaeger:4318"]
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    volumes: ["paef-data:/data"]
    stop_grace_period: 30s
    restart: unless-stopped
    depends_on: [jaeger]

  # Keeps traces in memory only.
  jaeger:
    image: jaegertracing/jaeger:2.12.0
    ports: ["127.0.0.1:16686:16686"]
    restart: unless-stopped

volumes:
  paef-data:
