"""Decides which notes a task may use, and whose personal notes those are."""

from agents.config import Agent
from agents.memory.notes import NoteScope, person_space, spaces_of
from agents.tools.toolbox import is_denied
from crewgate.message import LOCAL, LOCAL_CHAT, Address
from orchestration.config import CrewConfig
from store.tasks import Origin, Task, TurnPayload


def knows_its_people(address: Address) -> bool:
    """Programs speak for many people under one token, in chats that they name, as /v1 does."""
    return address.on_platform or (address.channel, address.chat) == (LOCAL, LOCAL_CHAT)


def personal_spaces(config: CrewConfig, origin: Origin) -> tuple[str, ...]:
    """A space for each of the sender's ids; new notes go to the first.

    They are kept by id and not by name, so a change to `people` neither loses nor hands on a note.
    """
    channel, sender = origin.address.channel, origin.sender
    if not sender or not knows_its_people(origin.address):
        return ()
    person = config.person(channel, sender)
    listed = [(where, each) for where, ids in person.ids.items() for each in ids] if person else []
    own = sorted(((channel, each) for each in sender.ids), key=lambda each: each not in listed)
    return tuple(dict.fromkeys(person_space(*each) for each in (*own, *listed)))


def note_scope(config: CrewConfig, agent: Agent, task: Task) -> NoteScope:
    """Only a turn that answers a person in their own chat has personal notes.

    Delegated work, sessions, workflows and stages have none: their results travel on.
    """
    origin = task.origin
    in_chat = TurnPayload.of(task).speaks and origin.scope == task.room and not origin.project
    personal = personal_spaces(config, origin) if in_chat else ()
    reads = origin.address.kind == "direct" and not is_denied(agent, "memory_search")
    return NoteScope(
        spaces_of(agent, origin.scope),
        personal=personal if reads else (),
        saves_personal_to=personal[0] if personal else "",
        offers_personal=in_chat and knows_its_people(origin.address),
    )
