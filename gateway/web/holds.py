"""Why a request is not moving, and which request asked it again."""

from collections.abc import Sequence
from typing import Literal, get_args

from pydantic import BaseModel, Field

from store import history, tasks
from store.sql import Tx
from store.tasks import Payload
from store.visibility import Visible

HoldKind = Literal[
    "person", "consent", "allowance", "agent", "provider", "workflow", "merge", "place", "retry",
    "queue",
]  # fmt: skip


class Hold(BaseModel):
    waits_for: HoldKind = Field(
        description="`retry`: the next try after a failure. `queue`: earlier work in its chat."
    )
    agent: str
    reason: str = Field(description="With `provider` and `retry`: the last failure. For admins.")


def holds(tx: Tx, tree: Sequence[history.TaskOutline], sees: Visible) -> tuple[list[Hold], bool]:
    """What its open tasks wait for, each once, and whether nothing else in it is moving."""
    found: dict[tuple[str, str], Hold] = {}
    moving = False
    is_open = any(task.state in tasks.OPEN for task in tree)
    for row in history.open_tasks(tx, tree[0].request) if is_open else ():
        kind: str | None = row.waits_for if row.state != "running" else None
        if not kind and row.state == "ready" and row.error and row.due > tx.steady:
            kind = "retry"
        elif not kind and row.state == "queued":
            kind = "queue"
        if kind not in get_args(HoldKind):
            moving |= row.state in tasks.ACTIVE
        elif row.room in sees:
            reason = row.error if sees.everything and kind in ("provider", "retry") else ""
            hold = {"waits_for": kind, "agent": row.agent, "reason": reason or ""}
            found.setdefault((str(kind), row.agent), Hold.model_validate(hold))
    order = get_args(HoldKind).index  # what a person can act on comes first
    return sorted(found.values(), key=lambda hold: order(hold.waits_for)), not moving


def retried_as(tx: Tx, tree: Sequence[history.TaskOutline]) -> str | None:
    ended = (row for row in tree if row.parent is None and row.state in ("failed", "stopped"))
    roots = filter(None, (tasks.get(tx, row.id) for row in ended))
    return next(filter(None, (root.attempt.retried_as for root in roots)), None)


def retry_of(tx: Tx, tree: Sequence[history.TaskOutline]) -> str | None:
    root = tasks.get(tx, tree[0].id) if tree else None
    earlier = Payload.of(root).earlier_attempts if root else ()
    last = tasks.get(tx, earlier[-1]) if earlier else None
    return last.request if last and root and last.request != root.request else None
