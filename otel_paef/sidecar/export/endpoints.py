"""How one signal reaches one backend: its URL, and the OTEL_EXPORTER_OTLP_* variables that complete it."""

import logging
import math
import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from otel_paef.common.errors import InputError
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.export.loops import Address
from otel_paef.sidecar.settings import join_address

log = logging.getLogger(__name__)

PREFIX = "OTEL_EXPORTER_OTLP_"
_DEFAULT_PORTS = {"http": 80, "https": 443, "grpc": 4317, "grpcs": 443}
_DEFAULT_TIMEOUT_SECONDS = 30.0
_LEAST_TIMEOUT_SECONDS = 0.1
_LONGEST_TIMEOUT_SECONDS = 86400.0
_REFERENCE = re.compile(r"\$\{(\w+)\}")
_HEADER_NAME = re.compile(r"[0-9a-z_.-]+")


@dataclass(frozen=True, slots=True)
class Endpoint:
    """How one signal reaches one backend."""

    scheme: str
    host: str
    port: int
    path: str = field(repr=False)
    """With its query, which may hold a key."""
    headers: Mapping[str, str] = field(repr=False)
    json: bool
    gzip: bool
    timeout: float
    certificate: Path | None
    client_certificate: Path | None
    client_key: Path | None

    @property
    def authority(self) -> str:
        return join_address(self.host, self.port)

    @property
    def address(self) -> Address:
        return self.host, self.port


class Variables:
    """The variables for one signal of the backend at `position`.

    A signal's own form wins. The second backend's names end in `_2`, and so on. Other programs share the
    environment, so a value that means nothing here is passed over, with one warning.
    """

    def __init__(self, environ: Mapping[str, str], signal: Signal, position: int, warned: set[str]) -> None:
        self.signal = signal
        self._environ = environ
        self._prefixes = (f"{PREFIX}{signal.upper()}_", PREFIX)
        self._suffix = f"_{position}" if position > 1 else ""
        self._warned = warned

    def name(self, option: str, shared: bool = True) -> str:
        """The variable that sets the option, or "". A `shared` one of the first backend serves all."""
        suffixes = (self._suffix, "") if shared else (self._suffix,)
        names = (f"{prefix}{option}{suffix}" for suffix in suffixes for prefix in self._prefixes)
        return next((name for name in names if self._environ.get(name, "").strip()), "")

    def get(self, option: str, shared: bool = True) -> str:
        return self._environ.get(self.name(option, shared), "").strip()

    def has_own(self, option: str) -> bool:
        """Whether the option is set for this signal alone."""
        return self.name(option, shared=False).startswith(self._prefixes[0])

    def choice(self, option: str, default: str, *others: str) -> str:
        value = self.get(option).lower() or default
        if value in (default, *others):
            return value
        self.pass_over(option, f"is not one of {', '.join((default, *others))}, so {default} is used")
        return default

    def file(self, option: str) -> Path | None:
        return Path(value) if (value := self.get(option)) else None

    def protocol(self) -> str:
        return self.choice("PROTOCOL", "http/protobuf", "http/json", "grpc")

    def timeout(self) -> float:
        """The timeout in seconds. Some SDKs read the variable as seconds, and 0 as no limit."""
        seconds = math.nan
        with suppress(ValueError):
            seconds = float(self.get("TIMEOUT") or 1000 * _DEFAULT_TIMEOUT_SECONDS) / 1000
        if seconds >= _LEAST_TIMEOUT_SECONDS:
            return min(seconds, _LONGEST_TIMEOUT_SECONDS)
        self.pass_over("TIMEOUT", "is not 100 milliseconds or more, so exports get 30 seconds")
        return _DEFAULT_TIMEOUT_SECONDS

    def endpoint_url(self) -> str:
        """The ENDPOINT variable as an export URL, or ""."""
        url = self.get("ENDPOINT", shared=False)
        if not url or self.protocol() != "grpc":
            return url
        scheme, _, rest = url.rpartition("://")
        plain = scheme in ("http", "grpc") or (not scheme and self.get("INSECURE").lower() == "true")
        return f"{'grpc' if plain else 'grpcs'}://{rest}"

    def headers(self) -> dict[str, str]:
        pairs = filter(str.strip, self.get("HEADERS", shared=False).split(","))
        headers = {}
        for position, pair in enumerate(pairs, start=1):
            name, equals, value = (unquote(part).strip() for part in pair.partition("="))
            if not (equals and is_header(name, value)):
                variable = self.name("HEADERS", shared=False)
                raise InputError(f"entry {position} of {variable} is not name=value in printable ASCII")
            headers[name.lower()] = value
        return headers

    def pass_over(self, option: str, why: str) -> None:
        if (name := self.name(option)) not in self._warned:
            self._warned.add(name)
            log.warning("%s %s.", name, why)


def expand_variables(text: str, environ: Mapping[str, str], owner: str) -> str:
    """Fills in each `${NAME}`. An error names the `owner` of the text."""
    for variable in _REFERENCE.findall(text):
        if not environ.get(variable, "").strip():
            raise InputError(f"{owner} needs the variable {variable}, which is not set")
    return _REFERENCE.sub(lambda match: environ[match[1]].strip(), text).strip()


def is_header(name: str, value: str) -> bool:
    return bool(_HEADER_NAME.fullmatch(name.lower())) and value.isascii() and value.isprintable()


def make_endpoint(
    url: str, variables: Variables, headers: Mapping[str, str], exact: bool = False
) -> Endpoint:
    """The endpoint of one signal.

    Unless the URL is `exact`, it is a base to which the signal's path is added.
    """
    parts, (host, port) = split_url(url)
    base = parts.path.rstrip("/").removesuffix("/v1/traces")
    path = parts.path if exact else f"{base}/v1/{variables.signal}"
    headers = dict(headers)
    if parts.username is not None:
        credentials = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["authorization"] = f"Basic {b64encode(credentials.encode()).decode()}"
    client_certificate = variables.file("CLIENT_CERTIFICATE")
    if variables.get("CLIENT_KEY") and not client_certificate:
        variables.pass_over("CLIENT_KEY", "is not used, since no CLIENT_CERTIFICATE goes with it")
    return Endpoint(
        scheme=parts.scheme,
        host=host,
        port=port,
        path=f"{path}?{parts.query}" if parts.query else path,
        headers=headers,
        json=variables.protocol() == "http/json",
        gzip=variables.choice("COMPRESSION", "none", "gzip") == "gzip",
        timeout=variables.timeout(),
        certificate=variables.file("CERTIFICATE"),
        client_certificate=client_certificate,
        # One PEM file may hold both.
        client_key=client_certificate and (variables.file("CLIENT_KEY") or client_certificate),
    )


def split_url(url: str) -> tuple[SplitResult, Address]:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in _DEFAULT_PORTS and parts.hostname and parts.hostname.encode("idna"):
            return parts, (parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme])
    # The URL may hold a password, so it is not repeated.
    raise InputError("an export URL must be http://, https://, grpc:// or grpcs:// followed by HOST[:PORT]")
