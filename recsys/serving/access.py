"""Who may call the service."""

import ipaddress
import os
from contextlib import suppress
from hmac import compare_digest

from recsys.common.errors import ConfigError

TOKEN = "RECSYS_TOKEN"
OPEN_PATHS = ("/health",)
"""Load balancers ask for these with no token."""


def refuse_open_door(host: str, behind_proxy: bool) -> None:
    """Raise if anyone on the network could read users' lists."""
    is_local = host == "localhost"
    with suppress(ValueError):
        is_local = ipaddress.ip_address(host).is_loopback
    if not (is_local or behind_proxy or os.environ.get(TOKEN, "").strip()):
        raise ConfigError(
            f"Anyone who can reach {host or 'this machine'} could read users' lists. Set {TOKEN} "
            "to a secret that clients send as a bearer token, or pass --behind-proxy if a proxy "
            "checks them."
        )


def is_authorised(token: str, path: str, header: bytes) -> bool:
    """Tell whether a request with this Authorization header may be answered."""
    scheme, _, given = header.partition(b" ")
    is_right = scheme.lower() == b"bearer" and compare_digest(given.strip(), token.encode())
    return not token or path in OPEN_PATHS or is_right
