"""The team's workflow files, read and checked."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from crewgate.errors import CrewgateError, InputError, NotFoundError
from crewgate.files import YamlFile
from crewgate.phrases import Phrase, Reason
from crewgate.schema import Destination, Invalid, nearest, under_key
from orchestration.crew import Crew
from orchestration.verdicts import APPROVED
from orchestration.workflows.definition import Step, Trigger, Workflow
from orchestration.workflows.graph import NEGATIVE, Graph, reach
from orchestration.workflows.references import look_alikes, paths_in, paths_in_code

_RUN_AS_CODE = Reason(
    "the value of a reference would be run as code here. Pass it as an argument instead, as in "
    """sh -c 'test -s "$1"' sh ${input}""",
    "引用的值在这里会被当作代码执行。请改为作为参数传入，例如 sh -c 'test -s \"$1\"' sh ${input}",
)
_OUT = Phrase(
    "The workflow `{name}` is out until its file is mended:",
    "工作流 `{name}` 的文件有误，修正前暂停使用：",
)


@dataclass(frozen=True)
class Library:
    """Workflows by file name. A fault in one file disables only that workflow."""

    graphs: dict[str, Graph]
    faults: dict[str, str]
    triggers: dict[str, Trigger]  # of the faulty files in which that much can be read


def workflow_files(folder: Path) -> list[Path]:
    paths = sorted((folder / "workflows").glob("[!.]*"))
    return [path for path in paths if path.suffix.lower() in (".yaml", ".yml")]


def read_library(crew: Crew) -> Library:
    """Use it as `crew.part(read_library)`."""
    found = Library({}, {}, {})
    for path in workflow_files(crew.folder):
        try:
            if found.graphs.pop(path.stem, None) or path.stem in found.faults:
                raise InputError(
                    Reason(
                        f"{path}: another workflow file has this name; rename one",
                        f"{path}: 已有同名的工作流文件，请给其中一个改名",
                    )
                )
            found.graphs[path.stem] = read_workflow(crew, YamlFile(path))
        except InputError as error:
            found.faults[path.stem] = crew.say(error.reason).replace(f"{crew.folder}{os.sep}", "")
            with suppress(InputError, LookupError, TypeError, ValueError):
                found.triggers[path.stem] = Trigger.model_validate(YamlFile(path).data()["trigger"])
    return found


def workflows(crew: Crew) -> dict[str, Graph]:
    """The workflows that have no fault."""
    return crew.part(read_library).graphs


def fault_of_workflow(crew: Crew, name: str, *, fenced: bool = False) -> str:
    """`fenced` for a chat, where the file's own text must not be taken for Markdown."""
    fault = crew.part(read_library).faults[name]
    return crew.say(_OUT, name=name) + (f"\n\n````\n{fault}\n````" if fenced else f"\n{fault}")


def find_workflow(crew: Crew, name: str) -> Graph:
    found = crew.part(read_library)
    if name in found.faults:
        raise CrewgateError(_OUT.reason(name=name) + Reason.verbatim(f"\n{found.faults[name]}"))
    if name not in found.graphs:
        raise NotFoundError(
            Reason(f"There is no workflow `{name}`. ", f"没有工作流 `{name}`。")
            + nearest(name, found.graphs)
        )
    return found.graphs[name]


def read_workflow(crew: Crew, file: YamlFile) -> Graph:
    try:
        return checked(crew, file.load(Workflow))
    except Invalid as error:
        raise InputError(file.locate(error.at, error.reason)) from None


def checked(crew: Crew, workflow: Workflow) -> Graph:
    """Raises `Invalid` for whatever would otherwise fail only once it runs."""
    graph = Graph(workflow)
    if workflow.deliver_to:
        require_place(crew, workflow.deliver_to, "deliver_to")
    _require_people(crew, workflow.approvers, "approvers")
    for index, step in enumerate(workflow.steps):
        with under_key("steps", index):
            _check_step(crew, graph, step)
    return graph


def require_place(crew: Crew, destination: Destination, *at: str) -> None:
    with under_key(*at):
        crew.address_of(destination)


def _require_people(crew: Crew, names: tuple[str, ...], key: str) -> None:
    for name in names:
        is_id = re.fullmatch(r"[\w.+-]+", name, re.ASCII) and re.search(r"[\d_]", name)
        if name not in crew.config.people_by_name and not is_id:
            raise Invalid(_nobody(crew, name), key)


def _nobody(crew: Crew, name: str) -> Reason:
    return Reason(
        f"nobody in `people` is called `{name}`. {nearest(name, crew.config.people_by_name)}",
        f"`people` 中没有叫 `{name}` 的人。{nearest(name, crew.config.people_by_name).zh}",
    )


def find_person(crew: Crew, word: str) -> str | None:
    """By their name in `people`, or their login on a channel."""
    by_login = crew.config.person_by_login(word)
    return crew.people.get(word) or (by_login.name if by_login else None)


def _check_step(crew: Crew, graph: Graph, step: Step) -> None:
    for agent in step.agent:
        crew.config.require_agent(agent, "agent")
    for key, name, known in (
        ("repo", step.repo, crew.config.repos),
        ("runner", step.runner, crew.config.runners),
    ):
        if name and name not in known:
            hint = nearest(name, known)
            raise Invalid(
                Reason(
                    f"`{key}s` in crewgate.yaml has no `{name}`. {hint}",
                    f"crewgate.yaml 的 `{key}s` 中没有 `{name}`。{hint.zh}",
                ),
                key,
            )
    _require_people(crew, step.approvers, "approvers")
    for name in step.mention:
        if not (any(paths_in(name)) or find_person(crew, name)):
            raise Invalid(_nobody(crew, name), "mention")
    for key, command in (("check", step.check), ("run", step.run)):
        if any(path != ["project"] for path in paths_in_code(command)):
            raise Invalid(_RUN_AS_CODE, key)
    if step.channel:
        require_place(
            crew, Destination(channel=step.channel, chat=step.target, account=step.account)
        )
    if step.kind == "check" and step.verdicts.keys() - {APPROVED, *NEGATIVE}:
        raise Invalid(
            Reason(
                "a check that passes gives APPROVED, and one that fails REVISE",
                "检查通过时的结论是 APPROVED，未通过时是 REVISE",
            ),
            "next",
        )
    for key, template in step.templates():
        for path in paths_in(template):
            if fault := _fault_in(graph, step, key, path):
                raise Invalid(fault.about(f"${{{'.'.join(path)}}}"), key)


def _fault_in(graph: Graph, step: Step, key: str, path: list[str]) -> Reason | None:
    head, *rest = path
    if head == "item":
        has_item = step.for_each is not None and key in ("task", "input")
        return (
            None
            if has_item
            else Reason(
                "only the `task` and `input` of a `for_each` step have an item",
                "只有 `for_each` 步骤的 `task` 和 `input` 中才有 item",
            )
        )
    if head in ("input", "trigger", "project"):
        return None
    if (source := graph.steps.get(head)) is None:
        if head.isupper():
            return Reason(
                f"workflows do not read the environment. For the text itself write $${{{head}}}.",
                f"工作流不读取环境变量。如果要的是这段文字本身，请写 $${{{head}}}。",
            )
        return Reason(
            f"no step has this id. {nearest(head, [*graph.steps, 'input', 'trigger'])}",
            f"没有这个 id 的步骤。{nearest(head, [*graph.steps, 'input', 'trigger']).zh}",
        )
    is_own_answer = source is step and key in ("check", "approve", "run")
    if step.id not in graph.forward[head] and not is_own_answer:
        edges = graph.all_edges
        if step.id not in reach(edges, edges[head]):
            return Reason(
                f"`{head}` does not run before this step; move it, or add `blocked_by`",
                f"`{head}` 不在这一步之前运行，请调整顺序，或添加 `blocked_by`",
            )
    agents = source.agent if len(source.agent) > 1 else ()
    names = [source.output or "output", "output", "verdict"]
    if len(rest) > 1 and rest[0] in names and agents and rest[1] not in agents:
        return Reason(
            f"`{rest[1]}` is not an agent of that step. {nearest(rest[1], agents)}",
            f"`{rest[1]}` 不是那个步骤的成员。{nearest(rest[1], agents).zh}",
        )
    fields = (source.reply_schema or {}).get("properties")
    names += [*agents, *(fields if isinstance(fields, dict) else ())]
    if rest and rest[0] not in names:
        return Reason(
            f"that step has no output `{rest[0]}`. {nearest(rest[0], dict.fromkeys(names))}",
            f"那个步骤没有输出 `{rest[0]}`。{nearest(rest[0], dict.fromkeys(names)).zh}",
        )
    return None


def warnings(crew: Crew) -> Iterator[str]:
    for name, graph in crew.part(workflows).items():
        workflow, where = graph.workflow, f"workflows/{name}"
        if unreached := graph.unreached():
            yield f"{where}: nothing leads to {', '.join(sorted(unreached))}."
        for step in workflow.steps:
            for typed, meant in look_alikes([each for _, each in step.templates()]):
                if meant.split(".")[0] in (*graph.steps, "input", "item", "trigger", "project"):
                    yield f"{where}: `{typed}` in `{step.id}` is only text. Write ${{{meant}}}."
            if rivals := graph.rival_blockers(step):
                yield (
                    f"{where}: `{step.id}` never starts, because only one of "
                    f"{' and '.join(rivals)} runs. Give each `next: {step.id}` instead."
                )
        if re.fullmatch(r"\d+ +\d+( +\*){4}", workflow.trigger.cron or ""):
            yield f"{where} runs every hour: of six fields the first is seconds. Daily takes five."
        if workflow.trigger.cron and not workflow.deliver_to:
            asks = any(step.approve for step in workflow.steps)
            if asks or not any(step.channel for step in workflow.steps):
                what = "approvals" if asks else "result"
                yield f"{where} has no `deliver_to`, so only the console will show its {what}."
