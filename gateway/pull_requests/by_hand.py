"""With no forge, only the base shows a merge. This looks there while a step asks a person for one."""

import asyncio
from contextlib import suppress

from agents.tools.tool import ToolError
from gateway.core.changes import Changes
from gateway.team.loading import CurrentTeam
from orchestration import questions
from orchestration.crew import Crew
from orchestration.payloads import JobPayload
from orchestration.verdicts import APPROVED
from orchestration.workflows.job_sandbox import Conflicting, find_merge
from orchestration.workflows.pull_request_phases import ASKED_TO_MERGE
from store import tasks
from store.engine import Store, StoreUnavailable
from store.pull_requests import MERGE_ASKED
from store.signals import TEAM_RELOADED
from store.sql import Tx

_GATEWAY = questions.Answerer("crewgate")


async def watch_bases(store: Store, current: CurrentTeam, changes: Changes) -> None:
    with changes.watch(MERGE_ASKED, also=[(TEAM_RELOADED, None)]) as changed:
        while True:
            crew = current.team.crew
            repos, asked = crew.config.repos, await store.run_retrying(_still_asked)
            await asyncio.gather(*(_look(store, crew, *each) for each in asked.items()))
            pauses = [repos[job.repo].poll_every for job in asked.values() if job.repo in repos]
            await (changed.take_within(min(pauses)) if pauses else changed.take())


def _still_asked(tx: Tx) -> dict[int, JobPayload]:
    asked = {}
    for number, job in ASKED_TO_MERGE.all(tx).items():
        if (question := tasks.get(tx, int(number))) and questions.is_open(question):
            asked[question.id] = job
        else:
            ASKED_TO_MERGE.drop(tx, number)
    return asked


async def _look(store: Store, crew: Crew, question: int, job: JobPayload) -> None:
    """Trouble is left for the step's own look, which follows a person's answer and reports it."""
    with suppress(ToolError, Conflicting, StoreUnavailable):
        _, lacking = await find_merge(crew, job)
        if not lacking:
            await store.run(_answer, crew, question)


def _answer(tx: Tx, crew: Crew, number: int) -> None:
    if questions.is_open(question := questions.find(tx, crew, number, _GATEWAY)):
        questions.answer(tx, crew, question, _GATEWAY, APPROVED, "")
