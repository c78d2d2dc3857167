"""Makes a document for a request, once, however often the call is cut off or repeated."""

import asyncio
import hashlib
from dataclasses import dataclass, replace

from agents.tools.tool import ToolContext, ToolError
from channels.feishu import writing
from channels.feishu.links import Link, parse_link
from crewgate.errors import DeliveryError, InputError
from gateway.feishu_docs.asker import Asker
from gateway.feishu_docs.reading import explained
from gateway.feishu_docs.records import CHANNEL, DECISIONS
from store import kv, tasks
from store.sql import Tx
from store.tasks import Payload

SETTLE_SECONDS = 3.0  # for a call whose answer was lost to take effect
_TRIES = 3
_LONGEST_LAG = 3600  # a draft that Feishu's list lacks after this long was never made
_LONGEST_TITLE, _LONGEST_TEXT = 255, 1_000_000


@dataclass(frozen=True)
class _Draft:
    name: str  # its title until it is whole, by which it is found if its id was lost
    document: str = ""
    result: str = ""


_DRAFTS = kv.Namespace("feishu drafts", _Draft, expires=True)
# Within an account, by name: when a draft was given up that may exist, but was not listed yet.
_STRAYS = kv.Namespace("feishu stray drafts", float, expires=True)


class Writing:
    def __init__(self, context: ToolContext, asker: Asker, title: str, markdown: str) -> None:
        self._store, self._task, self._asker, self._bot = (
            context.store,
            context.task,
            asker,
            asker.bot,
        )
        self._strays = _STRAYS.within(asker.account)
        self._title, self._markdown = " ".join(title.split()), markdown
        first_attempt = (*Payload.of(context.task).earlier_attempts, context.task.id)[0]
        self.key = hashlib.sha256(
            ascii((first_attempt, self._title, markdown)).encode()
        ).hexdigest()

    async def run(self) -> str:
        if not (0 < len(self._title) <= _LONGEST_TITLE and self._markdown.strip()):
            raise ToolError(f"give `markdown`, and a `title` of up to {_LONGEST_TITLE} characters.")
        if len(self._markdown) > _LONGEST_TEXT:
            raise ToolError(f"one document takes at most {_LONGEST_TEXT} characters.")
        if not self._members():
            raise ToolError("nobody here is known on Feishu, so nobody could open it. Send a file.")
        tries = 0
        while True:
            try:
                return await self._take_up()
            except InputError as error:
                raise ToolError(str(error)) from None
            except DeliveryError as error:
                if error.outcome != "uncertain" or (tries := tries + 1) == _TRIES:
                    again = "The same call again goes on with it, and makes no second document."
                    raise ToolError(f"it is not finished: {explained(error)} {again}") from None

    def _members(self) -> list[tuple[str, str, str]]:
        """Each one's id, right, and name for the model."""
        asker, address = self._asker, self._task.origin.address
        members = [(each, "edit", "the person who asked") for each in asker.ids[:1]]
        if address.channel == CHANNEL and not (address.kind == "direct" and members):
            members.append((address.chat_ids[0], "view", "this chat"))
        return members

    async def _take_up(self) -> str:
        bot, draft = self._bot, await self._store.read(_DRAFTS.get, self.key)
        if draft and draft.result:
            return draft.result
        trees, resumed = await writing.convert(bot, self._markdown), draft is not None
        if draft:
            await asyncio.sleep(SETTLE_SECONDS)
            draft = replace(draft, document=draft.document or await writing.find(bot, draft.name))
        if not (draft and draft.document):
            strays = {} if draft else await self._store.read(self._strays.all)
            listed = {name: await writing.find(bot, name) for name in strays}
            draft = await self._store.run_retrying(self._begin, draft, listed)
        document = draft.document or await writing.create(bot, draft.name)
        await self._save(draft := replace(draft, document=document))
        await writing.close_link(bot, document)
        await writing.fill(bot, document, trees, resumed=resumed)
        await writing.rename(bot, document, self._title)
        lines, is_shared = [url := await writing.url_of(bot, document)], True
        for member, right, who in self._members():
            try:
                await writing.share(bot, document, member, right)
                lines.append(f"Shared with {who}, to {right}.")
            except DeliveryError as error:
                if error.outcome != "rejected":
                    raise
                lines.append(f"NOT shared with {who}: {explained(error)}")
                is_shared = False
        result = "\n".join(lines)
        await self._save(replace(draft, result=result if is_shared else ""), parse_link(url))
        return result

    def _begin(self, tx: Tx, lost: _Draft | None, listed: dict[str, str]) -> _Draft:
        """Feishu has no key against making two, so an empty one that turns up is the next to be used."""
        tasks.lanes.hold(tx, self._task)
        if lost:
            self._strays.put(tx, lost.name, tx.steady)
        draft = _Draft(f"crewgate draft {tasks.new_id()}")
        for name, document in listed.items():
            if document and not draft.document and self._strays.drop(tx, name):
                draft = _Draft(name, document)
            elif not document and tx.steady - (self._strays.get(tx, name) or 0) > _LONGEST_LAG:
                self._strays.drop(tx, name)
        _DRAFTS.put(tx, self.key, draft)
        return draft

    async def _save(self, draft: _Draft, made: Link | None = None) -> None:
        def save(tx: Tx) -> None:
            tasks.lanes.hold(tx, self._task)  # a node that has lost the task goes no further
            _DRAFTS.put(tx, self.key, draft)
            if made:  # its text came from this request, so teammates need not ask to read it
                DECISIONS.put(tx, self._asker.decision_on(made), True)

        await self._store.run_retrying(save)
