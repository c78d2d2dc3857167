"""What waits for a person, and the operator's answers."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from crewgate.phrases import Reason
from gateway.chat.routes import OPERATOR
from gateway.web.api import Body, Limit
from gateway.web.dependencies import TheAttend, TheStore, TheTeam
from gateway.web.idempotency import Once
from gateway.workflows.routes import attend_run
from orchestration import questions
from orchestration.questions import Answerer, Question
from orchestration.workflows.state import Run
from store import runs, tasks
from store.sql import LAST_ID, Tx

router = APIRouter(prefix="/api/v1/questions", tags=["questions"])

_OPERATOR = Answerer(OPERATOR.name)
_OPERATOR_IN_CHATS = Reason(OPERATOR.name, "控制台用户")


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
    store: TheStore,
    after: Annotated[int, Query(ge=0, lt=LAST_ID)] = 0,
    limit: Limit = 50,
) -> Questions:
    """Oldest first. Pass `next` as `after` for the next page."""
    found = await store.read(tasks.waiting_for_people, after, limit)
    items = [questions.view(each) for each in found if each.kind == questions.QUESTION]
    return Questions(items=items, next=found[-1].id if len(found) == limit else None)


@router.get("/{number}")
async def one(number: int, store: TheStore, team: TheTeam) -> WholeQuestion:
    """One question, open or answered."""
    found = await store.run(questions.find, team.crew, number, _OPERATOR)
    return WholeQuestion(**dict(questions.view(found)), whole=questions.whole_text(found))


@router.post("/{number}/answer", status_code=204)
async def answer(
    number: int,
    given: QuestionAnswer,
    store: TheStore,
    team: TheTeam,
    attend: TheAttend,
    once: Once,
) -> None:
    """The first answer wins; a later one gets 409."""
    crew, choice, text = team.crew, given.choice or "", given.text or ""

    def settle(tx: Tx) -> tuple[str, str | None]:
        question = questions.find(tx, crew, number, _OPERATOR)
        who = Answerer(crew.say(_OPERATOR_IN_CHATS))
        questions.answer(tx, crew, question, who, choice.upper(), text)
        return question.room, runs.key_of(tx, question.origin.project)

    room, key = await once.run(settle)
    if key:
        attend_run(attend, await store.read(Run.read, key))
    else:  # in a chat, its turn may be queued behind others
        attend(room, sending=True)
