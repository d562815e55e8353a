"""Where spans go: `--export` URLs, completed from the standard OTEL_EXPORTER_OTLP_* variables."""

import ipaddress
import logging
import re
import socket
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit
from zlib import crc32

from otel_paef.common.errors import InputError
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.settings import join_address

log = logging.getLogger(__name__)

PREFIX = "OTEL_EXPORTER_OTLP_"
_DEFAULT_PORTS = {"http": 80, "https": 443, "grpc": 4317, "grpcs": 443}
_HEADER_NAME = re.compile(r"[0-9a-z_.-]+")

Address = tuple[str, int]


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


@dataclass(frozen=True, slots=True)
class Backend:
    name: str
    """Free of credentials. It labels metrics and logs, and keys the backend's queue."""
    endpoints: Mapping[Signal, Endpoint]


class _Variables:
    """A signal's own form wins. The second backend's names end in `_2`, and so on."""

    def __init__(self, environ: Mapping[str, str], signal: Signal, position: int) -> None:
        self._environ = environ
        self._prefixes = (f"{PREFIX}{signal.upper()}_", PREFIX)
        self._suffix = f"_{position}" if position > 1 else ""

    def get(self, option: str, shared: bool = True) -> str:
        """One backend's headers must not reach another, so they are not `shared`."""
        suffixes = (self._suffix, "") if shared else (self._suffix,)
        names = (f"{prefix}{option}{suffix}" for suffix in suffixes for prefix in self._prefixes)
        return next(filter(None, (self._environ.get(name, "").strip() for name in names)), "")

    def choice(self, option: str, *choices: str) -> str:
        value = self.get(option).lower() or choices[0]
        if value not in choices:
            raise InputError(f"{PREFIX}{option} must be one of {', '.join(choices)}")
        return value

    def file(self, option: str) -> Path | None:
        return Path(value) if (value := self.get(option)) else None

    def protocol(self) -> str:
        return self.choice("PROTOCOL", "http/protobuf", "http/json", "grpc")


def find_backends(urls: Sequence[str], environ: Mapping[str, str], ours: Sequence[Address]) -> list[Backend]:
    """`ours` are the addresses that the sidecar listens on."""
    if not urls:
        return _from_variables(environ, ours)
    urls = list(dict.fromkeys(url.strip().rstrip("/") for url in urls))
    backends = []
    for position, url in enumerate(urls, start=1):
        endpoints = {s: _endpoint(url, s, _Variables(environ, s, position)) for s in Signal}
        backends.append(_backend(endpoints))
        if _is_ours(endpoints[Signal.TRACES], ours):
            raise InputError(
                f"--export {backends[-1].name} points at this sidecar. Name the backend's own address; "
                "if that is the same port, move the sidecar with --grpc and --http."
            )
    if len(urls) > 1 and environ.get(f"{PREFIX}HEADERS") and not environ.get(f"{PREFIX}HEADERS_2"):
        log.info("%sHEADERS goes to the first backend only. The second reads %sHEADERS_2.", PREFIX, PREFIX)
    uses = Counter(backend.name for backend in backends)
    return [
        replace(backend, name=f"{backend.name}#{crc32(url.encode()):08x}")
        if uses[backend.name] > 1
        else backend
        for backend, url in zip(backends, urls, strict=True)
    ]


def _from_variables(environ: Mapping[str, str], ours: Sequence[Address]) -> list[Backend]:
    if not (traces_url := _Variables(environ, Signal.TRACES, 1).get("ENDPOINT")):
        return []
    endpoints = {}
    for signal in Signal:
        variables = _Variables(environ, signal, 1)
        url = variables.get("ENDPOINT") or traces_url
        if variables.protocol() == "grpc":
            scheme, _, rest = url.rpartition("://")
            plain = scheme == "http" or (not scheme and variables.get("INSECURE").lower() == "true")
            url = f"{'grpc' if plain else 'grpcs'}://{rest}"
        exact = bool(environ.get(f"{PREFIX}{signal.upper()}_ENDPOINT"))
        endpoints[signal] = _endpoint(url, signal, variables, exact)
    if any(_is_ours(endpoint, ours) for endpoint in endpoints.values()):
        # The usual case: the variable is meant for the application, which shares our environment.
        log.warning("%sENDPOINT points at this sidecar, so it is not used as a backend.", PREFIX)
        return []
    return [_backend(endpoints)]


def _backend(endpoints: Mapping[Signal, Endpoint]) -> Backend:
    return Backend(f"{endpoints[Signal.TRACES].scheme}://{endpoints[Signal.TRACES].authority}", endpoints)


def _endpoint(url: str, signal: Signal, variables: _Variables, exact: bool = False) -> Endpoint:
    parts, host, port = _split(url)
    base = parts.path.rstrip("/").removesuffix("/v1/traces")
    path = parts.path if exact else f"{base}/v1/{signal}"
    headers = _headers(variables.get("HEADERS", shared=False))
    if parts.username is not None:
        credentials = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["authorization"] = f"Basic {b64encode(credentials.encode()).decode()}"
    milliseconds = variables.get("TIMEOUT") or "30000"
    if not milliseconds.isdecimal() or int(milliseconds) < 100:
        raise InputError(f"{PREFIX}TIMEOUT must be a whole number of milliseconds, 100 or more")
    client_certificate, client_key = variables.file("CLIENT_CERTIFICATE"), variables.file("CLIENT_KEY")
    if (client_certificate is None) != (client_key is None):
        raise InputError(f"{PREFIX}CLIENT_CERTIFICATE and {PREFIX}CLIENT_KEY must be set together")
    return Endpoint(
        scheme=parts.scheme,
        host=host,
        port=port,
        path=f"{path}?{parts.query}" if parts.query else path,
        headers=headers,
        json=variables.protocol() == "http/json",
        gzip=variables.choice("COMPRESSION", "none", "gzip") == "gzip",
        timeout=int(milliseconds) / 1000,
        certificate=variables.file("CERTIFICATE"),
        client_certificate=client_certificate,
        client_key=client_key,
    )


def _split(url: str) -> tuple[SplitResult, str, int]:
    try:
        parts = urlsplit(url)
        if parts.scheme in _DEFAULT_PORTS and parts.hostname and parts.hostname.encode("idna"):
            return parts, parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]
    except ValueError:
        pass
    # The URL may hold a password, so it is not repeated.
    raise InputError("an export URL must be http://, https://, grpc:// or grpcs:// followed by HOST[:PORT]")


def _headers(text: str) -> dict[str, str]:
    headers = {}
    for position, pair in enumerate(filter(str.strip, text.split(",")), start=1):
        name, equals, value = (unquote(part).strip() for part in pair.partition("="))
        if not (equals and _HEADER_NAME.fullmatch(name.lower()) and value.isascii() and value.isprintable()):
            raise InputError(f"entry {position} of {PREFIX}HEADERS is not name=value in printable ASCII")
        headers[name.lower()] = value
    return headers


def _is_ours(endpoint: Endpoint, ours: Sequence[Address]) -> bool:
    listening = {address for host, port in ours if port == endpoint.port for address in _resolve(host)}
    if not listening:
        return False
    everywhere = any(address.is_unspecified for address in listening)
    return any(
        target in listening
        or (everywhere and _is_local(target))
        or (target.is_unspecified and any(address.is_loopback for address in listening))
        for target in _resolve(endpoint.host)
    )


def _resolve(host: str) -> set[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    try:
        addresses = [ipaddress.ip_address(info[4][0]) for info in socket.getaddrinfo(host, None)]
    except socket.gaierror:
        return set()
    return {getattr(address, "ipv4_mapped", None) or address for address in addresses}


def _is_local(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe:
            probe.bind((str(address), 0))
    except OSError:
        return False
    return True
