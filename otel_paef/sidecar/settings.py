"""What users can change about the sidecar."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

MIB = 1 << 20
DEFAULT_DATA_DIR = Path("paef-data")

_BACKEND_NAME = re.compile(r"\w[\w.-]{0,63}")
_ORIGIN = re.compile(r"\*|[\w+.*-]+://[^/\s]+/?")
_POSITIVE = (
    "remote_quiet",
    "max_quiet",
    "max_age",
    "remember",
    "max_request_bytes",
    "max_part_bytes",
    "max_part_spans",
    "max_hold_bytes",
    "max_spool_bytes",
    "max_file_bytes",
    "batch_bytes",
    "workers",
    "evaluation_timeout",
    "worker_memory_bytes",
    "stop_timeout",
    "metrics_interval",
)


def split_address(address: str) -> tuple[str, int]:
    """`HOST:PORT` as its parts. An IPv6 host stands in brackets, and no host means every interface."""
    host, colon, port = address.strip().rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536) or "/" in host:
        raise ValueError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:4318")
    return host.strip("[]") or "0.0.0.0", int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclass(frozen=True, slots=True)
class BackendSettings:
    url: str = field(repr=False)
    """An `http(s)://` base URL or `grpc(s)://HOST:PORT`."""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    """Sent to this backend alone. Here and in `url`, `${NAME}` is that variable."""
    kind: Literal["otlp", "phoenix", "langfuse"] = "otlp"
    """Phoenix and Langfuse also get verdicts as [scores](backends.md#scores)."""
    encoding: Literal["protobuf", "json"] = "protobuf"
    """How requests over HTTP are written."""
    compression: Literal["none", "gzip"] = "none"
    """How requests are compressed."""
    timeout: float = 30.0
    """Seconds that one request may take."""
    certificate: Path | None = None
    """PEM authorities to trust, in place of the system's."""
    client_certificate: Path | None = None
    """A PEM certificate chain, for mutual TLS."""
    client_key: Path | None = None
    """Its PEM private key, if that is in another file."""

    def __post_init__(self) -> None:
        if not 0.1 <= self.timeout < float("inf"):
            raise ValueError("timeout must be a number of seconds, 0.1 or more")
        if self.client_key and not self.client_certificate:
            raise ValueError("client_key needs client_certificate")


@dataclass(frozen=True, slots=True)
class WebhookSettings:
    urls: tuple[str, ...] = field(default=(), repr=False)
    """Where `serve` [sends alerts](failures.md#webhooks). `${NAME}` is that variable."""
    trace_url: str | None = None
    """Links example traces: Jaeger's address, or a URL with `{trace_id}` and `{span_id}`."""
    with_json: bool = False
    """Add the alert's fields to each message, under `alert`."""


@dataclass(frozen=True, slots=True)
class ServeSettings:
    grpc: str = "127.0.0.1:4317"
    """Where to listen for OTLP/gRPC. Port 0 takes a free one."""
    http: str = "127.0.0.1:4318"
    """Where to listen for OTLP/HTTP, outcomes, the API, health checks and metrics."""
    export: tuple[str, ...] = field(default=(), repr=False)
    """Backends: `http(s)://` base URLs or `grpc(s)://HOST:PORT`. With none, spans go to files."""
    backends: dict[str, BackendSettings] = field(default_factory=dict)
    """More backends, by name. `OTEL_EXPORTER_OTLP_*` variables do not apply to them."""
    data_dir: Path = DEFAULT_DATA_DIR
    """The data folder. Only its owner can read it."""

    settle: float = 7.0
    """Seconds of quiet before a trace with its root leaves."""
    remote_quiet: float = 30.0
    """Likewise if it lacks only remote parents."""
    max_quiet: float = 300.0
    """Likewise if it has no root."""
    max_age: float = 600.0
    """Seconds after which a span leaves, however busy its trace is."""
    max_hold: float | None = None
    """Seconds that an [open run](operations.md#long-runs) is kept. By default 12 times `max_age`."""
    remember: float = 86400.0
    """Seconds that a trace is remembered, for late spans, duplicates and later turns."""

    max_request_bytes: int = 64 * MIB
    """The largest request, after decompression."""
    max_part_bytes: int = 32 * MIB
    """When more bytes of one trace wait, they leave at once."""
    max_part_spans: int = 20_000
    """When more spans of one trace wait, they leave at once."""
    max_hold_bytes: int = 64 * MIB
    """The largest open run that is kept."""
    max_spool_bytes: int = 4096 * MIB
    """The size at which the spool is [full](operations.md#when-the-spool-is-full)."""
    max_file_bytes: int = 512 * MIB
    """With no backend, the limit on each signal's files. The oldest go first."""
    batch_bytes: int = 3 * MIB
    """The largest request to a backend, uncompressed, unless one span is larger."""

    workers: int = 1
    """Processes that evaluate traces. Large traces start up to as many more."""
    evaluation_timeout: float = 30.0
    """Seconds to evaluate one trace, after which it leaves without annotations."""
    worker_memory_bytes: int = 2048 * MIB
    """Likewise for a worker's address space, on Linux."""

    stop_timeout: float = 10.0
    """Seconds given to exports after SIGTERM."""
    drain_on_stop: bool = False
    """On SIGTERM, export open traces too. For a data folder that dies with the process."""

    tls_certificate: Path | None = None
    """A PEM certificate chain, which turns TLS on for both listeners."""
    tls_key: Path | None = None
    """Its PEM private key."""
    tls_client_ca: Path | None = None
    """PEM authorities, one of which must have signed each sender's certificate."""
    token: str | None = field(default=None, repr=False)
    """A bearer token that senders of spans and outcomes must give."""
    cors_origins: tuple[str, ...] = ()
    """Origins that may send from a browser. `*` is a wildcard."""

    export_metrics: bool = False
    """Also send the sidecar's own metrics to the backends, as OTLP."""
    metrics_interval: float = 60.0
    """Seconds between those exports."""

    def __post_init__(self) -> None:
        split_address(self.grpc)
        split_address(self.http)
        if "files" in self.backends or not all(map(_BACKEND_NAME.fullmatch, self.backends)):
            raise ValueError(
                "a backend's name is up to 64 letters, digits, `.`, `_` and `-`, and not `files`"
            )
        for name in _POSITIVE:
            if not 0 < getattr(self, name) < float("inf"):
                raise ValueError(f"{name} must be a number above 0")
        if not 0 <= self.settle < float("inf"):
            raise ValueError("settle must be a number of seconds, 0 or more")
        if not 0 <= self.hold_seconds < float("inf"):
            raise ValueError("max_hold must be a number of seconds, 0 or more")
        if self.max_request_bytes > 512 * MIB:
            raise ValueError("max_request_bytes must be at most 512 MiB")
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise ValueError("tls_certificate and tls_key must be set together")
        if self.tls_client_ca and not self.tls_certificate:
            raise ValueError("tls_client_ca needs tls_certificate and tls_key")
        if not all(_ORIGIN.fullmatch(origin.strip()) for origin in self.cors_origins):
            raise ValueError("cors_origins takes origins with no path, such as https://app.example.com")
        if self.token is not None and not self.token.strip():
            raise ValueError("token is empty: give one, or leave it unset")

    @property
    def quiet_seconds(self) -> float:
        return max(self.max_quiet, self.settle)

    @property
    def hold_seconds(self) -> float:
        return 12 * self.max_age if self.max_hold is None else self.max_hold
