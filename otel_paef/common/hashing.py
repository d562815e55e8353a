"""Keyed hashes, which stand in for content in everything that we store."""

from hashlib import blake2b


def keyed_hash(key: bytes, text: str) -> str:
    """Sixteen hex digits. The key is at most 64 bytes."""
    return blake2b(text.encode(errors="replace"), key=key, digest_size=8).hexdigest()
