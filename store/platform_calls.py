"""How many metered API calls each platform has had from us, by month."""

import time

from store import kv
from store.sql import Tx


def month(tx: Tx) -> str:
    return time.strftime("%Y-%m", time.gmtime(tx.now))


def this_month(tx: Tx) -> dict[str, int]:
    """By channel, since a tenant's apps share one quota."""
    return {name: int(used) for name, used in kv.in_scope(tx, f"calls in:{month(tx)}").items()}


def add(tx: Tx, channel: str, calls: int) -> int:
    tx.lock("metered calls")
    used = this_month(tx).get(channel, 0) + calls
    kv.put(tx, f"calls in:{month(tx)}", channel, str(used))
    return used
