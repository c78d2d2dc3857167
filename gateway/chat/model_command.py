"""/model. A switch is a task, since the model must first answer a question."""

import asyncio
from functools import partial

from crewgate.errors import RetryLater, TaskFailed
from crewgate.phrases import Phrase, Reason
from gateway.core.chat_commands import Command
from gateway.core.intake.arrivals import Arrival
from gateway.core.intake.reach import addressable
from orchestration.chat_models import CHAT_MODELS, fault_of_model, with_model
from orchestration.crew import Crew, Work
from routing.words import fold
from store import outages, outbox, tasks
from store.engine import Store
from store.outbox import Post
from store.sql import Tx
from store.tasks import Task

SWITCH_MODEL = "model"  # the kind of task; its input is the model, or empty for the agents' own
TRIAL_SECONDS = 30.0

_BACK = ("auto", "default", "reset", "off", "自动", "默认")
_HOW = Phrase(
    "An admin can switch this chat with `/model provider/model`.",
    "管理员可以发送 `/model provider/model` 为本会话更换模型。",
)
_IN_USE = Phrase(
    "Every agent in this chat uses `{model}`. `/model default` undoes this.",
    "本会话的所有成员都使用 `{model}`。发送 `/model default` 可恢复。",
)
_OUT_OF_USE = Phrase(
    "`{model}` was chosen for this chat, but is not used: {why}.",
    "本会话选择了 `{model}`，但目前没有使用：{why}。",
)
_OWN = Phrase("Each agent in this chat uses its own model.", "本会话的成员都使用各自的模型。")
_ONLY_ADMINS = Phrase("Only an admin may switch the model.", "只有管理员可以更换模型。")
_REFUSED = Phrase(
    "The model stays as it was. `{model}` cannot be used: {why}",
    "模型没有更换。无法使用 `{model}`：{why}",
)
_TOO_SLOW = Reason("it did not answer in time", "模型没有及时回答")


def _model(tx: Tx, arrival: Arrival, name: str) -> str:
    crew, name = arrival.team.crew, " ".join(name.replace("`", "").split()).rstrip(".!。！")[:200]
    if not name:
        return _show(tx, arrival)
    if not arrival.access.admin:
        return crew.say(_ONLY_ADMINS)
    model = "" if fold(name) in _BACK else _full_name(crew, name)
    if model and (why := fault_of_model(crew, model)):
        return crew.say(_REFUSED, model=model, why=why)
    tasks.start(
        tx,
        arrival.origin,
        turns=1,
        request=arrival.request,
        kind=SWITCH_MODEL,
        agent=next(iter(addressable(arrival)), crew.config.default_agent.id),
        lane=f"/{SWITCH_MODEL}|{arrival.address.room}",  # switches take effect in their order
        input=model,
    )
    return ""


def _full_name(crew: Crew, name: str) -> str:
    """A model that the team has needs no provider before its name."""
    known = {model for agent in crew.config.agents for model in agent.models}
    found = [model for model in known if fold(name) in (fold(model), fold(model.partition("/")[2]))]
    return found[0] if len(found) == 1 else name


def _show(tx: Tx, arrival: Arrival) -> str:
    crew, closing = arrival.team.crew, arrival.team.crew.say(_HOW)
    if chosen := CHAT_MODELS.get(tx, arrival.address.room):
        if not (why := fault_of_model(crew, chosen)):
            return crew.say(_IN_USE, model=chosen)
        closing = crew.say(_OUT_OF_USE, model=chosen, why=why)
    agents = (crew.config.by_id[each] for each in addressable(arrival))
    return "\n".join([*(f"- **{a.label}** `{a.model}`" for a in agents), "", closing]).strip()


def begin_switch(tx: Tx, crew: Crew, task: Task) -> Work | None:
    return partial(_try_model, crew, task) if task.input else _finish(tx, crew, task, None)


async def _try_model(crew: Crew, task: Task, store: Store) -> None:
    """One short question, under the caps like any other call."""
    from agents.journal import Journal
    from agents.models.model_call import ModelCall

    agent = crew.config.by_id.get(task.agent, crew.config.default_agent)
    agent = with_model(agent, task.input).model_copy(update={"fallbacks": ()})
    question = ModelCall(agent, "Answer in one word.", purpose=SWITCH_MODEL)
    journal = await Journal(store, task, []).side_request(SWITCH_MODEL, "Hello")
    try:
        if not (fault := fault_of_model(crew, task.input)):
            async with asyncio.timeout(TRIAL_SECONDS):
                await crew.models.ask(question, journal)
    except (RetryLater, TaskFailed) as error:
        fault = error.reason
    except TimeoutError:
        fault = _TOO_SLOW
    await journal.commit(_finish, crew, task, fault)


def _finish(tx: Tx, crew: Crew, task: Task, fault: Reason | None) -> None:
    if fault:
        text = crew.say(_REFUSED, model=task.input, why=fault)
    elif task.input:
        CHAT_MODELS.put(tx, task.room, task.input)
        text = crew.say(_IN_USE, model=task.input)
    else:
        CHAT_MODELS.drop(tx, task.room)
        text = crew.say(_OWN)
    if not fault:
        outages.wake(tx)  # work that waits for the old model's provider can go on
    notice = outbox.add(tx, Post(task.origin.address, text, reply_to=task.origin.asked_in), task)
    tasks.end(tx, task, "done", text, notice)


MODEL = Command(
    "model", Phrase("Show or switch this chat's model", "查看或更换本会话的模型"), _model
)
