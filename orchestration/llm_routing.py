"""The task in which a model chooses who answers. The chat's later messages wait behind it.

Once the agent is chosen, the same task becomes that agent's turn.
"""

import asyncio
import re
from functools import partial

from agents.journal import Journal
from agents.models.errors import ModelsUnavailable, RateLimited
from agents.models.model_call import ModelCall
from agents.models.reasoning import visible_text
from crewgate.errors import RetryLater, TaskFailed
from crewgate.phrases import Phrase, Reason
from orchestration import parking
from orchestration.crew import Crew, Work
from orchestration.failures import give_up
from orchestration.payloads import RoutePayload
from orchestration.turn_input import with_speaker
from routing.mentions import NameIndex
from store import receipts, tasks, transcript
from store.engine import Store
from store.sql import Tx
from store.tasks import ROUTE, Task

_LATIN = re.compile(r"[\w-]+", re.ASCII)
_RECENT = 6
PATIENCE = 20.0
_FAILED = Phrase("the router's model failed ({cause})", "负责分派的模型出错（{cause}）")
_TOO_SLOW = Reason("no answer in time", "没有及时回答")
_INSTRUCTIONS = (
    "Choose the agent that should answer the new message. A follow-up stays with the agent that "
    "was answering. Reply with that agent's id and nothing else.\n\n{agents}"
)


def begin_routing(tx: Tx, crew: Crew, task: Task) -> Work | None:
    if (wait := task.attempt.held_until - tx.steady) > 0:
        return tasks.lanes.retry(tx, task, wait, "")
    route = RoutePayload.of(task)
    among = [agent for agent in route.among if agent in crew.config.by_id]
    if not among or task.agent not in crew.config.by_id:
        return tasks.reassign(tx, task, task.agent, route.then)
    if task.waits_for == "provider" and (verdict := parking.may_ask(tx, crew, task)) is not True:
        return give_up(tx, crew, task, verdict) if verdict else None
    start = transcript.start_of(task.conversation)
    rows = []
    if start is not None:
        rows = transcript.spoken(tx, task.room, after=start, before=task.message, most=_RECENT)
    recent = [with_speaker(r.author if r.role == "agent" else r.name, r.text[:500]) for r in rows]
    if last := _last_choice(tx, task):
        recent.append(f"(The last message went to {last}.)")
    text = "\n".join([*recent, "", "New message:", task.input[:4000]]).strip()
    return partial(_choose, crew, task, among, text)


def _last_choice(tx: Tx, task: Task) -> str:
    """The agent that got the previous message. Its answer may not be in the transcript yet."""
    rows = receipts.latest(tx, task.room, _RECENT) if task.message else []
    earlier = (
        row.agents for row in rows if row.agents and (row.message or 0) < (task.message or 0)
    )
    return ",".join(next(earlier, ()))


async def _choose(crew: Crew, task: Task, among: list[str], text: str, store: Store) -> None:
    config = crew.config
    listing = (f"- {a}: {config.by_id[a].description or config.label_of(a)}" for a in among)
    question = ModelCall(
        config.by_id[task.agent], _INSTRUCTIONS.format(agents="\n".join(listing)), purpose=ROUTE
    )
    journal = await Journal(store, task, []).side_request(ROUTE, text)
    try:
        async with asyncio.timeout(PATIENCE):
            answer = visible_text((await crew.models.ask(question, journal)).response)
    except RateLimited:
        raise
    except (RetryLater, TaskFailed, TimeoutError) as error:
        if isinstance(error, ModelsUnavailable) and all(
            set(each.models) <= set(error.models) for each in config.agents
        ):
            raise  # no agent could answer meanwhile, so the choice may as well wait
        cause = _TOO_SLOW if isinstance(error, TimeoutError) else error.reason
        agent, why = task.agent, _FAILED.reason(cause=cause)
    else:
        chosen = _agents_named(crew.router.names, answer) & set(among)
        if len(chosen) == 1:
            agent = chosen.pop()
            why = Reason(
                f"the model of {task.agent} chose {agent} among {', '.join(among)}",
                f"{task.agent} 的模型在 {'、'.join(among)} 中选择了 {agent}",
            )
        else:
            agent, why = (
                task.agent,
                Reason(
                    f"the router's model named no single one of {', '.join(among)}",
                    f"负责分派的模型没有从 {'、'.join(among)} 中明确选出一位",
                ),
            )
    why = Reason.join([Reason.verbatim(RoutePayload.of(task).rule), why])
    await journal.commit(_hand_over, task, agent, crew.say(why))


def _agents_named(names: NameIndex, answer: str) -> set[str]:
    """The agents that the answer names, even inside quotes, Markdown, JSON or a sentence."""
    words = "".join(c if c.isalnum() or c in "-_" else " " for c in answer).split()
    whole = names.get(" ".join(words))
    words += _LATIN.findall(answer)  # Chinese puts no spaces around it
    return {whole} if whole else set(filter(None, map(names.get, words)))


def _hand_over(tx: Tx, task: Task, agent: str, why: str) -> None:
    if task.message:
        receipts.amend(tx, task.message, agent, why)
    task.attempt.parked = None
    tasks.reassign(tx, task, agent, RoutePayload.of(task).then)
