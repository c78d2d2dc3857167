"""Asks an admin about a host that a command was refused: allow it once, for good, or not at all."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from agents.sandbox import host_requests
from agents.sandbox.host_requests import HOST_REQUEST, HostPayload
from crewgate.errors import InputError
from crewgate.literal_markdown import escaped, inline_code
from crewgate.phrases import Phrase, Reason
from gateway.core.admins import ways_to_admins
from gateway.core.capability import Capability
from gateway.team.folder import Folder
from gateway.team.loading import CurrentTeam, Team
from orchestration import questions
from orchestration.crew import Crew, Kind, Work
from orchestration.payloads import QuestionPayload
from orchestration.verdicts import REJECTED
from orchestration.workflows.runners import runner_id
from store import outbox, tasks, turn_notes
from store.engine import Store
from store.outbox import Post
from store.sql import Tx
from store.tasks import TURN, Audience, Task, TurnPayload

_ONCE, _FOR_GOOD = Phrase("Allow once", "允许一次"), Phrase("Allow for good", "始终允许")
_CARD = Phrase(
    "A command of {who} was refused {host}. Once allowed, commands can fetch from it and send data "
    "to it, even if it is on your own network. Only an admin may decide.",
    "{who} 的命令访问 {host} 时被拒绝。放行后，命令可以从它下载，也可以向它发送数据，"
    "即使它位于你的内网。只有管理员可以决定。",
)
_SAVED = Phrase(
    "{host} is now in the `sandbox.network` of {who}, in crewgate.yaml.",
    "已把 {host} 写入 crewgate.yaml 中 {who} 的 `sandbox.network`。",
)
_NOT_SAVED = Phrase(
    "{host} is allowed only once, because crewgate.yaml could not be changed: {why}",
    "无法修改 crewgate.yaml，因此 {host} 只放行一次：{why}",
)
_ALLOWED = "[An admin has allowed commands to reach {host}. Try again what was refused, and go on.]"
_DECLINED = "[An admin has declined to let commands reach {host}. Do without it, or say so.]"

_editing = asyncio.Lock()


class SandboxHosts(Capability):
    def __init__(self, current: CurrentTeam) -> None:
        self._current = current

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        for agent in team.config.agents:
            if agent.sandbox.mode == "off" and not isinstance(agent.sandbox.network, bool):
                yield f"{agent.id}: `sandbox.network` limits nothing while `sandbox.mode` is off."

    def kinds(self) -> Mapping[str, Kind]:
        return {HOST_REQUEST: self._begin}

    def _begin(self, tx: Tx, crew: Crew, task: Task) -> Work | None:
        if not (asked := tasks.children(tx, task)):
            _ask(tx, self._current.team, task)
            return tasks.wait(tx, task, "children")
        if asked[0].state != "done":
            tasks.end(tx, task, "done", task.input)
            return None
        answer = QuestionPayload.of(asked[0])
        if answer.choice in answer.choices[1:-1]:
            return partial(_allow_for_good, self._current.team.folder, crew, task)
        return _settle(tx, crew, task, allowed=answer.choice != REJECTED)


def _ask(tx: Tx, team: Team, task: Task) -> None:
    crew, origin, host = team.crew, task.origin, HostPayload.of(task).host
    admins = [address for _, address in ways_to_admins(tx, team)]
    is_out_of_sight = origin.address.kind == "direct" and not origin.admin
    audience = Audience(address=admins[0]) if admins and is_out_of_sight else Audience()
    choices = [crew.say(_ONCE), crew.say(_FOR_GOOD), REJECTED]
    text = crew.say(_CARD, who=escaped(crew.config.label_of(task.agent)), host=inline_code(host))
    # With no asker, only an admin may answer.
    unowned = replace(task, origin=replace(origin, sender=None))
    questions.ask(tx, crew, unowned, text, choices, audience=audience)


async def _allow_for_good(folder: Folder, crew: Crew, task: Task, store: Store) -> None:
    from gateway.team.editing import edit_values

    host = HostPayload.of(task).host
    values = {"host": inline_code(host), "who": escaped(crew.config.label_of(task.agent))}
    try:
        async with _editing:
            await asyncio.to_thread(edit_values, folder, partial(_add_host, task.agent, host))
        notice = crew.say(_SAVED, **values)
    except (InputError, OSError) as error:
        why = error.reason if isinstance(error, InputError) else Reason.quoted(str(error))
        notice = crew.say(_NOT_SAVED, why=why, host=values["host"])

    def finish(tx: Tx) -> None:
        held = tasks.held(tx, task)
        outbox.add(tx, Post(questions.address_of(tasks.children(tx, held)[0]), notice), held)
        _settle(tx, crew, held, allowed=True)  # the work under way still has the old list

    await store.run(finish)


def _add_host(agent_id: str, host: str, config: Any) -> None:
    """To this agent or runner alone: a list that it shares by `defaults` or an anchor is copied."""
    agents = config["agents"] if isinstance(config["agents"], list) else [config["agents"]]
    entries = {str(each.get("id")): each for each in agents}
    entries |= {runner_id(name): each for name, each in (config.get("runners") or {}).items()}
    agent, defaults = entries.get(agent_id) or {}, config.get("defaults") or {}
    own = agent.get("sandbox") or {}
    default = {} if agent_id.startswith(runner_id("")) else defaults.get("sandbox") or {}
    hosts = own.get("network", default.get("network", False))
    if not agent or isinstance(hosts, bool):
        raise InputError(
            Reason(f"it no longer lists hosts for {agent_id}", f"其中已没有 {agent_id} 的主机列表")
        )
    hosts = hosts if isinstance(hosts, list) else [hosts]
    if host not in hosts:
        agent["sandbox"] = own | {"network": [*hosts, host]}


def _settle(tx: Tx, crew: Crew, task: Task, *, allowed: bool) -> None:
    """Records the answer, and tells the agent: in its turn, or in a new one if that has ended."""
    asked = HostPayload.of(task)
    host_requests.record(tx, task, asked.host, allowed=allowed)
    note = (_ALLOWED if allowed else _DECLINED).format(host=asked.host)
    tasks.end(tx, task, "done", f"{task.input}\n{note}")
    refused = tasks.get(tx, asked.refused_task)
    if task.parent or not refused or refused.kind != TURN or turn_notes.add(tx, refused, note):
        return
    if allowed and refused.state == "done" and TurnPayload.of(refused).speaks:
        tasks.start(
            tx,
            refused.origin,
            turns=crew.config.limits.turns_per_request,
            agent=refused.agent,
            conversation=refused.conversation,
            input=note,
            payload=TurnPayload(speaks=True),
        )
