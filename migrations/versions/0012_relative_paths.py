"""Files are named from the team folder, so that it can be moved or restored elsewhere.

The folder may have moved already, so a path is known by its end and not by its start.
"""

import json
import re
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_BATCH = 200
_KEPT = r"[0-9a-f]{20}\.agents/[^/]+/kept/[0-9a-f]{12}/[^/]+"
_UPLOAD = r"uploads/[0-9a-f]{24}/[^/]+"
_FILE = re.compile(rf"/(?:(?P<kept>{_KEPT})|(?P<upload>{_UPLOAD}))\Z")
_CUT_NOTE = re.compile(r'(?<= characters cut: read\(path=")[^"\n]+(?=", offset=)')


def upgrade() -> None:
    _rewrite("messages", "extras", _in_json)
    _rewrite("outbox", "post", _in_json)
    _rewrite("journal", "body", _in_json)
    _rewrite("tasks", "data", _in_json)
    _rewrite("tasks", "input", _in_text)
    _rewrite("tasks", "result", _in_text)


def _rewrite(name: str, field: str, change: Callable[[str], str]) -> None:
    table, connection = sa.table(name, sa.column("id"), sa.column(field, sa.Text)), op.get_bind()
    row, column = table.c
    suspects = sa.select(row, column).where(
        column.like("%.agents%kept%") | column.like("%uploads%")
    )
    last = 0
    while rows := connection.execute(suspects.where(row > last).order_by(row).limit(_BATCH)).all():
        for last, old in rows:
            if (new := change(old)) != old:
                connection.execute(table.update().where(row == last).values({field: new}))


def _in_json(text: str) -> str:
    old: dict[str, Any] = json.loads(text)
    new = old | {key: list(map(_stored, old[key])) for key in ("files", "images") if old.get(key)}
    if attachments := old.get("attachments"):
        new["attachments"] = [each | {"ref": _stored(each["ref"])} for each in attachments]
    if isinstance(old.get("text"), str):
        new["text"] = _in_text(old["text"])
    return text if new == old else json.dumps(new)


def _stored(path: str) -> str:
    if "://" in path or not (found := _FILE.search(path.replace("\\", "/"))):
        return path  # a platform's own reference
    return f".crewgate/{found['upload'] or 'conversations/' + found['kept']}"


def _in_text(text: str) -> str:
    """The note on long output names its file from the conversation's folder, as `read` does."""

    def relative(path: re.Match[str]) -> str:
        return _stored(path[0]).replace(".crewgate/conversations/", "../", 1)

    return _CUT_NOTE.sub(relative, text)
