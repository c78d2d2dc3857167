"""What several channels' settings share. Nothing here imports an SDK."""

import re
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from channels.webhooks import Secret


def _http_proxy(proxy: SecretStr) -> SecretStr:
    if not re.match(r"https?://[^/\s]", proxy.get_secret_value()):
        raise ValueError("write an HTTP proxy, such as http://127.0.0.1:7890; SOCKS does not work")
    return proxy


Proxy = Annotated[Secret, AfterValidator(_http_proxy)]  # secret, since it may hold a password
