"""Posts an agent's reply, and starts a task for each teammate that it mentions."""

import hashlib
import re
from dataclasses import replace

from agents.turn import Reply
from crewgate.message import LOCAL
from crewgate.phrases import Language, Phrase
from orchestration.crew import Crew
from orchestration.idle_mentions import may_wake, note_for_next_turn
from orchestration.turn_input import with_speaker
from store import outbox, tasks, transcript
from store.outbox import Post
from store.slots import open_previews
from store.sql import Tx
from store.tasks import Task, TurnPayload

_REHEARSAL = Phrase(
    "*Rehearsal: this reply comes from a script, not a model. To connect one, put a key such as "
    "DEEPSEEK_API_KEY in .env and set `defaults.model` in crewgate.yaml.*",
    "*演练：这条回复来自脚本，而非模型。要接入模型，请把 DEEPSEEK_API_KEY 等密钥写入 .env，"
    "并在 crewgate.yaml 中设置 `defaults.model`。*",
)
_LABEL = Phrase("*Rehearsal*", "*演练*")


def _language_of(line: str, crew: Crew) -> Language:
    """A script may answer a Chinese message in Chinese, whatever the team's language."""
    return "zh" if re.search("[一-鿿]", line) else crew.config.language


def post_reply(tx: Tx, crew: Crew, task: Task, reply: Reply, slot: str) -> tuple[int, bool]:
    """Returns the post's id, and whether it set teammates to work."""
    config, origin = crew.config, task.origin
    may_ask = may_wake(crew, task)
    requests = [each for each in crew.router.names.mentioned_in(reply.text) if each.id in may_ask]
    name = config.label_of(task.agent)
    label = _REHEARSAL if task.parent is None and task.turn == 1 else _LABEL
    post = Post(
        origin.address,
        f"{reply.text}\n\n{label(_language_of(reply.text, crew))}"
        if reply.scripted
        else reply.text,
        task.agent,
        name,
        people=tuple((each.label, each.id) for each in crew.people.mentioned_in(reply.text)),
        agents=tuple((each.label, each.id) for each in requests),
        reply_to=origin.asked_in,
        slot=slot,
    )
    message = outbox.add(tx, post, task)
    note_for_next_turn(tx, crew, task, reply.text)
    if slot:
        open_previews.drop(tx, task.id)
    for agent in dict.fromkeys(each.id for each in requests):
        # The teammate answers in the room's conversation, so it has the room's notes and files.
        tasks.spawn(
            tx,
            task,
            origin=replace(origin, scope=task.room),
            agent=agent,
            input=with_speaker(name, reply.text),
            conversation=_conversation_of(tx, crew, task, agent),
            message=message,
            payload=TurnPayload(speaks=True, steers=TurnPayload.of(task).steers),
        )
    return message, bool(requests)


def _conversation_of(tx: Tx, crew: Crew, asker: Task, agent: str) -> str:
    """In another agent's direct chat a teammate sees only what it was asked, until `/new`."""
    address, of_room = asker.origin.address, transcript.conversation(tx, asker.room)
    host = crew.router.owners.get((address.channel, address.account))
    host = address.account if address.channel == LOCAL else host
    if address.kind != "direct" or host in (None, agent):
        return of_room
    return "task:" + hashlib.sha256(f"{of_room}|{agent}".encode()).hexdigest()[:20]
