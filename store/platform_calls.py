"""How many metered API calls each platform has had from us, by month."""

import time

from store import kv
from store.sql import Tx

_CALLS = kv.Namespace("calls in", int)  # within a month, by channel


def month(tx: Tx) -> str:
    return time.strftime("%Y-%m", time.gmtime(tx.now))


def this_month(tx: Tx) -> dict[str, int]:
    """By channel, since a tenant's apps share one quota."""
    return _CALLS.within(month(tx)).all(tx)


def add(tx: Tx, channel: str, calls: int) -> int:
    tx.lock("metered calls")
    used = this_month(tx).get(channel, 0) + calls
    _CALLS.within(month(tx)).put(tx, channel, used)
    return used
