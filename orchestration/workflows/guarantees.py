"""Limits what agents may change on a board: its template's checks, approvals and order stay."""

from crewgate.phrases import Reason
from crewgate.schema import Invalid
from orchestration.workflows.definition import Step
from orchestration.workflows.graph import Graph
from orchestration.workflows.state import Run


def require_template_kept(run: Run, new: Graph) -> None:
    """Raises `Invalid` if the changed graph weakens a stage that no agent made."""
    fixed = [name for name in run.graph.steps if name not in run.given.changeable]
    for name in fixed:
        if fault := _forbidden_change(run.graph.steps[name], new.steps.get(name)):
            raise Invalid(
                Reason(f"only a person can {fault}", f"只有人才能{fault.zh}"), "stages", name
            )
        if (step := run.graph.steps[name]).run and run.graph.sandbox_agent(
            step
        ) != new.sandbox_agent(new.steps[name]):
            raise Invalid(
                Reason(
                    "only a person can change whose sandbox its `run` uses",
                    "只有人才能更改它的 `run` 使用谁的沙箱",
                ),
                "stages",
                name,
            )
    for source in fixed:
        for name in run.graph.forward[source].intersection(fixed):
            if not _still_follows(run.graph, new, source, name):
                raise Invalid(
                    Reason(
                        f"it must come after `{source}`, as in the template",
                        f"它必须和模板一样排在 `{source}` 之后",
                    ),
                    "stages",
                    name,
                )


def _forbidden_change(old: Step, new: Step | None) -> Reason | None:
    if new is None:
        return Reason("remove this stage", "删除这个阶段")
    keeps_check = old.is_checked or old.kind == "merge"
    if (keeps_check and new.check != old.check) or (old.approve and new.approve != old.approve):
        return Reason("change its check or approval", "更改它的检查或审批")
    is_gate = keeps_check or old.approve or old.run or old.verdicts
    if (is_gate and new.agent != old.agent) or (old.verdicts and new.task != old.task):
        return Reason("change who does it, or how", "更改由谁来做或怎么做")
    return None


def _still_follows(old: Graph, new: Graph, source: str, name: str) -> bool:
    before, after = old.steps[name], new.steps[name]
    if name not in new.forward[source]:
        return False
    if before.blocked_by == after.blocked_by:
        return True
    was_chosen = name in old.branches[source].values()
    return source in (after.blocked_by or ()) and not (
        was_chosen and new.starts_without_caller(after)
    )


def require_status_allowed(run: Run, step: Step, status: str) -> None:
    """Raises `Invalid` unless an agent may ask for this status."""
    progress, fault = run.steps[step.id], None
    if status == progress.status or status not in ("completed", "failed"):
        return
    if not progress.since:
        fault = Reason(
            "it has not started: the stages before it come first",
            "它还没有开始，要先完成之前的阶段",
        )
    elif status == "failed":
        fault = (
            Reason("it is complete; `pending` does it again", "它已完成；设为 `pending` 可重做")
            if progress.status == "completed"
            else None
        )
    elif not step.agent or (step.verdicts and not step.approve):
        fault = Reason(
            "only its verdict, check or approval can complete it",
            "只有它的结论、检查或审批才能让它完成",
        )
    elif progress.status == "in_progress" and progress.phase != "work":
        fault = Reason(
            "it is already waiting for its check, approval or command", "它已在等待检查、审批或命令"
        )
    if fault:
        raise Invalid(fault, "stages", step.id)
