"""Tells this machine from others. What is meant for it never goes through a proxy."""

from ipaddress import ip_address


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False
