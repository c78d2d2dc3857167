"""Creates and changes project boards. A board is a run whose stages can be edited as it goes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationError

from crewgate.errors import InputError, NotFoundError
from crewgate.faults import plain_fault
from crewgate.phrases import Reason
from crewgate.schema import Invalid, Many, Section, nearest
from orchestration.crew import Crew
from orchestration.workflows import changes as change_log
from orchestration.workflows import guarantees
from orchestration.workflows.definition import Question, Workflow, valid_name
from orchestration.workflows.engine import Engine, add_run
from orchestration.workflows.graph import Graph
from orchestration.workflows.library import checked
from orchestration.workflows.state import Cause, Change, Run, RunInput, Waiver
from store import runs
from store.sql import Tx
from store.tasks import Origin

_STATUSES = ("pending", "in_progress", "waiting", "completed", "failed", "skipped")
_WAIVERS: dict[str | None, Waiver] = {"completed": "completed", "skipped": "skipped"}
_OTHER_SPELLINGS = {
    **dict.fromkeys(("done", "complete", "完成", "已完成"), "completed"),
    **dict.fromkeys(("todo", "待办", "未开始"), "pending"),
    "进行中": "in_progress",
}


def _status(word: str) -> str:
    plain = word.strip().lower().replace("-", "_").replace(" ", "_")
    if (status := _OTHER_SPELLINGS.get(plain, plain)) not in _STATUSES:
        raise Invalid(
            Reason(
                f"unknown status. {nearest(plain, _STATUSES)}",
                f"未知的状态。{nearest(plain, _STATUSES).zh}",
            )
        )
    return status


class Stage(Section):
    """A stage as STATUS.yaml and the tools describe it. As a change, None leaves a key alone."""

    owner: Many[str] | None = None
    status: Annotated[str, AfterValidator(_status)] | None = None
    blocked_by: Many[str] | None = None
    task: str | None = None
    check: str | None = None
    approve: Question | None = None
    run: str | None = None
    note: str | None = None  # for people, and only kept
    reason: str | None = None  # for the change that it comes with
    error: str | None = None  # ours, on why it failed; never read back

    def step_keys(self) -> dict[str, Any]:
        others = {"owner", "status", "note", "reason", "error"}
        return self.model_dump(exclude=others, exclude_none=True)


Changes = dict[str, Stage | None]  # by stage; None removes it


def key_of(tx: Tx, name: str) -> str:
    if key := runs.newest(tx, runs.PROJECT, name):
        return key
    known = (row.name for row in runs.page(tx, runs.PROJECT, None, None, 30))
    raise NotFoundError(
        Reason(f"There is no project `{name}`. ", f"没有项目 `{name}`。") + nearest(name, known)
    )


def create(
    tx: Tx,
    crew: Crew,
    name: str,
    stages: Changes,
    origin: Origin,
    given: RunInput,
    template: Workflow | None = None,
    request: str = "",
) -> Run:
    """Raises `InputError` or `Invalid` before it writes."""
    try:
        valid_name(name)
    except Invalid as error:
        raise InputError(
            Reason(
                f"`{name}` cannot name a project: {error}",
                f"`{name}` 不能用作项目名：{error.reason.zh}",
            )
        ) from None
    tx.lock(f"project:{name}")
    if runs.newest(tx, runs.PROJECT, name):
        raise InputError(
            Reason(
                f"There is already a project `{name}`. Change it, or use another name.",
                f"已经有项目 `{name}` 了。请修改它，或换一个名称。",
            )
        )
    graph = changed_graph(crew, template, stages)
    own = () if given.started_by == "file" else stages
    deliver_to = crew.reach(tx, template.deliver_to) if template and template.deliver_to else None
    checkers = {each: given.started_by for each in own if graph.steps[each].check}
    given = replace(given, changeable=tuple(own), checkers=checkers, deliver_to=deliver_to)
    run = add_run(tx, crew, graph, name, origin, given, kind=runs.PROJECT, request=request)
    _keep_notes(run, stages)
    for stage, wanted in stages.items():
        if wanted:
            run.steps[stage].waived = _WAIVERS.get(wanted.status)
            run.steps[stage].status = "failed" if wanted.status == "failed" else "pending"
    Engine(tx, crew, run).advance()
    return run


def change(
    tx: Tx,
    crew: Crew,
    run: Run,
    changes: Changes,
    *,
    author: str | None,
    goal: str | None = None,
    cause: Cause | None = None,
) -> None:
    """By an agent, or else by the operator. Raises `Invalid` before it writes."""
    old, by_operator = run.graph, author is None
    graph = changed_graph(crew, old.workflow, changes)
    if not by_operator:
        guarantees.require_template_kept(run, graph)
        for name, stage in changes.items():
            if stage and stage.status:
                guarantees.require_status_allowed(run, graph.steps[name], stage.status)
    if fault := _ordering_fault(old, graph):
        edited = [name for name, each in changes.items() if each and each.blocked_by is not None]
        raise Invalid(fault, "stages", *edited[:1])
    engine, failed, ready = Engine(tx, crew, run), _failed(run), set(run.ready())
    stopped_by = {name for name in failed if run.steps[name].since}
    for name in old.steps.keys() - graph.steps.keys():
        engine.stop_step(name)
        _pass_turn_on(run, name, graph)
        del run.steps[name]
    for progress in run.steps.values():
        progress.sources = [each for each in progress.sources if each in graph.steps]
        if progress.called_by and progress.called_by not in graph.steps:
            progress.called_by = ""
    own = set(run.given.changeable) & graph.steps.keys()
    if by_operator:
        own -= {n for n, s in changes.items() if s and (s.check or s.approve or s.run)}
    else:
        own |= graph.steps.keys() - old.steps.keys()
    run.graph, run.given.changeable = graph, tuple(sorted(own))
    for name, stage in changes.items():
        if stage is None or graph.steps[name].check != getattr(old.steps.get(name), "check", ""):
            run.given.checkers.pop(name, None)
            run.given.checkers |= {name: author} if stage and author else {}
    _keep_notes(run, changes)
    cause = cause or Cause()
    causes = {
        name: replace(cause, reason=(stage and stage.reason) or cause.reason)
        for name, stage in changes.items()
    }
    known = len(run.given.changes)
    if goal is not None and goal != run.given.input:
        change_log.record(tx, run, cause, "", "goal", run.given.input, goal)
        run.given.input = goal
    for name in changes:
        for difference in change_log.differences(run.name, old, graph, name):
            change_log.record(tx, run, causes[name], name, *difference)
    news = _news_for_owners(run, run.given.changes[known:])
    at_work = {n: dict(run.steps[n].open) for n in news if run.steps[n].status == "in_progress"}
    for name in news.keys() - at_work.keys():
        if run.steps[name].status == "failed" or run.steps[name].open:
            engine.outdate(name)
    for name, wanted in changes.items():
        if wanted:
            moved = name in old.steps and graph.steps[name].agent != old.steps[name].agent
            if _set_status(engine, name, wanted.status, moved, author, causes[name]):
                change_log.record(tx, run, causes[name], name, "status", now=wanted.status or "")
    for name, before in at_work.items():
        if run.steps[name].open == before:  # else it has been stopped or begun again
            with_task = any(each.key == "task" for each in news[name])
            engine.tell(name, change_log.for_worker(run, news[name]), with_task=with_task)
    run.save_definition(tx)
    if run.task.state == "stopped":  # someone decided so, and only undoing that goes on
        goes_on = stopped_by - _failed(run)
    else:
        goes_on = (failed - _failed(run)) | (set(run.ready()) - ready)
    if goes_on:
        engine.reopen()
    engine.advance()


def _news_for_owners(run: Run, made: list[Change]) -> dict[str, list[Change]]:
    """By stage, the changes to what its owners are to do."""
    told = [each for each in made if each.key in ("goal", "task")]
    return {
        name: news
        for name, step in run.graph.steps.items()
        if step.agent and (news := [each for each in told if each.stage in ("", name)])
    }


def _failed(run: Run) -> set[str]:
    return {name for name in run.graph.steps if run.steps[name].status == "failed"}


def _ordering_fault(old: Graph, new: Graph) -> Reason | None:
    """Why the new order cannot work. An editor cannot see the template's verdicts on a board."""
    for name, verdict in sorted(old.loops ^ new.loops):
        before, after = (each.branches.get(name, {}).get(verdict) for each in (old, new))
        if before == after:
            side = "after" if (name, verdict) in new.loops else "before"
            return Reason(
                f"`{after}` must stay {side} `{name}`, whose verdict {verdict} leads to it",
                f"`{name}` 的结论 {verdict} 会转到 `{after}`，"
                f"因此后者必须排在它之{'后' if side == 'after' else '前'}",
            )
    if lost := new.unreached() - old.unreached():
        return Reason(
            f"nothing would lead to `{min(lost)}`; give it a `blocked_by`",
            f"没有任何阶段会转到 `{min(lost)}`，请给它加上 `blocked_by`",
        )
    for name, step in new.steps.items():
        is_moved = name not in old.steps or step.blocked_by != old.steps[name].blocked_by
        if is_moved and (rivals := new.rival_blockers(step)):
            return Reason(
                f"`{name}` would never start, because only one of {' and '.join(rivals)} runs",
                f"`{name}` 永远不会开始，因为 {'、'.join(rivals)} 中只有一个会运行",
            )
    return None


def _pass_turn_on(run: Run, removed: str, new: Graph) -> None:
    """If a stage is removed while it is due or running, start the stage that follows it."""
    old, progress, following = run.graph, run.steps[removed], removed
    if progress.status == "completed" or not (progress.since or progress.called_by is not None):
        return
    for _ in old.steps:  # past any others that are removed with it
        if following in old.steps and following not in new.steps:
            following = old.target(step := old.steps[following], old.passing_verdict(step))
    if following in new.steps and run.steps[following].status == "pending":
        run.steps[following].called_by = progress.called_by or "".join(progress.sources[-1:])


def _keep_notes(run: Run, changes: Changes) -> None:
    for name, stage in changes.items():
        if stage and stage.note is not None:
            run.steps[name].remark = stage.note


def _set_status(
    engine: Engine,
    name: str,
    wanted: str | None,
    has_new_owner: bool,
    author: str | None,
    cause: Cause,
) -> bool:
    """Returns whether the status asked for had any effect."""
    progress = engine.run.steps[name]
    if has_new_owner and progress.status != "completed":
        engine.stop_step(name)
        progress.parts, progress.outdated = {}, []
        if progress.since:
            progress.called_by = ""
        progress.status, progress.error, progress.since = "pending", "", 0
    if wanted in _WAIVERS and progress.status != "completed":
        if author:
            engine.verify(name)
        else:
            engine.waive(name, _WAIVERS[wanted])
    elif wanted == "pending" or (wanted == "in_progress" and progress.status != "in_progress"):
        has_effect = progress.status != "pending" or progress.waived is not None
        engine.redo(name, cause)
        return has_effect
    elif wanted == "failed" and progress.status != "failed":
        engine.mark_failed(name, author)
    else:
        return False
    return True


def changed_graph(crew: Crew, workflow: Workflow | None, changes: Changes) -> Graph:
    document = workflow.model_dump(by_alias=True, exclude_defaults=True) if workflow else {}
    steps = {step["id"]: step for step in document.get("steps", ())}
    for name, stage in changes.items():
        if stage is None:
            steps.pop(name, None)
        else:
            keys = stage.step_keys()
            if stage.owner:
                keys["agent"] = [crew.router.names.get(each) or each for each in stage.owner]
            if name not in steps and not (stage.owner or stage.approve or stage.run):
                raise Invalid(
                    Reason("a new stage needs an `owner`", "新阶段需要 `owner`"), "stages", name
                )
            steps[name] = steps.get(name, {"id": name, "blocked_by": ()}) | keys
    if not steps:
        raise Invalid(
            Reason("a project needs at least one stage", "项目至少需要一个阶段"), "stages"
        )
    try:
        return checked(crew, Workflow.model_validate(document | {"steps": list(steps.values())}))
    except ValidationError as error:
        detail = error.errors()[0]
        cause = detail.get("ctx", {}).get("error")
        fault = plain_fault(detail)
        at = (*detail["loc"], *getattr(cause, "at", ()))
    except Invalid as error:
        fault, at = error.reason, error.at
    raise Invalid(fault, *_in_stages(at, list(steps)))


def _in_stages(at: Sequence[str | int], names: list[str]) -> tuple[str | int, ...]:
    if len(at) > 1 and isinstance(index := at[1], int):
        return "stages", names[index], *("owner" if key == "agent" else key for key in at[2:])
    return ("stages",)
