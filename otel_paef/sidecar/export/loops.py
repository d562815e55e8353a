"""Tells whether an address leads back to the sidecar itself."""

import ipaddress
import socket
from collections.abc import Sequence

Address = tuple[str, int]


def is_ours(destination: Address, ours: Sequence[Address]) -> bool:
    """Whether an address is among `ours`, on which the sidecar listens."""
    listening = {address for host, port in ours if port == destination[1] for address in _resolve(host)}
    if not listening:
        return False
    everywhere = any(address.is_unspecified for address in listening)
    return any(
        target in listening
        or (everywhere and _is_local(target))
        or (target.is_unspecified and any(address.is_loopback for address in listening))
        for target in _resolve(destination[0])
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
