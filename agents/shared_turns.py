"""A turn has the rights of whoever began it, also after an admin's message has joined it.

Lending it the admin's rights would lend them to the colleague's words too. So when a call is
refused for that reason, the admin's message is given again, in a turn of its own.
"""

from dataclasses import replace

from agents.tools.tool import ToolContext, ToolError
from store import kv, tasks
from store.sql import Tx
from store.tasks import Task, TurnPayload

_GIVEN_AGAIN = kv.Marks("given again", expires=True)  # by the message's task
_AGAIN = (
    "[This message first came during someone else's turn, which lacked its sender's rights. Do "
    "what it asks itself and is still undone, and nothing that others asked.]\n"
)
_LATER = " {who}'s message gets a turn of its own, with their rights: leave what it asks for then."


def others_who_joined(tx: Tx, task: Task) -> list[Task]:
    joined = tasks.joined_to(tx, tasks.get(tx, task.id) or task)
    return [each for each in joined if each.origin.sender != task.origin.sender]


def first_shared(tx: Tx, task: Task) -> Task | None:
    """Of a task and those that handed its work down, the earliest that someone else has joined."""
    parent = tasks.get(tx, task.parent) if task.parent else None
    earlier = first_shared(tx, parent) if parent else None
    return earlier or (task if others_who_joined(tx, task) else None)


def not_in_this_turn(tx: Tx, context: ToolContext, why: str) -> ToolError:
    """The error for a call that was refused because of whose turn this is."""
    messages = [each for each in others_who_joined(tx, context.task) if each.parent is None]
    for each in messages:
        if _GIVEN_AGAIN.once(tx, str(each.id)):
            tasks.start(
                tx,
                each.origin,
                turns=context.config.limits.turns_per_request,
                request=each.request,
                agent=each.agent,
                payload=replace(TurnPayload.of(each), joins=False, steers=False),
                input=_AGAIN + each.input,
                conversation=each.conversation,
                message=each.message,
            )
    names = dict.fromkeys(each.origin.sender.name for each in messages if each.origin.sender)
    return ToolError(why + "".join(_LATER.format(who=name) for name in names))
