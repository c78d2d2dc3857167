"""One agent does one task for a program, in a conversation of its own."""

from fastapi import APIRouter
from pydantic import Field, JsonValue

from agents.memory.values import as_text
from crewgate.errors import InputError
from crewgate.message import LOCAL, Address
from crewgate.phrases import Reason
from gateway.chat.routes import LONGEST_TEXT, find_agent
from gateway.web.api import Body
from gateway.web.dependencies import TheAdmin, TheAttend, TheTeam
from gateway.web.idempotency import Once
from store import tasks, transcript
from store.sql import Tx
from store.tasks import Origin

router = APIRouter(prefix="/api/v1/agents/{agent}/runs", tags=["agents"])


class AgentRunInput(Body):
    task: str
    context: JsonValue = None
    conversation: str | None = Field(None, max_length=200, description="Continues earlier runs.")
    request: str = Field(
        default_factory=tasks.new_id,
        pattern="^[0-9a-f]{12}$",
        description="Sent again with the same id, the run starts once.",
    )


@router.post("", status_code=202)
async def start_run(
    agent: str, given: AgentRunInput, who: TheAdmin, team: TheTeam, attend: TheAttend, once: Once
) -> dict[str, str]:
    """Give an agent a task outside any chat. Follow the `request` at its `progress`."""
    agent, text = find_agent(team, agent), given.task
    if not text.strip():
        raise InputError(Reason("task: say what the agent should do", "`task`：请说明要成员做什么"))
    if given.context is not None:
        text += f"\n\n[Context]\n{as_text(given.context)}"
    if len(text) > LONGEST_TEXT:
        raise InputError(
            Reason(
                f"A task and its context hold at most {LONGEST_TEXT:,} characters.",
                f"任务及其上下文最多 {LONGEST_TEXT:,} 个字符。",
            )
        )
    address = Address(LOCAL, agent, f"run:{given.conversation or given.request}")

    def start(tx: Tx) -> tuple[str, str]:
        tx.lock(address.room)
        if not tasks.of_request(tx, given.request):
            tasks.start(
                tx,
                Origin(address, address.room, who.sender, source=tasks.API),
                turns=team.config.limits.turns_per_request,
                request=given.request,
                agent=agent,
                input=text,
                conversation=transcript.conversation(tx, address.room),
            )
        return given.request, address.room

    request, room = await once.run(start)
    attend(room)
    return {"request": request}
