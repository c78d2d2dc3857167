"""Calls to the document APIs, as the bot or as one person."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from typing import Any

from channels.feishu.client import Client
from channels.feishu.links import Link
from crewgate.backoff import backoff
from crewgate.errors import DeliveryError

TRIES = 4
LONGEST_WAIT = 10.0


@dataclass(frozen=True)
class Drive:
    client: Client
    user_token: str = field(default="", repr=False)  # none: the bot's own rights

    async def call(
        self, method: str, path: str, body: Any = None, *, once: bool = False, **query: str
    ) -> dict[str, Any]:
        """Waits out rate limits. `once`: a call that may have had its effect is not repeated."""
        tries = 0
        while True:
            try:
                if self.user_token:
                    return await self.client.call_as(self.user_token, method, path, body, query)
                return await self.client.call(method, path, body, **query)
            except DeliveryError as error:
                wait, tries = error.wait or backoff(tries, LONGEST_WAIT), tries + 1
                may_repeat = error.outcome == "retry" or (error.outcome == "uncertain" and not once)
                if not may_repeat or tries == TRIES or wait > LONGEST_WAIT:
                    raise
            await asyncio.sleep(wait)

    async def items(
        self, method: str, path: str, body: Any = None, **query: str
    ) -> AsyncIterator[dict[str, Any]]:
        """Asks for each page of a list only when it is needed."""
        while True:
            page = await self.call(method, path, body, once=False, **query)
            for item in page.get("items") or ():
                yield item
            following = page.get("page_token")
            if not (page.get("has_more") and following):
                return
            query["page_token"] = following

    async def resolve(self, link: Link) -> Link:
        """A wiki page only points at a document."""
        if link.type != "wiki":
            return link
        node = (await self.call("GET", "/wiki/v2/spaces/get_node", token=link.token))["node"]
        return replace(link, type=node["obj_type"], token=node["obj_token"])

    async def meta(self, link: Link, id_type: str = "open_id") -> dict[str, Any]:
        """Empty if the caller cannot see the document."""
        docs = [{"doc_token": link.token, "doc_type": link.type}]
        body = {"request_docs": docs, "with_url": True}
        found = await self.call("POST", "/drive/v1/metas/batch_query", body, user_id_type=id_type)
        return dict((found.get("metas") or [{}])[0])
