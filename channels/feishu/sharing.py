"""What the bot can prove about who may read a document. Feishu has no call that just says."""

from collections.abc import Awaitable, Sequence
from typing import Any

from channels.feishu.drive import Drive
from channels.feishu.links import Link
from crewgate.errors import DeliveryError


class Sharing:
    """Each fact is asked for once, and only if needed. One that is refused proves nothing."""

    def __init__(self, bot: Drive, link: Link) -> None:
        self._bot, self._link = bot, link
        self._known: dict[str, dict[str, Any]] = {}

    async def is_open_to_chat(self, chat: str) -> bool:
        """Whether everyone in a group may read it. `chat` is empty if it is not on Feishu."""
        if not (chat and await self._is_all_or_nothing()):
            return False
        if not (await self._is_open_to_organisation() or await self._lists([chat])):
            return False
        # A document can be closed to outsiders even in a group that it is shared with.
        return (await self._get(f"/im/v1/chats/{chat}")).get("external") is False

    async def is_open_to(self, ids: Sequence[str], chat: str) -> bool:
        """Whether the person with these ids, who asks in that group, may read all of it."""
        if await self.is_open_to_chat(chat):
            return True
        return await self._is_all_or_nothing() and await self._proves(ids)

    async def chat_name(self, chat: str) -> str:
        return str((await self._get(f"/im/v1/chats/{chat}")).get("name") or "")

    async def _is_all_or_nothing(self) -> bool:
        if not (target := await self._target()):
            return False
        if target.type != "bitable":
            return True
        # Advanced permissions may hide from a collaborator what the bot sees.
        base = await self._get(f"/bitable/v1/apps/{target.token}")
        return base.get("app", {}).get("is_advanced") is False

    async def _proves(self, ids: Sequence[str]) -> bool:
        if await self._lists(ids):
            return True
        is_open = await self._is_open_to_organisation()
        id_type = "union_id" if ids[0].startswith("on_") else "open_id"
        # An app's contacts hold only people of its own organisation.
        user = (await self._get(f"/contact/v3/users/{ids[0]}", user_id_type=id_type)).get("user")
        if user and (is_open or await self._lists([user.get("open_id", "")])):
            return True
        target = await self._target()
        meta = await _unless_refused(self._bot.meta(target, id_type)) if target else {}
        return meta.get("owner_id") in ids

    async def _is_open_to_organisation(self) -> bool:
        """A link for the internet proves no more: it may ask outsiders for a password."""
        path = f"/drive/v2/permissions/{self._link.token}/public"
        settings = (await self._get(path, type=self._link.type)).get("permission_public", {})
        reach = str(settings.get("link_share_entity", "")).partition("_")[0]
        is_in_force = settings.get("external_access_entity") == "open"
        return reach == "tenant" or (reach == "anyone" and is_in_force)

    async def _lists(self, ids: Sequence[str]) -> bool:
        path = f"/drive/v1/permissions/{self._link.token}/members"
        members = (await self._get(path, type=self._link.type)).get("items") or ()
        return any(each.get("member_id") in filter(None, ids) for each in members)

    async def _target(self) -> Link | None:
        if self._link.type != "wiki":
            return self._link
        node = (await self._get("/wiki/v2/spaces/get_node", token=self._link.token)).get("node")
        if not node or node.get("node_type") == "shortcut":  # its rights are not its target's
            return None
        return Link(node["obj_type"], node["obj_token"])

    async def _get(self, path: str, **query: str) -> dict[str, Any]:
        if path not in self._known:
            call = self._bot.call("GET", path, once=False, **query)
            self._known[path] = await _unless_refused(call)
        return self._known[path]


async def _unless_refused(call: Awaitable[dict[str, Any]]) -> dict[str, Any]:
    try:
        return await call
    except DeliveryError as error:
        if error.outcome in ("retry", "uncertain"):
            raise
        return {}
