"""What several channels' settings share. Nothing here imports an SDK."""

import re
from importlib.util import find_spec
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from channels.webhooks import Secret
from crewgate.errors import CrewgateError


def _http_proxy(proxy: SecretStr) -> SecretStr:
    if not re.match(r"https?://[^/\s]", proxy.get_secret_value()):
        raise ValueError("write an HTTP proxy, such as http://127.0.0.1:7890; SOCKS does not work")
    return proxy


Proxy = Annotated[Secret, AfterValidator(_http_proxy)]  # secret, since it may hold a password


def require_extra(extra: str, module: str) -> None:
    if not find_spec(module):
        raise CrewgateError(f"this channel needs its SDK; install crewgate's `{extra}` extra")
