"""Records what was changed on a board, by whom and why, and words it for the stages' owners."""

from collections.abc import Iterator, Sequence

from agents.models.messages import clipped
from orchestration.workflows.graph import Graph
from orchestration.workflows.references import shown
from orchestration.workflows.state import Cause, Change, Run
from store.sql import Tx

_LONGEST_KEPT = 4000
_LONGEST_TOLD = 1000
_MAX_TOLD = 20
_HEADING = "[Changed since the project began. Where earlier work or documents differ, this counts]"


def record(
    tx: Tx, run: Run, cause: Cause, stage: str, key: str, was: str = "", now: str = ""
) -> None:
    """The caller saves the run's input."""
    was, now, reason = (clipped(text, _LONGEST_KEPT) for text in (was, now, cause.reason))
    run.given.changes.append(Change(tx.now, cause.by, stage, key, was, now, reason))


def differences(project: str, old: Graph, new: Graph, name: str) -> Iterator[tuple[str, str, str]]:
    """Each key of the stage that differs, with what it was and what it is."""
    before, after = old.steps.get(name), new.steps.get(name)
    if before and after:
        for key in ("agent", "blocked_by", "task", "check", "approve", "run"):
            was, now = (_as_text(getattr(each, key), project) for each in (before, after))
            if was != now:
                yield "owner" if key == "agent" else key, was, now
    elif after:
        yield "added", "", shown(after.task, project)
    elif before:
        yield "removed", shown(before.task, project), ""


def _as_text(value: str | Sequence[str] | None, project: str) -> str:
    return shown(value, project) if isinstance(value, str) else ", ".join(value or ())


def because(reason: str) -> str:
    return f"Reason: {reason}" if reason else "No reason was given."


def headline(change: Change) -> str:
    if change.key in ("added", "removed"):
        what = f"{change.key} the stage `{change.stage}`"
    elif change.key == "status":
        what = f"set `{change.stage}` to {change.now}"
    else:
        what = f"changed the {change.key}" + (f" of `{change.stage}`" if change.stage else "")
    return f"{change.by} {what}. {because(change.reason)}"


def for_worker(run: Run, made: list[Change]) -> str:
    """For an agent that is in the middle of a stage."""
    lines = [f"[Project {run.name} has changed. Go on from where you are, and work to this]"]
    lines += map(headline, made)
    if any(each.key == "goal" for each in made):
        lines.append(f"The goal is now: {run.given.input}")
    return "\n".join(lines)


def for_prompt(run: Run, stage: str) -> str:
    """The prompt already has the stage's own task, the goal, and why it is done again."""
    lines = [
        clipped(headline(each), _LONGEST_TOLD)
        + (
            f"\n  It is now: {clipped(each.now, _LONGEST_TOLD)}"
            if each.key == "task" and each.stage != stage
            else ""
        )
        for each in run.given.changes
        if each.key in ("goal", "task") or each.reason not in run.steps[stage].again
    ]
    return "\n- ".join([_HEADING, *lines[-_MAX_TOLD:]]) if lines else ""
