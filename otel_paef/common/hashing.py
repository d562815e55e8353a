"""Keyed hashes, which stand in for content in everything that we store."""

from functools import lru_cache
from hashlib import blake2b


def keyed_hash(key: bytes, text: str) -> str:
    """The keyed hash of a text, as sixteen hex digits. The key is at most 64 bytes."""
    hasher = _hasher(key).copy()
    hasher.update(text.encode("utf-8", "replace"))
    return hasher.hexdigest()


@lru_cache(maxsize=8)
def _hasher(key: bytes) -> blake2b:
    """A hasher to copy. Copying one takes half as long as making one."""
    return blake2b(key=key, digest_size=8)
