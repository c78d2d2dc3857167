"""`Idempotency-Key`: a write that is sent again gets its first answer, and does nothing more."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Concatenate, ParamSpec

from fastapi import Depends, Header, Request
from pydantic_core import to_jsonable_python

from gateway.core.principals import OPERATOR
from gateway.web.dependencies import part
from store import idempotency
from store.engine import Store
from store.sql import Tx

P = ParamSpec("P")

_MEANING = "Any unique text. Sent again with the same key, the call takes effect once."


@dataclass(frozen=True, slots=True)
class IdempotentCall:
    store: Store
    key: str = ""
    digest: str = ""

    async def run(
        self, transition: Callable[Concatenate[Tx, P], object], /, *args: P.args, **kwargs: P.kwargs
    ) -> Any:
        """Like `Store.run`, but gives the result as plain JSON values, as a repeat gets them."""

        def plain(tx: Tx) -> Any:
            return to_jsonable_python(transition(tx, *args, **kwargs))

        if not self.key:
            return await self.store.run(plain)
        return await self.store.run(idempotency.run_once, self.key, self.digest, plain)


async def _call(
    request: Request,
    idempotency_key: Annotated[str, Header(max_length=255, description=_MEANING)] = "",
) -> IdempotentCall:
    store = part(request, Store)
    if not idempotency_key:
        return IdempotentCall(store)
    call = b"\0".join((request.scope["path"].encode(), await request.body()))
    who = request.state.who  # nobody gets another's answer by using the same key
    key = idempotency_key if who.id == OPERATOR.id else f"{who.id}\n{idempotency_key}"
    return IdempotentCall(store, key, hashlib.sha256(call).hexdigest())


Once = Annotated[IdempotentCall, Depends(_call)]
