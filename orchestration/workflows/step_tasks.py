"""What all phases of a step share: starting its tasks, asking people, and waiting for them."""

from dataclasses import replace

from crewgate.phrases import Reason
from orchestration import questions
from orchestration.crew import Crew
from orchestration.payloads import JobPayload
from orchestration.workflows.definition import Step
from orchestration.workflows.outputs import Outputs
from orchestration.workflows.state import Phase, Run
from orchestration.workflows.step_cards import author_task, rerun_card, step_card
from store import tasks
from store.sql import Tx
from store.tasks import TURN, Audience, Payload, Task


class StepTasks:
    def __init__(self, tx: Tx, crew: Crew, run: Run, step: Step, outputs: Outputs) -> None:
        self.tx, self.crew, self.run, self.step, self.outputs = tx, crew, run, step, outputs
        self.progress = run.steps[step.id]

    def spawn(self, part: str, kind: str, payload: Payload, agent: str, text: str) -> Task:
        step = self.step
        payload = replace(
            payload, step=step.id, asks=self._audience(), timeout=step.timeout, retries=step.retries
        )
        stage = f"{self.run.key}:{step.id}:{part if kind == TURN else agent}"
        return tasks.spawn(
            self.tx,
            self.run.task,
            origin=replace(self.run.task.origin, stage=stage),
            turns=self.crew.config.limits.turns_per_request,
            conversation=self.conversation(part),
            kind=kind,
            payload=payload,
            agent=agent,
            input=text,
        )

    def conversation(self, part: str) -> str:
        return f"run:{self.run.key}:{self.step.id}:{part}"

    def start_job(self, kind: str, command: str, *, agent: str = "", runner: str = "") -> Task:
        """Its `check` or `run`, on its commits. By default in the sandbox of the agent before it."""
        step, progress = self.step, self.progress
        merged, branches = tuple(progress.merged.get(step.repo, ())), tuple(progress.branches)
        job = JobPayload(runner=runner, repo=step.repo, merged=merged, branches=branches)
        agent = agent or self.run.graph.sandbox_agent(step) or self.crew.config.default_agent.id
        return self.spawn(kind, kind, job, "" if runner else agent, command)

    def ask(self, phase: Phase, question: str, choices: list[str]) -> None:
        run, step, outputs = self.run, self.step, self.outputs
        card = (rerun_card if phase == "rerun" else step_card)(
            self.crew, run, step, outputs, question
        )
        author, audience = author_task(run, step, outputs), self._audience()
        asked = questions.ask(
            self.tx,
            self.crew,
            run.task,
            card.text,
            choices,
            whole=card.whole,
            audience=audience,
            author=author,
        )
        replace(Payload.of(asked), step=step.id).put_in(asked)
        tasks.save(self.tx, asked)
        self.wait(phase, asked)

    def wait(self, phase: Phase, child: Task) -> None:
        self.progress.phase, self.progress.open = phase, {phase: child.id}

    def _audience(self) -> Audience:
        approvers = self.step.approvers or self.run.graph.workflow.approvers
        given = self.run.given
        return Audience(tuple(approvers), given.deliver_to, given.is_unattended)


def why_ended(child: Task) -> Reason:
    if child.state == "stopped":
        return Reason("stopped", "已被停止")
    return Reason.verbatim(child.result or child.state)
