"""Limits what agents may change on a board: its template's checks, approvals and order stay."""

from crewgate.schema import Invalid
from orchestration.workflows.definition import Step
from orchestration.workflows.graph import Graph
from orchestration.workflows.state import Run


def require_template_kept(run: Run, new: Graph) -> None:
    """Raises `Invalid` if the changed graph weakens a stage that no agent made."""
    fixed = [name for name in run.graph.steps if name not in run.given.changeable]
    for name in fixed:
        if fault := _forbidden_change(run.graph.steps[name], new.steps.get(name)):
            raise Invalid(f"only a person can {fault}", "stages", name)
        if (step := run.graph.steps[name]).run and run.graph.sandbox_agent(
            step
        ) != new.sandbox_agent(new.steps[name]):
            raise Invalid("only a person can change whose sandbox its `run` uses", "stages", name)
    for source in fixed:
        for name in run.graph.forward[source].intersection(fixed):
            if not _still_follows(run.graph, new, source, name):
                raise Invalid(f"it must come after `{source}`, as in the template", "stages", name)


def _forbidden_change(old: Step, new: Step | None) -> str | None:
    if new is None:
        return "remove this stage"
    if (old.check and new.check != old.check) or (old.approve and new.approve != old.approve):
        return "change its check or approval"
    is_gate = old.check or old.approve or old.run or old.verdicts
    if (is_gate and new.agent != old.agent) or (old.verdicts and new.task != old.task):
        return "change who does it, or how"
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
        fault = "it has not started: the stages before it come first"
    elif status == "failed":
        fault = (
            "it is complete; `pending` does it again" if progress.status == "completed" else None
        )
    elif not step.agent or (step.verdicts and not step.approve):
        fault = "only its verdict, check or approval can complete it"
    elif progress.status == "in_progress" and progress.phase != "work":
        fault = "it is already waiting for its check, approval or command"
    if fault:
        raise Invalid(fault, "stages", step.id)
