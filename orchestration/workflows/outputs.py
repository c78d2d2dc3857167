"""Reads the outputs of a run's steps, and builds each step's prompt."""

import re
from collections.abc import Iterable
from functools import cache, partial
from typing import Any

from agents.config import Agent
from agents.memory.references import condense
from crewgate.errors import TaskFailed
from crewgate.phrases import Reason
from orchestration.verdicts import APPROVED, REJECTED
from orchestration.workflows import changes, corrections, references
from orchestration.workflows.definition import Step
from orchestration.workflows.references import ByAgent, ByItem, as_text
from orchestration.workflows.state import Run
from store import pull_requests, runs
from store.sql import Tx

_GATES = ("approval", "check", "merge")  # steps that pass on the work before them
_NOTHING_TO_DO = re.compile(r"[\s*_`#]*NOTHING[_ ]TO[_ ]DO(?![A-Za-z?？])[\s*_`:：,，.。–—-]*")


def why_nothing_to_do(answer: str) -> str | None:
    """The rest of an answer that starts with NOTHING_TO_DO; None for any other."""
    return answer[found.end() :] if (found := _NOTHING_TO_DO.match(answer)) else None


def verdict_request(choices: Iterable[str], agents: Iterable[str] = ()) -> str:
    text = f"Write your verdict alone on the first line: {' or '.join(choices)}. Then say why."
    if names := ", ".join(f"@{agent}" for agent in agents):
        text += f" To send back only some of the work, add its authors to that line ({names})."
    return text


class Outputs:
    """Lives for one transaction, and caches: every item of a `for_each` may need the same text."""

    def __init__(self, tx: Tx, run: Run) -> None:
        self._tx, self._run = tx, run
        self._result = cache(partial(runs.result_of, tx))
        self._items: dict[str, list[Any]] = {}
        self._shortened: dict[tuple[str, str], str] = {}

    def of_part(self, name: str, part: str) -> str:
        return self._result(self._run.steps[name].parts[part])

    def of(self, name: str) -> Any:
        return self._of_parts(name, self._run.steps[name].parts)

    def _of_parts(self, name: str, parts: Iterable[str]) -> Any:
        step = self._run.graph.steps[name]
        results = {part: self.of_part(name, part) for part in parts}
        if step.for_each is not None:
            count = max(map(int, results), default=-1) + 1
            return ByItem(results.get(str(index)) for index in range(count))
        if len(step.agent) > 1:
            return ByAgent({agent: results[agent] for agent in step.agent if agent in results})
        return next(iter(results.values()), self._run.steps[name].text)

    def excerpt(self, name: str, most: int | None, only: Iterable[str] | None = None) -> str:
        """The start of a step's output, or of `only` some parts, without reading all of a wide one."""
        parts = list(self._run.steps[name].parts if only is None else only)
        if most and self._run.graph.steps[name].for_each is not None:
            ordered, parts, size = sorted(parts, key=int), [], 0
            for part in ordered:
                if size < most:
                    parts.append(part)
                    size += len(self.of_part(name, part)) + len("[1]\n")
        return as_text(self._of_parts(name, parts))[:most]

    def lookup(self, path: list[str], item: Any = None) -> Any:
        run, (head, *rest) = self._run, path
        if head not in run.graph.steps:
            value = {
                "input": run.given.input,
                "trigger": run.given.trigger,
                "project": run.name,
                "item": item,
            }.get(head)
        elif not run.steps[head].parts and not run.steps[head].text and rest != ["verdict"]:
            return ""  # on a branch not taken, or later in a loop's first round
        elif rest[:1] in (["output"], [run.graph.steps[head].output]):
            value, rest = self.of(head), rest[1:]
            data = references.as_data(value)
            if not rest and isinstance(data, dict) and list(data) == [path[1]]:
                value = data[path[1]]  # the output was named after its only field
        elif rest == ["verdict"] and not run.graph.steps[head].reply_schema:
            return run.steps[head].verdict
        else:
            value = self.of(head)
        try:
            return references.descend(value, rest)
        except KeyError as error:
            raise TaskFailed(
                Reason(
                    f"${{{'.'.join(path)}}} finds no `{error.args[0]}`",
                    f"${{{'.'.join(path)}}} 中找不到 `{error.args[0]}`",
                )
            ) from None

    def fill(self, template: str) -> str:
        return references.fill(template, self.lookup)

    def items(self, step: Step) -> list[Any]:
        if step.id not in self._items:
            listed = references.fill_value(step.for_each, self.lookup)
            self._items[step.id] = references.as_items(listed)
        return self._items[step.id]

    def with_reviewed_steps(self, names: Iterable[str]) -> list[str]:
        """These steps and, for each review, check or approval, the steps that it judged."""
        found: dict[str, None] = {}
        waiting = list(names)
        while waiting:
            if (name := waiting.pop()) not in found and name in self._run.graph.steps:
                found[name] = None
                step = self._run.graph.steps[name]
                if step.kind in _GATES or self.choices(step):
                    waiting += self._run.steps[name].sources
        return list(found)[::-1]

    def text_of(self, names: Iterable[str]) -> str:
        """The work of these steps, for people to read."""
        steps = self._run.graph.steps
        worked = (n for n in self.with_reviewed_steps(names) if steps[n].kind not in _GATES)
        return "\n\n".join(filter(None, (as_text(self.of(name)) for name in worked)))

    def _lookup_for(self, reader: Agent, item: Any, path: list[str]) -> Any:
        value = self.lookup(path, item)
        return self._condensed(value, reader) if path[0] in self._run.graph.steps else value

    def task(self, step: Step, reader: Agent, item: Any = None) -> str:
        return references.fill(step.task, partial(self._lookup_for, reader, item))

    def prompt(self, step: Step, reader: Agent, item: Any = None) -> str:
        run, progress = self._run, self._run.steps[step.id]
        lookup = partial(self._lookup_for, reader, item)
        used = {path[0] for path in references.paths_in([step.task, step.input])}
        sections = [self.task(step, reader, item)]
        if run.is_board:
            sections.insert(0, _STAGE.format(project=run.name, stage=step.id))
        if step.input is not None:
            sections.append(as_text(references.fill_value(step.input, lookup)))
        if step.for_each is not None and "item" not in used:
            sections.append(f"[Your item]\n{as_text(item)}")
        unprompted = step.input is None and step.for_each is None
        wants_request = run.is_board or (unprompted and not used)
        if wants_request and run.given.input and "input" not in used:
            sections.append(f"[The request]\n{run.given.input}")
        if unprompted and not used & run.graph.steps.keys():
            for name in self.with_reviewed_steps(progress.sources):
                if name != step.id and as_text(self.of(name)) not in progress.note:
                    sections.append(f"[Output of {name}]\n{as_text(lookup([name]))}")
        sections.append(corrections.for_prompt(self._tx, run, step, reader.id))
        sections += [changes.for_prompt(run, step.id), progress.note, progress.again]
        if reader.repos:
            sections.append(self._pull_requests())
        if step.pull_request:
            sections.append("A change counts only once your `pull_request` call has succeeded.")
        if step.repo:
            sections.append(
                f"When you have answered, the gateway runs the check of {step.repo} on its base "
                "with this work's branches merged in."
            )
        if step.check:
            sections.append(f"When you have answered, this must pass: `{self.shown(step.check)}`")
        if step.run:
            sections.append(
                f"The gateway runs this afterwards, so do not: `{self.shown(step.run)}`"
            )
        if self.may_have_nothing_to_do(step):
            stays = (step.is_checked and not step.optional) or step.approve
            sections.append(_IF_NOTHING + (_GATES_STAY if stays else ""))
        if (choices := self.choices(step)) and not step.reply_schema:
            sections.append(verdict_request(choices, self._authors(step)))
        return "\n\n".join(filter(None, sections)) or f"Do your part of {run.title}: {step.id}."

    def _pull_requests(self) -> str:
        lines = [
            f"- {pull.repo}: {pull.branch} into {pull.base}, at {pull.commit[:7]}, by {pull.agent}, "
            f"{pull.state} {pull.url}".rstrip()
            for pull in pull_requests.of_project(self._tx, self._run.task.origin.project)
        ]
        return "\n".join(["[The branches of this work so far]", *lines]) if lines else ""

    def may_have_nothing_to_do(self, step: Step) -> bool:
        is_free_text = step.agent and not (self.choices(step) or step.reply_schema)
        return bool(is_free_text and (self._run.is_board or step.optional))

    def shown(self, command: str) -> str:
        """Other references stay as written: they may be long, or stand for the coming answer."""
        return references.shown(command, self._run.name)

    def choices(self, step: Step) -> list[str]:
        """The verdicts open to the step's agents. With `approve`, the verdict is a person's."""
        choices = [] if step.approve else list(self._run.graph.branches[step.id])
        return [APPROVED, REJECTED] if choices == [APPROVED] else choices  # it may always say no

    def _condensed(self, value: Any, reader: Agent) -> Any:
        """Replace a large result with its outline and a reference to the whole."""
        if isinstance(value, ByAgent):
            return ByAgent({agent: self._condensed(each, reader) for agent, each in value.items()})
        if isinstance(value, ByItem):
            return ByItem(self._condensed(each, reader) for each in value)
        if not isinstance(value, str):
            return value
        if (key := (reader.id, value)) not in self._shortened:
            self._shortened[key] = condense(self._tx, reader, self._run.task.origin.scope, value)
        return self._shortened[key]

    def _authors(self, step: Step) -> list[str]:
        graph = self._run.graph
        back = (graph.branches[name][verdict] for name, verdict in graph.loops if name == step.id)
        teams = (graph.steps[name].agent for name in sorted(back))
        return [agent for team in teams if len(team) > 1 for agent in team]


_IF_NOTHING = "If this needs no work from you, start your answer with NOTHING_TO_DO, and say why."
_GATES_STAY = " Its check or approval applies even then."
_STAGE = (
    "[Project {project}, stage {stage}] This stage is yours. The project's documents are in "
    "projects/{project}/. Your answer ends the stage and is passed on, so finish the work first, "
    "then say what you made and where it is."
)
