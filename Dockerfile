ARG PYTHON_IMAGE=python:3.11.13-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
# The package's extras, comma-separated.
ARG EXTRAS=apprise,judge,postgres
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY otel_paef otel_paef
RUN python -m venv /opt/otel-paef
RUN /opt/otel-paef/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --user-group --no-create-home paef && install -d -o paef -g paef /data
COPY --from=build /opt/otel-paef /opt/otel-paef
# The data folder is a level below the volume: its owner must be able to close it to others,
# and the top of a Kubernetes volume belongs to root.
ENV PATH=/opt/otel-paef/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    PAEF_SERVE_GRPC=0.0.0.0:4317 \
    PAEF_SERVE_HTTP=0.0.0.0:4318 \
    PAEF_SERVE_DATA_DIR=/data/paef-data
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 4317 4318
# http.client, unlike urllib, ignores any proxy that is set for the exporters.
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s CMD ["python", "-c", \
    "import http.client, os; port = os.environ['PAEF_SERVE_HTTP'].rpartition(':')[2]; server = http.client.HTTPConnection('127.0.0.1', int(port)); server.request('GET', '/healthz'); raise SystemExit(server.getresponse().status != 200)"]
ENTRYPOINT ["otel-paef"]
CMD ["serve"]
