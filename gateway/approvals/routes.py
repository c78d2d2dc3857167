"""What waits for a person, and answers that are given outside the chat."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from crewgate.message import INTERNAL, Address
from gateway.core.principals import Principal
from gateway.web.api import Body, Limit
from gateway.web.dependencies import TheAttend, TheMember, TheStore, TheTeam
from gateway.web.idempotency import Once
from gateway.web.members import open_questions, shows_question
from gateway.workflows.routes import attend_run
from orchestration import questions
from orchestration.crew import Crew
from orchestration.questions import Answerer, Question
from orchestration.workflows.state import Run
from store import runs, tasks
from store.sql import LAST_ID, Tx

router = APIRouter(prefix="/api/v1/questions", tags=["questions"])


_NOWHERE = Address(INTERNAL, "", "no chat")


class Questions(BaseModel):
    items: list[Question]
    next: int | None


class WholeQuestion(Question):
    whole: str = Field(description="`text`, with nothing left out.")


class QuestionAnswer(Body):
    choice: str | None = Field(None, description="Default: the choice that `text` starts with.")
    text: str | None = Field(None, max_length=100_000, description="The answer, or the reasons.")


@router.get("")
async def waiting(
    who: TheMember,
    store: TheStore,
    after: Annotated[int, Query(ge=0, lt=LAST_ID)] = 0,
    limit: Limit = 50,
) -> Questions:
    """Oldest first. Pass `next` as `after` for the next page."""
    found = await store.read(open_questions, who.sees, after, limit)
    items = [questions.view(each) for each in found]
    return Questions(items=items, next=found[-1].id if len(found) == limit else None)


@router.get("/{number}")
async def one(number: int, who: TheMember, store: TheStore, team: TheTeam) -> WholeQuestion:
    """One question, open or answered."""
    crew = team.crew
    found = await store.run(lambda tx: questions.find(tx, crew, number, _as(tx, crew, who, number)))
    return WholeQuestion(**dict(questions.view(found)), whole=questions.whole_text(found))


@router.post("/{number}/answer", status_code=204)
async def answer(
    number: int,
    given: QuestionAnswer,
    who: TheMember,
    store: TheStore,
    team: TheTeam,
    attend: TheAttend,
    once: Once,
) -> None:
    """The first answer wins; a later one gets 409."""
    crew, choice, text = team.crew, given.choice or "", given.text or ""

    def settle(tx: Tx) -> tuple[str, str | None]:
        answerer = _as(tx, crew, who, number)
        question = questions.find(tx, crew, number, answerer)
        questions.answer(tx, crew, question, answerer, choice.upper(), text)
        return question.room, runs.key_of(tx, question.origin.project)

    room, key = await once.run(settle)
    if key:
        attend_run(attend, await store.read(Run.read, key))
    else:  # in a chat, its turn may be queued behind others
        attend(room, sending=True)


def _as(tx: Tx, crew: Crew, who: Principal, number: int) -> Answerer:
    """An admin answers from anywhere; a member, as they would in the question's chat."""
    if who.admin:
        return Answerer(crew.say(who.signature))
    task = tasks.get(tx, number) if 0 < number < LAST_ID else None
    if not (task and task.kind == questions.QUESTION and shows_question(who.sees, task)):
        return Answerer(who.name, (_NOWHERE,))
    where = questions.address_of(task)
    return Answerer(who.name, (where,), who.accounts[where.channel], who.person)
