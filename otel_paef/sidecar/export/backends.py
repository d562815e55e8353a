"""Where spans go: `--export` URLs, the backends named in the settings, or else the ENDPOINT variables.

Headers hold keys, so each set goes only to the host that it was given for. A set-up that leaves
this in doubt is refused.
"""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from zlib import crc32

from otel_paef.common.errors import InputError
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.export.endpoints import (
    PREFIX,
    Endpoint,
    Variables,
    expand_variables,
    is_header,
    make_endpoint,
    split_url,
)
from otel_paef.sidecar.export.loops import Address, is_ours
from otel_paef.sidecar.settings import BackendSettings, ServeSettings

log = logging.getLogger(__name__)

NAME_THEM = "Or describe each backend, with its own headers, under serve.backends in the settings file."


@dataclass(frozen=True, slots=True)
class Backend:
    """One destination for spans, with its endpoint for each signal."""

    name: str
    """Free of credentials. It labels metrics and logs, and keys the backend's queue."""
    digest: str
    """Of its URL. By this its queue is found again under a new name."""
    endpoints: Mapping[Signal, Endpoint]
    """Traces always have one."""
    placed_headers: Mapping[Signal, Mapping[str, str]] = field(default_factory=dict, repr=False)
    """The headers that only its place among the `--export` URLs ties to it."""
    settings: BackendSettings | None = None
    """Its description, if it is named in the settings."""


def find_backends(
    settings: ServeSettings, environ: Mapping[str, str], ours: Sequence[Address]
) -> list[Backend]:
    """The backends that the settings and the variables name.

    `ours` are the addresses that the sidecar listens on.
    """
    finder = _Finder(environ, ours)
    if settings.token:
        finder.leave_out_token(settings.token.strip())
    urls = list(dict.fromkeys(map(_tidy, settings.export)))
    backends = finder.from_urls(urls) if urls or settings.backends else finder.from_variables()
    for name, described in settings.backends.items():
        backends.append(backend := finder.from_settings(name, described))
        if backend.digest in map(_digest, urls):
            raise InputError(f"backend {name} is also given by --export or serve.export: remove it there")
    for backend in backends:
        if is_ours(backend.endpoints[Signal.TRACES].address, ours):
            raise InputError(
                f"{'backend' if backend.settings else '--export'} {backend.name} points at this sidecar. "
                "Name the backend's own address; if that is the same port, move the sidecar with --grpc "
                "and --http."
            )
    uses = Counter(backend.name for backend in backends)
    return [replace(b, name=f"{b.name}#{b.digest}") if uses[b.name] > 1 else b for b in backends]


class _Finder:
    def __init__(self, environ: Mapping[str, str], ours: Sequence[Address]) -> None:
        self._environ = dict(environ)
        self._ours = ours
        self._warned: set[str] = set()

    def leave_out_token(self, token: str) -> None:
        """Sets aside the headers that hold the sidecar's own token.

        Headers with which an application signs in to this sidecar are for no backend.
        """
        for variables in map(self._variables, Signal):
            points_here = variables.endpoint_url() and not self._elsewhere(variables)
            if points_here and token in variables.headers().get("authorization", "").split():
                del self._environ[variables.name("HEADERS")]

    def from_urls(self, urls: Sequence[str]) -> list[Backend]:
        if len(urls) > 1 and self._variables(Signal.TRACES).headers():
            log.info(
                "%sHEADERS goes to the first backend only. The second reads %sHEADERS_2.", PREFIX, PREFIX
            )
        addresses = [split_url(url)[1] for url in urls]
        return [self._from_url(url, position, addresses) for position, url in enumerate(urls, start=1)]

    def from_variables(self) -> list[Backend]:
        traces = self._variables(Signal.TRACES)
        if not (traces_url := self._elsewhere(traces)):
            return []
        parts = split_url(traces_url)[0]
        # The other signals' paths can be told only from the standard one.
        has_siblings = parts.scheme.startswith("grpc") or parts.path.rstrip("/").endswith("/v1/traces")
        endpoints = {}
        sharing = set()
        for signal in Signal:
            variables = self._variables(signal)
            url = self._elsewhere(variables)
            if url or has_siblings or not traces.has_own("ENDPOINT"):
                exact = bool(url) and variables.has_own("ENDPOINT")
                endpoints[signal] = make_endpoint(url or traces_url, variables, variables.headers(), exact)
                if variables.headers() and not variables.has_own("HEADERS"):
                    sharing.add(endpoints[signal].authority)
        if len(sharing) > 1:
            raise InputError(
                f"{PREFIX}HEADERS would go to both {' and '.join(sorted(sharing))}. Give each signal its "
                f"own, as in {PREFIX}TRACES_HEADERS and {PREFIX}LOGS_HEADERS."
            )
        return [Backend(_name(endpoints), _digest(_tidy(traces_url)), endpoints)]

    def from_settings(self, name: str, described: BackendSettings) -> Backend:
        def expand(text: str) -> str:
            return expand_variables(text, self._environ, f"backend {name}")

        url = _tidy(expand(described.url))
        headers = {header.lower(): expand(value) for header, value in described.headers.items()}
        for position, (header, value) in enumerate(headers.items(), start=1):
            if not is_header(header, value):
                raise InputError(
                    f"header {position} of backend {name} is not `name: value` in printable ASCII"
                )
        options = {
            f"{PREFIX}PROTOCOL": f"http/{described.encoding}",
            f"{PREFIX}COMPRESSION": described.compression,
            f"{PREFIX}TIMEOUT": str(1000 * described.timeout),
            f"{PREFIX}CERTIFICATE": str(described.certificate or ""),
            f"{PREFIX}CLIENT_CERTIFICATE": str(described.client_certificate or ""),
            f"{PREFIX}CLIENT_KEY": str(described.client_key or ""),
        }
        try:
            endpoints = {s: make_endpoint(url, Variables(options, s, 1, set()), headers) for s in Signal}
        except InputError as error:
            raise InputError(f"backend {name}: {error}") from None
        return Backend(name, _digest(url), endpoints, settings=described)

    def _from_url(self, url: str, position: int, addresses: Sequence[Address]) -> Backend:
        here = addresses[position - 1]
        endpoints, placed = {}, {}
        for signal in Signal:
            variables, unnumbered = self._variables(signal, position), self._variables(signal)
            stated_url = self._elsewhere(unnumbered)
            stated = _address_of(stated_url)
            if position > 1:
                placed[signal] = variables.headers()
                is_owner = stated == here != addresses[0]
                headers = placed[signal] or (unnumbered.headers() if is_owner else {})
                endpoints[signal] = make_endpoint(url, variables, headers)
                continue
            headers = variables.headers()
            if stated_url and stated != here:
                _refuse_unless_paired(variables)
            if _has_own_endpoint(variables) and stated not in (None, *addresses[1:]):
                endpoints[signal] = make_endpoint(stated_url, variables, headers, exact=True)
                continue
            if stated_url and stated != here:  # The signal's own headers are that host's.
                headers = self._general_headers(here)
            placed[signal] = {} if stated == here else headers
            endpoints[signal] = make_endpoint(url, variables, headers)
        return Backend(_name(endpoints), _digest(url), endpoints, placed)

    def _general_headers(self, first_export: Address) -> dict[str, str]:
        """The headers that are for no one signal, unless ENDPOINT gives them to another host."""
        general = {k: v for k, v in self._environ.items() if k in (f"{PREFIX}HEADERS", f"{PREFIX}ENDPOINT")}
        variables = Variables(general, Signal.TRACES, 1, self._warned)
        url = self._elsewhere(variables)
        return variables.headers() if not url or _address_of(url) == first_export else {}

    def _variables(self, signal: Signal, position: int = 1) -> Variables:
        return Variables(self._environ, signal, position, self._warned)

    def _elsewhere(self, variables: Variables) -> str:
        """The URL in the ENDPOINT variable, or "" if there is none or it is the sidecar's own."""
        url = variables.endpoint_url()
        if (address := _address_of(url)) and is_ours(address, self._ours):
            # The usual case: the variable is meant for the application, which shares our environment.
            variables.pass_over("ENDPOINT", "points at this sidecar, so it is not used as a backend")
            return ""
        return url


def _has_own_endpoint(variables: Variables) -> bool:
    """Whether a variable sends the signal elsewhere than `--export` says. For traces the flag wins."""
    return variables.signal is not Signal.TRACES and variables.has_own("ENDPOINT")


def _refuse_unless_paired(variables: Variables) -> None:
    """Refuses headers whose host is in doubt.

    With ENDPOINT and `--export` at two hosts, only a signal's own two variables are surely a pair.
    """
    if variables.headers() and not (variables.has_own("ENDPOINT") and variables.has_own("HEADERS")):
        raise InputError(
            f"{variables.name('HEADERS')} may be meant for the first --export or for "
            f"{variables.name('ENDPOINT')}, which names another host. Unset one of the two variables, "
            f"or give the signal both an ENDPOINT and HEADERS of its own. {NAME_THEM}"
        )


def _address_of(url: str) -> Address | None:
    with suppress(InputError):
        return split_url(url)[1]
    return None


def _tidy(url: str) -> str:
    return url.strip().rstrip("/")


def _digest(url: str) -> str:
    return f"{crc32(url.encode(errors='replace')):08x}"


def _name(endpoints: Mapping[Signal, Endpoint]) -> str:
    return f"{endpoints[Signal.TRACES].scheme}://{endpoints[Signal.TRACES].authority}"
