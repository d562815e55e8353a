"""Checks the bearer token of a request."""

import hmac


def has_bearer_token(authorization: str, token: bytes) -> bool:
    """Whether this `Authorization` header gives the token. The comparison takes constant time."""
    scheme, _, given = authorization.partition(" ")
    matches = hmac.compare_digest(given.strip().encode(errors="replace"), token)
    return matches and scheme.lower() == "bearer"
