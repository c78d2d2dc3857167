"""What a member is shown of their chats' work, and what they may do to it."""

from typing import Any, TypeVar

from pydantic import BaseModel

from crewgate.errors import ForbiddenError
from crewgate.phrases import Reason
from gateway.core.principals import Principal
from orchestration import questions
from orchestration.crew import Crew
from orchestration.ownership import may_control, refusal
from store import tasks
from store.sql import Tx
from store.tasks import Origin, Task
from store.visibility import Visible

M = TypeVar("M", bound=BaseModel)


def withheld(shown: M, *kept: str, **given: Any) -> M:
    """With its numbers, but only the texts and lists that are named: one added later is blank."""
    blanks = {
        name: type(value)() if isinstance(value, str | list | tuple | dict) else None
        for name, value in shown
        if name not in kept and not isinstance(value, int | float)
    }
    return shown.model_copy(update=blanks | given)


def require_control(crew: Crew, who: Principal, work: Origin) -> None:
    """As in its chat: a direct chat is its person's, and elsewhere work is its asker's."""
    if who.admin:
        return
    sender = who.accounts.get(work.address.channel)
    is_theirs = sender and may_control(crew, Origin(work.address, "", sender), work)
    if not (work.address.room in who.sees and (work.address.kind == "direct" or is_theirs)):
        askers = [work] if work.address.room in who.sees else []
        raise ForbiddenError(Reason.verbatim(refusal(crew, *askers)))


def shows_question(sees: Visible, question: Task) -> bool:
    return sees.shows(questions.address_of(question).room, None, question.created_at)


def open_questions(tx: Tx, sees: Visible, after: int, most: int) -> list[Task]:
    """Oldest first, of those that were asked in these chats."""
    found: list[Task] = []
    while len(found) < most and (some := tasks.waiting_for_people(tx, after, most)):
        asked = (each for each in some if each.kind == questions.QUESTION)
        found += (each for each in asked if shows_question(sees, each))
        after = some[-1].id
    return found[:most]
