"""The results of calls that carried an idempotency key, so that a repeated call runs once."""

import json
from collections.abc import Callable
from typing import Any

from sqlalchemy import Table, bindparam, insert, select

from crewgate.errors import InputError
from store.sql import Sql, Tx, bound
from store.tables import metadata, moment, text

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    text("key", key=True),
    text("call"),  # a digest of its path and body
    text("result"),
    moment("at"),
)

_GET = Sql(select(idempotency_keys).where(idempotency_keys.c.key == bindparam("key")))
_ADD = Sql(insert(idempotency_keys).values(bound("key", "call", "result", "at")))


def run_once(tx: Tx, key: str, call: str, transition: Callable[[Tx], Any]) -> Any:
    """Run the transition and store its result, as JSON, in the same transaction."""
    tx.lock(f"idempotency:{key}")
    if earlier := tx.first(_GET, key=key):
        if earlier.call != call:
            raise InputError("This Idempotency-Key was used for a different call. Send a new key.")
        return json.loads(earlier.result)
    result = transition(tx)
    tx.run(_ADD, key=key, call=call, result=json.dumps(result), at=tx.now)
    return result
