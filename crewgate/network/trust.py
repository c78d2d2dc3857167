"""Which certificate authorities a TLS connection trusts."""

import os
import ssl
from functools import lru_cache

import httpx2


def trusted_authorities() -> ssl.SSLContext:
    """Shared by every client, since reading the certificates holds up the loop for tens of ms."""
    return _read(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@lru_cache(maxsize=2)
def _read(*_named_by_variables: str | None) -> ssl.SSLContext:
    return httpx2.create_ssl_context()
