"""What several channels' settings share. Nothing here imports an SDK."""

from typing import Annotated

from pydantic import AfterValidator, SecretStr

from channels.webhooks import Secret
from crewgate.network import proxies


def _well_formed(proxy: SecretStr) -> SecretStr:
    proxies.Proxy.parse(proxy.get_secret_value())
    return proxy


ProxyUrl = Annotated[Secret, AfterValidator(_well_formed)]  # secret, since it may hold a password
