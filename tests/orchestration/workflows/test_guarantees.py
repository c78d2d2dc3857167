"""Whatever agents do to a board, in whatever order, its template's gates hold."""

import random
from contextlib import suppress
from dataclasses import replace

from crewgate.errors import CrewgateError
from crewgate.schema import Invalid
from gateway.app import open_gateway
from gateway.team.folder import Folder
from orchestration import questions
from orchestration.payloads import JobPayload
from orchestration.workflows import boards, engine
from orchestration.workflows.boards import Stage
from orchestration.workflows.library import find_workflow
from orchestration.workflows.state import Run, RunInput
from orchestration.workflows.triggers import TEAM_ROOM
from store import tasks
from store.tasks import Origin
from tests.support.workflows import TEAM, write_flow

STEPS = [
    {"id": "spec", "agent": "writer", "approve": "Right?"},
    {"id": "code", "agent": "artist", "check": "make", "blocked_by": "spec"},
    {"id": "docs", "agent": "writer", "blocked_by": "spec"},
    {"id": "qa", "agent": "reviewer", "blocked_by": ["code", "docs"], "next": {"REVISE": "code"}},
    {"id": "release", "approve": "Ship?"},
    {"id": "deploy", "agent": "lead"},
]
NAMES = [step["id"] for step in STEPS] + ["extra"]
GATES = ("spec", "code", "qa", "release")
GAMES, MOVES = 25, 50


class Game:
    """Agents, checks and a person move at random. One gate is `shut`: it never lets work pass."""

    def __init__(self, tx, crew, seed):
        self.tx, self.crew, self.dice = tx, crew, random.Random(seed)
        self.shut = self.dice.choice([*GATES, None])
        template, given = find_workflow(crew, "flow").workflow, RunInput(started_by="lead")
        self.key = boards.create(
            tx, crew, f"p{seed}", {}, Origin(TEAM_ROOM, ""), given, template
        ).key

    @property
    def run(self):
        return Run.held(self.tx, self.key)

    def play(self):
        for _ in range(MOVES):
            with suppress(Invalid, CrewgateError):
                self.dice.choice([self.meddle, self.meddle, *[self.finish] * 4, self.restart])()
        return self.run.steps["deploy"].round > 0

    def meddle(self):
        pick = self.dice.choice
        wish = pick(
            [
                None,
                *(Stage(status=each) for each in ("completed", "pending", "failed", "in_progress")),
                Stage(owner=pick(["lead", "writer"]), status=pick([None, "completed", "failed"])),
                Stage(blocked_by=self.dice.sample(NAMES, self.dice.randrange(3))),
                Stage(check="", approve=""),
            ]
        )
        boards.change(self.tx, self.crew, self.run, {pick(NAMES): wish}, author="lead")

    def restart(self):
        if self.dice.random() < 0.3:
            tasks.stop(self.tx, self.run.task)
        engine.retry(self.tx, self.crew, self.key)

    def finish(self):
        run = self.run
        busy = [(name, id_) for name, step in run.steps.items() for id_ in step.open.values()]
        if not (run.is_open and busy):
            return
        name, child = self.dice.choice(busy)
        task, passes = tasks.get(self.tx, child), name != self.shut
        if task.kind == questions.QUESTION:
            choice = "APPROVED" if passes else "REJECTED"
            questions.answer(self.tx, self.crew, task, questions.Answerer("Ann"), choice, "")
        elif task.kind == "check":
            replace(JobPayload.of(task), output="log").put_in(task)
            tasks.save(self.tx, task)
            tasks.end(self.tx, task, "done" if passes else "failed", "")
        else:
            refusal = self.dice.choice(["REVISE", "NOT APPROVED"])
            tasks.end(self.tx, task, "done", "APPROVED" if passes else refusal)
        engine.advance(self.tx, self.crew, run.task)


async def test_no_sequence_of_agents_changes_gets_past_a_shut_gate(site):
    write_flow(site, STEPS)
    async with open_gateway(Folder(site.configure(TEAM).path)) as gateway:

        def play(tx, seed):
            game = Game(tx, gateway.team.crew, seed)
            return game.shut, game.play()

        outcomes = [await gateway.store.run(play, seed) for seed in range(GAMES)]
    assert {shut for shut, deployed in outcomes if deployed} == {None}
